"""A sample of each feature's marginal distribution, which reveals no training row."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Matrix, get_strided_slice

_MIN_ROW_COUNT, _MAX_ROW_COUNT = 20, 256
_MAX_ELEMENT_COUNT = 200_000


class EncodedRows(Protocol):
    """The part of `Dataset` that sampling needs."""

    @property
    def X(self) -> Matrix: ...

    @property
    def tfidf_matrices(self) -> tuple[Matrix, ...]: ...

    def take(self, rows: slice, /) -> Self: ...


@serializable("marginals", keys={"tfidf_matrices": "words"})
@dataclass(frozen=True, eq=False)
class BackgroundSample:
    """Synthetic rows, in which each column is an independently shuffled sample of its values."""

    X: Matrix
    tfidf_matrices: tuple[Matrix, ...]

    @classmethod
    def from_dataset(cls, dataset: EncodedRows) -> BackgroundSample:
        n_rows = dataset.X.shape[0]
        max_rows = _MAX_ELEMENT_COUNT * n_rows // max(dataset.X.size, 1)
        sample_size = min(max(max_rows, _MIN_ROW_COUNT), _MAX_ROW_COUNT)
        sample = dataset.take(get_strided_slice(n_rows, sample_size))
        return cls(_shuffle_columns(sample.X), tuple(map(_shuffle_columns, sample.tfidf_matrices)))


def _shuffle_columns(matrix: Matrix) -> Matrix:
    """Sort each column before shuffling it, so that the known seed cannot restore the rows."""
    rng = np.random.default_rng(0)
    if not sparse.issparse(matrix):
        return rng.permuted(np.sort(matrix, axis=0), axis=0)
    coo = matrix.tocoo()
    order = np.lexsort([coo.data, coo.col])
    row_offsets = rng.integers(matrix.shape[0], size=matrix.shape[1])
    rows = (np.arange(coo.nnz) + row_offsets[coo.col[order]]) % matrix.shape[0]
    coordinates = rows.astype(coo.col.dtype), coo.col[order]
    return sparse.csr_array((coo.data[order], coordinates), matrix.shape)
