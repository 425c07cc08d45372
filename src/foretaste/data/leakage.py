"""Detection of target leakage: columns that predict the target at fit, but not on new rows."""

import numpy as np
from scipy import sparse

from foretaste.data.association import compare_adjacent_rows, estimate_unexplained_variance
from foretaste.data.dataset import Dataset
from foretaste.inference.schema import Schema
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix, get_strided_slice, to_dense

MIN_ROWS = 50  # in fewer, any of the patterns can occur by chance
_SCREENING_ELEMENTS, _SCREENING_ROWS = 300_000, 200
_CONFIRMATION_ROWS, _MAX_CONFIRMED_COLUMNS = 4_000, 50
# Fractions of the target's variance that a column leaves unexplained.
_SCREENING_THRESHOLD, _SUSPECT_THRESHOLD = 0.15, 0.02
_MIN_TIED_FRACTION = 0.6  # of adjacent rows, for a column to be tested as categorical
_MIN_SCREENING_TIES = 20
_TERMS_PER_CLASS = 3


def detect_target_copies(schema: Schema, X: Matrix, target: Target) -> list[str]:
    """Return the names of the columns that are a relabeling or affine transform of the target."""
    if len(target) < MIN_ROWS or not X.shape[1]:
        return []
    rows, columns = _sample_for_screening(X, target)
    is_copy = _is_target_copy(to_dense(X[rows][:, columns]), target.take(rows))
    source_names = schema.source_names
    return [
        source_names[column]
        for column in columns[is_copy].tolist()
        # A later matrix column of the same source, such as a weekday, is a function of it.
        if source_names.index(source_names[column]) == column
        and _is_target_copy(to_dense(X[:, [column]]), target)[0]
    ]


def detect_suspected_leaks(schema: Schema, dataset: Dataset) -> list[str]:
    """Return the names of the columns that alone predict the target almost perfectly."""
    source_names = schema.source_names
    if len(dataset) < MIN_ROWS or len(set(source_names)) < 2:
        return []
    rows, columns = _sample_for_screening(dataset.X, dataset.target)
    residual_fractions = _estimate_residual_fractions(
        dataset.take(rows), columns, _MIN_SCREENING_TIES
    )
    columns = columns[residual_fractions < _SCREENING_THRESHOLD][:_MAX_CONFIRMED_COLUMNS]
    if not len(columns) and not dataset.tfidf_matrices:
        return []
    sample = dataset.take(_sample_balanced_rows(dataset.target, _CONFIRMATION_ROWS))
    residual_fractions = _estimate_residual_fractions(
        sample, columns, _MIN_TIED_FRACTION * len(sample)
    )
    names = [
        source_names[column] for column in columns[residual_fractions < _SUSPECT_THRESHOLD].tolist()
    ]
    if not dataset.target.task.is_classification:  # a date predicts any trend or random walk
        names = [name for name in names if name not in {date.name for date in schema.dates}]
    return names + [
        text.name
        for text, tfidf_matrix in zip(schema.texts, sample.tfidf_matrices, strict=True)
        if _has_class_terms(tfidf_matrix, sample.target)
    ]


def _sample_for_screening(X: Matrix, target: Target) -> tuple[Array, Array]:
    """Return the indices of the rows and of the columns to screen."""
    row_count = np.clip(
        _SCREENING_ELEMENTS * len(target) / max(X.size, 1), MIN_ROWS, _SCREENING_ROWS
    )
    rows = _sample_balanced_rows(target, int(row_count))
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):  # a column that is almost always 0 cannot determine the target
        columns = np.flatnonzero(np.bincount(X[rows].indices) > len(rows) / 10)
    return rows, columns


def _sample_balanced_rows(target: Target, row_count: int) -> Array:
    """Return about `row_count` sorted row indices, as evenly divided among classes as possible."""
    if not target.task.is_classification:
        return np.arange(len(target))[get_strided_slice(len(target), row_count)]
    classes = target.values.astype(np.min_scalar_type(target.task.n_classes))
    rows_by_class = np.split(
        np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1]
    )
    rows_per_class = max(row_count // len(rows_by_class), 3)
    return np.sort(
        np.concatenate(
            [rows[get_strided_slice(len(rows), rows_per_class)] for rows in rows_by_class]
        )
    )


def _is_target_copy(X: Array, target: Target) -> Array:
    if target.task.is_classification:
        _, first_rows, codes = np.unique(target.values, return_index=True, return_inverse=True)
        is_fixed_by_class = (X[first_rows][codes] == X).all(axis=0)
        return is_fixed_by_class & (np.diff(np.sort(X[first_rows], axis=0), axis=0) != 0).all(
            axis=0
        )
    centered, y = X - X.mean(axis=0, dtype=np.float64), target.values - target.values.mean()
    return (y @ centered) ** 2 > (1 - 1e-9) * (y @ y) * np.square(centered).sum(axis=0)


def _estimate_residual_fractions(dataset: Dataset, columns: Array, min_tied_pairs: float) -> Array:
    """Estimate the fraction of target variance that each of `columns` leaves unexplained.

    A column is treated as ordinal and, with at least `min_tied_pairs` ties, also as nominal.
    """
    X, target = to_dense(dataset.X[:, columns]), dataset.target
    ordinal_fractions = estimate_unexplained_variance(X, target)
    tied_pairs, _ = compare_adjacent_rows(X, target, dataset.groups)
    # A rare class, or a constant target, would make any column appear predictive.
    is_nominal = (tied_pairs.pair_count >= min_tied_pairs) & (tied_pairs.variance_of_mean < 0.1)
    is_nominal &= np.ptp(target.values) > 0
    return np.where(is_nominal, np.minimum(tied_pairs.mean, ordinal_fractions), ordinal_fractions)


def _has_class_terms(tfidf_matrix: Matrix, target: Target) -> bool:
    """Return whether a few terms per class, or the absence of all of them, predict the class."""
    if not target.task.is_classification:
        return False
    is_present = sparse.csc_array(tfidf_matrix > 0, dtype=np.float32)
    term_counts = is_present.sum(axis=0)
    y_pred = np.full(len(target), -1)
    for label in np.unique(target.values):
        is_class = target.values == label
        is_pure = is_class @ is_present >= (1 - _SUSPECT_THRESHOLD) * term_counts
        candidates = is_present[:, np.flatnonzero(is_pure & (term_counts >= 5))]
        for _ in range(_TERMS_PER_CLASS if candidates.shape[1] else 0):
            best_term = ((is_class & (y_pred < 0)) @ candidates).argmax()
            y_pred[candidates[:, [best_term]].indices] = label
    if (is_unmatched := y_pred < 0).any():
        y_pred[is_unmatched] = np.bincount(target.values[is_unmatched]).argmax()
    baseline_errors = len(target) - np.bincount(target.values).max()
    error_count = np.count_nonzero(y_pred != target.values)
    return bool(
        baseline_errors >= MIN_ROWS / 4 and error_count <= _SUSPECT_THRESHOLD * baseline_errors
    )
