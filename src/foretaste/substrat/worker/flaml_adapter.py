"""The FLAML adapter. Fine-tuning runs FLAML's local search (CFO), one trial per step."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

import flaml.automl.model
from flaml import AutoML
from flaml.automl.task.factory import task_factory
from flaml.tune.searcher import CFO
from sklearn.linear_model import LogisticRegression

from .base import LIGHTGBM_PARAM_NAMES, Adapter, FineTuningSteps, LabeledData, ToolResult

# FLAML 2.8 compares this string with "1.8", so it treats scikit-learn 1.10 as an older release and
# passes `penalty` to LogisticRegression, which no longer has it.
if "penalty" not in LogisticRegression().get_params():
    flaml.automl.model.SKLEARN_VERSION = "1.9"

_NO_TIME_LIMIT = -1
_PARAM_NAMES_BY_FAMILY = {
    "lgbm": LIGHTGBM_PARAM_NAMES,
    "xgboost": {
        "n_rounds": "n_estimators",
        "learning_rate": "learning_rate",
        "max_leaves": "max_leaves",
        "feature_fraction": "colsample_bytree",
        "l2": "reg_lambda",
    },
}


class FlamlAdapter(Adapter):
    metrics = {
        **{name: name for name in ("log_loss", "accuracy", "f1", "rmse", "mse", "r2", "mae")},
        "roc_auc": "roc_auc_ovr",
        "f1_macro": "macro_f1",
    }
    binary_metrics = {"roc_auc": "roc_auc"}

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        options: dict[str, Any] = {"time_budget": seconds, "retrain_full": "budget"}
        if initial_params:
            options["starting_points"] = {"lgbm": self._to_config("lgbm", data, initial_params)}
            options.update(eval_method="holdout", split_ratio=0.25, sample=False)
        return self._fit_automl(data, {**options, **self.config.tool_options})

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        family, space = initial_result.family, self._get_search_space(initial_result.family, data)
        domains = {
            name: spec["domain"] for name, spec in space.items() if spec["domain"] is not None
        }
        searcher = CFO(
            "loss",
            "min",
            domains,
            points_to_evaluate=[initial_result.config],
            seed=self.config.seed,
        )
        for trial_id in map(str, count()):
            config = searcher.suggest(trial_id)
            if config is None:
                return
            loss = initial_result.loss if trial_id == "0" else None
            if loss is None:
                loss = yield self._fit_config(data, family, config, get_remaining_seconds())
            searcher.on_trial_complete(trial_id, {"loss": loss, "config": config})

    def fit_initial_params(
        self, data: LabeledData, family: str, initial_params: dict[str, Any], seconds: float
    ) -> ToolResult | None:
        if family not in _PARAM_NAMES_BY_FAMILY:
            return None
        return self._fit_config(
            data, family, self._to_config(family, data, initial_params), seconds
        )

    def _fit_config(
        self, data: LabeledData, family: str, config: dict[str, Any], seconds: float
    ) -> ToolResult:
        options = {"estimator_list": [family], "starting_points": {family: config}}
        # FLAML 2.8 crashes when it fits a forest with `max_iter=1` and a time limit.
        time_budget = _NO_TIME_LIMIT if family in ("rf", "extra_tree") else seconds
        return self._fit_automl(data, {**options, "max_iter": 1, "time_budget": time_budget})

    def _fit_automl(self, data: LabeledData, options: dict[str, Any]) -> ToolResult:
        defaults = {"metric": self.metric, "n_jobs": self.config.n_jobs, "seed": self.config.seed}
        model = AutoML()
        model.fit(data.X, data.y, **{"task": self.task, "verbose": 0, **defaults, **options})
        if model.model is None:
            if options["time_budget"] == _NO_TIME_LIMIT:
                raise RuntimeError(f"no trial finished with the options {options}")
            # FLAML's setup consumed `time_budget`. Exceed it by one trial, to have a model.
            return self._fit_automl(data, {**options, "max_iter": 1, "time_budget": _NO_TIME_LIMIT})
        config = {
            name: value for name, value in model.best_config.items() if name != "FLAML_sample_size"
        }
        return ToolResult(model, model.best_estimator, config)

    def _get_search_space(self, family: str, data: LabeledData) -> dict[str, Any]:
        task = task_factory(self.task, data.X, data.y)
        learner = task.estimator_class_from_str(family)
        # The bounds depend on the number of training rows after FLAML's internal holdout.
        return learner.search_space(data_size=(int(0.7 * len(data.X)), data.X.shape[1]), task=task)

    def _to_config(
        self, family: str, data: LabeledData, initial_params: dict[str, Any]
    ) -> dict[str, Any]:
        """Rename `initial_params` and clip them to the search space of `family`.

        FLAML discards a whole starting point if one of its values is out of bounds.
        """
        space = self._get_search_space(family, data)
        config = {name: spec["init_value"] for name, spec in space.items() if "init_value" in spec}
        for name, tool_name in _PARAM_NAMES_BY_FAMILY[family].items():
            domain, value = space[tool_name]["domain"], initial_params[name]
            config[tool_name] = type(value)(
                min(max(value, domain.lower), domain.upper - isinstance(value, int))
            )
        return config


ADAPTER_CLASS = FlamlAdapter
