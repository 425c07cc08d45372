"""The state of a search: its trial history and its ensemble pool."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from foretaste.ensemble.offset_tuning import build_raw_predictions
from foretaste.ensemble.selection import EnsembleSelector, EnsembleWeights
from foretaste.exceptions import DataError
from foretaste.execution.trial import TrialResult
from foretaste.search.config import SearchConfig
from foretaste.search.cost_model import CostModel
from foretaste.search.scheduling import Capacity, Resources, TrialOption
from foretaste.search.scoring import TrialScorer
from foretaste.utils.arrays import RawPredictions
from foretaste.utils.budget import Budget

_MAX_METRIC_WARMUP_SECONDS = 0.05  # a shorter first call may be mostly imports, so it is repeated


class SearchState:
    """The results so far, which the schedulers read. `add_result` is the dispatcher's listener.

    `target` is the target of all folds' validation rows.
    """

    def __init__(
        self, scorer: TrialScorer, cost_model: CostModel, budget: Budget, config: SearchConfig
    ) -> None:
        self.fold_planner, self.cost_model, self.config = scorer.fold_planner, cost_model, config
        self._scorer, self._stops_at_plateau = scorer, budget.stops_at_plateau
        self.target = self.fold_planner.get_validation_target(
            cost_model.n_folds, cost_model.n_validation
        )
        self.baseline_prediction = self.fold_planner.baseline_prediction
        self.selector = EnsembleSelector(scorer.offset_tuner, budget)
        self.history: list[TrialResult] = []  # without predictions and models, to save memory
        self.pool: list[TrialResult] = []  # the ensemble's candidate members
        self._ensemble_losses: list[float] = []
        self.baseline_loss = self.target.compute_loss(self.get_member_predictions()[0])
        baseline_score, self._metric_seconds = self._time_metric()
        if self._metric_seconds < _MAX_METRIC_WARMUP_SECONDS:
            self._metric_seconds = self._time_metric()[1]
        # A correlation is undefined for a constant, so only perfect predictions test the metric.
        if not math.isfinite(baseline_score):
            self.check_score_is_defined(build_raw_predictions(self.target, self.target.values))

    def _time_metric(self) -> tuple[float, float]:
        """Return the constant model's score, and the seconds that computing it took."""
        scorer = self._scorer
        start_time = scorer.clock.get_elapsed_seconds()
        score = scorer.metric.compute_score(
            scorer.target_transformer, self.target, self.get_member_predictions()[0]
        )
        return score, scorer.clock.get_elapsed_seconds() - start_time

    def check_score_is_defined(self, raw_predictions: RawPredictions) -> None:
        metric, target = self._scorer.metric, self.target
        score = metric.compute_score(self._scorer.target_transformer, target, raw_predictions)
        if not math.isfinite(score):
            raise DataError(
                f"metric={metric.name!r} is {score} on the {len(target):,} validation rows, which "
                f"have {len(np.unique(target.values)):,} distinct target values. Choose another "
                "metric or split, or add rows."
            )

    def score_baseline(self) -> float:
        """Return the constant model's score, with a tuned decision offset like the ensemble's."""
        raw_predictions = self.get_member_predictions()[0]
        if self._scorer.offset_tuner.is_needed:
            offset = self.selector.tune_offset(raw_predictions, self.target)
            raw_predictions = raw_predictions + offset
        return self._scorer.compute_score(self.target, raw_predictions)

    @property
    def has_usable_model(self) -> bool:
        return any(
            result.status == "finished" or result.progress >= self.config.min_usable_progress
            for result in self.pool
        )

    def get_resources(self, budget: Budget, capacity: Capacity) -> Resources | None:
        """Return what is left of `budget` for new trials, or None if it is exhausted.

        Time is reserved for ensemble selection and refits.
        """
        n_members = len(self.pool) + len(capacity.pending) + 2
        reserved = self.selector.estimate_seconds(n_members, len(self.target))
        reserved += 7 * self._metric_seconds  # it was timed on a constant, which sorts faster
        if math.isfinite(budget.seconds):
            reserved += self.fold_planner.split.refit_time_fraction * budget.seconds
        resources = capacity.get_resources(budget.get_remaining_seconds() - reserved)
        has_trials = self.count_remaining_trials(budget, capacity) > 0
        return resources if has_trials and resources.wall_seconds > 0 else None

    def count_remaining_trials(self, budget: Budget, capacity: Capacity) -> float:
        return budget.max_trials - len(self.history) - len(capacity.pending)

    def add_timeout(self, option: TrialOption, resources: Resources, is_first: bool) -> TrialOption:
        """Return `option`, a possible ensemble member, with a timeout based on its estimate."""
        available, estimate = resources.wall_seconds, option.wall_seconds
        timeout = max(
            self.config.timeout_factor * estimate + 0.05, min(available / 8, 3 * estimate)
        )
        if is_first:
            timeout = max(timeout, self.config.first_timeout_factor * estimate)
        return option.with_timeout(min(timeout, available))

    def is_at_plateau(self) -> bool:
        """Return whether the budget stops at a plateau and the ensemble's loss has reached one."""
        losses = self._ensemble_losses[-self.config.plateau_trials - 1 :]
        can_stop = self._stops_at_plateau and len(losses) > self.config.plateau_trials
        return can_stop and min(losses) >= losses[0] * (1 - self.config.plateau_tolerance)

    def add_result(self, result: TrialResult) -> None:
        self.history.append(replace(result, raw_predictions=None, fold_models=()))
        if result.fold_models:
            self.pool.append(result)
        is_full = len(self.pool) > self.config.max_pool_size
        if is_full or (self._stops_at_plateau and result.trial.stage != "race"):
            self._update_ensemble()

    def get_full_fidelity_results(self) -> list[TrialResult]:
        """Return the results of stage "final" that reached at least one checkpoint."""
        return [
            result
            for result in self.history
            if result.trial.stage == "final" and result.estimated_seconds
        ]

    def get_member_predictions(self) -> list[RawPredictions]:
        """Return the raw validation predictions of the constant model, then of the pool."""
        baseline = np.tile(self.baseline_prediction, (len(self.target), 1))
        return [
            np.asfortranarray(baseline, dtype=np.float32),
            *(result.raw_predictions for result in self.pool if result.raw_predictions is not None),
        ]

    def compute_relative_loss(self, ensemble: EnsembleWeights) -> float:
        """Return the loss of `ensemble` divided by the constant model's."""
        loss = self.target.compute_loss(ensemble.combine(self.get_member_predictions()))
        return loss / (self.baseline_loss or 1)

    def compute_learner_weights(self) -> Counter[str]:
        """Return the sum of the ensemble weights per learner."""
        weights = self.selector.fit_surrogate_weights(self.get_member_predictions(), self.target)
        learner_weights: Counter[str] = Counter()
        for result, weight in zip(self.pool, weights[1:], strict=True):
            learner_weights[result.trial.candidate.learner] += weight
        return learner_weights

    def _update_ensemble(self) -> None:
        """Record the ensemble's loss, and shrink the pool to `max_pool_size`.

        The members of lowest weight are evicted first, and then those of highest loss.
        """
        members = self.get_member_predictions()
        weights = self.selector.fit_surrogate_weights(members, self.target)
        self._ensemble_losses.append(
            self.target.compute_loss(EnsembleWeights(weights).combine(members))
        )
        result_weights = dict(zip(self.pool, weights[1:], strict=True))
        ranked = sorted(self.pool, key=lambda result: (-result_weights[result], result.loss))
        self.pool = [
            result for result in self.pool if result in ranked[: self.config.max_pool_size]
        ]
