"""A reader for each file format. Delimited text is read as strings, and typed in `columns`."""

from collections.abc import Callable, Iterator
from typing import IO

import polars as pl

from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.io.readers.delimited import read_delimited
from foretaste.io.readers.json_records import read_json, read_json_lines
from foretaste.io.readers.parquet import read_parquet
from foretaste.io.readers.workbook import read_workbook

__all__ = ["READERS", "ReadOptions"]

type Reader = Callable[[IO[bytes], ReadOptions, SkippedRows], Iterator[pl.DataFrame]]
READERS: dict[str, Reader] = {
    "CSV": read_delimited,
    "Parquet": read_parquet,
    "JSON": read_json,
    "JSON Lines": read_json_lines,
    "Excel": read_workbook,
}
