"""Reading CSV, TSV and other delimited text, as String columns."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import polars as pl

from foretaste.exceptions import DataError
from foretaste.io.header_detection import HEAD_ROW_COUNT, Header, has_values
from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.io.readers.decoding import open_text, read_lines
from foretaste.io.readers.dialect import SAMPLE_LENGTH, Dialect

_MAX_HEAD_BYTES, _MIN_HEAD_ROW_COUNT = 500_000, 5
_MAX_RECORD_LENGTH = 200_000_000
_RECORD_PATTERN = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')
# An empty line, the DOS end-of-file mark, a Markdown fence, or a SQL client's rule or row count.
_NON_RECORD_PATTERN = r"^( *|\x1a|```|-+(\+-+)+|\(\d+ rows?( affected)?\))$"


def read_delimited(
    file: IO[bytes], options: ReadOptions, skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    with open_text(file, options.encoding) as stream:
        sample = read_lines(stream, SAMPLE_LENGTH)
        dialect = Dialect.detect(sample, options.separator, options.expected_names)
        blocks = _read_blocks(sample, stream, dialect, options.batch_bytes)
        data, head, offsets = _read_head(blocks, dialect.delimiter)
        header = Header.detect(head, options)
        skipped_rows.update(header.skipped_rows)
        row_count = 0
        for block in chain([data[offsets[header.first_data_row] :]], blocks):
            body = _parse_block(block, dialect, header.width, row_count)
            row_count += body.height
            yield header.label_columns(body, skipped_rows)


def _read_blocks(
    sample: str, stream: IO[str], dialect: Dialect, batch_bytes: int
) -> Iterator[bytes]:
    """Yield complete RFC 4180 records, about `batch_bytes` at a time."""
    text = read_lines(stream, batch_bytes, prefix=sample)
    while text:
        next_line = read_lines(stream, 0)
        block, incomplete_record = dialect.normalize(text, is_last=not next_line)
        if len(incomplete_record) > _MAX_RECORD_LENGTH:
            raise DataError(
                f"The quotation mark in the row {incomplete_record[:60]!r} is not closed within "
                f"{_MAX_RECORD_LENGTH:,} characters. Close it, or remove it."
            )
        yield block
        text = read_lines(
            stream, max(batch_bytes, len(incomplete_record)), prefix=incomplete_record + next_line
        )


def _split_records(data: bytes, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Yield the fields of each record, and the offset of its end."""
    escaped_delimiter = re.escape(delimiter)
    field_pattern = re.compile(
        rf'(?:"((?:[^"]++|"")*+)"|([^{escaped_delimiter}\n]*+))[{escaped_delimiter}\n]'
    )
    for record in _RECORD_PATTERN.finditer(data):
        fields = field_pattern.findall(record[0].decode())
        yield [quoted.replace('""', '"') or unquoted for quoted, unquoted in fields], record.end()


def _read_head(blocks: Iterator[bytes], delimiter: str) -> tuple[bytes, list[list[str]], list[int]]:
    """Return the blocks consumed, their first rows, and the offsets of those rows."""
    data, head, offsets = b"", list[list[str]](), [0]
    for block in blocks:
        start, data = len(data), data + block
        for row, end in _split_records(block, delimiter):
            head.append(row)
            offsets.append(start + end)
            is_long = offsets[-1] > _MAX_HEAD_BYTES and len(head) >= _MIN_HEAD_ROW_COUNT
            if is_long or len(head) == HEAD_ROW_COUNT:
                return data, head, offsets
    return data, head, offsets


def _parse_block(block: bytes, dialect: Dialect, width: int, first_row: int) -> pl.DataFrame:
    def parse_records(records: bytes, truncate: bool) -> pl.DataFrame:
        # Polars takes the width from the first line, and pads shorter lines with nulls.
        names = dialect.delimiter.join(f'"{index}"' for index in range(width))
        return pl.read_csv(
            f"{names}\n".encode() + records,
            separator=dialect.delimiter,
            infer_schema=False,
            truncate_ragged_lines=truncate,
        )

    if dialect.is_aligned:
        _check_field_counts(block, dialect, width, first_row)
    try:
        body = parse_records(block, truncate=False)
    except pl.exceptions.ComputeError:
        _check_field_counts(block, dialect, width, first_row)
        body = parse_records(block, truncate=True)  # only empty fields are in excess
    if width > 1 and body.to_series(-1).has_nulls() and body.to_series(1).has_nulls():
        body = body.filter(_is_record(body, block))
    return body


def _is_record(body: pl.DataFrame, block: bytes) -> pl.Series:
    """Distinguish `_NON_RECORD_PATTERN` lines from all-missing rows, as Polars does not."""
    first_column = body.to_series().fill_null("")
    is_candidate = first_column.str.contains(_NON_RECORD_PATTERN) & body.to_series(1).is_null()
    if not (is_candidate.any() and (is_candidate & ~has_values(body[:, 1:])).any()):
        return pl.repeat(True, body.height, eager=True)
    lines = pl.read_lines(block).to_series()
    is_last_line = lines.str.count_matches('"', literal=True).cum_sum() % 2 == 0
    return ~lines.filter(is_last_line).str.contains(_NON_RECORD_PATTERN)


def _check_field_counts(block: bytes, dialect: Dialect, width: int, first_row: int) -> None:
    """In aligned columns an empty cell leaves no delimiter, so a short row is ambiguous too."""
    rows = (row for row, _ in _split_records(block, dialect.delimiter))
    records = (row for row in rows if len(row) > 1 or not re.match(_NON_RECORD_PATTERN, row[0]))
    for number, row in enumerate(records, start=first_row + 1):
        if "".join(row[width:]).strip() or (dialect.is_aligned and len(row) < width):
            raise DataError(
                f"Row {number:,} has {len(row):,} fields, but the table has {width:,} columns: "
                f"{dialect.delimiter.join(row)[:100]!r}. Put quotes around cells that are empty or "
                f"contain {dialect.delimiter!r}, or set another delimiter with --separator."
            )
