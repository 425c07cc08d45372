"""Reading Parquet, including the index and the extension types that pandas stores in it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pandas as pd
import polars as pl

from foretaste.io.read_options import ReadOptions, SkippedRows

_UNNAMED_INDEX_PATTERN = re.compile(r"__index_level_\d+__")
_TICKS_PER_DAY = {"day": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MAX_EPOCH_DAYS = 10_000 * 365
_ALLOW_OFFSETS_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


def read_parquet(file: IO[bytes], options: ReadOptions, _: SkippedRows) -> Iterator[pl.DataFrame]:
    """Read slice by slice, because Polars' batched reader prefetches far ahead."""
    with _allow_utc_offsets():
        table = pl.scan_parquet(file)  # first, because it maps the file from its current offset
        file.seek(0)
        metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        row_count = table.select(pl.len()).collect().item()
        start, row_bytes = 0, 16.0 * max(len(table.collect_schema()), 1)
    while True:
        with _allow_utc_offsets():
            batch = table.slice(start, max(int(2 * options.batch_bytes / row_bytes), 1)).collect()
            columns = [
                _convert_column(column)
                for column in batch.iter_columns()
                if column.name in options.expected_names
                or not _UNNAMED_INDEX_PATTERN.fullmatch(column.name)
            ]
        indexes = _restore_range_indexes(metadata, row_count, slice(start, start + batch.height))
        yield pl.DataFrame(columns + [index for index in indexes if index.name not in batch])
        if (start := start + batch.height) >= row_count:
            return
        row_bytes = max(batch.estimated_size() / batch.height, 8 * batch.width)


@contextmanager
def _allow_utc_offsets() -> Iterator[None]:
    """Polars panics at a time zone such as +05:30, unless this environment variable is set."""
    os.putenv(_ALLOW_OFFSETS_VARIABLE, "1")
    try:
        yield
    finally:
        if _ALLOW_OFFSETS_VARIABLE not in os.environ:
            os.unsetenv(_ALLOW_OFFSETS_VARIABLE)


def _convert_column(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        column = column.dt.convert_time_zone("UTC")
    if isinstance(dtype, pl.Date | pl.Datetime):
        # Databases store "infinity" as the largest integer, which Polars panics at formatting.
        days = column.to_physical() // _TICKS_PER_DAY[getattr(dtype, "time_unit", "day")]
        return column.set(~days.is_between(-_MAX_EPOCH_DAYS, _MAX_EPOCH_DAYS), None)
    if not isinstance(dtype, pl.BaseExtension):
        return column
    if dtype.ext_name() != "pandas.period":
        return column.ext.storage()
    frequency = json.loads(dtype.ext_metadata() or "{}")["freq"]
    ordinals = column.ext.storage().fill_null(pd.NaT.value).to_numpy()
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
    starts = pl.Series(column.name, periods.to_timestamp().to_numpy("datetime64[us]"))
    return starts if frequency.endswith(("h", "min", "s")) else starts.dt.date()


def _restore_range_indexes(metadata: Any, row_count: int, rows: slice) -> Iterator[pl.Series]:
    """pandas stores an index of evenly spaced integers in the metadata, even if it has a name."""
    for index in metadata.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == row_count:  # a tool that filters rows may copy stale metadata
                part = values[rows]
                yield pl.Series(str(index["name"]), np.arange(part.start, part.stop, part.step))
