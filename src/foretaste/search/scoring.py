"""Scores and logs trial results in the caller's process, so a user's scorer needs no pickling."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property

from foretaste.ensemble.offset_tuning import OffsetTuner
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.trial import TrialResult
from foretaste.metrics import Metric
from foretaste.objectives import Target, TargetTransformer
from foretaste.utils.arrays import RawPredictions
from foretaste.utils.budget import Clock

_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())  # silent unless the application configures logging


@dataclass(frozen=True)
class TrialScorer:
    fold_planner: FoldPlanner
    metric: Metric
    target_transformer: TargetTransformer
    clock: Clock

    @cached_property
    def offset_tuner(self) -> OffsetTuner:
        return OffsetTuner(
            self.metric, self.target_transformer, self.fold_planner.baseline_prediction, self.clock
        )

    def compute_score(self, target: Target, raw_predictions: RawPredictions) -> float:
        """Return the metric, or NaN where it is undefined."""
        return self.metric.compute_score_or_nan(self.target_transformer, target, raw_predictions)

    def score_result(self, result: TrialResult) -> TrialResult:
        """Set `result.score` by the metric. If that is NaN, return a failed result instead."""
        trial, raw_predictions = result.trial, result.raw_predictions
        if raw_predictions is None:
            return result
        target = self.fold_planner.get_validation_target(trial.n_folds, trial.n_validation)
        try:
            score = self.compute_score(target, raw_predictions)
            # For example, precision is 0 / 0 with no predicted positive.
            if math.isnan(score) and self.offset_tuner.is_needed:
                offset = self.offset_tuner.tune(raw_predictions, target)
                score = self.compute_score(target, raw_predictions + offset)
        except Exception as error:  # a user's scorer may reject one model's predictions
            failure = TrialResult.from_error(trial, error)
        else:
            # The subset of a "race" trial may lack a class, and it is ranked by loss.
            if not math.isnan(score) or trial.stage == "race":
                return replace(result, score=None if math.isnan(score) else score)
            message = (
                f"metric={self.metric.name!r} is undefined for the model's validation predictions"
            )
            failure = TrialResult(trial, "failed", error=message)
        return replace(
            failure,
            trial_id=result.trial_id,
            seconds=result.seconds,
            wall_seconds=result.wall_seconds,
        )

    def matches_validation_rows(self, result: TrialResult) -> bool:
        """Return whether a stored `result` reproduces its loss on the current validation rows."""
        trial = result.trial
        if trial.n_folds > len(self.fold_planner.split.folds):
            return False
        if result.raw_predictions is None:
            return True
        target = self.fold_planner.get_validation_target(trial.n_folds, trial.n_validation)
        return len(target) == len(result.raw_predictions) and math.isclose(
            target.compute_loss(result.raw_predictions), result.loss, rel_tol=1e-5
        )

    def log_result(self, result: TrialResult) -> None:
        record = result.to_record()
        if result.error:
            details = result.traceback or result.error
            _logger.warning("Trial %d (%s) failed: %s", record.trial, record.learner, details)
        _logger.info(
            "Trial %d (%s): stage=%s status=%s %s=%s rows=%d folds=%d seconds=%.3f params=%s",
            record.trial,
            record.learner,
            record.stage,
            record.status,
            self.metric.name,
            None if record.score is None else f"{record.score:.6g}",
            record.rows,
            record.folds,
            record.seconds,
            record.params,
        )
