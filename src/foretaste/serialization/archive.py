"""The archive format: a zip of a JSON manifest and one binary member for arrays and bytes.

Reading constructs only `serializable` dataclasses, and never unpickles.
"""

import dataclasses
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from foretaste.exceptions import ForetasteError
from foretaste.serialization.registry import CLASSES_BY_TAG, FIELD_KEYS, load_class
from foretaste.utils.files import write_atomically
from foretaste.utils.limits import MAX_DATA_BYTES, MAX_MANIFEST_BYTES, Limit
from foretaste.version import __version__

_MANIFEST_NAME, _DATA_NAME = "manifest.json", "data.bin"
type Migration = Callable[[dict[str, Any]], Any]  # builds the current object from stored fields


@dataclasses.dataclass(frozen=True)
class FileFormat:
    """A type of file, such as a model or a trial. Each is versioned separately."""

    name: str
    version: int
    error_type: type[ForetasteError]
    hint: str  # appended to the error for a file of another format
    compression: int = zipfile.ZIP_DEFLATED
    # By the file's version, then by tag: for the tags whose fields have changed since.
    migrations: Mapping[int, Mapping[str, Migration]] = dataclasses.field(default_factory=dict)

    def write(self, contents: Any, path: str | os.PathLike[str]) -> None:
        writer = _Writer()
        tree = writer.encode(contents)
        manifest = {
            "format": f"foretaste-{self.name}",
            "version": self.version,
            "written_by": __version__,
            "checksum": compute_checksum(tree, writer.blocks),
            "contents": tree,
        }
        text = json.dumps(manifest, allow_nan=False)
        self._check_sizes(len(text), sum(map(len, writer.blocks)), path)
        with (
            write_atomically(Path(path)) as temporary_path,
            zipfile.ZipFile(temporary_path, "w", self.compression, compresslevel=1) as archive,
        ):
            archive.writestr(_MANIFEST_NAME, text)
            with archive.open(_DATA_NAME, "w", force_zip64=True) as data:
                data.writelines(writer.blocks)

    def read(self, path: str | os.PathLike[str], expected_type: Any) -> Any:
        """Return the contents of `path`, or raise `error_type` if the file is invalid."""
        with Path(path).expanduser().open("rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    sizes = [
                        archive.getinfo(member).file_size for member in (_MANIFEST_NAME, _DATA_NAME)
                    ]
                    self._check_sizes(sizes[0], sizes[1], path)
                    manifest = json.loads(_read_member(archive, _MANIFEST_NAME))
                    self._check_manifest(manifest, path)
                    data = _read_member(archive, _DATA_NAME)
                if compute_checksum(manifest["contents"], [data]) != manifest["checksum"]:
                    raise ValueError("checksum mismatch: it was modified after it was saved")
                migrations = self.migrations.get(manifest["version"], {})
                contents = _Reader(data, migrations).decode(manifest["contents"])
                if not isinstance(contents, expected_type):
                    raise TypeError(f"it contains a {type(contents).__name__}")
            except self.error_type:
                raise
            except (
                *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
                *(AttributeError, LookupError, TypeError, ValueError, OverflowError),
            ) as error:
                raise self.error_type(
                    f"{path} is not a foretaste {self.name}, or is corrupt ({error}). {self.hint}"
                ) from error
        return contents

    def _check_sizes(
        self, manifest_size: int, data_size: int, path: str | os.PathLike[str]
    ) -> None:
        hint = "Fit with fewer trials or rows to get a smaller model."
        for name, size, max_size in (
            (_MANIFEST_NAME, manifest_size, MAX_MANIFEST_BYTES),
            (_DATA_NAME, data_size, MAX_DATA_BYTES),
        ):
            limit = Limit(max_size, "uncompressed bytes", hint, self.error_type)
            limit.check(size, f"The member {name} of {path}")

    def _check_manifest(self, manifest: dict[str, Any], path: str | os.PathLike[str]) -> None:
        if manifest["format"] != f"foretaste-{self.name}":
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["version"] > self.version:
            raise self.error_type(
                f"{path} has format version {manifest['version']}, and this foretaste reads up to "
                f"version {self.version}. Upgrade foretaste to open it."
            )


def compute_checksum(tree: Any, blocks: Iterable[bytes]) -> int:
    """Return the contents' CRC-32. Unlike the zip's CRCs, it detects an edited, rezipped file."""
    return reduce(
        lambda total, block: zlib.crc32(block, total), blocks, zlib.crc32(json.dumps(tree).encode())
    )


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read only the declared size: an unbounded `read` would decompress beyond it."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has the unsupported compression method {info.compress_type}")
    with archive.open(info) as member:
        return member.read(info.file_size)


class _Writer:
    """Encodes values as JSON nodes with a "type" tag, and collects their binary `blocks`."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []
        self._size = 0
        self._tags = {cls: tag for tag, cls in CLASSES_BY_TAG.items()}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(value.item())
            case float() if not math.isfinite(value):
                return {"type": "float", "text": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case tuple():
                return [self.encode(item) for item in value]
            case list():
                return {"type": "list", "items": self.encode(tuple(value))}
            case dict():
                return {"type": "dict", "items": self.encode(tuple(value.items()))}
            case bytes():
                return {"type": "bytes", "span": self._append_block(value)}
            case np.ndarray() if value.dtype.kind in "OT":
                return {"type": "objects", "items": self.encode(tuple(value))}
            case np.ndarray():
                span = self._append_block(value.tobytes())
                return {
                    "type": "array",
                    "dtype": value.dtype.str,
                    "shape": value.shape,
                    "span": span,
                }
            case sparse.csr_array():
                parts = self.encode((value.data, value.indices, value.indptr))
                return {"type": "sparse", "shape": self.encode(value.shape), "parts": parts}
        keys = FIELD_KEYS[type(value)]
        names = (field.name for field in dataclasses.fields(value))
        fields = {keys.get(name, name): self.encode(getattr(value, name)) for name in names}
        return {"type": self._tags[type(value)], "fields": fields}

    def _append_block(self, block: bytes) -> tuple[int, int]:
        self.blocks.append(block)
        self._size += len(block)
        return self._size - len(block), self._size


class _Reader:
    """Rebuilds the values that `_Writer` encoded."""

    def __init__(self, data: bytes, migrations: Mapping[str, Migration]) -> None:
        self._data, self._migrations = io.BytesIO(data), migrations

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self.decode(item) for item in node)
        if not isinstance(node, dict):
            return node
        match tag := node["type"]:
            case "float":
                return float(node["text"])
            case "list":
                return list(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "bytes":
                return self._read_block(node["span"])
            case "objects":
                return np.array(self.decode(node["items"]), dtype=object)
            case "array":
                # frombuffer rejects object dtypes.
                flat_array = np.frombuffer(self._read_block(node["span"]), dtype=node["dtype"])
                return flat_array.reshape(node["shape"]).copy()
            case "sparse":
                matrix = sparse.csr_array(self.decode(node["parts"]), shape=tuple(node["shape"]))
                matrix.check_format()
                return matrix
        fields = {key: self.decode(value) for key, value in node["fields"].items()}
        if tag in self._migrations:
            return self._migrations[tag](fields)
        cls = load_class(tag)
        names = {key: name for name, key in FIELD_KEYS[cls].items()}
        return cls(**{names.get(key, key): value for key, value in fields.items()})

    def _read_block(self, span: list[int]) -> bytes:
        """Require consecutive spans, so that a small file cannot decode to a huge value."""
        if span[0] != self._data.tell():
            raise ValueError("its arrays overlap")
        return self._data.read(span[1] - span[0])
