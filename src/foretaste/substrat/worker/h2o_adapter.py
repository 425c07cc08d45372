"""The H2O adapter. Fine-tuning refits the leader, then runs AutoML's presets for its algorithm."""

from __future__ import annotations

import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h2o
import pandas as pd
from h2o import estimators
from h2o.automl import H2OAutoML

from .base import (
    Adapter,
    AdapterConfig,
    FineTuningSteps,
    LabeledData,
    ToolResult,
    get_categorical_columns,
)

_TARGET_COLUMN, _LOOPBACK = "target", "127.0.0.1"
_SHORT_BUDGET_SECONDS = 30
# By `model.algo`: its name in H2OAutoML, its estimator class, and its number of presets.
_FAMILIES = {
    "gbm": ("GBM", estimators.H2OGradientBoostingEstimator, 5),
    "xgboost": ("XGBoost", estimators.H2OXGBoostEstimator, 3),
    "drf": ("DRF", estimators.H2ORandomForestEstimator, 1),
    "glm": ("GLM", estimators.H2OGeneralizedLinearEstimator, 1),
    "deeplearning": ("DeepLearning", estimators.H2ODeepLearningEstimator, 1),
}
_PER_FIT_PARAMS = ("model_id", "response_column", "ignored_columns", "max_runtime_secs", "lambda")

if shutil.which("java") is None:
    raise ImportError("H2O requires Java, but `java` is not on the PATH")


class H2OAdapter(Adapter):
    metrics = {"log_loss": "logloss", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"} | dict.fromkeys(
        ("accuracy", "balanced_accuracy", "f1", "f1_macro"), "mean_per_class_error"
    )
    binary_metrics = {"roc_auc": "AUC"}
    requires_server = True

    def __init__(self, config: AdapterConfig) -> None:
        super().__init__(config)
        _start_server(config.n_jobs, 0 < config.time_budget < _SHORT_BUDGET_SECONDS)

    def run_search(
        self,
        data: LabeledData,
        seconds: float,
        initial_params: dict[str, Any] | None,
        is_standalone: bool,
    ) -> ToolResult:
        options: dict[str, Any] = {"max_runtime_secs": max(int(seconds), 1)}
        if not (is_standalone or "include_algos" in self.config.tool_options):
            options["exclude_algos"] = ["StackedEnsemble"]
        if not is_standalone:
            options["nfolds"] = 0
        train, validation = self._upload_data(data), None
        if not is_standalone:  # H2O's default would validate on only 10% of the subset
            train, validation = train.split_frame([0.75], seed=self.config.seed)
        return self._run_automl(train, validation, options | self.config.tool_options)

    def fine_tune(
        self,
        data: LabeledData,
        initial_result: ToolResult,
        get_remaining_seconds: Callable[[], float],
    ) -> FineTuningSteps:
        algorithm, estimator_class, n_presets = _FAMILIES[initial_result.family]
        train, validation = self._upload_data(data).split_frame([0.92], seed=self.config.seed)
        # The leader's `ntrees` is from early stopping on the subset, which runs again here.
        overrides = {"ntrees": 10_000} if initial_result.family in ("gbm", "xgboost") else {}
        model = estimator_class(
            **initial_result.config | overrides, max_runtime_secs=0.8 * get_remaining_seconds()
        )
        model.train(y=_TARGET_COLUMN, training_frame=train, validation_frame=validation)
        yield _build_result(model)
        for preset in range(1, n_presets + 1):
            options = {
                "modeling_plan": [(algorithm, [f"def_{preset}"])],
                "nfolds": 0,
                "max_models": 1,
            }
            time_limit = {"max_runtime_secs_per_model": max(int(0.8 * get_remaining_seconds()), 1)}
            yield self._run_automl(train, validation, options | time_limit)

    def predict(self, model: Any, X: pd.DataFrame) -> Any:
        predictions = model.predict(self._upload_data(LabeledData(X, None))).as_data_frame()
        if not self.config.n_classes:
            return predictions["predict"]
        probabilities = predictions.drop(columns="predict")
        return self.align_probabilities(probabilities, [name[1:] for name in probabilities])

    def save_model(self, model: Any, directory: Path) -> None:
        h2o.save_model(model, str(directory), filename="model")

    def load_model(self, directory: Path) -> Any:
        return h2o.load_model(str(directory / "model"))

    def _upload_data(self, data: LabeledData) -> Any:
        frame = data.X if data.y is None else data.X.assign(**{_TARGET_COLUMN: data.y})
        categorical_columns = {
            *get_categorical_columns(frame),
            _TARGET_COLUMN if self.config.n_classes else None,
        }
        types = ["enum" if name in categorical_columns else "numeric" for name in frame]
        with tempfile.NamedTemporaryFile(suffix=".csv", delete=False) as file:
            frame.to_csv(file, index=False, na_rep="NA", float_format="%.9g")
        return h2o.import_file(file.name, header=1, sep=",", col_types=types, na_strings=["NA"])

    def _run_automl(self, train: Any, validation: Any, options: dict[str, Any]) -> ToolResult:
        defaults = {"sort_metric": self.metric, "seed": self.config.seed}
        automl = H2OAutoML(**defaults | options, verbosity=None)
        frames = {"validation_frame": validation, "leaderboard_frame": validation}
        automl.train(y=_TARGET_COLUMN, training_frame=train, **frames)
        if automl.leader is None:
            raise RuntimeError("no model finished within the time limit")
        return _build_result(automl.leader)


def _build_result(model: Any) -> ToolResult:
    config = {
        name: param["input"]
        for name, param in model.params.items()
        if param["input"] != param["default"]
        and name not in _PER_FIT_PARAMS
        and "frame" not in name
    }
    return ToolResult(model, model.algo, config)


def _find_free_port() -> int:
    """Return a free port whose successor is also free, because H2O binds both."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind((_LOOPBACK, 0))
            port = first.getsockname()[1]
            with suppress(OSError, OverflowError):
                second.bind((_LOOPBACK, port + 1))
                return port


def _start_server(n_threads: int, is_short_budget: bool) -> None:
    """Start an H2O server on loopback and connect to it.

    A server from `h2o.init` would search the network for peers, and outlive a killed worker.
    """
    port, directory, name = _find_free_port(), Path(tempfile.mkdtemp()), uuid.uuid4().hex
    (directory / "nodes").write_text(f"{_LOOPBACK}:{port}\n")
    java_command = ["java", "-XX:MaxRAMPercentage=50", "-Dsys.ai.h2o.telemetry.disabled=true"]
    if is_short_budget:  # the optimizing JIT compiler would take more time than it saves
        java_command.append("-XX:TieredStopAtLevel=1")
    java_command += [
        f"-Djava.io.tmpdir={directory}",
        "-jar",
        f"{h2o.__path__[0]}/backend/bin/h2o.jar",
    ]
    network_args = ["-ip", _LOOPBACK, "-web_ip", _LOOPBACK, "-flatfile", str(directory / "nodes")]
    node_args = [
        "-port",
        str(port),
        "-name",
        name,
        "-ice_root",
        str(directory),
        "-log_level",
        "WARN",
    ]
    server = subprocess.Popen(
        [
            *java_command,
            *network_args,
            *node_args,
            "-nthreads",
            str(n_threads),
            "-allow_unsupported_java",
        ]
    )
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((_LOOPBACK, port)) == 0:
                h2o.connect(ip=_LOOPBACK, port=port, verbose=False, telemetry=False)
                h2o.no_progress()
                return
        time.sleep(0.05)
    raise RuntimeError("the H2O server exited before it accepted a connection")


ADAPTER_CLASS = H2OAdapter
