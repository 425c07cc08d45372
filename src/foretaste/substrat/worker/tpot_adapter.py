"""The TPOT adapter. Fine-tuning mutates the best pipeline, keeping its final estimator's class."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import update_checker
from ConfigSpace import ConfigurationSpace
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from .base import (
    LIGHTGBM_PARAM_NAMES,
    Adapter,
    FineTuningSteps,
    LabeledData,
    ToolResult,
    create_dask_client,
    get_categorical_columns,
)

update_checker.update_check = lambda *_: None  # importing TPOT would query PyPI for updates
import tpot  # noqa: E402

_MAX_CATEGORIES, _MAX_MUTATION_ATTEMPTS = 32, 200


class TpotAdapter(Adapter):
    metrics = {
        **{name: name for name in ("accuracy", "balanced_accuracy", "f1", "f1_macro", "r2")},
        "log_loss": "neg_log_loss",
        "roc_auc": "roc_auc_ovr",
        "rmse": "neg_root_mean_squared_error",
        "mae": "neg_mean_absolute_error",
    }

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        options = {
            "search_space": "linear",
            "scorers": [self.metric],
            "scorers_weights": [1],
            "classification": bool(self.config.n_classes),
            "preprocessing": _build_preprocessor(data),
            "cv": 3,
            "max_time_mins": 0.7 * seconds / 60,  # the rest is for running trials and the refit
            "max_eval_time_mins": 0.2 * seconds / 60,
            "n_jobs": self.config.n_jobs,
            "random_state": self.config.seed,
        }
        if initial_params and "search_space" not in self.config.tool_options:
            # Evaluating one pipeline of the default space exceeds a short search's whole budget.
            options.update(
                search_space=self._build_search_space(initial_params), population_size=4, cv=2
            )
            options["max_eval_time_mins"] = seconds / 60
        with create_dask_client(self.config.n_jobs, processes=self.config.n_jobs > 1) as client:
            automl = tpot.TPOTEstimator(**options | self.config.tool_options, client=client)
            automl.fit(data.X, data.y)
        return _build_result(automl.fitted_pipeline_, automl.selected_best_score["Individual"])

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        rng, tried_ids = np.random.default_rng(self.config.seed), set[str]()
        best_individual, best_loss, n_attempts = initial_result.state, math.inf, 0
        if initial_result.loss is not None:
            best_loss, tried_ids = initial_result.loss, {best_individual.unique_id()}
        while n_attempts < _MAX_MUTATION_ATTEMPTS:
            individual = copy.deepcopy(best_individual)
            if tried_ids:
                individual.mutate(rng)
            pipeline = make_pipeline(_build_preprocessor(data), individual.export_pipeline())
            result, n_attempts = _build_result(pipeline, individual), n_attempts + 1
            if result.family != initial_result.family or individual.unique_id() in tried_ids:
                continue
            tried_ids.add(individual.unique_id())
            try:
                pipeline.fit(data.X, data.y)
            except ValueError:  # as in TPOT's search, many mutations are invalid for the data
                continue
            loss, n_attempts = (yield result), 0
            if loss < best_loss:
                best_individual, best_loss = individual, loss

    def fit_initial_params(
        self, data: LabeledData, family: str, initial_params: dict[str, Any], seconds: float
    ) -> ToolResult | None:
        if not family.startswith("LGBM"):
            return None
        individual = self._build_search_space(initial_params).generate(self.config.seed)
        individual.hyperparameters.update(
            {LIGHTGBM_PARAM_NAMES[name]: initial_params[name] for name in initial_params}
        )
        pipeline = make_pipeline(_build_preprocessor(data), individual.export_pipeline())
        return _build_result(pipeline.fit(data.X, data.y), individual)

    def _build_search_space(self, initial_params: dict[str, Any]) -> Any:
        """Return a LightGBM space that varies the tree size by a factor of 2 in each direction."""
        space = {LIGHTGBM_PARAM_NAMES[name]: value for name, value in initial_params.items()}
        for name in ("num_leaves", "min_child_samples"):
            space[name] = (max(space[name] // 2, 2), 2 * space[name] + 2)
        space.update(n_jobs=self.config.n_jobs, random_state=self.config.seed, verbose=-1)
        estimator_class = LGBMClassifier if self.config.n_classes else LGBMRegressor
        return tpot.search_spaces.nodes.EstimatorNode(estimator_class, ConfigurationSpace(space))

    def predict(self, model: Any, X: Any) -> Any:
        if self.config.n_classes and not hasattr(model, "predict_proba"):
            return np.eye(self.config.n_classes)[model.predict(X)]
        return super().predict(model, X)


def _build_preprocessor(data: LabeledData) -> Any:
    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=False
    )
    imputer = SimpleImputer(keep_empty_features=True)
    return make_column_transformer((encoder, get_categorical_columns(data.X)), remainder=imputer)


def _build_result(pipeline: Any, individual: Any) -> ToolResult:
    estimator = pipeline
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[-1][1]
    return ToolResult(
        pipeline, type(estimator).__name__, estimator.get_params(deep=False), individual
    )


ADAPTER_CLASS = TpotAdapter
