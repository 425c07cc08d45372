"""The scores, trials and diagnostics of a fit, which are saved with its model."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from foretaste.exceptions import format_names
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, RawPredictions

type Stage = Literal["baseline", "race", "final", "refine", "stream", "refit"]
type Status = Literal["finished", "stopped", "unfinished", "failed"]


@serializable("trial_record")
@dataclass(frozen=True)
class TrialRecord:
    """One row of `leaderboard_`."""

    trial: int
    stage: Stage
    learner: str
    features: str
    rows: int
    folds: int
    status: Status
    score: float | None
    seconds: float
    params: dict[str, Any]
    error: str | None = None
    weight: float = 0.0  # in the ensemble
    refitted: bool = False  # retrained with the validation rows included


@serializable("traps")
@dataclass(frozen=True)
class LeakageReport:
    """The columns and duplicate rows that may cause data leakage."""

    identifiers: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()  # duplicates of the target
    suspects: tuple[str, ...] = ()  # each alone predicts the target almost perfectly
    n_copied_rows: int = 0  # duplicate rows

    @property
    def warnings(self) -> list[str]:
        messages = {
            f"Excluded {format_names(self.copies)}: it is a copy of the target, which is data "
            "leakage. To use it, set the column's kind.": self.copies,
            f"Suspected data leakage: {format_names(self.suspects)} alone predicts the target "
            "almost perfectly. It is kept. If new rows will lack it, set its kind to 'ignore' and "
            "fit again.": self.suspects,
        }
        return [message for message, names in messages.items() if names]


@serializable("summary", keys={"meta_features": "profile"})
@dataclass(frozen=True)
class FitSummary:
    """The value of an estimator's `summary_`."""

    metric: str
    higher_is_better: bool
    score: float
    baseline_score: float  # of a constant prediction
    split: str
    n_rows: int  # the rows used; time and memory limits can exclude some
    seconds: float
    trials: tuple[TrialRecord, ...]
    target_name: str | None
    traps: LeakageReport
    was_interrupted: bool = False
    score_error: float = math.nan  # the standard error of `score`
    meta_features: tuple[float, ...] = ()  # see `MetaFeatures`
    n_unused_rows: int = 0
    skipped_rows: dict[str, int] = field(default_factory=dict)  # reason -> row count
    ignored_columns: dict[str, str] = field(default_factory=dict)  # name -> reason
    # By kind of split, such as "new_groups". The first entries are `score`, `score_error`, `split`.
    scores: dict[str, float] = field(default_factory=dict)
    score_errors: dict[str, float] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    search_kind: str = ""  # the kind of split that the trials were scored on
    key_columns: tuple[str, ...] = ()  # the detected key that "new_groups" refers to
    # For the report: a shuffled sample of encoded targets and raw predictions, without features.
    validation_sample: tuple[Array, RawPredictions] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def n_read_rows(self) -> int:
        # Models saved before `skipped_rows` existed have only `n_unused_rows`.
        return self.n_rows + max(sum(self.skipped_rows.values()), self.n_unused_rows)
