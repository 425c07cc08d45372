"""The auto-sklearn adapter. Fine-tuning is a local search in the best family's search space."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from autosklearn import metrics
from autosklearn.classification import AutoSklearnClassifier
from autosklearn.ensembles import SingleBest
from autosklearn.regression import AutoSklearnRegressor
from ConfigSpace.util import deactivate_inactive_hyperparameters, get_one_exchange_neighbourhood

from .base import Adapter, FineTuningSteps, LabeledData, ToolResult, create_dask_client

_MIN_SEARCH_SECONDS = 30  # auto-sklearn rejects a lower limit, so a callback stops a shorter search
_MAX_CONSECUTIVE_FAILURES = 5


class AutoSklearnAdapter(Adapter):
    metrics = {
        "log_loss": metrics.log_loss,
        "accuracy": metrics.accuracy,
        "balanced_accuracy": metrics.balanced_accuracy,
        "f1": metrics.f1,
        "f1_macro": metrics.CLASSIFICATION_METRICS["f1_macro"],
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2,
        "mae": metrics.mean_absolute_error,
    }

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        options: dict[str, Any] = {
            "time_left_for_this_task": max(int(seconds), _MIN_SEARCH_SECONDS),
            "per_run_time_limit": max(int(seconds / (10 if is_standalone else 3)), 3),
        }
        if not is_standalone:
            options["ensemble_class"] = SingleBest
        if seconds < _MIN_SEARCH_SECONDS:
            options["get_trials_callback"] = _create_stop_callback(time.monotonic() + 0.8 * seconds)
        if self.config.n_jobs > 1:
            options["dask_client"] = create_dask_client(self.config.n_jobs, processes=False)
        model = self._create_estimator(options | self.config.tool_options).fit(
            _rename_columns_to_indices(data.X), data.y
        )
        model.get_trials_callback = model.automl_._get_trials_callback = None  # not picklable
        _, best_pipeline = max(model.get_models_with_weights(), key=lambda pair: pair[0])
        if not hasattr(best_pipeline.config, "get_dictionary"):
            raise RuntimeError("no trial outperformed the dummy model within the time limit")
        return self._build_result(model, best_pipeline.config)

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        X, rng = _rename_columns_to_indices(data.X), np.random.default_rng(self.config.seed)
        automl = self._create_estimator(
            {
                "include": {self._estimator_step_name: [initial_result.family]},
                "resampling_strategy_arguments": {"train_size": 0.95},
                "delete_tmp_folder_after_terminate": False,  # every `fit_pipeline` call uses it
            }
        )
        space = automl.get_configuration_space(X, data.y)
        best_config = config = _adapt_config_to_space(initial_result.config, space)
        best_loss, n_failures = math.inf, 0
        while n_failures < _MAX_CONSECUTIVE_FAILURES:
            timeout = max(int(get_remaining_seconds()), 1)
            pipeline, _, _ = automl.fit_pipeline(X, data.y, config, cutoff=timeout)
            n_failures = n_failures + 1 if pipeline is None else 0
            if (
                pipeline is not None
                and (loss := (yield self._build_result(pipeline, config))) < best_loss
            ):
                best_config, best_loss = config, loss
            config = next(get_one_exchange_neighbourhood(best_config, seed=rng.integers(2**30)))

    def predict(self, model: Any, X: pd.DataFrame) -> Any:
        return (model.predict_proba if self.config.n_classes else model.predict)(
            _rename_columns_to_indices(X)
        )

    @property
    def _estimator_step_name(self) -> str:
        return "classifier" if self.config.n_classes else "regressor"

    def _create_estimator(self, options: dict[str, Any]) -> Any:
        estimator_class = AutoSklearnClassifier if self.config.n_classes else AutoSklearnRegressor
        defaults = {
            "metric": self.metric,
            "seed": self.config.seed % 2**16,
            "n_jobs": self.config.n_jobs,
        }
        # auto-sklearn requires a `memory_limit`, in MB.
        return estimator_class(**defaults | {"memory_limit": 2**20} | options)

    def _build_result(self, model: Any, config: Any) -> ToolResult:
        values = config.get_dictionary()
        return ToolResult(model, values[f"{self._estimator_step_name}:__choice__"], values)


def _create_stop_callback(deadline: float) -> Callable[..., bool]:
    """Return a callback that stops the search after `deadline`, once a trial has succeeded."""

    def should_continue(optimizer: Any, *_: Any) -> bool:
        has_model = any(run.status.name == "SUCCESS" for run in optimizer.runhistory.data.values())
        return time.monotonic() < deadline or not has_model

    return should_continue


def _rename_columns_to_indices(X: pd.DataFrame) -> pd.DataFrame:
    # A pipeline from `fit_pipeline` identifies columns by index.
    return X.set_axis(range(X.shape[1]), axis=1)


def _adapt_config_to_space(values: dict[str, Any], space: Any) -> Any:
    """Return a configuration of `space` with the legal `values`, and defaults for the rest.

    The space depends on the column types, so it can differ between the subset and the full data.
    """
    adapted_config = {param.name: param.default_value for param in space.get_hyperparameters()}
    for param in space.get_hyperparameters():
        if param.name in values and param.is_legal(values[param.name]):
            adapted_config[param.name] = values[param.name]
    return deactivate_inactive_hyperparameters(adapted_config, space)


ADAPTER_CLASS = AutoSklearnAdapter
