"""Array type aliases, and operations that accept both dense and sparse matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type Matrix = Any  # a float32 dense or CSR array of shape (n_rows, n_columns)
type RawPredictions = NDArray[Any]  # (n_rows, n_outputs): logits or standardized values


def to_dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def take_rows(matrix: Matrix, rows: Array | slice) -> Matrix:
    """Return `matrix[rows]`, using the faster `take` where it needs no reordering copy."""
    is_c_contiguous = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous
    if is_c_contiguous and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        return matrix.take(rows, axis=0)
    return matrix[rows]


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    """Multiply each column of `matrix` by its entry in `factors`."""
    return matrix.multiply(factors).tocsr() if sparse.issparse(matrix) else matrix * factors


def append_columns(matrix: Matrix, columns: Array) -> Matrix:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(columns)], format="csr")
    shape = len(matrix), matrix.shape[1] + columns.shape[1]
    return np.concatenate([matrix, columns], 1, np.empty(shape, matrix.dtype))


def to_booster_input(matrix: Matrix) -> Matrix:
    """Convert a sparse array to `csr_matrix`, which every boosting library accepts."""
    return sparse.csr_matrix(matrix) if sparse.issparse(matrix) else matrix


def compute_squared_norms(matrix: Matrix) -> Array:
    if sparse.issparse(matrix):
        return matrix.multiply(matrix).sum(axis=1)
    return np.einsum("ij,ij->i", matrix, matrix)


def to_int32(indices: Array) -> Array:
    """Downcast `indices`, which could otherwise use more memory than a narrow table's data."""
    return indices.astype(np.int32)


def iterate_chunks(length: int, size: int) -> Iterator[slice]:
    """
    >>> list(iterate_chunks(5, 3))
    [slice(0, 3, None), slice(3, 6, None)]
    """
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, length, size))


def get_strided_slice(length: int, max_count: int) -> slice:
    """Return a slice of at most `max_count` evenly spaced indices below `length`."""
    return slice(0, length, max(1, -(-length // max(max_count, 1))))


def compute_column_quantiles(values: Array, levels: Array) -> Array:
    """Return quantiles of shape (n_levels, n_columns), ignoring NaN; 0 for an all-NaN column.

    `np.nanquantile` loops over the columns in Python, which takes seconds on a wide table.
    """
    sorted_values = np.sort(values, axis=0)
    last_indices = np.maximum(np.count_nonzero(~np.isnan(sorted_values), axis=0) - 1, 0)
    indices = np.rint(np.outer(levels, last_indices)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(sorted_values, indices, axis=0))
