"""The input of the encoders: a bounded sample of a dataset, invariant to row and column order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse

from foretaste.columns.dataframes import Frame, as_frame
from foretaste.columns.encoders import MISSING_CODE
from foretaste.columns.labels import to_canonical_string
from foretaste.data.dataset import Dataset
from foretaste.data.task_inference import build_dataset, infer_target
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.objectives import Target
from foretaste.subsets.matrix import standardize_columns
from foretaste.utils.arrays import Array, get_strided_slice, to_dense

_MAX_ROWS = 400
_MAX_COLUMNS = 256
_MAX_CATEGORIES = 20  # per column
_MAX_CLASSES = 8


@dataclass(frozen=True, eq=False)
class DatasetSample:
    X: Array  # standardized numeric columns and one-hot encoded categorical columns
    target: Target
    meta_features: MetaFeatures
    missing_fraction: float  # of the numeric values, before imputation

    @classmethod
    def from_dataset(cls, dataset: Dataset, n_rows: int) -> DatasetSample:
        """Take the first rows of a shuffled `dataset` that represents `n_rows` rows."""
        dataset = dataset.take(slice(_MAX_ROWS))
        is_numeric = dataset.cardinalities == 0
        X_numeric = dataset.X[:, np.flatnonzero(is_numeric)]
        if sparse.issparse(X_numeric):
            X_numeric = X_numeric[:, np.unique(X_numeric.indices)]
        X_numeric = _subsample_columns(to_dense(X_numeric).astype(np.float64))
        one_hot_blocks = map(_encode_one_hot, to_dense(dataset.X[:, np.flatnonzero(~is_numeric)]).T)
        X = _subsample_columns(np.hstack([standardize_columns(X_numeric.T).T, *one_hot_blocks]))
        return cls(
            X.astype(np.float32) if X.size else np.zeros((len(dataset), 1), dtype=np.float32),
            dataset.target,
            MetaFeatures.from_dataset(dataset, n_rows),
            np.count_nonzero(np.isnan(X_numeric)) / max(X_numeric.size, 1),
        )

    @property
    def one_hot_target(self) -> Array:
        """Indicators of the most frequent classes. A regression target is binarized at its mean."""
        y = self.target.values
        if not self.target.task.is_classification:
            y = (y > y.mean()).astype(np.intp)
        classes = np.sort(np.argsort(-np.bincount(y, minlength=2), kind="stable")[:_MAX_CLASSES])
        return (y[:, None] == classes).astype(np.float32)


def build_sample(X: Any, y: Any) -> DatasetSample:
    """Sample the same rows of `X` and `y` regardless of the order of their rows and columns."""
    frame = as_frame(X)
    target, _ = infer_target(y, frame.n_rows)
    # Hash ranks, because the rounding of standardized values depends on the row order.
    target_ranks = np.unique(target.values, return_inverse=True)[1]
    rows = _compute_content_permutation(frame, target_ranks)[:_MAX_ROWS]
    dataset = build_dataset(frame.take(rows), target.take(rows))
    return DatasetSample.from_dataset(dataset, frame.n_rows)


def _encode_one_hot(codes: Array) -> Array:
    """Encode the most frequent categories, and impute missing values with the mode."""
    counts = np.bincount(codes.astype(np.intp), minlength=MISSING_CODE + 1)
    counts[MISSING_CODE] = 0
    n_categories = min(np.count_nonzero(counts), _MAX_CATEGORIES)
    categories = np.argsort(-counts, kind="stable")[:n_categories]
    return np.where(codes == MISSING_CODE, counts.argmax(), codes)[:, None] == categories


def _subsample_columns(X: Array) -> Array:
    """Keep at most `_MAX_COLUMNS` columns, selected by their values and not by their order."""
    if X.shape[1] <= _MAX_COLUMNS:
        return X
    sort_keys = (np.nan_to_num(X) * np.random.default_rng(0).normal(size=(len(X), 1))).sum(axis=0)
    return X[:, np.argsort(sort_keys)[get_strided_slice(X.shape[1], _MAX_COLUMNS)]]


def _compute_content_permutation(frame: Frame, y: Array) -> Array:
    """Return a pseudorandom row order that depends only on the values in `frame` and `y`."""
    matrix = _to_numeric_matrix(frame)
    value_hashes, row_hashes = hash_array(matrix.data), hash_array(y)
    # Color refinement: hash each column from its values and rows, then each row likewise.
    for _ in range(2):
        column_hashes = np.zeros(matrix.shape[1], dtype=np.uint64)
        np.add.at(column_hashes, matrix.col, hash_array(value_hashes + row_hashes[matrix.row]))
        np.add.at(row_hashes, matrix.row, hash_array(value_hashes + column_hashes[matrix.col]))
    # Without their occurrence index, duplicate rows would be sampled all together or not at all.
    occurrences = pd.Series(row_hashes).groupby(row_hashes, sort=False).cumcount()
    return np.argsort(hash_array(row_hashes + occurrences.to_numpy(np.uint64)))


def _to_numeric_matrix(frame: Frame) -> sparse.coo_array:
    """Return the values of `frame`, with each non-numeric value replaced by its hash."""
    numeric_columns = [
        column
        for column, physical_type in enumerate(frame.physical_types)
        if physical_type == "number"
    ]
    blocks = [sparse.coo_array(frame.get_numbers(numeric_columns))]
    for column in sorted(set(range(len(frame.names))) - set(numeric_columns)):
        codes, unique_values = frame.factorize(column)
        hashes = hash_array(np.array([*map(to_canonical_string, unique_values), ""], dtype=object))
        blocks.append(sparse.coo_array(hashes.astype(np.float64)[codes, None]))
    return sparse.hstack(blocks, format="coo")
