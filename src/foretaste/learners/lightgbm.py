"""Gradient-boosted trees with LightGBM."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import lightgbm
import numpy as np

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.lightgbm import LightGBMPredictor
from foretaste.learners import boosting
from foretaste.learners.base import Checkpoint, FitContext
from foretaste.learners.lightgbm_datasets import (
    BIN_SAMPLE_ROWS,
    BinnedDatasets,
    get_binning_params,
    lease_binned_datasets,
)
from foretaste.learners.search_space import Choice, Interval, Params, SearchSpace
from foretaste.objectives import Target
from foretaste.utils.arrays import Array
from foretaste.utils.costs import CostTerms
from foretaste.utils.lightgbm import GLOBAL_PARAMS, capture_predictions, silence_current_thread
from foretaste.utils.threads import limit_threads

_SERIALIZATION_SECONDS_PER_LEAF = 2e-6
_PROBABILITY_EPSILON = 1e-30  # keeps logits finite


class LightGBMLearner(boosting.BoostingLearner):
    name = "lightgbm"
    search_space: SearchSpace = {
        "num_leaves": Interval(31, 3, 400, log=True),
        "min_data_in_leaf": Interval(20, 1, 300, log=True),
        "feature_fraction": Interval(0.6, 0.1, 1.0),
        "bagging_fraction": Interval(1.0, 0.5, 1.0),
        "lambda_l1": Interval(1e-3, 1e-3, 10.0, log=True),
        "lambda_l2": Interval(1.0, 1e-3, 100.0, log=True),
        "extra_trees": Choice(False, (False, True)),
        # For multiplicative effects, as in prices and counts. Applies only to squared error.
        "log_link": Choice(False, (False, True)),
    }

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_leaves = _estimate_leaf_count(params, shape.n_rows)
        n_features = shape.n_columns * params["feature_fraction"]
        n_bins = boosting.choose_max_bin(shape.n_rows, shape.n_columns) * min(1, 4 * shape.density)
        n_trees = shape.n_outputs * params["n_estimators"]
        n_tree_rows, depth = n_trees * shape.n_rows, math.log2(n_leaves)
        n_row_features = n_tree_rows * n_features * shape.density
        n_leaf_bins = n_trees * n_leaves * n_features * n_bins
        return {
            "fits": 1,
            "columns": shape.n_columns,
            "binned_elements": shape.n_elements,
            "bin_sample_elements": shape.n_elements * min(1, BIN_SAMPLE_ROWS / shape.n_rows),
            "trees": n_trees,
            "rows": n_tree_rows,
            "row_levels": n_tree_rows * depth,
            "row_features": n_row_features,
            "row_feature_levels": n_row_features * depth,
            "leaves": n_trees * n_leaves,
            "leaf_features": n_trees * n_leaves * n_features,
            "leaf_bins": n_leaf_bins,
            "searched_leaf_bins": n_leaf_bins * (not params["extra_trees"]),
            "validation_rows": n_trees * shape.n_validation,
        }

    def compute_offsets(self, target: Target, params: Params) -> tuple[Array, float | None]:
        """Return the `offset` and `link_offset` of the `LightGBMPredictor`."""
        if not (params["log_link"] and target.task.objective == "squared_error"):
            return target.baseline_prediction, None
        link_offset = float(target.values.min()) - 0.02
        return np.log(target.baseline_prediction - link_offset), link_offset

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        with lease_binned_datasets(context.fold_data) as datasets:
            yield from self._train_booster(context, datasets)

    def _train_booster(self, context: FitContext, datasets: BinnedDatasets) -> Iterator[Checkpoint]:
        fold_data, params, task = context.fold_data, context.params, context.fold_data.target.task
        offset, link_offset = self.compute_offsets(fold_data.target, params)
        booster = _create_booster(context, datasets, offset, link_offset)
        n_leaves = _estimate_leaf_count(params, len(fold_data.target))
        learning_rate = params["learning_rate"]
        for step in boosting.iterate_steps(params, len(fold_data.target)):
            silence_current_thread()  # each step may run on another thread
            if step.learning_rate != learning_rate:
                learning_rate = step.learning_rate
                # reset_parameter restarts the random generator of extra_trees, so change its seed.
                seed = context.seed + step.rounds.start * fold_data.X.shape[1]
                overrides = {"learning_rate": learning_rate, "extra_seed": seed % 2**30}
                booster.reset_parameter(overrides | GLOBAL_PARAMS)
            for _ in step.rounds:
                context.check_deadline()
                n_threads = context.count_available_threads()
                with limit_threads(n_threads) if n_threads > context.n_threads else nullcontext():
                    booster.update()
            means = capture_predictions(booster.eval_valid).reshape(-1, task.n_outputs)
            n_rounds = step.rounds.stop
            yield Checkpoint(
                task.means_to_raw_predictions(means, _PROBABILITY_EPSILON) + (link_offset or 0),
                step.progress,
                partial(_build_predictor, booster, n_rounds, offset, link_offset),
                _SERIALIZATION_SECONDS_PER_LEAF * n_rounds * task.n_outputs * (n_leaves + 10),
                step.relative_training_length,
            )


def to_library_params(params: Params) -> dict[str, Any]:
    """Convert a trial's `params` to keyword arguments of `LGBMClassifier` or `LGBMRegressor`."""
    extra_params = {"n_estimators": params["n_estimators"], "bagging_freq": 1}
    return boosting.to_native_params(params) | extra_params


def _get_min_data_in_leaf(params: Params, n_rows: int) -> int:
    return min(params["min_data_in_leaf"], n_rows // 15 + 1)


def _estimate_leaf_count(params: Params, n_rows: int) -> float:
    return max(2, min(params["num_leaves"], n_rows / _get_min_data_in_leaf(params, n_rows) / 1.5))


def _create_booster(
    context: FitContext, datasets: BinnedDatasets, offset: Array, link_offset: float | None
) -> lightgbm.Booster:
    target, native_params = context.fold_data.target, _build_native_params(context)
    labels = target.values
    if link_offset is not None:
        native_params |= {"objective": "tweedie", "max_delta_step": 1.0}
        labels = labels - link_offset
    train_set, validation_set = datasets
    train_set.set_label(labels.astype(np.float32)).set_init_score(np.repeat(offset, len(target)))
    booster = lightgbm.Booster(native_params, train_set)
    if validation_set is not None:
        validation_set.set_init_score(np.repeat(offset, validation_set.num_data()))
        booster.add_valid(validation_set, "validation")
    return booster


def _build_predictor(
    booster: lightgbm.Booster, n_rounds: int, offset: Array, link_offset: float | None
) -> LightGBMPredictor:
    return LightGBMPredictor(booster.model_to_string(n_rounds).encode(), offset, link_offset)


def _build_native_params(context: FitContext) -> dict[str, Any]:
    task, n_rows = context.fold_data.target.task, len(context.fold_data.target)
    return {
        **boosting.to_native_params(context.params),
        **get_binning_params(context.fold_data),
        "objective": boosting.get_native_objective(task, "binary", "multiclass", "l2", "l1"),
        "num_class": task.n_outputs,
        "boost_from_average": False,
        "metric": "None",
        "min_data_in_leaf": _get_min_data_in_leaf(context.params, n_rows),
        "bagging_freq": 1,
        # The Hessian of a rare class is nearly 0, so an unbounded Newton step overshoots.
        "max_delta_step": 4.0 if task.is_classification else 0.0,
        "cat_smooth": 20,
        "min_data_per_group": min(100, n_rows // 40 + 1),
        "histogram_pool_size": 64,
        # Row-wise histograms are up to 25% faster, but their sums depend on the thread count.
        "force_col_wise" if context.is_deterministic else "force_row_wise": True,
        "deterministic": True,
        "seed": context.seed,
    }
