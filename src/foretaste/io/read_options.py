"""Options for reading a table file."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

type SkippedRows = Counter[str]  # reason -> row count


@dataclass(frozen=True)
class ReadOptions:
    expected_names: Collection[str] = ()  # column names that identify the header row and the sheet
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    has_header: bool | None = None  # None raises if the header row is detected as data
    batch_bytes: int = 16_000_000  # approximate batch size, measured as text
