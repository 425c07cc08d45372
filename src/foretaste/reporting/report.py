"""The HTML report of a fitted model: one self-contained file, without any row of the data."""

import time
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from foretaste.columns.dataframes import as_frame
from foretaste.columns.number_formats import describe_unit
from foretaste.data.dataset import Dataset
from foretaste.data.leakage import MIN_ROWS
from foretaste.data.targets import as_vector, transform_target
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.exceptions import DataError, SettingError, format_names
from foretaste.inference.explanations import compute_feature_importances
from foretaste.inference.model import Model
from foretaste.inference.summary import FitSummary
from foretaste.metrics import SCORER_NAME, resolve_metric
from foretaste.objectives import Target
from foretaste.reporting import plots
from foretaste.reporting.learning_curves import (
    MIN_LEARNING_CURVE_ROWS,
    compute_learning_curve,
    describe_gain_from_rows,
    describe_gain_from_time,
)
from foretaste.reporting.partial_dependence import PartialDependence, compute_partial_dependence
from foretaste.reporting.summary_fields import (
    describe_dataset,
    describe_search,
    get_ignored_columns,
    get_split_label,
)
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.files import write_atomically
from foretaste.version import __version__
from foretaste.warmstart import MetaBase

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS = 40_000, 5_000_000
_MAX_LISTED_COLUMNS = 200
_MAX_CONFUSION_MATRIX_CLASSES = 12
_MAX_SIMILAR_DATASETS = 5
# These three select the features with the highest importance.
_MAX_IMPORTANCE_FEATURES = 15
_MAX_PARTIAL_DEPENDENCE_FEATURES = 4
_MAX_LEARNING_CURVE_FEATURES = 40
_SCORING_SECONDS, _IMPORTANCE_SECONDS, _PARTIAL_DEPENDENCE_SECONDS = 0.4, 0.3, 0.3

type TemplateContext = dict[str, Any]


class ColumnDescription(NamedTuple):
    name: str
    column_type: str
    details: str


class SplitScore(NamedTuple):
    label: str
    score: float
    standard_error: float
    split_description: str


class ConfusionMatrix(NamedTuple):
    labels: list[object]
    counts: list[list[int]]  # indexed by actual class, then predicted class
    is_truncated: bool  # the last column of `counts` sums the classes not in `labels`


class Performance(NamedTuple):
    n_rows: int
    plots: list[plots.Plot]
    confusion_matrix: ConfusionMatrix | None = None


class SimilarDataset(NamedTuple):
    name: str
    meta_features: MetaFeatures
    best_learner: str


def write_report(
    model: Model,
    summary: FitSummary,
    path: Path,
    X: Any,
    y: Any,
    n_threads: int,
    is_training_data: bool = False,
) -> None:
    """Write the report to `path`. `X` and `y` may be None.

    Performance is measured on `X` and `y`, or on the stored validation predictions if `y` is None
    or `is_training_data` is true.
    """
    if X is None and y is not None:
        raise SettingError("y was passed without X. Pass both, only X, or neither.")
    dataset = _sample_dataset(model, X, y)
    # The template omits the sections whose value stays None.
    context: TemplateContext = dict.fromkeys(
        ("performance", "test_score", "feature_importances", "learning_curve")
    )
    context |= _build_summary_context(model, summary)
    if y is not None and not is_training_data:
        context |= _build_test_context(model, summary, dataset, n_threads)
    elif summary.validation_sample is not None:
        values, raw_predictions = summary.validation_sample
        weights = np.ones(len(values), dtype=np.float32)
        target = Target(model.target_transformer.task, values, weights)
        context["performance"] = _measure_performance(model, target, raw_predictions)
    if model.member_groups:
        n_importance_rows, importances = _rank_features(model, dataset, n_threads)
        names = list(importances)
        context |= {
            "n_importance_rows": n_importance_rows,
            "feature_importances": list(importances.items())[:_MAX_IMPORTANCE_FEATURES],
            "partial_dependences": _plot_partial_dependences(
                model, names[:_MAX_PARTIAL_DEPENDENCE_FEATURES], dataset, n_threads
            ),
        }
        if y is not None:
            context |= _build_learning_curve_context(
                model, summary, names[:_MAX_LEARNING_CURVE_FEATURES], dataset
            )
    context |= {
        "has_data": X is not None,
        "n_labeled_rows": 0 if y is None else len(dataset),
        "min_learning_curve_rows": MIN_LEARNING_CURVE_ROWS,
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("foretaste", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    html = environment.get_template("report.html").render(context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def _sample_dataset(model: Model, X: Any, y: Any) -> Dataset:
    """Encode a shuffled sample of `X` and `y`, or use the background sample if `X` is None."""
    schema, target_values = model.schema, None
    if X is None:
        matrix, tfidf_matrices = model.background.X, model.background.tfidf_matrices
    else:
        frame = as_frame(X)
        if frame.n_rows == 0:
            raise DataError("The report's X has no rows. Pass at least one row, or omit X.")
        elements_per_row = max(len(frame.names) * frame.density, 1)
        max_rows = min(_MAX_SAMPLE_ROWS, int(_MAX_SAMPLE_ELEMENTS / elements_per_row))
        row_indices = np.random.default_rng(0).permutation(frame.n_rows)[:max_rows]
        if y is not None:
            y = as_vector(y, "y", frame.n_rows)[row_indices]
            target_values = transform_target(y, model.target_transformer, schema.target_format)
        frame = frame.take(row_indices)
        matrix, tfidf_matrices = schema.encode(frame), schema.encode_texts(frame)
    weights = np.ones(matrix.shape[0], dtype=np.float32)
    if target_values is None:
        target_values = np.zeros_like(weights)
    target = Target(model.target_transformer.task, target_values, weights)
    return Dataset(matrix, schema.cardinalities, target, tfidf_matrices=tfidf_matrices)


def _run_within_budget[Result](
    function: Callable[[Dataset], Result], dataset: Dataset, budget_seconds: float, min_rows: int
) -> tuple[Dataset, Result]:
    """Call `function` on as many leading rows as fit `budget_seconds`, and at least `min_rows`.

    Return those rows and the result. The row count is extrapolated from a call on `min_rows`.
    """
    function(dataset.take(slice(1)))  # a warm-up call, because boosters are loaded lazily
    start_time = time.perf_counter()
    sample = dataset.take(slice(min_rows))
    result = function(sample)
    n_rows = int(min_rows * budget_seconds / (time.perf_counter() - start_time))
    if n_rows >= 2 * min_rows and len(dataset) > min_rows:
        sample = dataset.take(slice(n_rows))
        result = function(sample)
    return sample, result


def _build_summary_context(model: Model, summary: FitSummary) -> TemplateContext:
    gain = (summary.score - summary.baseline_score) * (1 if summary.higher_is_better else -1)
    columns = _describe_columns(model, summary)
    members = [trial for trial in summary.trials if trial.weight]
    return {
        "version": __version__,
        "summary": summary,
        "positive_label": model.target_transformer.positive_label,
        "gain_over_baseline": gain,
        "split_scores": [
            SplitScore(
                get_split_label(summary, split_kind),
                score,
                summary.score_errors[split_kind],
                summary.splits[split_kind],
            )
            for split_kind, score in summary.scores.items()
        ],
        "was_leakage_checked": summary.n_rows >= MIN_ROWS,
        "warnings": _collect_warnings(summary, gain),
        "fields": describe_dataset(summary, model) | describe_search(summary),
        "columns": columns[:_MAX_LISTED_COLUMNS],
        "n_omitted_columns": max(len(columns) - _MAX_LISTED_COLUMNS, 0),
        "search_plot": plots.plot_search_history(summary),
        "ensemble_members": sorted(members, key=lambda trial: -trial.weight),
        "gain_from_time": describe_gain_from_time(summary),
        "similar_datasets": _find_similar_datasets(summary),
    }


def _collect_warnings(summary: FitSummary, gain_over_baseline: float) -> list[str]:
    warnings = [*summary.traps.warnings]
    if not gain_over_baseline > np.nan_to_num(2 * summary.score_error):
        warnings.append("The model is not significantly better than the constant baseline.")
    if duplicate_count := summary.traps.n_copied_rows:
        warnings.append(
            f"{duplicate_count:,} rows are duplicates. The validation split accounts for them."
        )
    if summary.key_columns:
        warnings.append(
            f"Rows with the same {format_names(summary.key_columns)} have similar targets, so "
            "predictions are more accurate for values seen in training than for unseen ones."
        )
    if summary.scores and next(iter(summary.scores)) != summary.search_kind:
        warnings.append("The score is significantly worse on later rows than on a random split.")
    if summary.was_interrupted:
        warnings.append("The search was interrupted.")
    return warnings


def _describe_columns(model: Model, summary: FitSummary) -> list[ColumnDescription]:
    """Describe each input column. If the list will be truncated, sort plain numeric ones last."""
    schema = model.schema
    numeric_names, formats = schema.numbers.names, schema.number_formats
    details = {
        **dict.fromkeys(compress(numeric_names, formats.has_decimal_comma), "with decimal commas"),
        **{
            numeric_names[index]: describe_unit(formats.units[index])
            for index in formats.unit_indices
        },
        **{encoder.name: f"a vector of {encoder.length:,} numbers" for encoder in schema.vectors},
        **{
            encoder.name: f"with the tokens {format_names(encoder.get_display_names(5))}"
            for encoder in schema.tokens
        },
        **{
            encoder.name: f"{len(encoder.categories):,} categories with more than one row"
            for encoder in schema.categories
        },
        **{
            encoder.name: ", ".join(["timestamp", *encoder.components]).replace("_", " ")
            for encoder in schema.dates
        },
        **{
            encoder.name: f"TF-IDF of {len(encoder.terms):,} unigrams and bigrams"
            for encoder in schema.texts
        },
        **get_ignored_columns(summary, schema),
        **dict.fromkeys(
            summary.traps.suspects, "suspected data leakage: predicts the target almost perfectly"
        ),
    }
    columns = [
        ColumnDescription(name, column_type, details.get(name, ""))
        for name, column_type in schema.column_types.items()
    ]
    if len(columns) > _MAX_LISTED_COLUMNS:
        columns.sort(key=lambda column: column.column_type == "number" and not column.details)
    return columns


def _find_similar_datasets(summary: FitSummary) -> list[SimilarDataset]:
    """Return the datasets of the bundled meta-base that are nearest in meta-feature space."""
    metabase = MetaBase.bundled()
    if not summary.meta_features or (measurements := metabase.measurements) is None:
        return []
    similarities = measurements.compute_similarity_weights(MetaFeatures(*summary.meta_features))
    return [
        SimilarDataset(
            metabase.tasks[index],
            measurements.get_meta_features(index),
            metabase.candidates[metabase.configs[np.nanargmin(metabase.scores[index])]].learner,
        )
        for index in np.argsort(-similarities)[:_MAX_SIMILAR_DATASETS]
    ]


def _build_test_context(
    model: Model, summary: FitSummary, dataset: Dataset, n_threads: int
) -> TemplateContext:
    dataset, raw_predictions = _run_within_budget(
        lambda sample: model.predict_encoded(sample.X, sample.tfidf_matrices, n_threads),
        dataset,
        _SCORING_SECONDS,
        min_rows=1_000,
    )
    metric_name = "auto" if summary.metric == SCORER_NAME else summary.metric
    metric = resolve_metric(metric_name, not model.target_transformer.task.is_classification)
    offset = model.decision_offset * metric.uses_labels
    score = metric.compute_score(model.target_transformer, dataset.target, raw_predictions + offset)
    improvement = metric.to_loss(summary.score) - metric.to_loss(score)
    return {
        "performance": _measure_performance(model, dataset.target, raw_predictions),
        "test_metric": metric.name,
        "test_score": score,
        "may_be_training_data": metric.name == summary.metric
        and improvement > 4 * summary.score_error,
    }


def _measure_performance(
    model: Model, target: Target, raw_predictions: RawPredictions
) -> Performance:
    """Plot the residuals, or the curves of the positive class or micro-averaged over classes."""
    target_transformer, task = model.target_transformer, model.target_transformer.task
    if not task.is_classification:
        y_true = target_transformer.inverse_transform(target.values)
        predictions = model.to_predictions(raw_predictions)
        return Performance(len(target), plots.plot_residuals(y_true, predictions))
    is_binary = task.n_classes == 2
    class_indices = [target_transformer.positive_index] if is_binary else np.arange(task.n_classes)
    probabilities = task.to_probabilities(raw_predictions)[:, class_indices].ravel()
    one_hot = (target.values[:, None] == class_indices).ravel().astype(np.float32)
    curves = plots.plot_classification_curves(one_hot, probabilities) if np.ptp(one_hot) else []
    confusion_matrix = _build_confusion_matrix(
        target_transformer.classes, target.values, model.predict_codes(raw_predictions)
    )
    return Performance(len(target), curves, confusion_matrix)


def _build_confusion_matrix(classes: Array, y_true: Array, y_pred: Array) -> ConfusionMatrix:
    """Count pairs of class indices, for the classes with the most misclassified rows."""
    error_counts = np.bincount(y_true[y_true != y_pred], minlength=len(classes))
    class_indices = np.sort(
        np.argsort(-error_counts, kind="stable")[:_MAX_CONFUSION_MATRIX_CLASSES]
    )
    matrix_indices = np.full(len(classes), len(class_indices))
    matrix_indices[class_indices] = np.arange(len(class_indices))
    counts = np.zeros((len(class_indices) + 1,) * 2, dtype=int)
    np.add.at(counts, (matrix_indices[y_true], matrix_indices[y_pred]), 1)
    is_truncated = len(class_indices) < len(classes)
    counts = counts[:-1, : len(class_indices) + is_truncated]
    return ConfusionMatrix(classes[class_indices].tolist(), counts.tolist(), is_truncated)


def _rank_features(model: Model, dataset: Dataset, n_threads: int) -> tuple[int, dict[str, float]]:
    """Return the number of rows used, and name -> nonzero importance in descending order."""
    sample, importances = _run_within_budget(
        lambda rows: compute_feature_importances(model, rows.X, rows.tfidf_matrices, n_threads),
        dataset.take(slice(500)),
        _IMPORTANCE_SECONDS,
        min_rows=12,
    )
    names, order = model.schema.names, np.argsort(-importances, kind="stable").tolist()
    return len(sample), {names[index]: importances[index] for index in order if importances[index]}


def _plot_partial_dependences(
    model: Model, feature_names: list[str], dataset: Dataset, n_threads: int
) -> list[tuple[PartialDependence, plots.Plot | None]]:
    """The plot is None for a categorical feature, which the template draws as HTML bars."""

    def compute_dependences(sample: Dataset) -> list[PartialDependence | None]:
        return [
            compute_partial_dependence(model, name, dataset, sample, n_threads)
            for name in feature_names
        ]

    _, dependences = _run_within_budget(
        compute_dependences, dataset.take(slice(100)), _PARTIAL_DEPENDENCE_SECONDS, min_rows=10
    )
    return [
        (
            dependence,
            None
            if isinstance(dependence.grid_values, list)
            else plots.plot_partial_dependence(dependence.grid_values, dependence.mean_predictions),
        )
        for dependence in dependences
        if dependence is not None
    ]


def _build_learning_curve_context(
    model: Model, summary: FitSummary, feature_names: list[str], dataset: Dataset
) -> TemplateContext:
    column_indices = np.flatnonzero(np.isin(model.schema.source_names, feature_names)).tolist()
    if len(dataset) < MIN_LEARNING_CURVE_ROWS or not column_indices:
        return {}
    relative_losses = compute_learning_curve(dataset, model.target_transformer, column_indices)
    if len(relative_losses) < 2:
        return {}
    return {
        "learning_curve": plots.plot_learning_curve(relative_losses),
        "gain_from_rows": describe_gain_from_rows(relative_losses, summary.n_rows),
    }
