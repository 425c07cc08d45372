"""Writing batches of rows as CSV, TSV, JSON, JSON Lines or Parquet."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from foretaste.exceptions import DataError, get_first_line
from foretaste.utils.files import write_atomically

type Batches = Iterable[pl.DataFrame]
_FORMULA_PATTERN = r"^\s*[-+=@]\s*\S"
_SIGNED_NUMBER_PATTERN = r"^\s*[-+]([\d\s.,'%\p{Sc}]*([eE][-+]?\d+)?|-*|(?i:inf))$"


def _escape_formulas(text: pl.Series) -> pl.Series:
    """Prevent CSV injection by prefixing an apostrophe to values that start like a formula.

    >>> _escape_formulas(pl.Series(["=1+1", "-1,5", "-", "@x", "<=50K"])).to_list()
    ["'=1+1", '-1,5', '-', "'@x", '<=50K']
    """
    is_formula = text.str.contains(_FORMULA_PATTERN) & ~text.str.contains(_SIGNED_NUMBER_PATTERN)
    return ("'" + text).zip_with(is_formula.fill_null(False), text) if is_formula.any() else text


def _convert_for_csv(table: pl.DataFrame) -> pl.DataFrame:
    names = _escape_formulas(pl.Series(table.columns, dtype=pl.String))
    return pl.DataFrame(
        _convert_column(column).alias(name) for name, column in zip(names, table, strict=True)
    )


def _convert_column(column: pl.Series) -> pl.Series:
    """Escape text, and format durations as ISO 8601 and lists and structs as JSON."""
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return _escape_formulas(column.cast(pl.String))
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype.is_nested():
        objects = column.alias("v").to_frame().to_struct().struct.json_encode()
        return objects.str.strip_prefix('{"v":').str.strip_suffix("}").set(column.is_null(), None)
    return column


def _check_no_binary(batch: pl.DataFrame) -> pl.DataFrame:
    """Reject Binary values at any nesting depth, on which Polars' text writers panic."""
    for name, dtype in batch.schema.items():
        if re.search(r"\bBinary\b(?!')", str(dtype)):
            raise DataError(
                f"The column {name!r} has the type {dtype}, which text formats cannot store. "
                "Write a .parquet file with --out."
            )
    return batch


def _format_delimited(batches: Batches, separator: str = ",") -> Iterator[str]:
    for index, batch in enumerate(batches):
        yield _convert_for_csv(batch).write_csv(separator=separator, include_header=not index)


def _format_json_array(batches: Batches) -> Iterator[str]:
    prefix = "["
    for batch in batches:
        if batch.height:
            yield prefix + batch.write_json()[1:-1]
            prefix = ","
    yield "[]" if prefix == "[" else "]"


_TEXT_FORMATTERS: dict[str, Callable[[Batches], Iterable[str]]] = {
    ".csv": _format_delimited,
    ".tsv": partial(_format_delimited, separator="\t"),
    ".jsonl": lambda batches: (batch.write_ndjson() for batch in batches),
    ".json": _format_json_array,
}
_FORMATS = (*_TEXT_FORMATTERS, ".parquet")


def check_writable_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise DataError(
            f"Cannot infer the output format from {path.name!r}. "
            f"Use one of the extensions {', '.join(_FORMATS)}."
        )


def write_table(batches: Batches, path: Path) -> None:
    try:
        with write_atomically(path) as temporary_path:
            if formatter := _TEXT_FORMATTERS.get(path.suffix.lower()):
                with temporary_path.open("wb") as file:
                    file.writelines(map(str.encode, formatter(map(_check_no_binary, batches))))
            else:
                _write_parquet(batches, temporary_path)
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{path} cannot be written: {get_first_line(error)}. Use .parquet."
        ) from error


def _write_parquet(batches: Batches, path: Path) -> None:
    """Merge one temporary file per batch, because Polars cannot append to a Parquet file."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as directory:
        parts = []
        for index, batch in enumerate(batches):
            batch.write_parquet(part := Path(directory) / str(index), compression="lz4")
            parts.append(pl.scan_parquet(part, glob=False))
        pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(path)


def format_batches(batches: Batches, as_json: bool) -> Iterator[str]:
    try:
        yield from _TEXT_FORMATTERS[".json" if as_json else ".csv"](map(_check_no_binary, batches))
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"The table cannot be printed: {get_first_line(error)}. Use .parquet."
        ) from error
