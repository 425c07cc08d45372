"""Atomic file writes and recursive directory listing."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error.

    A file that is replaced keeps its mode and group. A new one follows the umask.
    """
    path = path.expanduser()
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        yield path
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory {path.parent} does not exist. Create it first.")
    # Its mode is 700, so no other user can open the file before it has its final mode.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        yield temporary_path
        with temporary_path.open("r+b") as file:  # fsync, or a crash could leave an empty file
            os.fsync(file.fileno())
        if path.exists():
            _copy_permissions(path.stat(), temporary_path)
        temporary_path.replace(path)


def _copy_permissions(original: os.stat_result, path: Path) -> None:
    if path.stat().st_gid != original.st_gid:
        with suppress(PermissionError):
            os.chown(path, -1, original.st_gid)
    mode = stat.S_IMODE(original.st_mode)
    path.chmod(mode if path.stat().st_gid == original.st_gid else mode & ~stat.S_IRWXG)


def walk_files(directory: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield files in order of their paths, following symlinks, and skipping hidden directories."""
    visited = set() if visited is None else visited
    visited.add(directory.resolve())
    for path in sorted(directory.iterdir()):
        if not path.is_dir():
            yield path
        elif not path.name.startswith(".") and path.resolve() not in visited:
            yield from walk_files(path, visited)
