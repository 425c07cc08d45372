"""Reading a table from a path: a file, a directory, a zip archive or standard input."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from foretaste.columns.labels import locate_columns
from foretaste.exceptions import (
    DataError,
    ForetasteError,
    ForetasteWarning,
    format_names,
    get_first_line,
)
from foretaste.io.annotation_rows import remove_annotation_rows
from foretaste.io.concatenation import concatenate_batches
from foretaste.io.header_detection import EmptyTableError, has_values, is_default_name
from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.io.readers import READERS
from foretaste.io.sources import Source, find_sources

_DEFAULT_OPTIONS = ReadOptions()


def read_labeled_table(
    path: Path, options: ReadOptions = _DEFAULT_OPTIONS, skipped_rows: SkippedRows | None = None
) -> pl.DataFrame:
    """Read a table for fitting or scoring, counting blank and annotation rows in `skipped_rows`."""
    return concatenate_batches([*read_batches(path, options, True, skipped_rows)])


def read_batches(
    path: Path,
    options: ReadOptions = _DEFAULT_OPTIONS,
    is_labeled: bool = False,
    skipped_rows: SkippedRows | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield every data row in order, in at least one batch."""
    sources = list_sources(path, options)
    return (batch for _, batch in read_sources(sources, options, is_labeled, skipped_rows))


def list_sources(path: Path, options: ReadOptions) -> list[Source]:
    """Return the parts of the table at `path`, and warn of the other files there."""
    sources, ignored_sources = find_sources(path.expanduser())
    if optional_sources := [source for source in sources if source.is_optional]:
        required_sources = [source for source in sources if not source.is_optional]
        names = _read_first_batch(required_sources, options).columns
        ignored_sources += [
            source for source in optional_sources if not _has_columns(source, names, options)
        ]
    if ignored_sources:
        ignored_names = format_names(str(source.relative_path) for source in ignored_sources)
        warnings.warn(
            f"Did not read {ignored_names} in {path}. A file is read only if it has the table's "
            "columns and an extension such as .csv or .parquet.",
            ForetasteWarning,
            stacklevel=2,
        )
    ignored_set = set(ignored_sources)
    return [source for source in sources if source not in ignored_set]


def read_sources(
    sources: Iterable[Source],
    options: ReadOptions,
    is_labeled: bool,
    skipped_rows: SkippedRows | None = None,
    names: Iterable[str] = (),
) -> Iterator[tuple[Source, pl.DataFrame]]:
    """Yield batches whose column names match `names`, or else those of the first file."""
    skipped_rows = Counter() if skipped_rows is None else skipped_rows
    known_names, first_source, empty_error = list(names), None, None
    for source in sources:
        try:
            for batch in _read_source(source, options, is_labeled, skipped_rows):
                first_source = first_source or source
                batch = _align_columns(batch, known_names, source, first_source)
                known_names = batch.columns
                yield source, batch
        except EmptyTableError as error:  # Spark writes a file for an empty partition too
            empty_error = error
    if first_source is None and empty_error is not None:
        raise empty_error


def _read_first_batch(sources: list[Source], options: ReadOptions) -> pl.DataFrame:
    return next(read_sources(sources, replace(options, batch_bytes=10_000), is_labeled=False))[1]


def _has_columns(source: Source, names: list[str], options: ReadOptions) -> bool:
    with suppress(DataError):
        batch = _read_first_batch([source], options)
        is_metadata = source.format == "JSON" and batch.height == 1  # it describes each column
        return len(locate_columns(names, batch.columns)) == len(names) and not is_metadata
    return False


def _align_columns(
    batch: pl.DataFrame, names: list[str], source: Source, first_source: Source
) -> pl.DataFrame:
    if not names or batch.columns == names:
        return batch
    indices = locate_columns(names, batch.columns)
    matched_indices = set(indices.values())
    extra_columns = [column for index, column in enumerate(batch) if index not in matched_indices]
    mismatched_names = [name for name in names if name not in indices] + [
        column.name for column in extra_columns
    ]
    if not all(map(is_default_name, names)):  # an unnamed column is dropped if it is empty
        mismatched_names = [name for name in mismatched_names if not is_default_name(name)]
    # A JSON writer may omit the keys of null values.
    is_sparse = indices and any(part.format.startswith("JSON") for part in (source, first_source))
    if mismatched_names and source != first_source and not is_sparse:
        raise DataError(
            f"{source} and {first_source} do not both have "
            f"{format_names(sorted(mismatched_names))}. "
            "The files of one table must have the same columns."
        )
    columns = [
        batch.to_series(indices[name]).alias(name)
        if name in indices
        else pl.Series(name, dtype=pl.String).clear(batch.height)
        for name in names
    ]
    return pl.DataFrame(columns + extra_columns)


def _read_source(
    source: Source, options: ReadOptions, is_labeled: bool, skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    batches = _parse_source(source, options, skipped_rows)
    if is_labeled:
        batches = (_remove_blank_rows(batch, skipped_rows) for batch in batches)
        if source.format in ("CSV", "Excel"):
            batches = remove_annotation_rows(batches, skipped_rows)
    for batch in batches:
        partition = {key: value for key, value in source.partition.items() if key not in batch}
        yield batch.hstack(
            [
                pl.Series(key, [value], pl.String).new_from_index(0, len(batch))
                for key, value in partition.items()
            ]
        )


def _remove_blank_rows(batch: pl.DataFrame, skipped_rows: SkippedRows) -> pl.DataFrame:
    is_nonblank = has_values(batch)
    if is_nonblank.all():
        return batch
    skipped_rows["blank"] += batch.height - int(is_nonblank.sum())
    return batch.filter(is_nonblank)


def _parse_source(
    source: Source, options: ReadOptions, skipped_rows: SkippedRows
) -> Iterator[pl.DataFrame]:
    """Run the reader of `source`, and translate each library's exceptions."""
    try:
        with source.open() as file:
            if not file.peek(1):
                raise EmptyTableError("The file is empty. Pass a table with a header row.")
            for batch in READERS[source.format](file, options, skipped_rows):
                if not batch.width:
                    raise DataError("The file has no columns. Pass a table with a header row.")
                yield batch
    except DataError as error:
        raise type(error)(f"{source}: {error}") from error
    except ForetasteError, MemoryError, PermissionError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{source} is not in the encoding {options.encoding or 'UTF-8'}. Set its encoding "
            "with --encoding: Excel's CSV is often cp1252, and its Unicode text is utf-16."
        ) from error
    except BaseException as error:
        # Each Rust extension defines its own PanicException, which is not an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            f"{source} cannot be read as {source.format}: {get_first_line(Exception(error))}. "
            f"Check that it is complete, or save it again as {source.format}."
        ) from error
