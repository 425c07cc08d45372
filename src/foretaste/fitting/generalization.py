"""The ensemble's scores: on the search's split, and where they apply, on new groups and later rows.

For an extra split, the ensemble's members are retrained with their hyperparameters and stopping
points fixed, so no choice depends on its validation rows. A short budget uses a cheaper model.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.leakage import MIN_ROWS
from foretaste.data.splitting import (
    Fold,
    Split,
    create_cross_validation_split,
    create_time_split,
    describe_key,
)
from foretaste.data.time_order import find_most_predictive_time_column
from foretaste.exceptions import DataError, ForetasteWarning
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.fitting.config import FitConfig
from foretaste.fitting.standard_error import estimate_standard_error
from foretaste.inference.model import Member, MemberGroup
from foretaste.inference.schema import Schema
from foretaste.objectives import Target
from foretaste.search.cost_model import CostModel
from foretaste.search.scoring import TrialScorer
from foretaste.search.search_loop import SearchResult
from foretaste.utils.arrays import Array, RawPredictions, get_strided_slice
from foretaste.utils.budget import SimulatedClock
from foretaste.utils.threads import count_threads

BUDGET_FRACTION = 0.1  # of `time_budget`, reserved for each extra split
# Without `time_budget`, each extra split gets this fraction of the search's simulated seconds.
_SEARCH_TIME_FRACTION, _MIN_SIMULATED_SECONDS = 0.3, 1.0
_SAFETY_FACTOR = 0.7  # of the available time, which the estimated costs may fill
_GROUP_FOLDS, _TIME_BLOCKS = 4, 8
_VALIDATION_ROW_RANGE, _VALIDATION_ROWS_PER_SECOND = (1_000, 25_000), 15_000
_MAX_OVERRUN, _MIN_PROXY_TIMEOUT = 5, 1.0
_MAX_PROXY_LOSS = 1.25  # relative to the ensemble, on the search's split
_MIN_CONTROL_ROWS = 10
_MIN_LOSS_RATIO, _MIN_Z_SCORE = 1.1, 2.0  # for the score on later rows to be primary


@dataclass(frozen=True, eq=False)
class Evaluation:
    split: Split
    target: Target
    predictions: RawPredictions  # including the decision offset
    score: float
    standard_error: float
    baseline_score: float


class _Comparison(NamedTuple):
    """One model's predictions on an extra split and, as the control, on the search's split."""

    folds: list[Fold]
    predictions: RawPredictions
    control: RawPredictions
    control_rows: Array
    is_proxy: bool  # the model is cheaper than the ensemble's top-weighted member


def plan_extra_splits(schema: Schema, dataset: Dataset, split: Split) -> tuple[Split, ...]:
    """Return the splits whose scores may be worse than that of `split`."""
    if split.kind == "given_rows" or len(dataset) < MIN_ROWS:
        return ()
    extra_splits = []
    if dataset.key is not None and dataset.grouping_key is None:
        grouped = replace(dataset, groups=dataset.key.groups)
        folds = create_cross_validation_split(grouped, _GROUP_FOLDS, np.random.default_rng(0)).folds
        description = f"rows held out by {describe_key(dataset.key)}"
        extra_splits.append(Split(description, folds, kind="new_groups"))
    if split.kind != "later_rows" and (time_split := _plan_time_split(schema, dataset)):
        extra_splits.append(time_split)
    return tuple(extra_splits)


def _plan_time_split(schema: Schema, dataset: Dataset) -> Split | None:
    if (column := find_most_predictive_time_column(schema, dataset)) is None:
        return None
    if dataset.groups is not None:
        with suppress(DataError):  # every group continues into the latest rows
            split = create_time_split(dataset, column)
            if len(split.folds[0].train) >= len(dataset) / 2:
                return split
    # Later rows of known groups may still have a higher loss, unless they repeat a known target.
    return (
        None if dataset.grouping_key else create_time_split(replace(dataset, groups=None), column)
    )


def evaluate_search(
    result: SearchResult,
    scorer: TrialScorer,
    extra_splits: Sequence[Split],
    config: FitConfig,
    interrupt: Event,
) -> list[Evaluation]:
    """Return an evaluation per split, the primary one first."""
    fold_planner, evaluator = scorer.fold_planner, _Evaluator(result, scorer, config, interrupt)
    rows = np.concatenate([fold.validation for fold in fold_planner.split.folds])
    evaluations = [
        evaluator.evaluate_split(
            fold_planner.split, rows, result.validation_predictions, result.baseline_score
        )
    ]
    simulated_seconds = max(
        _SEARCH_TIME_FRACTION * scorer.clock.get_elapsed_seconds(), _MIN_SIMULATED_SECONDS
    )
    for index, split in enumerate(extra_splits if result.pool else ()):
        seconds = simulated_seconds
        if config.time_budget is not None:
            # Half of the reserved time is guaranteed, even after the search overran.
            seconds = max(
                (config.time_budget - scorer.clock.get_elapsed_seconds())
                / (len(extra_splits) - index),
                BUDGET_FRACTION * config.time_budget / 2,
            )
        if (measured := evaluator.evaluate_extra_split(split, seconds)) is not None:
            evaluation, is_worse = measured
            is_primary = is_worse and split.kind == "later_rows"
            evaluations.insert(0 if is_primary else len(evaluations), evaluation)
        elif not interrupt.is_set():
            message = (
                f"The score on {split.description} could not be measured within the budget, and "
                "may be worse than validation_score_. Raise time_budget, or validate on those rows "
                "with split='time' or groups=."
            )
            warnings.warn(message, ForetasteWarning, stacklevel=4)
    return evaluations


@dataclass(frozen=True)
class _Evaluator:
    result: SearchResult
    scorer: TrialScorer
    config: FitConfig
    interrupt: Event

    @property
    def dataset(self) -> Dataset:
        return self.scorer.fold_planner.dataset

    def evaluate_split(
        self, split: Split, rows: Array, predictions: RawPredictions, baseline_score: float
    ) -> Evaluation:
        target, scorer = self.dataset.target.take(rows), self.scorer
        clusters = _assign_clusters(self.dataset, split, rows)
        standard_error = estimate_standard_error(
            scorer.metric, scorer.target_transformer, target, predictions, clusters
        )
        score = self.scorer.compute_score(target, predictions)
        return Evaluation(split, target, predictions, score, standard_error, baseline_score)

    def evaluate_extra_split(self, split: Split, seconds: float) -> tuple[Evaluation, bool] | None:
        """Return the evaluation on `split`, and whether it is clearly worse than the search's.

        Return None if no representative model could be trained within about `seconds`.
        """
        max_rows = int(np.clip(_VALIDATION_ROWS_PER_SECOND * seconds, *_VALIDATION_ROW_RANGE))
        deadline = self.scorer.clock.get_elapsed_seconds() + seconds
        comparison = self._compare_ensemble(split, seconds, max_rows)
        if comparison is None and not self.interrupt.is_set():
            seconds = max(deadline - self.scorer.clock.get_elapsed_seconds(), seconds / 2)
            comparison = self._compare_proxy(split, seconds, max_rows)
        if comparison is None:
            return None
        control_target = self.dataset.target.take(comparison.control_rows)
        control_score = self.scorer.compute_score(control_target, comparison.control)
        if comparison.is_proxy:
            note = f", by a smaller model that scores {control_score:.4g} on the search's split"
            split = replace(split, description=split.description + note)
        rows = np.concatenate([fold.validation for fold in comparison.folds])
        baseline_score = self._score_baseline(comparison.folds, rows)
        evaluation = self.evaluate_split(split, rows, comparison.predictions, baseline_score)
        if math.isnan(evaluation.score):
            return None
        metric, offset = self.scorer.metric, self.result.ensemble.decision_offset
        losses = evaluation.target.compute_row_losses(comparison.predictions - offset)
        control_losses = control_target.compute_row_losses(comparison.control - offset)
        is_worse = metric.to_loss(evaluation.score) > metric.to_loss(control_score)
        is_comparable = _find_comparable_rows(split, rows, comparison.control_rows)
        is_worse = is_worse and _has_higher_loss(losses, control_losses[is_comparable])
        ensemble_predictions = self.result.validation_predictions - offset
        ensemble_loss = self.result.target.compute_row_losses(ensemble_predictions).mean()
        is_weak = comparison.is_proxy and control_losses.mean() > _MAX_PROXY_LOSS * ensemble_loss
        # A weak proxy's score would reflect the proxy, and not an effect of the split.
        return None if is_weak and not is_worse else (evaluation, is_worse)

    def _score_baseline(self, folds: Sequence[Fold], rows: Array) -> float:
        """Score each fold's constant prediction on `rows`, the folds' validation rows."""
        constants = [self.dataset.target.take(fold.train).baseline_prediction for fold in folds]
        baseline = np.repeat(constants, [len(fold.validation) for fold in folds], axis=0)
        target = self.dataset.target.take(rows)
        return self.scorer.compute_score(
            target, baseline + self.scorer.offset_tuner.tune(baseline, target)
        )

    def _compare_ensemble(self, split: Split, seconds: float, max_rows: int) -> _Comparison | None:
        """Retrain the top-weighted member on as many folds as fit `seconds`, then other members."""
        weights, deadline = self._get_weights(), self.scorer.clock.get_elapsed_seconds() + seconds
        members = sorted(filter(weights.get, weights), key=lambda member: -weights[member])
        costs = np.cumsum([*map(self._estimate_seconds, members)]) / (_SAFETY_FACTOR * seconds)
        fold_count = min(int(1 / costs[0]), len(split.folds)) if members else len(split.folds)
        members = members[: np.count_nonzero(fold_count * costs <= 1)]
        retrained = {}
        for fold in split.folds[:fold_count]:
            fold = _limit_validation_rows(fold, max_rows // fold_count)
            fold_predictions = self._retrain_members(members, fold, deadline)
            if not members or members[0] in fold_predictions:
                retrained[fold] = fold_predictions
        if not retrained:
            return None
        # The control must have the same members, or one that timed out would look like drift.
        members = [m for m in members if all(m in finished for finished in retrained.values())]
        predictions = [
            self._combine_members(
                {member: finished[member] for member in members}, len(fold.validation)
            )
            for fold, finished in retrained.items()
        ]
        rows = np.concatenate([fold.validation for fold in self.scorer.fold_planner.split.folds])
        control = self._combine_members(
            {member: member.raw_predictions for member in members}, len(rows)
        )
        return _Comparison([*retrained], np.concatenate(predictions), control, rows, is_proxy=False)

    def _compare_proxy(self, split: Split, seconds: float, max_rows: int) -> _Comparison | None:
        """Train a cheaper version of the top-weighted member, on `split` and on the search's."""
        weights = self._get_weights()
        member = max(weights, key=weights.__getitem__)
        splits = split, self.scorer.fold_planner.split
        folds = [_limit_validation_rows(compared.folds[0], max_rows) for compared in splits]
        predictions, trial = [], None
        for fold in folds:
            planner = self._create_planner(fold)
            trial = trial or self._choose_proxy_trial(planner, member, seconds / len(folds))
            runner = TrialRunner(planner, self.config.learners, self.scorer.clock)
            result = self._run_trial(
                runner, replace(trial, n_validation=max_rows, seed=member.trial.seed)
            )
            # A trial that its timeout stopped would be worse for that reason alone.
            if result.status != "finished" or result.raw_predictions is None:
                return None
            predictions.append(result.raw_predictions + self.result.ensemble.decision_offset)
        extra, control = predictions
        return _Comparison(folds[:1], extra, control, folds[1].validation, is_proxy=True)

    def _choose_proxy_trial(
        self, planner: FoldPlanner, member: TrialResult, seconds: float
    ) -> TrialSpec:
        cost_model = CostModel(planner, self.config.learners, {}, self._is_deterministic)
        cost_model.record_result(member)
        candidate = member.trial.candidate
        options = cost_model.list_affordable_options("final", candidate, _SAFETY_FACTOR * seconds)
        cheapest = cost_model.get_cheapest_option(candidate)
        trial = max(options, key=lambda option: option.expected_utility, default=cheapest).trial
        # The timeout exceeds `seconds`, as omitting this score would leave an optimistic one.
        timeout = max(_MAX_OVERRUN * seconds, _MIN_PROXY_TIMEOUT)
        return replace(trial, stage="race", timeout_seconds=timeout)  # this stage keeps no model

    def _get_weights(self) -> dict[TrialResult, float]:
        return dict(zip(self.result.pool, self.result.ensemble.weights[1:].tolist(), strict=True))

    def _estimate_seconds(self, member: TrialResult) -> float:
        """Return the time to train one fold of `member` on the rows in memory."""
        trial = member.trial
        parallel_fold_count = 1 if self._is_deterministic else min(trial.n_threads, trial.n_folds)
        row_fraction = min(len(self.dataset) / trial.n_rows, 1)
        return max(member.seconds * row_fraction * parallel_fold_count / trial.n_folds, 1e-3)

    @property
    def _is_deterministic(self) -> bool:
        return isinstance(self.scorer.clock, SimulatedClock)

    def _create_planner(self, fold: Fold) -> FoldPlanner:
        split = Split("", (fold,), refit_rows=fold.train)
        return FoldPlanner(self.dataset, split, self.config.seed)

    def _run_trial(self, runner: TrialRunner, trial: TrialSpec) -> TrialResult:
        """Run `trial` in this process, even if the search ran on a cluster."""
        n_threads = count_threads(self.config.n_threads)
        result = runner.run(replace(trial, n_threads=n_threads), self.interrupt.is_set)
        if self._is_deterministic:
            self.scorer.clock.advance_time(result.seconds)
        return result

    def _retrain_members(
        self, members: Sequence[TrialResult], fold: Fold, deadline: float
    ) -> dict[TrialResult, RawPredictions]:
        """Return the predictions for `fold.validation` of the members that meet `deadline`."""
        validation, predictions, clock = self.dataset.take(fold.validation), {}, self.scorer.clock
        runner = TrialRunner(self._create_planner(fold), self.config.learners, clock)
        for member in members:
            trial = member.trial.to_refit(min(member.trial.n_rows, len(fold.train)), member.n_steps)
            trial = replace(trial, timeout_seconds=deadline - clock.get_elapsed_seconds())
            for preprocessor, predictor in self._run_trial(runner, trial).fold_models:
                group = MemberGroup(preprocessor, (Member(predictor, 1.0),))
                raw_predictions = group.predict_raw(validation.X, validation.tfidf_matrices)
                predictions[member] = member.calibration(raw_predictions)
        return predictions

    def _combine_members(
        self, predictions: Mapping[TrialResult, RawPredictions | None], row_count: int
    ) -> RawPredictions:
        """Combine the members in `predictions`, scaled to the weight of the whole ensemble."""
        ensemble, weights = self.result.ensemble, self._get_weights()
        members = {member: raw for member, raw in predictions.items() if raw is not None}
        member_weights = np.array([weights[member] for member in members])
        member_weights *= (1 - ensemble.weights[0]) / (member_weights.sum() or 1)
        baseline = np.tile(self.result.baseline_prediction, (row_count, 1)).astype(np.float32)
        subset = replace(ensemble, weights=np.append(ensemble.weights[0], member_weights))
        return subset.combine([baseline, *members.values()]) + ensemble.decision_offset


def _limit_validation_rows(fold: Fold, max_rows: int) -> Fold:
    return Fold(fold.train, fold.validation[get_strided_slice(len(fold.validation), max_rows)])


def _assign_clusters(dataset: Dataset, split: Split, rows: Array) -> Array:
    """Return an ID per row, shared by rows whose errors may be correlated."""
    if split.times is not None:
        times = split.times[rows]
        blocks = np.searchsorted(np.sort(times), times) * _TIME_BLOCKS // len(rows)
        if np.ptp(blocks):
            return blocks
    groups = dataset.groups if dataset.key is None else dataset.key.groups
    return rows if groups is None or split.kind == "given_rows" else groups[rows]


def _find_comparable_rows(split: Split, rows: Array, control_rows: Array) -> Array:
    """Return a mask of the `control_rows` whose loss that of `rows` is tested against.

    A date that does not order the table may be an attribute, such as a customer's start date. Its
    latest rows may then have a higher loss for any model, so only that period is compared.
    """
    if split.times is not None:
        steps = np.diff(split.times[split.times > 0])  # a missing date has rank 0
        is_late = split.times[control_rows] >= split.times[rows].min()
        if (steps > 0).any() and (steps < 0).any() and is_late.sum() >= _MIN_CONTROL_ROWS:
            return is_late
    return np.ones(len(control_rows), dtype=bool)


def _has_higher_loss(losses: Array, control_losses: Array) -> bool:
    """Test the row losses for a mean that is both materially and significantly higher."""
    error = math.sqrt(sum(values.var() / len(values) for values in (losses, control_losses)))
    mean, control_mean = losses.mean(), control_losses.mean()
    return bool(mean > max(_MIN_LOSS_RATIO * control_mean, control_mean + _MIN_Z_SCORE * error))
