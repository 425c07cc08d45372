"""The adapter interface that each wrapped tool implements, and helpers that adapters share."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class AdapterConfig(NamedTuple):
    n_classes: int  # 0 for regression
    metric: str
    n_jobs: int
    seed: int
    tool_options: dict[str, Any]  # keyword arguments of the tool's search
    time_budget: float = 0.0  # seconds for the whole fit; 0 for prediction


class LabeledData(NamedTuple):
    X: pd.DataFrame  # numeric and categorical columns, with missing values
    y: Any  # class indices, or regression targets


class ToolResult(NamedTuple):
    """A model that the tool has fitted."""

    model: Any
    family: str  # the tool's name for the model's algorithm
    config: dict[str, Any]  # its hyperparameters, as shown in `stages_`
    state: Any = None  # adapter-specific state for fine-tuning from this model
    loss: float | None = None  # the validation loss, if it was fitted on all training rows


FineTuningSteps = Generator[ToolResult, float, None]  # is sent each result's validation loss
# From the canonical hyperparameter names of `initial_params` to LightGBM's scikit-learn API.
LIGHTGBM_PARAM_NAMES = {
    "n_rounds": "n_estimators",
    "learning_rate": "learning_rate",
    "max_leaves": "num_leaves",
    "min_samples_leaf": "min_child_samples",
    "feature_fraction": "colsample_bytree",
    "l2": "reg_lambda",
}


class Adapter:
    metrics: Mapping[str, Any]  # by foretaste's metric name; must have "log_loss" and "rmse"
    binary_metrics: Mapping[str, Any] = {}  # overrides `metrics` for binary classification
    requires_server = False  # True if its models cannot be loaded outside the worker process

    def __init__(self, config: AdapterConfig) -> None:
        self.config = config

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        """Run the tool's search for `seconds`, warm-started from `initial_params` if supported.

        Unless `is_standalone`, the result must be a model of one family, not an ensemble.
        """
        raise NotImplementedError

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        """Yield models of `initial_result.family` that are fitted on `data`, one per step."""
        raise NotImplementedError

    def fit_initial_params(
        self, data: LabeledData, family: str, initial_params: dict[str, Any], seconds: float
    ) -> ToolResult | None:
        """Fit one model with `initial_params`. Return None if they do not apply to `family`."""
        return None

    def predict(self, model: Any, X: pd.DataFrame) -> Any:
        """Return probabilities of shape (n_rows, n_classes), or regression predictions."""
        if not self.config.n_classes:
            return model.predict(X)
        return self.align_probabilities(model.predict_proba(X), model.classes_)

    def save_model(self, model: Any, directory: Path) -> None:
        (directory / "model.pkl").write_bytes(pickle.dumps(model))

    def load_model(self, directory: Path) -> Any:
        return pickle.loads((directory / "model.pkl").read_bytes())

    @property
    def metric(self) -> Any:
        """The tool's form of `config.metric`, or of log loss or RMSE if it is unsupported."""
        default = self.metrics["log_loss" if self.config.n_classes else "rmse"]
        supported_metrics = (
            {**self.metrics, **self.binary_metrics} if self.task == "binary" else self.metrics
        )
        return supported_metrics.get(self.config.metric, default)

    @property
    def task(self) -> str:
        return {0: "regression", 2: "binary"}.get(self.config.n_classes, "multiclass")

    def align_probabilities(self, probabilities: Any, classes: Any) -> Any:
        """Return one column per class, with zeros for rare classes that `classes` omits."""
        aligned = np.zeros((len(probabilities), self.config.n_classes))
        aligned[:, np.asarray(classes, dtype=int)] = probabilities
        return aligned


def get_adapter_class(tool: str) -> type[Adapter]:
    return import_module(f".{tool.replace('-', '_')}_adapter", __package__).ADAPTER_CLASS


def to_dataframe(matrix: Any, columns: list[tuple[str, int]]) -> pd.DataFrame:
    """Convert `matrix`. `columns` has each column's name and cardinality, which is 0 if numeric."""
    frame = pd.DataFrame(matrix, columns=[name for name, _ in columns])
    for name, cardinality in columns:
        if cardinality:
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), range(cardinality))
    return frame


def get_categorical_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def create_dask_client(n_workers: int, processes: bool) -> Any:
    """Start a Dask cluster on loopback. The tools' default clusters listen on every interface."""
    from distributed import Client, LocalCluster

    ephemeral_address = "127.0.0.1:0"
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=ephemeral_address,
        worker_dashboard_address=ephemeral_address,
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    )
    return Client(cluster)
