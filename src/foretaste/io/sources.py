"""Expansion of a path into sources: a file, the files in a directory, or the members of a zip."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any
from urllib.parse import unquote

from foretaste.exceptions import DataError
from foretaste.utils.files import walk_files

STDIN = Path("-")
FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".data"), "CSV"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    ".json": "JSON",
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "Excel"),
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_GENERIC_SUFFIXES = ("", ".txt", ".dat", ".data")  # also common for files that are not tables
_DOCUMENTATION_STEMS = ("readme", "license", "changelog")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Source:
    """A file, or a member of a zip archive, that may contain all or part of a table."""

    path: Path
    relative_path: PurePath  # below the directory or archive that the user named
    member: str | None = None
    is_optional: bool = False  # it is part of the table only if it has the table's columns

    def __str__(self) -> str:
        if self.path == STDIN:
            return "Standard input"
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"

    @property
    def suffix(self) -> str:
        """The lowercase format suffix, ignoring a compression suffix such as .gz."""
        name = self.relative_path
        return (name.with_suffix("") if self._decompressor else name).suffix.lower()

    @property
    def format(self) -> str:
        return FORMATS.get(self.suffix, "CSV")

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Hive partitioning stores in directory names.

        >>> Source(Path("t"), PurePath("year=2024/city=New%20York/0.parquet")).partition
        {'year': '2024', 'city': 'New York'}
        """
        pairs = (name.split("=", 1) for name in self.relative_path.parent.parts if "=" in name[1:])
        return {
            unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs
        }

    @property
    def _decompressor(self) -> Callable[[Any], Any] | None:
        return _DECOMPRESSORS.get(self.relative_path.suffix.lower())

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader[Any]]:
        if self.path == STDIN:
            yield io.BufferedReader(sys.stdin.buffer)
            return
        with ExitStack() as stack:
            raw_file = stack.enter_context(self.path.open("rb"))
            file: Any = raw_file
            if self.member is not None:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self.member))
            if self._decompressor:
                file = stack.enter_context(self._decompressor(file))
            if file is not raw_file:  # Parquet needs random access
                is_parquet = self.format == "Parquet"
                file = io.BufferedReader(io.BytesIO(file.read()) if is_parquet else file)
            yield file


def find_sources(path: Path) -> tuple[list[Source], list[Source]]:
    """Return the files to read, in order of their names, and those that may contain unread data."""
    if path == STDIN:
        return [Source(path, PurePath())], []
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the file name and directory.")
    if path.is_dir():
        files = [Source(file, file.relative_to(path)) for file in walk_files(path)]
        sources = [member for file in files for member in _expand_archive(file)]
    elif not path.is_file():  # a pipe
        return [Source(path, PurePath())], []
    elif path.suffix.lower() == ".zip":
        sources = _expand_archive(Source(path, PurePath(path.name)))
    else:
        source = Source(path, PurePath(path.name))
        if source.suffix not in FORMATS and (source.suffix or not path.suffix):
            raise DataError(
                f"Cannot infer the file format of {path.name!r}. "
                f"Use one of the extensions {', '.join(FORMATS)}."
            )
        return [source], []
    return _select_tables(path, sources)


def _expand_archive(source: Source) -> list[Source]:
    """Return the members of a zip archive, or `source` itself, without system files."""
    if _is_system_file(source.relative_path):
        return []
    if source.path.suffix.lower() != ".zip":
        return [source]
    try:
        with zipfile.ZipFile(source.path) as archive:
            names = sorted(info.filename for info in archive.infolist() if not info.is_dir())
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise DataError(f"{source} cannot be read as a zip: {error}. Create it again.") from error
    directory = source.relative_path.parent
    members = [Source(source.path, directory / PurePosixPath(name), name) for name in names]
    members = [member for member in members if not _is_system_file(member.relative_path)]
    if len(members) == 1 and members[0].suffix not in FORMATS:  # as in table.parquet.zip
        return [replace(members[0], relative_path=source.relative_path.with_suffix(""))]
    return members


def _is_system_file(path: PurePath) -> bool:
    """Match hidden files, Office lock files, macOS resource forks and Spark marker files."""
    is_marker = path.name.startswith("_") and not path.suffix
    return is_marker or any(
        part.startswith((".", "~$")) or part == "__MACOSX" for part in path.parts if part != ".."
    )


def _select_tables(path: Path, sources: list[Source]) -> tuple[list[Source], list[Source]]:
    """Files with the most specific suffixes are required, and those with others are optional."""
    ranks, ignored_sources = {}, []
    for source in sources:
        name = source.relative_path
        # Spark and Delta Lake keep logs and uncommitted parts in such directories.
        is_private = any(part.startswith("_") and "=" not in part for part in name.parent.parts)
        if name.stem.lower() in _DOCUMENTATION_STEMS and source.suffix in ("", ".txt", ".md"):
            continue
        if is_private or (source.suffix and source.suffix not in FORMATS):
            ignored_sources.append(source)
        elif source.suffix in _GENERIC_SUFFIXES or name.name.startswith(("_", "~")):
            ranks[source] = 2
        else:
            ranks[source] = int(source.suffix == ".json")
    if not ranks:
        raise DataError(
            f"{path} contains no table. Add files with one of the extensions {', '.join(FORMATS)}."
        )
    best_rank = min(ranks.values())
    return [
        replace(source, is_optional=rank > best_rank) for source, rank in ranks.items()
    ], ignored_sources
