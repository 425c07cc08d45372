"""Detection of duplicate rows, which inflate the validation score if a split separates them."""

import numpy as np
import pandas as pd
from scipy import sparse

from foretaste.data.dataset import Dataset
from foretaste.utils.arrays import (
    Array,
    Matrix,
    get_strided_slice,
    iterate_chunks,
    to_dense,
    to_int32,
)

_MIN_DUPLICATE_FRACTION = 0.005  # fewer duplicates do not affect the score
_MIN_DISTINCT_ROWS = 30  # with fewer, repeats are expected
_MIN_POINT_MASS_ROWS = 10
_MAX_CHANCE_DUPLICATES = 0.01  # maximum expected count of random repeats of a duplicated row
_MIN_DETERMINISTIC_FRACTION = 0.99  # of distinct rows that also have distinct features
_SAMPLE_ROWS, _MAX_COLUMNS, _CHUNK_ELEMENTS = 5_000, 100, 500_000


def group_duplicate_rows(dataset: Dataset) -> Array | None:
    """Return, per row, the index of a representative duplicate; None if duplicates are rare.

    Rows that repeat by chance in a low-cardinality table are not grouped, because new data will
    repeat them too.
    """
    codes, distinct_hashes = pd.factorize(hash_rows(dataset))
    if (
        len(distinct_hashes) > (1 - _MIN_DUPLICATE_FRACTION) * len(dataset)
        or len(distinct_hashes) < _MIN_DISTINCT_ROWS
    ):
        return None
    representatives = np.empty(len(distinct_hashes), dtype=np.intp)
    representatives[codes] = np.arange(len(dataset))
    counts = np.bincount(codes)
    is_duplicate = counts > 1
    duplicate_codes = np.flatnonzero(is_duplicate)
    is_frequent = counts[duplicate_codes] >= max(_MIN_POINT_MASS_ROWS, len(dataset) / 100)
    probabilities = _estimate_row_probabilities(
        dataset, representatives[duplicate_codes], representatives, is_frequent
    )
    is_duplicate[duplicate_codes] = len(dataset) * probabilities < _MAX_CHANCE_DUPLICATES
    groups = np.where(is_duplicate[codes], representatives[codes], np.arange(len(dataset)))
    is_significant = count_duplicate_rows(groups) >= _MIN_DUPLICATE_FRACTION * len(dataset)
    return to_int32(groups) if is_significant else None


def count_duplicate_rows(groups: Array) -> int:
    return int(np.count_nonzero(groups != np.arange(len(groups))))


def hash_rows(dataset: Dataset) -> Array:
    """Return a hash of each row's features and target."""
    rng = np.random.default_rng(0)
    hashes = pd.util.hash_array(dataset.target.values.astype(np.float64))
    for matrix in (dataset.X, *dataset.tfidf_matrices):
        hashes += hash_matrix_rows(matrix, rng)
    return hashes


def hash_matrix_rows(matrix: Matrix, rng: np.random.Generator) -> Array:
    """Return a random linear hash of the bits of each row of a float32 matrix."""
    row_count = matrix.shape[0]
    hashes = np.empty(row_count, dtype=np.uint64)
    factors = rng.integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    for rows in iterate_chunks(row_count, int(_CHUNK_ELEMENTS * row_count / max(matrix.size, 1))):
        chunk = matrix[rows]
        if sparse.issparse(chunk):
            components = chunk.data.view(np.uint32), chunk.indices, chunk.indptr
            hashes[rows] = sparse.csr_array(components, chunk.shape) @ factors
        else:
            hashes[rows] = chunk.view(np.uint32) @ factors
    return hashes


def _estimate_row_probabilities(
    dataset: Dataset, rows: Array, distinct_rows: Array, is_frequent: Array
) -> Array:
    """Return the probability of each of `rows` among the other rows, for independent columns."""
    if dataset.tfidf_matrices:
        return np.zeros(len(rows))
    is_sampled = np.zeros(len(dataset), dtype=bool)
    is_sampled[distinct_rows[get_strided_slice(len(distinct_rows), _SAMPLE_ROWS)]] = True
    sample, columns = dataset.X[is_sampled], np.arange(dataset.X.shape[1])
    if dataset.is_sparse:
        columns = np.argsort(-np.bincount(sample.indices))
    columns = columns[:_MAX_COLUMNS]
    sample, queries = to_dense(sample[:, columns]), dataset.X[rows][:, columns]
    frequencies = [
        _estimate_frequencies(sample_values, values, is_sampled[rows])
        for sample_values, values in zip(sample.T, to_dense(queries).T, strict=True)
    ]
    for index in np.flatnonzero(dataset.cardinalities[columns]).tolist():
        # Among the distinct rows alone, each category of a lookup table would count as unique.
        codes = to_dense(dataset.X[:, [columns[index]]])[:, 0].astype(np.intp)
        frequencies[index] = (np.bincount(codes)[codes[rows]] - 1) / len(dataset)
    feature_hashes = hash_matrix_rows(dataset.X[distinct_rows], np.random.default_rng(0))
    if len(pd.unique(feature_hashes)) > _MIN_DETERMINISTIC_FRACTION * len(distinct_rows):
        # The features determine the target, so one column of codes may be a lookup table's key.
        # Repeated keys, unlike repeated continuous values, are no evidence of duplication.
        # Nor is one value of a row that `is_frequent`: a point mass, such as a detection limit.
        is_key = ~(sample % 1 > 0).any(axis=0)[:, None] | is_frequent
        key_frequencies = np.min(frequencies, axis=0, where=is_key, initial=1)
        return np.prod(frequencies, axis=0) / key_frequencies
    y = dataset.target.values
    return np.prod(frequencies, axis=0) * _estimate_frequencies(
        y[is_sampled], y[rows], is_sampled[rows]
    )


def _estimate_frequencies(sample: Array, values: Array, is_in_sample: Array) -> Array:
    """Return the fraction of the other rows of `sample` that have each of `values`."""
    unique_values, counts = np.unique(sample, return_counts=True)
    equal_counts = np.append(counts, 0)[pd.Index(unique_values).get_indexer(values)]
    return (equal_counts - is_in_sample + _MAX_CHANCE_DUPLICATES / 10) / len(sample)
