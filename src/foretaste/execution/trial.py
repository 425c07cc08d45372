"""The specification of a trial, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from traceback import format_exception

from foretaste.ensemble.calibration import Calibration
from foretaste.inference.predictors.base import Predictor
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.summary import Stage, Status, TrialRecord
from foretaste.learners.boosting import get_rounds_per_step
from foretaste.learners.search_space import Candidate, Params
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import RawPredictions

type FoldModels = tuple[tuple[FittedPreprocessor, Predictor], ...]  # one per fold


@serializable("trial", keys={"timeout_seconds": "seconds"})
@dataclass(frozen=True)
class TrialSpec:
    """A request to train `candidate` on the first `n_folds` folds."""

    stage: Stage
    candidate: Candidate
    params: Params  # the candidate's hyperparameters, updated with those of the fidelity level
    n_rows: int  # maximum training rows per fold
    n_folds: int
    n_validation: int  # maximum validation rows per fold
    timeout_seconds: float = math.inf
    n_steps: int | None = None  # a fixed number of checkpoints instead of early stopping
    seed: int = 0  # combined with the fit's seed
    n_threads: int = 1  # the cores that it reserves

    def to_refit(self, n_rows: int, n_steps: int) -> TrialSpec:
        """Return the trial that trains one model on `n_rows` rows, without validation."""
        return replace(
            self, stage="refit", n_rows=n_rows, n_folds=1, n_validation=0, n_steps=n_steps
        )


@serializable(
    "outcome",
    keys={
        "trial_id": "number",
        "raw_predictions": "scores",
        "fold_models": "fitted",
        "relative_training_length": "length",
        "estimated_seconds": "work",
    },
)
@dataclass(frozen=True, eq=False)
class TrialResult:
    """The result of running a `TrialSpec`.

    It has predictions only if `status` is "finished" or "stopped" (timeout after a checkpoint),
    not if it is "unfinished" (timeout before the first checkpoint) or "failed".
    """

    trial: TrialSpec
    status: Status
    trial_id: int = 0  # assigned when the search records the result
    seconds: float = 0.0  # on the budget's clock
    wall_seconds: float = 0.0
    loss: float = math.inf  # of the training objective, on the validation rows
    score: float | None = None  # of the requested metric, on the validation rows
    raw_predictions: RawPredictions | None = None  # of the validation rows, calibrated
    calibration: Calibration = field(default_factory=Calibration)
    fold_models: FoldModels = ()
    n_steps: int = 0  # up to the best checkpoint
    progress: float = 0.0  # of the best checkpoint
    relative_training_length: float = 1.0  # of the last checkpoint
    estimated_seconds: float = 0.0  # the uncorrected cost estimate, up to the last checkpoint
    error: str | None = None
    traceback: str | None = None

    @classmethod
    def from_error(cls, trial: TrialSpec, error: Exception) -> TrialResult:
        message, traceback = f"{type(error).__name__}: {error}", "".join(format_exception(error))
        return cls(trial, "failed", error=message, traceback=traceback)

    def to_record(self) -> TrialRecord:
        trial, params = self.trial, dict(self.trial.params)
        if self.estimated_seconds and "learning_rate" in params and "n_estimators" in params:
            # Report the number of boosting rounds after early stopping, not the planned one.
            params["n_estimators"] = self.n_steps * get_rounds_per_step(params["learning_rate"])
        return TrialRecord(
            self.trial_id,
            trial.stage,
            trial.candidate.learner,
            str(trial.candidate.preprocessing),
            trial.n_rows,
            trial.n_folds,
            self.status,
            self.score,
            self.wall_seconds,
            params,
            self.error,
        )


def find_failed_learners(history: Sequence[TrialResult]) -> dict[str, str]:
    """Map each learner that failed in all of its trials to its first error."""
    succeeded = {result.trial.candidate.learner for result in history if not result.error}
    return {
        result.trial.candidate.learner: result.error
        for result in reversed(history)
        if result.error and result.trial.candidate.learner not in succeeded
    }
