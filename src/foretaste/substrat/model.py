"""A wrapped tool's fitted model: its native files, and conversion of its input and output."""

import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.exceptions import ModelFileError, ToolError
from foretaste.inference.decision_rule import DecisionRuleMixin
from foretaste.inference.schema import Schema
from foretaste.objectives import TargetTransformer
from foretaste.serialization.registry import serializable
from foretaste.substrat.environments import find_python
from foretaste.substrat.process import start_worker
from foretaste.substrat.worker.base import Adapter, AdapterConfig, get_adapter_class, to_dataframe
from foretaste.utils.arrays import Array, RawPredictions, to_dense
from foretaste.utils.threads import limit_threads

_MIN_PROBABILITY = 1e-7


@serializable("tool_step")
@dataclass(frozen=True)
class StepRecord:
    """A row of `stages_`."""

    stage: str
    rows: int
    columns: int
    seconds: float
    status: str = "finished"
    family: str | None = None
    score: float | None = None
    config: dict[str, Any] | None = None
    kept: bool = False

    def format_summary(self, metric_name: str) -> str:
        size = f"{self.rows:,} rows and {self.columns:,} columns"
        result = f", {self.family or self.status}" if self.stage != "subset" else ""
        score = "" if self.score is None else f", {metric_name} {self.score:.5g}"
        return f"{size}, {self.seconds:.1f} s{result}{score}"


@serializable("tool_model", keys={"target_transformer": "coding", "decision_offset": "threshold"})
@dataclass(frozen=True, eq=False)
class ToolModel(DecisionRuleMixin):
    """Predicts in this process if possible, and otherwise in a worker."""

    tool: str
    python: str | None  # the tool's interpreter; None for the current one
    schema: Schema
    target_transformer: TargetTransformer
    columns: Array  # the indices of the encoded columns that the model uses
    files: dict[str, bytes]  # the native model's files, by relative path
    steps: tuple[StepRecord, ...]
    decision_offset: Array = field(default_factory=lambda: np.zeros(1))

    def predict_raw(self, frame: Frame, n_threads: int) -> RawPredictions:
        if frame.n_rows == 0:
            return np.empty((0, self.target_transformer.task.n_outputs))
        if self.python is None and not self._adapter_class.requires_server:
            adapter = self._adapter_class(self._build_adapter_config(n_threads))
            with limit_threads(n_threads):
                predictions = adapter.predict(self.native_model, self.to_tool_input(frame))
            return to_raw_predictions(
                np.asarray(predictions, dtype=np.float64), self.target_transformer
            )
        with start_worker(self.tool, find_python(self.python), n_threads) as worker:
            worker.send_request("create_adapter", config=self._build_adapter_config(n_threads))
            self.write_files(worker.directory / "model")
            test_reference = worker.write_data(
                self._encode_frame(frame), np.empty(0), self._column_specs
            )
            worker.send_request(
                "predict",
                model_directory=str(worker.directory / "model"),
                test_reference=test_reference,
            )
            worker.receive_response()  # to "create_adapter"
            return to_raw_predictions(np.load(worker.receive_response()), self.target_transformer)

    def to_tool_input(self, frame: Frame) -> Any:
        return to_dataframe(self._encode_frame(frame), self._column_specs)

    def write_files(self, directory: Path) -> None:
        directory.mkdir(parents=True)
        for name, content in self.files.items():
            path = (directory / name).resolve()
            if not path.is_relative_to(directory.resolve()):
                raise ModelFileError(
                    f"The model file has the entry {name!r}, which is outside the model's "
                    "directory. Fit the model again."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    @cached_property
    def native_model(self) -> Any:
        if self._adapter_class.requires_server:
            raise ToolError(
                f"tool_model_ is not available for tool={self.tool!r}, whose models require a "
                "server. Use `export_tool_model`."
            )
        with tempfile.TemporaryDirectory() as directory:
            model_directory = Path(directory) / "model"
            self.write_files(model_directory)
            return self._adapter_class(self._build_adapter_config(1)).load_model(model_directory)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native_model"}

    @property
    def _adapter_class(self) -> type[Adapter]:
        try:
            return get_adapter_class(self.tool)
        except ImportError as error:
            raise ToolError(
                f"{self.tool} cannot be imported here ({error}). Load the model with python= or "
                "--python to predict, and use `export_tool_model` to open it in that environment."
            ) from error

    @property
    def _column_specs(self) -> list[tuple[str, int]]:
        return get_column_specs(self.columns, self.schema.cardinalities)

    def _build_adapter_config(self, n_threads: int) -> AdapterConfig:
        return AdapterConfig(self.target_transformer.task.n_classes, "auto", n_threads, 0, {})

    def _encode_frame(self, frame: Frame) -> Array:
        return to_dense(self.schema.encode(frame)[:, self.columns])


def get_column_specs(columns: Array, cardinalities: Array) -> list[tuple[str, int]]:
    """Return each column's name and cardinality, with generated names that every tool accepts."""
    return [(f"x{column}", int(cardinalities[column])) for column in columns.tolist()]


def to_raw_predictions(predictions: Array, target_transformer: TargetTransformer) -> RawPredictions:
    """Convert probabilities to logits, or standardize regression predictions."""
    if not target_transformer.task.is_classification:
        return (predictions.reshape(-1, 1) - target_transformer.mean) / target_transformer.scale
    logits = np.log(np.maximum(predictions, _MIN_PROBABILITY))
    return np.diff(logits) if target_transformer.task.n_outputs == 1 else logits


def read_files(directory: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
