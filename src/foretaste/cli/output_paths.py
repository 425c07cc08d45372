"""Validation of output paths, before a command runs, so that it never overwrites an input."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from foretaste.exceptions import SettingError
from foretaste.utils.files import walk_files

# No command reads these from a directory, so `fit . --force` may overwrite an earlier model.
_OUTPUT_SUFFIXES = (".foretaste", ".html", ".onnx", ".metabase", ".encoder")


def check_output(
    path: Path, force: bool, inputs: Iterable[Path | None], option: str = "--out"
) -> None:
    """Raise `SettingError` if `path` is unwritable, is an input, or exists without `force`."""
    path = path.expanduser()
    if path.is_dir():
        raise SettingError(f"{path} is a directory. Pass a file path to {option}.")
    if not path.parent.is_dir():
        raise SettingError(
            f"The directory {path.parent} does not exist. Create it, or change {option}."
        )
    if path.exists():
        output_stat = path.stat()
        if any(os.path.samestat(output_stat, input_stat) for input_stat in _stat_inputs(inputs)):
            raise SettingError(f"{path} is also an input. Pass another path to {option}.")
        if not force:
            raise SettingError(
                f"{path} already exists. Pass --force to overwrite it, or change {option}."
            )
    elif not os.access(path.parent, os.W_OK):
        raise SettingError(f"The directory {path.parent} is not writable. Change {option}.")


def _stat_inputs(inputs: Iterable[Path | None]) -> Iterator[os.stat_result]:
    """Stat each input, following symlinks, directories and a redirected standard input."""
    for path in (path.expanduser() for path in inputs if path is not None):
        if path == Path("-"):
            with suppress(OSError):  # sys.stdin may have no file descriptor
                yield os.fstat(sys.stdin.fileno())
        elif path.is_dir():
            files = (file for file in walk_files(path) if file.suffix not in _OUTPUT_SUFFIXES)
            yield from (file.stat() for file in files if file.exists())
        elif path.exists():
            yield path.stat()
