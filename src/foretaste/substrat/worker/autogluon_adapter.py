"""The AutoGluon adapter. Fine-tuning tries the best family's zero-shot configurations."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config
from autogluon.tabular.registry import ag_model_registry

from .base import Adapter, FineTuningSteps, LabeledData, ToolResult

_TARGET_COLUMN = "target"
_GBM_PARAM_NAMES = {
    "n_rounds": "num_boost_round",
    "learning_rate": "learning_rate",
    "max_leaves": "num_leaves",
    "min_samples_leaf": "min_data_in_leaf",
    "feature_fraction": "feature_fraction",
    "l2": "lambda_l2",
}


class AutoGluonAdapter(Adapter):
    metrics = {
        name: name
        for name in (
            *("log_loss", "accuracy", "balanced_accuracy", "f1", "f1_macro"),
            *("rmse", "mse", "r2", "mae"),
        )
    } | {"roc_auc": "roc_auc_ovo_macro"}
    binary_metrics = {"roc_auc": "roc_auc"}

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        options: dict[str, Any] = {"fit_weighted_ensemble": is_standalone}
        if initial_params and not {"presets", "hyperparameters"} & self.config.tool_options.keys():
            defaults = get_hyperparameter_config("default")
            options["hyperparameters"] = defaults | {
                "GBM": [_to_gbm_config(initial_params), *defaults["GBM"]]
            }
        return self._fit_predictor(data, seconds, options | self.config.tool_options)

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        configs = [initial_result.config] if initial_result.loss is None else []
        for config in [
            *configs,
            *get_hyperparameter_config("zeroshot").get(initial_result.family, ()),
        ]:
            if self.task in config.get("ag_args", {}).get("problem_types", [self.task]):
                yield self._fit_config(data, initial_result.family, config, get_remaining_seconds())

    def fit_initial_params(
        self, data: LabeledData, family: str, initial_params: dict[str, Any], seconds: float
    ) -> ToolResult | None:
        return (
            self._fit_config(data, family, _to_gbm_config(initial_params), seconds)
            if family == "GBM"
            else None
        )

    def predict(self, model: Any, X: pd.DataFrame) -> Any:
        if not self.config.n_classes:
            return model.predict(X)
        probabilities = model.predict_proba(X)
        return self.align_probabilities(probabilities, probabilities.columns)

    def save_model(self, model: Any, directory: Path) -> None:
        model.delete_models(models_to_keep="best", dry_run=False)
        model.save_space()
        shutil.copytree(model.path, directory, dirs_exist_ok=True)

    def load_model(self, directory: Path) -> Any:
        model = TabularPredictor.load(str(directory), verbosity=0)
        model.persist(max_memory=None)  # the caller may delete `directory`
        return model

    def _fit_config(
        self, data: LabeledData, family: str, config: dict[str, Any], seconds: float
    ) -> ToolResult:
        options = {"hyperparameters": {family: [config]}, "fit_weighted_ensemble": False}
        return self._fit_predictor(data, seconds, options)

    def _fit_predictor(
        self, data: LabeledData, seconds: float, options: dict[str, Any]
    ) -> ToolResult:
        model = TabularPredictor(
            _TARGET_COLUMN,
            self.task,
            self.metric,
            path=tempfile.mkdtemp(),
            verbosity=1,
            learner_kwargs={"random_state": self.config.seed},
        )
        defaults = {"time_limit": seconds, "num_cpus": self.config.n_jobs}
        model.fit(data.X.assign(**{_TARGET_COLUMN: data.y}), **defaults | options)
        best_name = model.model_best
        info = model.model_info(best_name)
        class_name = info.get("bagged_info", {}).get("child_model_type", info["model_type"])
        families = {cls.__name__: cls.ag_key for cls in ag_model_registry.model_cls_list}
        return ToolResult(
            model, families.get(class_name, class_name), model.model_hyperparameters(best_name)
        )


def _to_gbm_config(initial_params: dict[str, Any]) -> dict[str, Any]:
    config = {tool_name: initial_params[name] for name, tool_name in _GBM_PARAM_NAMES.items()}
    return config | {"ag_args": {"priority": 1_000, "name_suffix": "Warm"}}


ADAPTER_CLASS = AutoGluonAdapter
