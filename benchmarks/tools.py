"""Requirements and fit functions of the benchmarked tools.

Each tool runs on `N_THREADS` and optimizes log loss or RMSE, with its other parameters at their
defaults. This module is also imported in the peers' environments, which use Python 3.11.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.corpus import SplitDataset

PredictFunction = Callable[[pd.DataFrame], np.ndarray]
# The dictionary holds extra fields of the result record. A callable value is evaluated after the
# fit has been timed.
FitResult = tuple[PredictFunction, dict[str, Any]]


@dataclass(frozen=True)
class Tool:
    """A benchmarked library.

    Attributes
    ----------
    fit : callable
        Takes a dataset and a time budget in seconds, or None for no budget.
    module_names : tuple of str
        Modules to import before timing starts. The first provides `__version__`.
    environment : str or None
        A key of `ENVIRONMENT_REQUIREMENTS`, or None for the current environment.
    """

    fit: Callable[[SplitDataset, float | None], FitResult]
    module_names: tuple[str, ...]
    environment: str | None


ENVIRONMENT_REQUIREMENTS = {
    "flaml": (
        *("flaml==2.8.0", "scikit-learn<1.10", "pandas", "pyarrow"),
        *("lightgbm", "xgboost-cpu", "catboost"),
    ),
    "autogluon": ("autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3", "pyarrow"),
    "autogluon-best": ("autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3", "pyarrow"),
}
N_THREADS = int(os.environ.get("OMP_NUM_THREADS", "1"))  # set by `benchmarks.runs`
_MIN_INTERVAL_ROWS = 20  # fewer training rows give too few residuals for a 90% interval


def get_predict_function(model: Any, dataset: SplitDataset) -> Callable[[pd.DataFrame], Any]:
    """Return the method of `model` whose output `dataset.compute_test_loss` accepts."""
    return model.predict if dataset.is_regression else model.predict_proba


def get_non_numeric_columns(X: pd.DataFrame) -> list[str]:
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def sanitize_column_names(X: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns to c0, c1, ..., because LightGBM rejects some characters in names."""
    return X.set_axis([f"c{index}" for index in range(X.shape[1])], axis=1)


def fit_foretaste(dataset: SplitDataset, budget: float | None) -> FitResult:
    from foretaste import AutoClassifier, AutoRegressor
    from foretaste.warmstart import MetaBase

    estimator_class = AutoRegressor if dataset.is_regression else AutoClassifier
    start_time = time.perf_counter()
    metabase = MetaBase.bundled().without([dataset.family])
    # A default fit loads the meta-base within its time budget, so subtract the loading time.
    budget = budget and budget - (time.perf_counter() - start_time)
    model = estimator_class(time_budget=budget, metabase=metabase, n_jobs=N_THREADS, verbose=False)
    with _record_learner_durations() as durations:
        model.fit(dataset.X_train, dataset.y_train)
    extra_fields = {
        "shown_loss": model.validation_score_,
        "failed_trials": lambda: int((model.leaderboard_.status == "failed").sum()),
        "learner_seconds": round(sum(durations), 3),
    }
    if dataset.is_regression:
        extra_fields["coverage"] = partial(_compute_interval_coverage, model, dataset)
    return get_predict_function(model, dataset), extra_fields


@contextmanager
def _record_learner_durations() -> Iterator[list[float]]:
    """Yield a list that receives the seconds of each trial, including its preprocessing."""
    from foretaste.execution.runner import TrialRunner

    durations: list[float] = []
    run_trial = TrialRunner.run

    def run_and_record(*args: Any) -> Any:
        result = run_trial(*args)
        durations.append(result.wall_seconds)
        return result

    with patch.object(TrialRunner, "run", run_and_record):
        yield durations


def _compute_interval_coverage(model: Any, dataset: SplitDataset) -> float | None:
    """Return the fraction of test targets inside the 90% prediction interval."""
    if len(dataset.y_train) < _MIN_INTERVAL_ROWS:
        return None
    lower, upper = model.predict_interval(dataset.X_test, coverage=0.9).T
    return float(np.mean((lower <= dataset.y_test) & (dataset.y_test <= upper)))


def fit_flaml(dataset: SplitDataset, budget: float | None) -> FitResult:
    from flaml import AutoML

    model = AutoML()
    model.fit(
        sanitize_column_names(dataset.X_train),
        dataset.y_train,
        task="regression" if dataset.is_regression else "classification",
        metric="rmse" if dataset.is_regression else "log_loss",
        time_budget=budget,
        n_jobs=N_THREADS,
        seed=0,
        verbose=0,
    )
    predict = get_predict_function(model, dataset)
    return lambda X: predict(sanitize_column_names(X)), {"winner": model.best_estimator}


def fit_autogluon(dataset: SplitDataset, budget: float | None, **fit_options: Any) -> FitResult:
    from autogluon.tabular import TabularPredictor

    model = TabularPredictor(
        "__target__",
        problem_type=dataset.task,
        eval_metric="rmse" if dataset.is_regression else "log_loss",
        verbosity=0,
    )
    train_frame = dataset.X_train.assign(__target__=dataset.y_train)
    model.fit(train_frame, time_limit=budget, num_cpus=N_THREADS, **fit_options)
    predict = get_predict_function(model, dataset)
    return lambda X: predict(X).to_numpy(), {"winner": model.model_best}


def fit_catboost(dataset: SplitDataset, budget: float | None) -> FitResult:
    from catboost import CatBoostClassifier, CatBoostRegressor

    categorical_columns = get_non_numeric_columns(dataset.X_train)

    def fill_missing_categories(X):
        X = X.astype(dict.fromkeys(categorical_columns, object))
        return X.fillna(dict.fromkeys(categorical_columns, "missing"))

    estimator_class = CatBoostRegressor if dataset.is_regression else CatBoostClassifier
    model = estimator_class(thread_count=N_THREADS, verbose=False, allow_writing_files=False)
    model.fit(
        fill_missing_categories(dataset.X_train), dataset.y_train, cat_features=categorical_columns
    )
    predict = get_predict_function(model, dataset)
    return lambda X: predict(fill_missing_categories(X)), {}


def fit_lightgbm(dataset: SplitDataset, budget: float | None) -> FitResult:
    from lightgbm import LGBMClassifier, LGBMRegressor

    categorical_columns = get_non_numeric_columns(dataset.X_train)

    def convert_columns(X):
        return sanitize_column_names(X.astype(dict.fromkeys(categorical_columns, "category")))

    estimator_class = LGBMRegressor if dataset.is_regression else LGBMClassifier
    model = estimator_class(n_jobs=N_THREADS, verbose=-1)
    model.fit(convert_columns(dataset.X_train), dataset.y_train)
    predict = get_predict_function(model, dataset)
    return lambda X: predict(convert_columns(X)), {}


_BOOSTING_MODULES = ("lightgbm", "xgboost", "catboost")
TOOLS = {
    "foretaste": Tool(fit_foretaste, ("foretaste", "foretaste.estimators"), None),
    "flaml": Tool(fit_flaml, ("flaml", *_BOOSTING_MODULES), "flaml"),
    "autogluon": Tool(
        partial(fit_autogluon, excluded_model_types=["NN_TORCH", "FASTAI"]),
        ("autogluon.tabular", *_BOOSTING_MODULES),
        "autogluon",
    ),
    # AutoGluon's documentation ranks this preset above "best_quality".
    "autogluon-best": Tool(
        partial(fit_autogluon, presets="best_quality_v150"),
        ("autogluon.tabular", *_BOOSTING_MODULES, "torch", "fastai.tabular.all"),
        "autogluon-best",
    ),
    "catboost": Tool(fit_catboost, ("catboost",), "flaml"),
    "lightgbm": Tool(fit_lightgbm, ("lightgbm",), "flaml"),
}
