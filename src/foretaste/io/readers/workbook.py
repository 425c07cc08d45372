"""Reading the data sheet of an Excel or OpenDocument workbook."""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import IO, Any, Literal

import polars as pl

from foretaste.columns.labels import normalize_text
from foretaste.exceptions import DataError, ForetasteWarning, format_names, suggest_names
from foretaste.io.concatenation import MAX_EXACT_INTEGER
from foretaste.io.header_detection import (
    HEAD_ROW_COUNT,
    EmptyTableError,
    Header,
    find_header_row,
    has_values,
)
from foretaste.io.read_options import ReadOptions, SkippedRows

_TIME_ONLY_DATE = date(1899, 12, 31)  # the date of a cell that contains only a time of day
_MAX_DESCRIPTION_ROWS = 5

# Without a handler, its message about each empty column goes to standard error.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class _Sheet:
    name: str
    is_visible: bool
    cells: pl.DataFrame  # as text
    header_row: int
    match_count: int  # of expected names in the header row

    @classmethod
    def load(cls, workbook: Any, name: str, options: ReadOptions) -> _Sheet:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = sheet.to_polars()
        header = find_header_row(cells[:HEAD_ROW_COUNT].rows(), options.expected_names)
        return cls(name, sheet.visible == "visible", cells, *header)

    @property
    def column_names(self) -> set[str]:
        return {normalize_text(cell) for cell in self.cells.row(self.header_row) if cell}

    @property
    def body(self) -> pl.DataFrame:
        return self.cells[self.header_row + 1 :]

    def is_data_dictionary_of(self, other: _Sheet) -> bool:
        """Whether this is a data dictionary, with a row or a column for each column of `other`."""
        names = other.column_names
        if names == self.column_names:
            has_numbers = any(cells.cast(pl.Float64, strict=False).count() for cells in self.body)
            return self.body.height <= _MAX_DESCRIPTION_ROWS < other.body.height and not has_numbers
        return any(
            len(names.intersection(map(normalize_text, cells.drop_nulls())))
            > max(len(names) / 2, 1)
            for cells in self.cells[: len(names) + HEAD_ROW_COUNT, :3]
        )


def read_workbook(
    file: IO[bytes], options: ReadOptions, skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    import fastexcel

    workbook = fastexcel.read_excel(file.read())
    sheet = _select_sheet(workbook, options, skipped_rows)
    header = Header.detect(sheet.cells[:HEAD_ROW_COUNT].rows(), options)
    skipped_rows.update(header.skipped_rows)
    body = sheet.cells[header.first_data_row :]
    # A sheet's range also covers cells that are only formatted, or whose formulas give "".
    filled_indices = has_values(body).arg_true()
    body = body[: filled_indices[-1] + 1 if len(filled_indices) else 0]

    @cache
    def load_body(dtypes: Literal["float"] | None) -> pl.DataFrame:
        return workbook.load_sheet(
            sheet.name,
            header_row=None,
            skip_rows=header.first_data_row,
            n_rows=body.height,
            schema_sample_rows=None,
            dtypes=dtypes,
        ).to_polars()

    if body.height:
        body = pl.DataFrame(_restore_cells(text, load_body) for text in body)
    yield header.label_columns(body, skipped_rows)


def _select_sheet(workbook: Any, options: ReadOptions, skipped_rows: SkippedRows) -> _Sheet:
    """Select the first visible sheet with the most expected names, except data dictionaries."""
    if options.sheet not in (None, *workbook.sheet_names):
        hint = suggest_names(options.sheet, workbook.sheet_names)
        raise DataError(f"The workbook has no sheet {options.sheet!r}. {hint}")
    names = [options.sheet] if options.sheet else workbook.sheet_names
    sheets = [_Sheet.load(workbook, name, options) for name in names]
    if not (sheets := [sheet for sheet in sheets if sheet.cells.height]):
        raise EmptyTableError("The workbook is empty. Pass one with a header row and data rows.")
    sheets = [sheet for sheet in sheets if sheet.is_visible] or sheets
    sheets = [
        sheet
        for sheet in sheets
        if not any(sheet.is_data_dictionary_of(other) for other in sheets if other is not sheet)
    ] or sheets
    selected_sheet = max(sheets, key=lambda sheet: (sheet.match_count, sheet.body.height > 0))
    skipped_sheets = [
        sheet
        for sheet in sheets
        if sheet is not selected_sheet and sheet.column_names == selected_sheet.column_names
    ]
    if row_count := sum(sheet.body.height for sheet in skipped_sheets):
        skipped_rows["on another sheet"] += row_count
        other_names = format_names(sheet.name for sheet in skipped_sheets)
        warnings.warn(
            f"Read the sheet {selected_sheet.name!r} and skipped {other_names} with the "
            "same columns. Choose one with --sheet.",
            ForetasteWarning,
            stacklevel=2,
        )
    return selected_sheet


def _restore_cells(text: pl.Series, load_body: Callable[..., pl.DataFrame]) -> pl.Series:
    """Return the column with the common type of its cells, or as text if the types are mixed."""
    typed_column = load_body(None)[text.name]
    is_mixed = typed_column.dtype == pl.String or typed_column.null_count() > text.null_count()
    if typed_column.dtype.is_numeric():
        is_mixed |= text.is_in(["true", "false"]).any()
    if not is_mixed:
        return _narrow_type(typed_column)
    text = text.str.replace(rf"^{_TIME_ONLY_DATE} |^(\d{{4}}-\d\d-\d\d) 00:00:00$", "${1}")
    if not text.str.contains(r"^-?(0|\d+\.\d+)$").any():
        return text
    # fastexcel rounds a number to nine decimals when it converts it to text.
    numbers = load_body("float")[text.name]
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text)


def _narrow_type(column: pl.Series) -> pl.Series:
    """A workbook stores an integer as a float, and a date or a time of day as a timestamp."""
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < MAX_EXACT_INTEGER)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Datetime:
        if (column.dt.date() == _TIME_ONLY_DATE).all():
            return column.dt.time()
        if (column.dt.truncate("1d") == column).all():
            return column.dt.date()
    return column
