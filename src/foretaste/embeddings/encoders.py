"""Loading, saving and applying dataset encoders."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from foretaste.embeddings.networks import Dataset2VecEncoder, LiltabEncoder, TransferEncoder
from foretaste.embeddings.sample import build_sample
from foretaste.embeddings.statistics import StatisticsEncoder
from foretaste.exceptions import MetaBaseError, SettingError, suggest_names
from foretaste.serialization.archive import FileFormat
from foretaste.utils.arrays import Array

# An encoder maps a DatasetSample to a vector. Its `name` is its key in `MetaBase.embeddings`, and
# so part of the file format. `families` lists the dataset families that it was trained on.
Encoder = LiltabEncoder | Dataset2VecEncoder | TransferEncoder | StatisticsEncoder
ENCODER_NAMES = (
    LiltabEncoder.name,
    Dataset2VecEncoder.name,
    TransferEncoder.name,
    StatisticsEncoder.name,
)
_FILE_FORMAT = FileFormat(
    "encoder", 1, MetaBaseError, "Pass a file written by `foretaste metabase train`."
)


def embed(X: Any, y: Any, encoder: str | os.PathLike[str] | Encoder = "liltab") -> Array:
    """Compute the embedding of a labeled dataset.

    The result does not depend on the order of the rows or columns of `X`.

    Parameters
    ----------
    X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
        The features.
    y : array-like of shape (n_rows,)
        The target. Its values determine whether the task is classification or regression.
    encoder : {"liltab", "dataset2vec", "transfer", "statistics"} or path, default="liltab"
        A bundled encoder, or a file written by `foretaste metabase train`.

    Returns
    -------
    ndarray of shape (n_dimensions,)
        32 values for "liltab", 16 for "dataset2vec", and 19 for "transfer" and "statistics".
    """
    return load_encoder(encoder)(build_sample(X, y))


def load_encoder(encoder: str | os.PathLike[str] | Encoder) -> Encoder:
    """Resolve a name in `ENCODER_NAMES` or a path. An encoder instance is returned unchanged."""
    if not isinstance(encoder, str | os.PathLike):
        return encoder
    if encoder in ENCODER_NAMES:
        return _load_bundled_encoder(encoder)
    if not Path(encoder).is_file():
        raise SettingError(
            f"encoder={os.fspath(encoder)!r} is neither a bundled encoder nor a file. "
            f"{suggest_names(encoder, ENCODER_NAMES)}"
        )
    return _FILE_FORMAT.read(encoder, Encoder)


def save_encoder(encoder: Encoder, path: str | os.PathLike[str]) -> None:
    _FILE_FORMAT.write(encoder, path)


@cache
def _load_bundled_encoder(name: str) -> Encoder:
    if name == StatisticsEncoder.name:
        return StatisticsEncoder()
    return load_encoder(Path(__file__).with_name(f"{name}.encoder"))
