"""Gradient-boosted symmetric trees with CatBoost, an optional dependency.

CatBoost cannot pause between rounds. It trains once, within a fraction of the timeout, and the
checkpoints are prefixes of the fitted model.
"""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from foretaste.data.dataset import DataShape
from foretaste.exceptions import import_optional
from foretaste.inference.predictors.catboost import CatBoostPredictor, create_pool
from foretaste.learners import boosting
from foretaste.learners.base import Checkpoint, Fidelity, FitContext
from foretaste.learners.search_space import Interval, Params, SearchSpace
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix
from foretaste.utils.costs import CostTerms

_ROUND_MULTIPLIER = 2  # symmetric trees need about twice the rounds
_TRAINING_FRACTION = 0.6  # of `timeout_seconds`; the remainder is for computing the checkpoints
_N_PERIODS_NO_CHANGE = 3  # before training stops; a period is `n_iter_no_change` checkpoints


@dataclass(frozen=True)
class _StoppingCallback:
    """Stops training at `deadline`, or when the validation loss stops improving."""

    deadline: float  # a `time.perf_counter` value

    def after_iteration(self, info: Any) -> bool:
        has_converged = any(
            len(losses) - losses.index(min(losses)) > _N_PERIODS_NO_CHANGE
            for losses in info.metrics.get("validation", {}).values()
        )
        return not has_converged and time.perf_counter() < self.deadline


def _get_stopping_options(deadline: float, period: int) -> dict[str, Any]:
    """Return the arguments of `fit` that end training, for a `period` in rounds.

    CatBoost copies its whole metric history for each call of a callback, which takes quadratic
    time. So only a finite `deadline` gets a callback, and then one loss per `period` is recorded.
    CatBoost's own early stopping would record every round's.
    """
    if deadline == math.inf:
        return {"early_stopping_rounds": _N_PERIODS_NO_CHANGE * period}
    return {"callbacks": [_StoppingCallback(deadline)], "metric_period": period}


class CatBoostLearner(boosting.BoostingLearner):
    name = "catboost"
    search_space: SearchSpace = {
        "depth": Interval(6, 3, 9),
        "l2_leaf_reg": Interval(3.0, 0.1, 30.0, log=True),
        "random_strength": Interval(1.0, 0.01, 10.0, log=True),
        "rsm": Interval(1.0, 0.2, 1.0),
    }

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        return super().get_fidelity_levels(
            params, shape, _ROUND_MULTIPLIER * relative_training_length
        )[:-2]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_features, depth = shape.n_columns * params["rsm"], params["depth"]
        n_bins = boosting.choose_max_bin(shape.n_rows, shape.n_columns)
        n_trees = shape.n_outputs * params["n_estimators"]
        return {
            "fits": 1,
            "elements": shape.n_elements,
            "trees": n_trees,
            "rows": n_trees * shape.n_rows,
            "row_levels": n_trees * shape.n_rows * depth,
            "row_feature_levels": n_trees * shape.n_rows * depth * n_features,
            "leaf_bins": n_trees * 2**depth * n_features * n_bins,
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        context.check_deadline()
        deadline = time.perf_counter() + _TRAINING_FRACTION * context.timeout_seconds
        fold_data, params, n_threads = context.fold_data, context.params, context.n_threads
        offset, is_dense = fold_data.target.baseline_prediction, not sparse.issparse(fold_data.X)
        categorical_indices = np.flatnonzero(fold_data.cardinalities * is_dense)
        rounds_per_step = boosting.get_rounds_per_step(params["learning_rate"])
        max_rounds = boosting.MAX_PROGRESS * params["n_estimators"]
        if context.n_steps:
            max_rounds = rounds_per_step * context.n_steps
        model = import_optional("catboost").CatBoost(_build_native_params(context, max_rounds))
        train_pool = _create_labeled_pool(
            fold_data.X, fold_data.target, offset, categorical_indices, n_threads
        )
        options = _get_stopping_options(deadline, int(self.n_iter_no_change * rounds_per_step))
        if len(fold_data.validation_target):
            options["eval_set"] = _create_labeled_pool(
                fold_data.X_validation,
                fold_data.validation_target,
                offset,
                categorical_indices,
                n_threads,
            )
        model.fit(train_pool, **options)

        n_steps = math.ceil(model.tree_count_ / rounds_per_step)
        staged_tree_sums = iter([np.empty(0)] * n_steps)
        if len(fold_data.validation_target):
            pool = create_pool(fold_data.X_validation, categorical_indices, n_threads)
            staged_tree_sums = model.staged_predict(
                pool, "RawFormulaVal", eval_period=rounds_per_step, thread_count=n_threads
            )
        cumulative_rate = model.tree_count_ * params["learning_rate"]
        expected_cumulative_rate = _ROUND_MULTIPLIER * boosting.estimate_cumulative_learning_rate(
            params, len(fold_data.target)
        )
        for step, tree_sums in enumerate(staged_tree_sums, start=1):
            n_rounds = min(step * rounds_per_step, model.tree_count_)
            yield Checkpoint(
                tree_sums.reshape(-1, len(offset)) + offset,
                model.tree_count_ / params["n_estimators"],
                partial(_build_predictor, model, n_rounds, offset, categorical_indices),
                serialization_seconds=5e-3,
                relative_training_length=cumulative_rate / expected_cumulative_rate,
            )


def _create_labeled_pool(
    X: Matrix, target: Target, offset: Array, categorical_indices: Array, n_threads: int
) -> Any:
    """Return a `catboost.Pool` with labels, sample weights, and `offset` as the baseline."""
    if absent_classes := sorted(set(range(target.task.n_classes)) - set(np.unique(target.values))):
        # CatBoost infers the classes from the labels: add a row of negligible weight for each.
        X = X[np.concatenate([np.arange(len(target)), np.zeros(len(absent_classes), dtype=int)])]
        weights = np.pad(target.weights, (0, len(absent_classes)), constant_values=1e-9)
        target = Target(target.task, np.concatenate([target.values, absent_classes]), weights)
    return create_pool(
        X,
        categorical_indices,
        n_threads,
        label=target.values,
        weight=target.nonuniform_weights,
        baseline=np.tile(offset, (len(target), 1)),
    )


def _build_native_params(context: FitContext, n_rounds: int) -> dict[str, Any]:
    task = context.fold_data.target.task
    return {
        **boosting.to_native_params(context.params),
        "loss_function": boosting.get_native_objective(
            task, "Logloss", "MultiClass", "RMSE", "MAE"
        ),
        "iterations": n_rounds,
        "border_count": boosting.choose_max_bin(*context.fold_data.X.shape),
        "one_hot_max_size": 15,
        "max_ctr_complexity": 1,
        "leaf_estimation_iterations": 1,
        "boost_from_average": False,
        "allow_const_label": True,
        "use_best_model": False,
        "random_seed": context.seed,
        "thread_count": context.n_threads,
        "allow_writing_files": False,
        "logging_level": "Silent",
    }


def _build_predictor(
    model: Any, n_rounds: int, offset: Array, categorical_indices: Array
) -> CatBoostPredictor:
    truncated_model = model.copy()
    truncated_model.shrink(n_rounds)
    with tempfile.TemporaryDirectory() as directory:  # CatBoost saves only to a path
        path = Path(directory) / "model.cbm"
        truncated_model.save_model(str(path))
        return CatBoostPredictor(path.read_bytes(), offset, categorical_indices)
