"""Selection of the date column that orders the rows in time."""

import re

import numpy as np

from foretaste.data.association import estimate_unexplained_variance
from foretaste.data.dataset import Dataset, TimeColumn
from foretaste.exceptions import DataError, format_names
from foretaste.inference.schema import Schema
from foretaste.utils.arrays import Array, Matrix, get_strided_slice, to_dense

# A birth date is an attribute of an entity: later rows do not have later values of it.
_BIRTH_DATE_NAME_PATTERN = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
# A numeric column with such a name is a time column if the rows are sorted by it.
_TIME_NUMBER_NAME_PATTERN = re.compile(
    r"(?i)^(t|ts|time|day|week|month|year|period|step)$|(^|[\W_])(timestamp|unix|date)($|[\W_])"
)
_SAMPLE_ROWS = 2_000
_MIN_CORRELATION = 0.9  # of two date columns that give the same order, such as ordered and shipped


def find_time_column(schema: Schema, X: Matrix) -> TimeColumn | None:
    """Return the date column for a time split. Raise `DataError` if several disagree."""
    columns = _list_candidates(schema, X)
    if len(columns) > 1:
        sample = np.stack(
            [column.values[get_strided_slice(X.shape[0], _SAMPLE_ROWS)] for column in columns]
        )
        if not np.ma.corrcoef(np.ma.masked_invalid(sample)).min() >= _MIN_CORRELATION:
            raise DataError(
                f"split='time' is ambiguous: the rows are sorted by none of the date columns "
                f"{format_names([column.name for column in columns])}. Sort the rows by the time "
                "column, or use split=sklearn.model_selection.TimeSeriesSplit() to follow the row "
                "order."
            )
    return next(iter(columns), None)


def find_most_predictive_time_column(schema: Schema, dataset: Dataset) -> TimeColumn | None:
    """Like `find_time_column`, but resolve an ambiguity by the target's autocorrelation."""
    columns = _list_candidates(schema, dataset.X)
    if len(columns) < 2:
        return next(iter(columns), None)
    rows = get_strided_slice(len(dataset), _SAMPLE_ROWS)
    sample = np.column_stack([column.values[rows] for column in columns])
    return columns[estimate_unexplained_variance(sample, dataset.target.take(rows)).argmin()]


def _list_candidates(schema: Schema, X: Matrix) -> list[TimeColumn]:
    """Return the date column that the rows are sorted by, or else all candidates."""
    source_names = schema.source_names
    columns = [
        TimeColumn(date.name, to_dense(X[:, [source_names.index(date.name)]])[:, 0])
        for date in schema.dates
    ]
    columns = [column for column in columns if _has_time_range(column.values)]
    if sorted_columns := [column for column in columns if _is_monotonic(column.values)]:
        # The one with the fewest ties gives the finest order.
        return [max(sorted_columns, key=lambda column: len(np.unique(column.values)))]
    columns = [column for column in columns if not _BIRTH_DATE_NAME_PATTERN.search(column.name)]
    return columns or _list_numeric_time_columns(schema, X)[:1]


def _list_numeric_time_columns(schema: Schema, X: Matrix) -> list[TimeColumn]:
    columns = [
        TimeColumn(name, to_dense(X[:, [index]])[:, 0])
        for index, name in enumerate(schema.numbers.names)
        if _TIME_NUMBER_NAME_PATTERN.search(name) and not _BIRTH_DATE_NAME_PATTERN.search(name)
    ]
    return [
        column
        for column in columns
        if _has_time_range(column.values) and _is_monotonic(column.values)
    ]


def _has_time_range(values: Array) -> bool:
    non_missing = values[~np.isnan(values)]
    return len(non_missing) > len(values) / 2 and bool(np.ptp(non_missing))


def _is_monotonic(values: Array) -> bool:
    deltas = np.diff(values[~np.isnan(values)])
    return bool((deltas >= 0).all() or (deltas <= 0).all())
