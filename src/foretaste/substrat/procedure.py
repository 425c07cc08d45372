"""SubStrat's search and fine-tuning stages, which send the same requests to every tool's worker."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foretaste.data.dataset import DataShape
from foretaste.ensemble.offset_tuning import OffsetTuner
from foretaste.exceptions import ForetasteWarning, ToolError
from foretaste.fitting.input_validation import PreparedDataset
from foretaste.metrics import METRICS
from foretaste.objectives import Target
from foretaste.substrat.initial_config import InitialConfig
from foretaste.substrat.model import StepRecord, get_column_specs, read_files, to_raw_predictions
from foretaste.substrat.process import WorkerProcess
from foretaste.utils.arrays import Array, RawPredictions, to_dense
from foretaste.utils.budget import TrialTimeoutError, WallClock

# The search's fraction of the remaining time: before fine-tuning, with a warm start before
# fine-tuning, and as the last stage.
_SEARCH_FRACTION, _WARM_SEARCH_FRACTION, _FINAL_SEARCH_FRACTION = 0.3, 0.15, 0.8
# For each fine-tuning step that fits the initial configuration: its fraction of the fine-tuning
# time, and its `capacity_factor`.
_INITIAL_CONFIG_STEPS = ((0.2, 1), (0.45, 3))
_OFFSET_TUNING_FRACTION = 0.01  # of the time budget, for each step's decision offset
_SHUTDOWN_SECONDS = 0.1  # reserved to stop the worker and read its model
# A slow start of the tool delays its first model instead of preventing it: the search is planned as
# if at least this fraction of the time budget remained, and may end this long after the budget.
_MIN_REMAINING_FRACTION, _GRACE_SECONDS = 0.5, 60


class EarlyStopping(NamedTuple):
    min_improvement: float
    n_iter_no_change: int

    def should_stop(self, scores: Sequence[float]) -> bool:
        """Return whether none of the last steps raised the best score by `min_improvement`.

        >>> EarlyStopping(0.02, 3).should_stop([0.70, 0.80, 0.81, 0.75])
        False
        >>> EarlyStopping(0.02, 3).should_stop([0.80, 0.81, 0.75, 0.82])
        True
        """
        gains = [later - earlier for earlier, later in pairwise(accumulate(scores, max))]
        recent_gains = gains[-self.n_iter_no_change :]
        return len(gains) >= self.n_iter_no_change and max(recent_gains) < self.min_improvement


_PAPER_EARLY_STOPPING = EarlyStopping(0.02, 3)  # on accuracy, or on R² for regression
_AUTO_EARLY_STOPPING = EarlyStopping(0.002, 4)  # on -log(loss)


class DataSlice(NamedTuple):
    """Row and column indices in the encoded dataset."""

    rows: Array
    columns: Array


class StepResult(NamedTuple):
    step_index: int
    model_directory: Path
    columns: Array
    loss: float  # by the user's metric
    stopping_score: float  # the input of `EarlyStopping`
    decision_offset: Array  # tuned for the user's metric


@dataclass
class SubStratProcedure:
    """Runs the stages in `worker`, and scores each model on the validation rows."""

    worker: WorkerProcess
    prepared: PreparedDataset
    validation_rows: Array  # empty if the tool searches on all rows
    offset_tuner: OffsetTuner
    clock: WallClock
    time_budget: float
    is_paper_mode: bool
    initial_config: InitialConfig | None
    on_step: Callable[[StepRecord], None]

    def __post_init__(self) -> None:
        self.steps: list[StepRecord] = []
        self._results: list[StepResult] = []

    def record_step(self, stage: str, train: DataSlice, **fields: Any) -> None:
        """Append a step whose duration is the time since the previous step."""
        seconds = self.clock.get_elapsed_seconds() - sum(step.seconds for step in self.steps)
        self.steps.append(StepRecord(stage, len(train.rows), len(train.columns), seconds, **fields))
        self.on_step(self.steps[-1])

    def run_search(self, train: DataSlice, is_last_stage: bool) -> None:
        fraction = _WARM_SEARCH_FRACTION if self.initial_config else _SEARCH_FRACTION
        if is_last_stage:
            fraction = _FINAL_SEARCH_FRACTION
        try:
            # The response to "create_adapter" arrives when the worker has imported the tool.
            self.worker.receive_response(self._get_remaining_seconds() + _GRACE_SECONDS)
            min_seconds = _MIN_REMAINING_FRACTION * self.time_budget
            seconds = max(fraction * max(self._get_remaining_seconds(), min_seconds), 0.1)
            initial_params = self.initial_config and self.initial_config.scale_params(
                self._get_shape(train), seconds / 20
            )
            self._send_training_request(
                "run_search",
                train,
                seconds,
                initial_params=initial_params,
                is_standalone=not len(self.validation_rows),
            )
            response = self.worker.receive_response(self._get_remaining_seconds() + _GRACE_SECONDS)
            self._record_response("search", train, response)
        except TrialTimeoutError:
            raise ToolError(
                f"The tool had no model after {self.time_budget:g} s (time_budget) and a grace "
                f"period of {_GRACE_SECONDS} s. Increase time_budget."
            ) from None

    def fine_tune(self, train: DataSlice) -> None:
        """Run fine-tuning steps until early stopping, the deadline or a failure of the tool."""
        early_stopping = _PAPER_EARLY_STOPPING if self.is_paper_mode else _AUTO_EARLY_STOPPING
        first_index = len(self._results)
        try:
            seconds = max(self._get_remaining_seconds(), 0.1)
            params_list = [
                self.initial_config.scale_params(self._get_shape(train), fraction * seconds, factor)
                for fraction, factor in _INITIAL_CONFIG_STEPS
                if self.initial_config
            ]
            self._send_training_request(
                "start_fine_tuning", train, 0.85 * seconds, initial_params_list=params_list
            )
            while response := self.worker.receive_response(self._get_remaining_seconds()):
                self._record_response("fine-tune", train, response)
                scores = [result.stopping_score for result in self._results[first_index:]]
                min_seconds = max(0.4 * self.steps[-1].seconds, 0.18 * seconds)
                if (
                    early_stopping.should_stop(scores)
                    or self._get_remaining_seconds() < min_seconds
                ):
                    return
                self.worker.send_request("run_next_step", loss=self._results[-1].loss)
        except TrialTimeoutError:
            self.record_step("fine-tune", train, status="out of time")
            cause = f"time_budget={self.time_budget:g} expired before the first fit on all rows."
        except ToolError as error:
            self.record_step("fine-tune", train, status="failed")
            warnings.warn(
                f"Fine-tuning ended early, so the best model before the failure is used: {error}",
                ForetasteWarning,
                stacklevel=4,
            )
            return
        else:
            cause = "No model of the selected family could be fitted on all rows."
        if len(self._results) == first_index:
            message = f"{cause} The model was trained only on the subset. Increase time_budget."
            warnings.warn(message, ForetasteWarning, stacklevel=4)

    def select_best_step(self) -> tuple[StepResult, dict[str, bytes]]:
        """Mark the last step with the lowest loss as kept, and return its result and files."""
        best_result = min(reversed(self._results), key=lambda result: result.loss)
        self.steps[best_result.step_index] = replace(self.steps[best_result.step_index], kept=True)
        return best_result, read_files(best_result.model_directory)

    def _get_remaining_seconds(self) -> float:
        return self.time_budget - _SHUTDOWN_SECONDS - self.clock.get_elapsed_seconds()

    def _get_shape(self, data_slice: DataSlice) -> DataShape:
        n_outputs = self.prepared.target_transformer.task.n_outputs
        return DataShape(len(data_slice.rows), len(data_slice.columns), n_outputs)

    def _send_training_request(
        self, method_name: str, train: DataSlice, seconds: float, **arguments: Any
    ) -> None:
        """Send `train` and the validation rows. Writing them counts against `seconds`."""
        deadline, train_reference = (
            self.clock.get_elapsed_seconds() + seconds,
            self._write_slice(train),
        )
        test_reference = None
        if len(self.validation_rows):
            test_reference = self._write_slice(DataSlice(self.validation_rows, train.columns))
        seconds = max(deadline - self.clock.get_elapsed_seconds(), 0.1)
        self.worker.send_request(
            method_name,
            train_reference=train_reference,
            test_reference=test_reference,
            seconds=seconds,
            **arguments,
        )

    def _write_slice(self, data_slice: DataSlice) -> dict[str, Any]:
        dataset, transformer = self.prepared.dataset, self.prepared.target_transformer
        y = dataset.target.values[data_slice.rows]
        return self.worker.write_data(
            to_dense(dataset.X[data_slice.rows][:, data_slice.columns]),
            y if transformer.task.is_classification else transformer.inverse_transform(y),
            get_column_specs(data_slice.columns, dataset.cardinalities),
        )

    def _record_response(self, stage: str, train: DataSlice, response: dict[str, Any]) -> None:
        """Score the validation predictions in `response`, and record the step."""
        offset_tuner, transformer = self.offset_tuner, self.prepared.target_transformer
        score, stopping_score = math.nan, -math.inf
        offset = np.zeros(len(offset_tuner.baseline_prediction))
        if path := response["predictions_path"]:
            target = self.prepared.dataset.target.take(self.validation_rows)
            raw_predictions = to_raw_predictions(np.load(path), transformer)
            if np.isfinite(raw_predictions).all():
                timeout = _OFFSET_TUNING_FRACTION * self.time_budget
                offset, shifted_predictions = offset_tuner.cross_fit(
                    raw_predictions, target, timeout
                )
                score = offset_tuner.metric.compute_score(transformer, target, shifted_predictions)
                stopping_score = self._compute_stopping_score(target, raw_predictions)
        directory, loss = Path(response["model_directory"]), offset_tuner.metric.to_loss(score)
        self._results.append(
            StepResult(len(self.steps), directory, train.columns, loss, stopping_score, offset)
        )
        self.record_step(
            stage,
            train,
            family=response["family"],
            score=None if math.isnan(score) else score,
            config=response["config"],
        )

    def _compute_stopping_score(self, target: Target, raw_predictions: RawPredictions) -> float:
        if not self.is_paper_mode:
            return -math.log(target.compute_loss(raw_predictions) + 1e-12)
        metric = METRICS["accuracy" if target.task.is_classification else "r2"]
        return metric.compute_score(self.prepared.target_transformer, target, raw_predictions)
