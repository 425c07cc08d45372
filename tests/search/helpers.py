"""Runs the search with fake learners on a manual clock, so that no test depends on timing."""

from dataclasses import dataclass, field, replace

import numpy as np

from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs
from foretaste.fitting.pipeline import fit_model
from foretaste.inference.predictors.linear import LinearPredictor
from foretaste.learners.base import Checkpoint, Fidelity
from foretaste.learners.search_space import Candidate, Interval
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.search.config import SearchConfig
from foretaste.utils.budget import WallClock
from foretaste.warmstart.base import CandidatePrior, WarmStartResult, get_prior_priority
from tests.helpers.datasets import make_regressor

OPTIMAL_POWER = 1.2


class ManualClock(WallClock):
    seconds = 0.0

    def get_elapsed_seconds(self):
        return self.seconds

    def advance_time(self, seconds):
        self.seconds += seconds


@dataclass
class FakeLearner:
    """Predicts up to `coefficient` times the first feature, and advances `clock` at each step.

    The loss is lowest for `coefficient=1` and the hyperparameter `power=OPTIMAL_POWER`.
    """

    name: str
    clock: ManualClock
    coefficient: float = 0.9
    seconds_per_row: float = 1e-5
    runtime_ratio: float = 1.0  # actual / estimated
    n_steps: int = 10
    error: str | None = None

    search_space = {"power": Interval(1.0, 0.5, 1.5)}
    preprocessing_configs = (PreprocessingConfig(),)
    n_iter_no_change = np.inf
    is_calibrated = True
    reads_in_batches = False
    parallel_fraction = 0.0
    is_gil_bound = False

    def get_fidelity_levels(self, params, shape, relative_training_length):
        return [Fidelity({"n_epochs": n}, n / (n + 1)) for n in (1, 2, 4, 8)]

    def estimate_seconds(self, params, shape):
        return params["n_epochs"] * shape.n_rows * self.seconds_per_row

    def train(self, context):
        if self.error:
            raise RuntimeError(self.error)
        params, fold_data = context.params, context.fold_data
        estimated_seconds = params["n_epochs"] * len(fold_data.target) * self.seconds_per_row
        penalty = abs(params["power"] - OPTIMAL_POWER) / 10
        for step in range(1, self.n_steps + 1):
            context.check_deadline()
            self.clock.seconds += estimated_seconds * self.runtime_ratio / self.n_steps
            slope = self.coefficient * step / self.n_steps - penalty
            model = LinearPredictor(np.array([[slope], [0.0]]), np.zeros(1))
            raw_predictions = model.predict_raw(fold_data.X_validation)
            yield Checkpoint(raw_predictions, step / self.n_steps, lambda model=model: model)


@dataclass
class FakeWarmStart:
    """Suggests one candidate per entry of `learner_names`, in descending order of priority."""

    learner_names: list
    power: float = 1.0
    learning_curve_slopes: dict = field(default_factory=dict)

    def suggest_candidates(self, query):
        priors = {}
        for rank, name in enumerate(self.learner_names):
            candidate = Candidate(name, PreprocessingConfig(), {"power": self.power})
            slope = self.learning_curve_slopes.get(name, 0)
            priors[candidate] = CandidatePrior(get_prior_priority(rank), learning_curve_slope=slope)
        return WarmStartResult(priors)


def run_fake_search(learners, n_rows=1_000, warm_start=None, window_size=4, clock=None, **params):
    """Fit a target that is almost equal to the first feature, and return the fit summary."""
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    estimator = make_regressor(**{"max_trials": None} | params)
    config = replace(
        FitConfig.from_params(estimator.get_params(), True),
        learners={learner.name: learner for learner in learners},
        search=SearchConfig(window_size=window_size),
        column_kinds={"0": "number"},  # exempts the feature from leakage detection
    )
    inputs = FitInputs(X, X[:, 0] + 0.01 * X[:, 1])
    warm_start = warm_start or FakeWarmStart(list(config.learners))
    return fit_model(inputs, config, warm_start, clock or learners[0].clock, lambda record: None)[1]
