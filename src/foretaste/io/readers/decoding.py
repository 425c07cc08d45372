"""Decoding text files."""

import io
from typing import IO

from foretaste.exceptions import SettingError

_BOM = "\N{BYTE ORDER MARK}"


def open_text(file: IO[bytes], encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(file, encoding or "utf-8")
    except LookupError as error:
        raise SettingError(
            f"Unknown encoding {encoding!r}. Use a Python codec name, such as cp1252."
        ) from error


def read_lines(stream: IO[str], min_length: int, prefix: str = "") -> str:
    """Return `prefix` and the next whole lines of `stream`, each ending in a line feed."""
    if not (text := "".join([prefix, stream.read(min_length), stream.readline()])):
        return text
    # Each of several concatenated files may start with a BOM. Fixed-width exports pad with NUL.
    text = text.removeprefix(_BOM).replace(f"\n{_BOM}", "\n").replace("\0", "")
    return text if text.endswith("\n") else f"{text}\n"
