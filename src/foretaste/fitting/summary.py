"""Construction of the `FitSummary`: validation scores, row counts and the leaderboard."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.splitting import Split, describe_key
from foretaste.data.targets import read_weights
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.fitting.generalization import Evaluation
from foretaste.fitting.input_validation import FitInputs, PreparedDataset
from foretaste.inference.model import Model
from foretaste.inference.summary import FitSummary, TrialRecord
from foretaste.metrics import Metric
from foretaste.search.search_loop import SearchResult
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.budget import WallClock

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS = 5_000, 100_000


def build_fit_summary(
    search_result: SearchResult,
    evaluations: Sequence[Evaluation],
    model: Model,
    inputs: FitInputs,
    prepared: PreparedDataset,
    fold_planner: FoldPlanner,
    metric: Metric,
    clock: WallClock,
) -> FitSummary:
    """Summarize a fit. `evaluations[0]` provides the primary validation score."""
    dataset, primary_evaluation = fold_planner.dataset, evaluations[0]
    row_count = len(prepared.kept_rows) + _count_streamed_rows(search_result, fold_planner.split)
    descriptions: dict[str, str] = {
        evaluation.split.kind: describe_split(fold_planner.split, dataset, prepared)
        if evaluation.split is fold_planner.split
        else evaluation.split.description
        for evaluation in evaluations
    }
    scores: dict[str, float] = {
        evaluation.split.kind: evaluation.score for evaluation in evaluations
    }
    return FitSummary(
        metric.name,
        metric.higher_is_better,
        primary_evaluation.score,
        primary_evaluation.baseline_score,
        descriptions[primary_evaluation.split.kind],
        row_count,
        clock.get_elapsed_seconds(),
        _build_leaderboard(search_result, metric),
        inputs.target_name,
        prepared.leakage,
        score_error=primary_evaluation.standard_error,
        meta_features=tuple(MetaFeatures.from_dataset(dataset, len(prepared.kept_rows)))
        if len(dataset.cardinalities)
        else (),
        n_unused_rows=len(prepared.y) + inputs.n_unread_rows - row_count,
        skipped_rows=count_skipped_rows(inputs, prepared, row_count),
        ignored_columns=dict(prepared.schema.ignored_columns),
        scores=scores,
        score_errors={
            evaluation.split.kind: evaluation.standard_error for evaluation in evaluations
        },
        splits=descriptions,
        search_kind=fold_planner.split.kind,
        key_columns=dataset.key.names if dataset.key and "new_groups" in scores else (),
        validation_sample=_sample_predictions(primary_evaluation, model.decision_offset),
    )


def count_skipped_rows(
    inputs: FitInputs, prepared: PreparedDataset, used_count: int
) -> dict[str, int]:
    """Return the row count per skip reason, such that rows read = `used_count` + skipped."""
    counts = Counter(inputs.file_dataset.skipped_rows if inputs.file_dataset else {})
    unused_count = len(prepared.y) + inputs.n_unread_rows - used_count
    zero_weight_count = 0
    if unused_count and inputs.sample_weight is not None:
        weights = read_weights(inputs.sample_weight, len(prepared.y), prepared.schema.weight_format)
        zero_weight_count = int(np.count_nonzero(weights == 0))
    counts["weight 0"] += zero_weight_count
    counts["time or memory limit"] += unused_count - zero_weight_count
    return dict(+counts)


def describe_split(split: Split, dataset: Dataset, prepared: PreparedDataset) -> str:
    """Describe `split`, its grouping, and any class too rare to appear in every fold."""
    clauses = [split.description]
    if (key := dataset.grouping_key) is not None:
        clauses[0] += f" grouped by {describe_key(key)}"
    elif duplicate_count := prepared.leakage.n_copied_rows:
        clauses.append(f"with {duplicate_count:,} duplicate rows grouped")
    elif dataset.groups is not None and len(dataset) == len(prepared.kept_rows):
        clauses[0] += " by group"
    if dataset.target.task.is_classification:
        min_class_count = np.bincount(dataset.target.values).min()
        if min_class_count < max(len(split.folds), 2):
            clauses.append(
                f"though a class of {min_class_count} rows cannot be validated in every fold"
            )
    return ", ".join(clauses)


def _count_streamed_rows(search_result: SearchResult, split: Split) -> int:
    row_counts = [
        result.trial.n_rows
        for result, weight in zip(
            search_result.pool, search_result.ensemble.weights[1:], strict=True
        )
        if weight and result.trial.stage == "stream"
    ]
    return max(row_counts) - len(split.folds[0].train) if row_counts else 0


def _sample_predictions(
    evaluation: Evaluation, decision_offset: Array
) -> tuple[Array, RawPredictions]:
    predictions, values = evaluation.predictions, evaluation.target.values
    row_count = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS // predictions.shape[1])
    rows = np.random.default_rng(0).permutation(len(values))[:row_count]
    return values[rows], (predictions[rows] - decision_offset).astype(np.float32)


def _build_leaderboard(search_result: SearchResult, metric: Metric) -> tuple[TrialRecord, ...]:
    """Return all trials by ascending loss, with successive-halving trials last."""
    weights = {
        result.trial_id: weight
        for result, weight in zip(
            search_result.pool, search_result.ensemble.weights[1:], strict=True
        )
    }
    records = [
        replace(
            result.to_record(),
            weight=float(weights.get(result.trial_id, 0)),
            refitted=result.trial_id in search_result.refits,
        )
        for result in search_result.history
    ]

    def get_sort_key(record: TrialRecord) -> tuple[bool, int, float]:
        loss = np.inf if record.score is None else metric.to_loss(record.score)
        is_halving_trial = record.stage == "race"
        return is_halving_trial, -record.rows * is_halving_trial, loss

    records.sort(key=get_sort_key)
    if not search_result.pool:
        score = search_result.baseline_score
        baseline_record = TrialRecord(
            0, "baseline", "constant", "", 0, 0, "finished", score, 0.0, {}
        )
        records.insert(0, replace(baseline_record, weight=1.0))
    return tuple(records)
