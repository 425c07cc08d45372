"""A small dataset and trials for the executors. The learners are importable by worker processes."""

import itertools
import os
import time
from pathlib import Path

import numpy as np

from foretaste.data.splitting import create_cross_validation_split
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.trial import TrialSpec
from foretaste.learners.linear import LinearLearner
from foretaste.learners.search_space import Candidate
from foretaste.preprocessing.config import PreprocessingConfig
from tests.helpers.datasets import make_dataset


def make_fold_planner():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    dataset = make_dataset(X, X[:, 0] + rng.normal(size=200))
    return FoldPlanner(dataset, create_cross_validation_split(dataset, 2, rng), seed=0)


def make_trial(learner_name, n_threads=1, **params):
    candidate = Candidate(learner_name, PreprocessingConfig("standard"), {})
    params |= {"l1_ratio": 0.0, "max_iter": 10}
    return TrialSpec("final", candidate, params, 100, 1, 100, n_threads=n_threads)


class EndlessLearner(LinearLearner):
    """Trains until it is cancelled, and writes its process ID to the parameter `pid_path`."""

    n_iter_no_change = np.inf

    def train(self, context):
        for checkpoint in itertools.repeat(next(super().train(context))):
            yield checkpoint
            if pid_path := context.params.get("pid_path"):
                Path(pid_path, str(os.getpid())).touch()
            time.sleep(0.01)
            context.check_deadline()
