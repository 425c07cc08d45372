"""Gradient-boosted trees with XGBoost, an optional dependency."""

import json
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from foretaste.data.dataset import DataShape
from foretaste.exceptions import SettingError, get_first_line, import_optional
from foretaste.inference.predictors.xgboost import XGBoostPredictor, build_base_margin
from foretaste.learners import boosting
from foretaste.learners.base import Checkpoint, FitContext
from foretaste.learners.search_space import Interval, Params, SearchSpace
from foretaste.preprocessing.pipeline import FoldData
from foretaste.utils.arrays import Array, to_booster_input
from foretaste.utils.costs import CostTerms

_SERIALIZATION_SECONDS_PER_TREE = 5e-5


class XGBoostLearner(boosting.BoostingLearner):
    name = "xgboost"
    search_space: SearchSpace = {
        "max_depth": Interval(6, 2, 12),
        "min_child_weight": Interval(1.0, 1e-3, 100.0, log=True),
        "colsample_bytree": Interval(0.7, 0.1, 1.0),
        "subsample": Interval(0.9, 0.5, 1.0),
        "reg_alpha": Interval(1e-3, 1e-3, 10.0, log=True),
        "reg_lambda": Interval(1.0, 1e-3, 100.0, log=True),
    }

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def estimate_seconds(self, params: Params, shape: DataShape) -> float:
        if self.device == "cpu":
            return super().estimate_seconds(params, shape)
        # These constants are from an NVIDIA H200. The recorded trials are all on a CPU.
        depth = params["max_depth"]
        level_seconds = 1.5e-4 + shape.n_rows * (9e-11 + 2.8e-12 * shape.n_columns)
        tree_seconds = 1.4e-3 + depth * level_seconds + 7.6e-6 * min(2**depth, shape.n_rows / 10)
        return shape.n_outputs * params["n_estimators"] * tree_seconds + 1e-7 * shape.n_elements

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_trees, depth = shape.n_outputs * params["n_estimators"], params["max_depth"]
        n_leaves = n_trees * min(2**depth, shape.n_rows / 10)
        n_bins = shape.n_columns * boosting.choose_max_bin(shape.n_rows, shape.n_columns)
        return {
            "elements": shape.n_elements,
            "trees": n_trees,
            "rows": n_trees * shape.n_rows,
            "row_levels": n_trees * shape.n_rows * depth,
            "element_levels": n_trees * shape.n_elements * depth,
            "leaves": n_leaves,
            "leaf_bins": n_leaves * n_bins,
            "tree_bins": n_trees * n_bins,
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        build_datasets = partial(_build_datasets, context.fold_data, context.n_threads)
        with context.fold_data.lease_datasets(self.name, build_datasets) as datasets:
            yield from self._train_booster(context, *datasets)

    def _train_booster(
        self, context: FitContext, train_set: Any, validation_set: Any
    ) -> Iterator[Checkpoint]:
        fold_data, task = context.fold_data, context.fold_data.target.task
        objectives = ("binary:logistic", "multi:softprob", "reg:squarederror", "reg:absoluteerror")
        native_params = {
            **boosting.to_native_params(context.params),
            "objective": boosting.get_native_objective(task, *objectives),
            "num_class": task.n_outputs if task.n_outputs > 1 else 0,
            "max_bin": boosting.choose_max_bin(*fold_data.X.shape),
            "max_delta_step": 4.0 if task.is_classification else 0.0,
            "nthread": context.n_threads,
            "device": self.device,
            "seed": context.seed,
            "seed_per_iteration": True,  # the generator is thread-local, and folds share threads
        }
        booster = import_optional("xgboost").Booster(native_params, [train_set, validation_set])
        for step in boosting.iterate_steps(context.params, len(fold_data.target)):
            booster.set_param("learning_rate", step.learning_rate)
            for round_index in step.rounds:
                context.check_deadline()
                booster.update(train_set, round_index)
            raw_predictions = np.empty((0, task.n_outputs))
            if len(fold_data.validation_target):
                raw_predictions = booster.predict(
                    validation_set, output_margin=True, strict_shape=True
                ).copy()
            n_rounds = step.rounds.stop
            yield Checkpoint(
                raw_predictions,
                step.progress,
                partial(_build_predictor, booster, n_rounds, fold_data.target.baseline_prediction),
                _SERIALIZATION_SECONDS_PER_TREE * n_rounds * task.n_outputs,
                step.relative_training_length,
            )


def check_cuda_support() -> None:
    """Raise an error unless XGBoost can train with `device="cuda"`."""
    xgboost = import_optional("xgboost", "gpu")
    if not xgboost.build_info()["USE_CUDA"]:
        # xgboost-cpu and xgboost install the same files, so uninstalling one breaks the other.
        raise SettingError(
            "device='cuda' requires XGBoost's CUDA build, but the installed build is CPU-only. "
            "On Linux or Windows, replace it with: pip uninstall xgboost-cpu xgboost && "
            "pip install \"foretaste[gpu]\". Alternatively, use device='cpu'."
        )
    train_set = xgboost.DMatrix(np.eye(8), np.arange(8))
    try:
        # Without a GPU, XGBoost warns and falls back to the CPU, so check which device it used.
        with warnings.catch_warnings(action="ignore"):
            config = json.loads(xgboost.train({"device": "cuda"}, train_set, 1).save_config())
    except xgboost.core.XGBoostError as error:
        raise SettingError(
            f"XGBoost cannot train with device='cuda': {get_first_line(error).rstrip('.')}. "
            "Check the GPU with nvidia-smi, or use device='cpu'."
        ) from error
    if not config["learner"]["generic_param"]["device"].startswith("cuda"):
        cuda_version = xgboost.build_info()["CUDA_VERSION"][0]
        raise SettingError(
            "device='cuda' requires an NVIDIA GPU, but XGBoost found none. Check that nvidia-smi "
            f"lists one, with CUDA {cuda_version} or later, or use device='cpu'."
        )


def _build_predictor(booster: Any, n_rounds: int, offset: Array) -> XGBoostPredictor:
    return XGBoostPredictor(bytes(booster[:n_rounds].save_raw("ubj")), offset)


def _build_datasets(fold_data: FoldData, n_threads: int) -> tuple[Any, Any]:
    """Return the training and validation `DMatrix`. Without validation rows, they are the same."""
    xgboost, target = import_optional("xgboost"), fold_data.target
    options = {
        "feature_types": ["c" if cardinality else "q" for cardinality in fold_data.cardinalities],
        "enable_categorical": True,
        "nthread": n_threads,
    }
    train_set = validation_set = xgboost.QuantileDMatrix(
        to_booster_input(fold_data.X),
        target.values,
        weight=target.nonuniform_weights,
        base_margin=build_base_margin(target.baseline_prediction, len(target)),
        max_bin=boosting.choose_max_bin(*fold_data.X.shape),
        **options,
    )
    if n_rows := len(fold_data.validation_target):
        validation_set = xgboost.DMatrix(
            to_booster_input(fold_data.X_validation),
            base_margin=build_base_margin(target.baseline_prediction, n_rows),
            **options,
        )
    return train_set, validation_set
