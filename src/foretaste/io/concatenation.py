"""Concatenating batches whose columns differ in order or type, without changing a value."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from foretaste.exceptions import DataError

MAX_EXACT_INTEGER = 2**53  # in a Float64


def concatenate_batches(batches: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate rows. A column whose types have no lossless supertype is cast to String.

    >>> batches = [pl.DataFrame({"id": [2**60]}), pl.DataFrame({"id": [0.5]})]
    >>> concatenate_batches(batches)["id"].to_list()
    ['1152921504606846976', '0.5']
    """
    if len(batches) == 1:
        return batches[0]
    schemas = [batch.schema for batch in batches]
    if all(schema == schemas[0] for schema in schemas):
        return pl.concat(batches)
    parts: dict[str, dict[int, pl.Series]] = defaultdict(dict)
    for index, batch in enumerate(batches):
        for column in batch.iter_columns():
            parts[column.name][index] = column
    return pl.DataFrame(
        _concatenate_column(name, [columns.get(i, batch.height) for i, batch in enumerate(batches)])
        for name, columns in parts.items()
    )


def _concatenate_column(name: str, parts: list[pl.Series | int]) -> pl.Series:
    """An integer among `parts` is the row count of a batch that lacks the column."""
    columns = [part for part in parts if isinstance(part, pl.Series)]
    typed_columns = [column for column in columns if column.count()] or columns[:1]
    try:
        dtype = _find_supertype(typed_columns)
        return pl.concat(
            part.cast(dtype)
            if isinstance(part, pl.Series) and part.count()
            else pl.Series(name, dtype=dtype).clear(part if isinstance(part, int) else len(part))
            for part in parts
        )
    except pl.exceptions.PolarsError as error:
        dtypes = ", ".join(dict.fromkeys(str(column.dtype) for column in typed_columns))
        raise DataError(
            f"The column {name!r} has incompatible types in different parts of the table: "
            f"{dtypes}. Write it with one type."
        ) from error


def _find_supertype(columns: list[pl.Series]) -> pl.DataType:
    dtypes = {column.dtype for column in columns}
    if len(dtypes) == 1:
        return dtypes.pop()
    if all(isinstance(dtype, pl.Datetime) and dtype.time_zone for dtype in dtypes):
        return pl.Datetime("us", "UTC")
    if all(dtype in (pl.Date, pl.Datetime(time_zone=None)) for dtype in dtypes):
        return pl.Datetime("us")
    is_lossless = all(dtype.is_integer() for dtype in dtypes) or all(
        column.dtype.is_float()
        or (column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < MAX_EXACT_INTEGER).all())
        for column in columns
    )
    if is_lossless or all(dtype.is_nested() or dtype == pl.Duration for dtype in dtypes):
        empty_frames = [column.clear().to_frame() for column in columns]
        return pl.concat(empty_frames, how="vertical_relaxed").dtypes[0]
    return pl.String()
