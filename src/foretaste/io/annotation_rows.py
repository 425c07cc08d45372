"""Rows that annotate a table: units below its header, and notes or a total at its end.

Detection is heuristic, so they are removed only from labeled data, never from prediction input.
"""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from foretaste.columns.column_reader import read_number_tokens
from foretaste.columns.dataframes import as_frame
from foretaste.columns.number_parsing import parse_numbers
from foretaste.columns.type_inference import infer_types
from foretaste.exceptions import ForetasteWarning
from foretaste.io.concatenation import concatenate_batches
from foretaste.io.header_detection import HEAD_ROW_COUNT, Head
from foretaste.io.read_options import SkippedRows

_TOTAL_PATTERN = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_NOTE_PATTERN = re.compile(r"\s*(# |(source|note)s?:|\(?\d+ rows)", re.IGNORECASE)
_MAX_INSPECTED_COLUMNS = 30
_SUM_TOLERANCE = 1e-4


def remove_annotation_rows(
    batches: Iterable[pl.DataFrame], skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    """Buffer enough rows at both ends that the result does not depend on the batch size."""
    buffer: list[pl.DataFrame] = []
    is_start = True
    for batch in batches:
        buffer.append(batch)
        while sum(buffered_batch.height for buffered_batch in buffer[1:]) >= HEAD_ROW_COUNT:
            if is_start:
                buffer, is_start = [_remove_units(concatenate_batches(buffer), skipped_rows)], False
            else:
                yield buffer.pop(0)
    table = concatenate_batches(buffer)
    yield _remove_footer(_remove_units(table, skipped_rows) if is_start else table, skipped_rows)


def _remove_units(table: pl.DataFrame, skipped_rows: SkippedRows) -> pl.DataFrame:
    head = table[:HEAD_ROW_COUNT, :_MAX_INSPECTED_COLUMNS].rows()
    if not _has_units_row([_format_cells(row) for row in head]):
        return table
    skipped_rows["units"] += 1
    _emit_warning("Skipped the row below the header, which contains units.")
    return table[1:]


def _remove_footer(table: pl.DataFrame, skipped_rows: SkippedRows) -> pl.DataFrame:
    while table.height > 1:
        cells = _format_cells(table.row(-1))
        if table.width > 1 and not any(cells[1:]) and _NOTE_PATTERN.match(cells[0]):
            skipped_rows["note"] += 1
            table = table.head(-1)
        elif _is_total(table, cells):
            skipped_rows["total"] += 1
            _emit_warning("Skipped the last row, which is a total.")
            return table.head(-1)
        else:
            break
    return table


def _emit_warning(message: str) -> None:
    warnings.warn(message, ForetasteWarning, stacklevel=2)


def _format_cells(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _has_units_row(rows: Head) -> bool:
    """Whether the first of `rows` has words, such as "kg", above columns of numbers.

    >>> _has_units_row([["kg", ""], ["1", "a"], ["2", "b"], ["3", "c"]])
    True
    >>> _has_units_row([["unknown", "a"], ["1", "a"], ["2", "b"], ["3", "c"]])
    False
    >>> _has_units_row([["-", ""], ["1", "a"], ["2", "b"], ["3", "c"]])
    True
    """
    if len(rows) < 4:
        return False
    if set(rows[0]) - {""} == {"-"} and len(rows[0]) > 1:  # "no unit", unless it means missing
        return not any("-" in row for row in rows[1:])
    unit_count, has_labels = 0, False
    for cell, *values in zip(*rows, strict=True):
        if not cell:
            continue
        if cell != "-" and cell in values:
            return False
        if (numbers := _parse_column([cell, *values])) is None:
            has_labels |= cell != "-"
        elif not np.isnan(numbers[0]):
            return False
        else:
            unit_count += any(parse_numbers(pl.Series([cell])).tokens)
    return unit_count > has_labels


def _parse_column(cells: Sequence[str | None] | pl.Series) -> np.ndarray | None:
    """Return None unless every cell after the first is a number or a missing value."""
    frame = as_frame(pl.Series("cells", cells, dtype=pl.String).to_frame())
    formats = infer_types(frame, {"cells": "number"}).number_formats
    values, tokens = read_number_tokens(frame, 0, formats)
    has_token = tokens is not None and any(tokens[1:])
    return None if has_token or np.isnan(values[1:]).all() else values


def _is_total(table: pl.DataFrame, last_cells: list[str]) -> bool:
    """Whether the last row alone is labeled as a total, or contains the sums of its columns."""
    label_columns = (
        table.to_series(i) for i, cell in enumerate(last_cells) if _TOTAL_PATTERN.fullmatch(cell)
    )
    if any((column == column[-1]).sum() == 1 for column in label_columns):
        return True
    numeric_indices = (index for index, cell in enumerate(last_cells) if re.search(r"[1-9]", cell))
    indices = [*islice(numeric_indices, _MAX_INSPECTED_COLUMNS)]
    min_sum_count = max(2, len(indices) / 2)
    columns = [table.to_series(index) for index in indices]
    # The last 20 values rule out most columns, because they already exceed the last one.
    candidates = [column for column in columns if _compute_excess(column.tail(20)) < _SUM_TOLERANCE]
    remaining_candidate_count = len(candidates)
    for column in candidates:
        if (
            remaining_candidate_count >= min_sum_count
            and not abs(_compute_excess(column)) < _SUM_TOLERANCE
        ):
            remaining_candidate_count -= 1
    return remaining_candidate_count >= min_sum_count


def _compute_excess(column: pl.Series) -> float:
    """Return the fraction by which the sum of the other values exceeds the last, or NaN."""
    if len(column) <= 10 or not (column.dtype == pl.String or column.dtype.is_numeric()):
        return math.nan
    values = _parse_column(column.reverse().cast(pl.String))
    if values is None or np.count_nonzero(values[1:] > 0) < 3:
        return math.nan
    with np.errstate(all="ignore"):
        return float(np.nansum(values[1:]) / values[0] - 1)
