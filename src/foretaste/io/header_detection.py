"""Finding the header row of a grid of cells, below any titles, and naming the columns by it."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from statistics import median

import polars as pl

from foretaste.columns.dataframes import check_unique_names
from foretaste.columns.labels import normalize_text
from foretaste.exceptions import DataError, ForetasteWarning
from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.utils.limits import COLUMN_LIMIT

type Head = Sequence[Sequence[str | None]]  # the first rows of a grid, as text
HEAD_ROW_COUNT = 50
_NUMBER_PATTERN = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


def get_default_name(position: int) -> str:
    """Return the name of an unnamed column at the 1-based `position`."""
    return f"column_{position}"


def is_default_name(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))


def has_values(table: pl.DataFrame) -> pl.Series:
    """Return, for each row, whether any cell is neither null nor whitespace."""
    result = pl.repeat(False, table.height, eager=True)
    for column in table.iter_columns():
        is_text = column.dtype == pl.String
        result |= column.str.contains(r"\S").fill_null(False) if is_text else column.is_not_null()
        if result.all():
            break
    return result


def find_header_row(head: Head, expected_names: Collection[str]) -> tuple[int, int]:
    """Return the index of the header row, and the number of `expected_names` in it.

    >>> find_header_row([["Sales"], [], ["a", "b", "c"], ["1", "2", "3"]], expected_names=[])
    (2, 0)
    >>> find_header_row([["made", "today"], ["a", "B"], ["1", "2"]], expected_names=["b"])
    (1, 1)
    """
    rows = _strip_cells(head)
    is_full, names = _find_full_rows(rows), set(map(normalize_text, expected_names))
    candidates = sorted(range(len(rows)), key=lambda index: not is_full[index])
    if not candidates:
        return 0, 0
    best_index, best_count = candidates[0], 0
    for index in candidates:
        if best_count == len(names) or (best_count and not is_full[index]):
            break
        count = len(names.intersection(map(normalize_text, rows[index])))
        if count > best_count and (
            index == best_index or not _is_data_row(rows[index:], expected_names)
        ):
            best_index, best_count = index, count
    return best_index, best_count


@dataclass
class Header:
    """The column names of a grid. Concatenated files repeat them, possibly in another order."""

    names: list[str]  # "" for a column without a name
    first_data_row: int
    expected_names: Collection[str] = ()
    skipped_rows: dict[str, int] = field(default_factory=dict)
    has_row_names: bool = False  # R writes them first, with no cell in the header
    marker_index: int | None = None  # of a column in which only a header row has a column name

    @classmethod
    def detect(cls, head: Head, options: ReadOptions) -> Header:
        rows = _strip_cells(head)
        width = max((len(row) for row in rows if any(row)), default=0)
        if not width:
            raise EmptyTableError("The file has no columns. Pass a table with a header row.")
        COLUMN_LIMIT.check(width, "The table")
        if options.has_header is False:
            first_row = next(index for index, row in enumerate(rows) if len(row) > 1 or any(row))
            return cls([*map(get_default_name, range(1, width + 1))], first_row)
        index, _ = find_header_row(rows, options.expected_names)
        names, data_rows = rows[index], [row for row in rows[index + 1 :] if any(row)]
        if options.has_header is None and _is_data_row(rows[index:], options.expected_names):
            raise DataError(
                f"The first row, {', '.join(names)[:80]!r}, looks like data and not like column "
                "names. Pass --no-header to name the columns column_1, column_2 and so on, or "
                "--header if these are their names."
            )
        check_unique_names([name for name in names if name])
        if has_row_names := _has_row_names(names, data_rows):
            warnings.warn(
                f"The header has {len(names)} fields and each row has {len(names) + 1}, so the "
                f"first ({data_rows[0][0]!r}, ...) is read as a row name, as R writes it.",
                ForetasteWarning,
                stacklevel=2,
            )
        title_count = sum(_find_full_rows(rows)[:index])
        return cls(
            [""] * has_row_names + names,
            index + 1,
            options.expected_names,
            {"above the header": title_count} if title_count else {},
            has_row_names,
            _find_marker_index(names, data_rows),
        )

    @property
    def width(self) -> int:
        return len(self.names)

    def label_columns(self, body: pl.DataFrame, skipped_rows: SkippedRows) -> pl.DataFrame:
        """Name the columns of the next rows of the grid, and remove repeated header rows."""
        segments, start = [], 0
        for index, names in self._find_repeated_headers(body):
            skipped_rows["repeated header"] += 1
            segments.append(self._rename_columns(body[start:index]))
            self.names, start = names, index + 1
        segments.append(self._rename_columns(body[start:] if start else body))
        return pl.concat(segments, how="diagonal_relaxed") if start else segments[0]

    def _rename_columns(self, body: pl.DataFrame) -> pl.DataFrame:
        """Apply `names`, and drop columns that are unnamed, empty and not in `expected_names`."""
        names = {
            index: name or get_default_name(index + 1)
            for index, name in enumerate(self.names)
            if name or self._should_keep_unnamed_column(body, index)
        }
        check_unique_names([*names.values()])
        table = body.clone() if len(names) == body.width else body[:, [*names]]
        table.columns = [*names.values()]
        return table

    def _should_keep_unnamed_column(self, body: pl.DataFrame, index: int) -> bool:
        if get_default_name(index + 1) in self.expected_names:
            return True
        is_row_names = self.has_row_names and index == 0
        return not is_row_names and has_values(body.to_series(index).to_frame()).any()

    def _find_repeated_headers(self, body: pl.DataFrame) -> list[tuple[int, list[str]]]:
        if self.marker_index is None or body.to_series(self.marker_index).dtype != pl.String:
            return []
        names, repeated_headers = {name for name in self.names if name}, []
        name_variants = [*names, *(f" {name}" for name in names)]
        indices = body.to_series(self.marker_index).is_in(name_variants).arg_true()
        for index in indices:
            cells = ["" if cell is None else str(cell).strip() for cell in body.row(index)]
            if self.has_row_names:
                cells = ["", *cells[:-1]]
            if set(cells) - {""} == names and sorted(cells) == sorted(self.names):
                repeated_headers.append((index, cells))
        return repeated_headers


class EmptyTableError(DataError):
    """A file has no header and no rows, which is an error unless other files have some."""


def _strip_cells(head: Head) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in head]


def _find_full_rows(rows: list[list[str]]) -> list[bool]:
    """Flag the rows with more than half the median number of values, which titles lack."""
    counts = [len(row) - row.count("") for row in rows]
    median_count = median([count for count in counts[len(counts) // 2 :] if count] or [0])
    return [count > median_count / 2 for count in counts]


def _is_data_row(rows: list[list[str]], expected_names: Collection[str]) -> bool:
    """Whether the first row has only numbers, and words that recur in their columns.

    >>> _is_data_row([["5.1", "yes"], ["4.9", "yes"]], expected_names=["yes"])
    True
    >>> _is_data_row([["0", "1", "2"], ["5.1", "3", "1"]], expected_names=["2"])
    False
    """
    first_row, numbers = rows[0], []
    other_rows = [row for row in rows if row != first_row]
    for index, cell in enumerate(first_row):
        if _NUMBER_PATTERN.fullmatch(cell):
            numbers.append(cell)
        elif cell and not any(row[index : index + 1] == [cell] for row in other_rows):
            return False
    if len(expected_names) > 1 and set(expected_names) <= set(first_row):
        return False
    # Consecutive integers are pandas' default names, or years.
    is_range = len(numbers) > 2 and all(map(str.isdecimal, numbers))
    is_range = is_range and all(int(b) - int(a) == 1 for a, b in pairwise(numbers))
    return bool(numbers) and not is_range


def _has_row_names(names: list[str], data_rows: list[list[str]]) -> bool:
    """Whether every row has one field more than the header, and starts with a unique one."""
    rows = [*takewhile(lambda row: row != names, data_rows)]
    return (
        len(names) > 1
        and len({row[0] for row in rows}) == len(rows) > 1
        and all(len(row) == len(names) + 1 for row in rows)
        and any(row[-1] for row in rows)  # otherwise the extra field is a trailing delimiter
    )


def _find_marker_index(names: list[str], data_rows: list[list[str]]) -> int | None:
    """Return a column whose data contains no column name, or None, as for a single column."""
    distinct_names, sorted_names = set(names) - {""}, sorted(names)
    rows = [row for row in data_rows if row[0] not in distinct_names or sorted(row) != sorted_names]
    for index, name in enumerate(names if len(distinct_names) > 1 else ()):
        values = (row[index] for row in rows if index < len(row))
        if name and not _NUMBER_PATTERN.fullmatch(name) and distinct_names.isdisjoint(values):
            return index
    return None
