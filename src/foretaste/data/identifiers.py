"""Detection of row identifiers: unique integers that carry no signal for new rows."""

import re

import numpy as np
import pandas as pd
from scipy import special

from foretaste.columns.dataframes import Frame
from foretaste.inference.schema import Schema
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix, get_strided_slice, to_dense

IDENTIFIER_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|key|serial)\.?$|^id[\W_]|^row[\W_]?(no|nr|num|number|index|names?)?$"
    r"|^(index|idx|#|unnamed: 0|column_1)$)|[a-z]I[dD]$"
)
# Matches both `order_number` and `atomic_number`.
_NUMBER_NAME_PATTERN = re.compile(r"(?i:(^|[\W_])(no|nr|num|number)\.?$)|[a-z](No|Number)$")
_TIME_NAME_PATTERN = re.compile(r"(?i)(^|[\W_])(day|week|month|year|date|time)|date$|_(at|on)$")
_MIN_ROWS, _MIN_COUNTER_ROWS = 10, 50  # fewer rows can be unique, or sorted, by chance
_MIN_UNIQUE_FRACTION = 0.98
_HEAD_ROWS, _SAMPLE_ROWS = 32, 20_000
_UNIQUENESS_SAMPLE_SIZES = (1_000, 100_000)  # the smaller sample rejects most columns cheaply
_BIN_COUNT, _SIGNIFICANCE_LEVEL = 8, 0.01
# Second differences over first differences: about 1 for a sorted random sample, near 0 for a trend.
_MAX_SECOND_DIFFERENCE_RATIO = 0.75


def detect_identifiers(frame: Frame, schema: Schema, X: Matrix, target: Target) -> list[str]:
    """Return the names of the numeric columns that identify rows.

    Unique integers can be an identifier or a measurement, so the name breaks the tie.
    """
    if len(target) < _MIN_ROWS:
        return []
    names = schema.numbers.names
    counters = _find_row_counters(X, len(names), target)
    identifiers = []
    for column, name in enumerate(names):
        has_identifier_name = IDENTIFIER_NAME_PATTERN.search(name)
        if column in counters:
            is_identifier = has_identifier_name or not _is_smooth_trend(target)
        elif has_identifier_name or _NUMBER_NAME_PATTERN.search(name):
            is_identifier = _has_unique_integers(frame, name) and (
                has_identifier_name or not _is_associated(to_dense(X[:, [column]])[:, 0], target)
            )
        else:
            continue
        if is_identifier and not _TIME_NAME_PATTERN.search(name):
            identifiers.append(name)
    return identifiers


def _find_row_counters(X: Matrix, column_count: int, target: Target) -> set[int]:
    """Return the indices of row-counter columns, if the rows are sorted by the target."""
    changes = np.diff(target.values)
    if target.task.is_classification:
        is_sorted = np.count_nonzero(changes) < target.task.n_classes
    else:
        is_sorted = (changes >= 0).all() or (changes <= 0).all()
    if not is_sorted or len(target) < _MIN_COUNTER_ROWS:
        return set()
    candidates = np.flatnonzero(
        _is_counter(to_dense(X[:_HEAD_ROWS, :column_count]), min_unit_step_fraction=0)
    )
    return set(
        candidates[_is_counter(to_dense(X[:, candidates]), min_unit_step_fraction=0.5)].tolist()
    )


def _is_counter(X: Array, min_unit_step_fraction: float) -> Array:
    """Test each column for strictly monotonic integers. Filtered rows leave steps above 1."""
    steps = np.diff(X, axis=0)
    is_monotonic = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    has_unit_steps = (np.abs(steps) == 1).mean(axis=0) >= min_unit_step_fraction
    return is_monotonic & has_unit_steps & (steps % 1 == 0).all(axis=0)


def _is_smooth_trend(target: Target) -> bool:
    """Return whether a monotonic target grows with the row index, as opposed to being sorted."""
    if target.task.is_classification:
        return False
    first_difference_sum, second_difference_sum = (
        np.abs(np.diff(target.values, order)).sum() for order in (1, 2)
    )
    return bool(second_difference_sum < _MAX_SECOND_DIFFERENCE_RATIO * first_difference_sum)


def _has_unique_integers(frame: Frame, name: str) -> bool:
    """Test the raw values, because floats cannot resolve long identifiers."""
    index = frame.names.index(name)
    for rows in (frame.take(slice(row_count)) for row_count in _UNIQUENESS_SAMPLE_SIZES):
        codes, values = rows.factorize(index)
        value_count = max(int(np.count_nonzero(codes >= 0)), rows.n_rows // 2)
        if len(values) < _MIN_UNIQUE_FRACTION * value_count:
            return False
    return all(re.fullmatch(r"\s*-?\d+(\.0*)?\s*", str(value)) for value in values[:_HEAD_ROWS])


def _is_associated(values: Array, target: Target) -> bool:
    """Chi-squared tests of a monotonic, and of any, dependence of the target on `values`."""
    rows = get_strided_slice(len(target), _SAMPLE_ROWS)
    target = target.take(rows)
    ranks = np.argsort(np.argsort(values[rows]))
    if target.task.is_classification:
        responses = target.one_hot
    else:
        responses = pd.Series(target.values).rank().to_numpy()[:, None]
    responses = (responses - responses.mean(axis=0)) / np.maximum(responses.std(axis=0), 1e-12)
    bins = np.eye(_BIN_COUNT)[ranks * _BIN_COUNT // len(ranks)]
    trend = (ranks - ranks.mean())[:, None]
    for basis, degrees_of_freedom in ((trend, 1), (bins, _BIN_COUNT - 1)):
        statistic = np.square((basis / np.linalg.norm(basis, axis=0)).T @ responses).sum()
        if special.chdtrc(degrees_of_freedom * responses.shape[1], statistic) < _SIGNIFICANCE_LEVEL:
            return True
    return False
