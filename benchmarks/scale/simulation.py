"""Simulate how busy the search keeps many cores. Nothing is trained.

The schedulers, the cost model and the ensemble are the real ones, and their CPU time counts. A
trial's runtime and early stopping point are drawn from the recorded trials of its learner, and its
predictions are the target plus noise.

Usage: python -m benchmarks.scale.simulation SHARED
"""

import argparse
import math
from contextlib import suppress
from dataclasses import replace
from unittest.mock import Mock, patch

import numpy as np

from benchmarks import corpus
from benchmarks.cost_model import read_records
from benchmarks.scale.simulated_executor import SimulatedExecutor
from benchmarks.summary import format_rows
from foretaste import AutoClassifier, AutoRegressor
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import estimate_speedups
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.fitting import pipeline
from foretaste.fitting.config import FitConfig
from foretaste.fitting.planning import SearchPlan
from foretaste.inference.predictors.linear import LinearPredictor
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.learners.registry import LEARNERS
from foretaste.utils.costs import convert_to_seconds
from foretaste.warmstart import MetaBase

DEFAULT_DATASETS = "telco-churn", "letter", "adult", "nycflights13-arr-delay"
BUDGETS = 10.0, 60.0


class SearchEndedError(Exception):
    """Ends a fit after its search, because the simulated models cannot predict."""


class TrialSimulator:
    def __init__(self, planner: FoldPlanner, records: dict[str, list]) -> None:
        self._planner, self._records, self._rng = planner, records, np.random.default_rng(0)
        self.work_seconds = 0.0  # what all trials would take on one core

    def simulate_trial(self, trial: TrialSpec) -> TrialResult:
        learner = LEARNERS[trial.candidate.learner]
        record = self._rng.choice(self._records[learner.name])
        runtime_ratio = record["seconds"] / convert_to_seconds(learner.name, record["terms"])
        shape, preparation_seconds = self._planner.estimate_preparation(trial)
        progress = 1.0 if trial.stage == "refit" else record["progress"]
        training_seconds = trial.n_folds * learner.estimate_seconds(trial.params, shape) * progress
        fold_speedup, learner_speedup = estimate_speedups(
            learner, trial.n_folds, shape, trial.n_threads
        )
        seconds = (
            preparation_seconds + runtime_ratio * training_seconds / learner_speedup
        ) / fold_speedup
        completed = min(max(trial.timeout_seconds, 0) / seconds, 1)
        self.work_seconds += completed * (preparation_seconds + runtime_ratio * training_seconds)
        n_outputs = shape.n_outputs
        model = FittedPreprocessor(), LinearPredictor(np.zeros((1, n_outputs)), np.zeros(n_outputs))
        result = TrialResult(
            trial,
            "finished" if completed == 1 else "stopped",
            seconds=completed * seconds,
            fold_models=() if trial.stage == "race" else (model,) * trial.n_folds,
            n_steps=1,
            progress=completed * progress,
            estimated_seconds=preparation_seconds + completed * training_seconds,
        )
        if trial.stage == "refit":
            return result
        target = self._planner.get_validation_target(trial.n_folds, trial.n_validation)
        noise = self._rng.standard_normal(target.one_hot.shape, np.float32)
        predictions = np.asfortranarray(target.one_hot + self._rng.lognormal(-1, 0.5) * noise)
        return replace(result, raw_predictions=predictions, loss=target.compute_loss(predictions))


def simulate_fit(dataset: corpus.SplitDataset, budget: float, n_cores: int) -> str:
    """Return the fractions of the core time that trials reserve, and that their work fills."""
    simulations, records = [], read_records()

    def create_executor(config: FitConfig, plan: SearchPlan) -> SimulatedExecutor:
        simulator = TrialSimulator(plan.fold_planner, records)
        executor = SimulatedExecutor(n_cores, plan.budget.clock, simulator.simulate_trial)
        simulations.append((simulator, executor))
        return executor

    metabase = MetaBase.bundled().without([dataset.family])
    estimator = (AutoRegressor if dataset.is_regression else AutoClassifier)(
        budget, metabase=metabase, verbose=False
    )
    with (
        patch.multiple(
            pipeline,
            create_executor=create_executor,
            check_search_result=Mock(side_effect=SearchEndedError),
        ),
        patch("foretaste.fitting.config.count_threads", lambda n_jobs: n_cores),
        suppress(SearchEndedError),
    ):
        estimator.fit(dataset.X_train, dataset.y_train)
    [(simulator, executor)] = simulations
    core_seconds = n_cores * executor.clock.get_elapsed_seconds()
    reserved = math.fsum(result.seconds * result.trial.n_threads for _, result in executor.timeline)
    return f"{reserved / core_seconds:.0%} ({simulator.work_seconds / core_seconds:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--datasets", nargs="+", default=DEFAULT_DATASETS)
    parser.add_argument("--cores", type=int, default=16)
    args = parser.parse_args()
    rows = {}
    for name in args.datasets:
        dataset = corpus.load_dataset(args.data_directory, name)
        rows[f"{name}, {len(dataset.y_train):,} rows"] = {
            f"{budget:g} s": simulate_fit(dataset, budget, args.cores) for budget in BUDGETS
        }
    print(format_rows(rows, "Simulated: cores reserved (work done)"))


if __name__ == "__main__":
    main()
