"""Reading JSON Lines, and JSON documents in the layouts that pandas and web APIs write."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl

from foretaste.columns.labels import locate_columns
from foretaste.exceptions import DataError
from foretaste.io.concatenation import MAX_EXACT_INTEGER
from foretaste.io.header_detection import HEAD_ROW_COUNT, EmptyTableError, Header
from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.io.readers.decoding import open_text, read_lines

type Record = dict[str, Any]
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN, as Python writes it
_VALUE_START_PATTERN = re.compile(r"\S")
_TWO_OBJECT_LINES_PATTERN = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_MIN_SAMPLE_LENGTH = 8_000


def read_json(
    file: IO[bytes], options: ReadOptions, skipped_rows: SkippedRows, is_lines: bool = False
) -> Iterator[pl.DataFrame]:
    """Stream a file with one object per line, regardless of suffix. Load any other in memory."""
    with open_text(file, options.encoding) as stream:
        text = read_lines(stream, max(options.batch_bytes, _MIN_SAMPLE_LENGTH))
        text += read_lines(stream, 0)
        blocks = chain([text], iter(lambda: read_lines(stream, options.batch_bytes), ""))
        if _TWO_OBJECT_LINES_PATTERN.match(text):
            yield from _read_object_lines(blocks)
        elif values := _decode_values("".join(blocks)):
            yield _convert_documents(values, options, skipped_rows, is_lines)
        else:
            raise EmptyTableError("The file is empty. Write one JSON object per row.")


def read_json_lines(
    file: IO[bytes], options: ReadOptions, skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    return read_json(file, options, skipped_rows, is_lines=True)


def _read_object_lines(blocks: Iterator[str]) -> Iterator[pl.DataFrame]:
    line_count = 0
    for text in blocks:
        if not text.isspace():
            yield _parse_object_lines(text, line_count)
        line_count += text.count("\n")


def _parse_object_lines(text: str, line_count: int) -> pl.DataFrame:
    with suppress(pl.exceptions.PolarsError):
        table = pl.read_ndjson(text.strip().encode(), infer_schema_length=None)
        if table.width and all(map(_is_exact, table.iter_columns())):
            return table
    # Slower, but it keeps every value, and reports the line of a syntax error.
    return _build_table(_decode_values(text, line_count))


def _is_exact(column: pl.Series) -> bool:
    """Detect precision loss: Polars rounds large integers in a field that also has floats."""
    if column.dtype.is_float():
        return not (column.abs() >= MAX_EXACT_INTEGER).any()
    return column.dtype != pl.Int128


def _decode_values(text: str, line_count: int = 0) -> list[Any]:
    """Decode consecutive JSON values. `line_count` lines of the file precede `text`."""
    values, end = [], 0
    while start := _VALUE_START_PATTERN.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise DataError(
                f"The JSON is invalid at line {line_count + error.lineno:,}, column "
                f"{error.colno:,}: {error.msg}. Correct that line."
            ) from error
        values.append(value)
    return values


def _convert_documents(
    values: list[Any], options: ReadOptions, skipped_rows: SkippedRows, is_lines: bool
) -> pl.DataFrame:
    if _are_all_instances(values, list) and _are_all_instances(
        items := [*chain.from_iterable(values)], dict | list
    ):
        values = items
    elif len(values) == 1 and isinstance(values[0], dict) and not is_lines:
        values = _extract_records(values[0], options)
    if not values:
        raise EmptyTableError("The file has no columns. Write one JSON object per row.")
    if not _are_all_instances(values, list):
        return _build_table(values)
    head = [[*map(_format_value, row)] for row in values[:HEAD_ROW_COUNT]]
    header = Header.detect(head, options)
    skipped_rows.update(header.skipped_rows)
    positions = [*map(str, range(header.width))]
    records = _build_records(positions, values[header.first_data_row :])
    return header.label_columns(_build_table(records, positions), skipped_rows)


def _extract_records(document: Record, options: ReadOptions) -> list[Record]:
    """Return the rows of an object in any `orient` of `DataFrame.to_json`, or of a wrapper."""
    values, has_names = (
        [*document.values()],
        bool(locate_columns(options.expected_names, [*document])),
    )
    if values and _are_all_instances(values, dict):
        has_inner_names = bool(locate_columns(options.expected_names, [*values[0]]))
        if not has_names and (has_inner_names or all(map(str.isdecimal, document))):
            return values
        labels = dict.fromkeys(chain.from_iterable(values))
        return [{name: cells.get(label) for name, cells in document.items()} for label in labels]
    if _are_all_instances([document.get("columns"), document.get("data")], list):
        return _build_records([*map(str, document["columns"])], document["data"])
    tables = [
        value for value in values if isinstance(value, list) and _are_all_instances(value, dict)
    ]
    if len(tables := [*filter(None, tables)]) == 1 and not has_names:
        return tables[0]
    if values and _are_all_instances(values, list) and len({*map(len, values)}) == 1:
        return _build_records([*document], [*map(list, zip(*values, strict=True))])
    return [document]


def _are_all_instances(values: list[Any], value_type: Any) -> bool:
    return all(isinstance(value, value_type) for value in values)


def _build_records(names: list[str], rows: list[Any]) -> list[Record]:
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, list) or len(row) != len(names):
            raise DataError(
                f"Row {number:,} must be an array of {len(names):,} values, one for each column, "
                f"but is {json.dumps(row)[:60]}. Correct that row."
            )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _build_table(records: list[Any], names: list[str] | None = None) -> pl.DataFrame:
    for record in records:
        if not isinstance(record, dict):
            raise DataError(
                f"Each record must be an object, but one is {json.dumps(record)[:60]}. "
                "Remove it, or write it as an object."
            )
    keys = names or dict.fromkeys(chain.from_iterable(records))
    return pl.DataFrame(_build_column(key, [record.get(key) for record in records]) for key in keys)


def _build_column(name: str, values: list[Any]) -> pl.Series:
    """Build a typed column, or a column of JSON text if `values` have no common type."""
    types = {*map(type, values)} - {type(None)}
    with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
        if types == {int}:
            return pl.Series(name, values, pl.Int64)
        if types == {int, float}:
            if all(abs(value) < MAX_EXACT_INTEGER for value in values if type(value) is int):
                return pl.Series(name, values, pl.Float64)
        elif types in ({list}, {dict}):
            lines = "\n".join(json.dumps({name: value}) for value in values)
            return pl.read_ndjson(lines.encode(), infer_schema_length=None).to_series()
        elif len(types) <= 1:
            return pl.Series(name, values)
    return pl.Series(name, [*map(_format_value, values)], pl.String)


def _format_value(value: Any) -> str | None:
    is_text = value is None or isinstance(value, str)
    return value if is_text else json.dumps(value, ensure_ascii=False)
