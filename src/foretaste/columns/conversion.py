"""Converts a column's values to the strings, codes and vectors that every `Frame` returns."""

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import count

import numpy as np

from foretaste.columns.lazy_imports import is_instance, pl
from foretaste.utils.arrays import Array

# A stored 1.234 must not be mistaken for a number with a thousands separator.
_THREE_DECIMALS_PATTERN = r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$"


def is_missing_value(value: object) -> bool:
    """Return whether `value` is None, NaN, NaT or `pandas.NA`."""
    if isinstance(value, float | Decimal | date | np.generic):
        return bool(value != value)
    return value is None or is_instance(value, "pandas.api.typing", "NAType")


def format_value(value: object) -> str:
    match value:
        case bytes():
            return value.decode(errors="backslashreplace")
        case np.ndarray():
            return str(value.tolist())
        case np.timedelta64():
            return format_value(value.astype("timedelta64[us]").item())
        case timedelta():
            return f"{'-' * (value.days < 0)}PT{abs(value.total_seconds())}S"
    return str(value.start_time if is_instance(value, "pandas", "Period") else value)  # type: ignore[attr-defined]


def format_objects(values: Sequence[object], is_missing: Array) -> pl.Series:
    text = pl.Series([*map(format_value, values)], dtype=pl.String).set(pl.Series(is_missing), None)
    is_number = [isinstance(value, float | Decimal | np.floating) for value in values]
    return pad_decimals(text).zip_with(pl.Series(is_number, dtype=pl.Boolean), text)


def pad_decimals(text: pl.Series) -> pl.Series:
    """Append a zero to the numbers with three decimals, which makes their point unambiguous."""
    return text.str.replace(_THREE_DECIMALS_PATTERN, "${1}0")


def format_durations(seconds: Array) -> pl.Series:
    """Return ISO 8601 durations."""
    text = pl.Series(seconds, nan_to_null=True).cast(pl.String)
    return text.str.replace("^(-?)(.*)", "${1}PT${2}S")


def factorize_strings(strings: Sequence[str | None]) -> tuple[Array, list[object]]:
    """Return each string's index among the distinct strings (-1 for None), and those strings.

    >>> factorize_strings(["b", None, "a", "b"])
    (array([ 0, -1,  1,  0]), ['b', 'a'])
    """
    distinct_strings = dict.fromkeys(strings)
    distinct_strings.pop(None, None)
    codes = dict(zip(distinct_strings, count())) | {None: -1}
    return np.fromiter(map(codes.__getitem__, strings), np.intp, len(strings)), [*distinct_strings]


def convert_to_vectors(values: Sequence[object], is_missing: Array) -> pl.Series | None:
    """Return `values` as lists of floats, or None unless all are sequences of numbers."""
    vectors: list[pl.Series | None] = [None] * len(values)
    for row in np.flatnonzero(~is_missing).tolist():
        if not isinstance(values[row], list | tuple | np.ndarray):
            return None
        try:
            vectors[row] = pl.Series(np.asarray(values[row], dtype=np.float64).ravel())
        except TypeError, ValueError:
            return None
    return pl.Series(vectors, dtype=pl.List(pl.Float64))
