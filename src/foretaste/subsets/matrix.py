"""The input of subset measures: a float64 matrix of shape (n_columns, n_rows).

Distinct values stay distinct, and a missing value is NaN.
"""

import numpy as np

from foretaste.columns.column_reader import ColumnReader
from foretaste.columns.dataframes import Frame
from foretaste.columns.type_inference import infer_types
from foretaste.exceptions import DataError
from foretaste.utils.arrays import Array, iterate_chunks, to_dense

MAX_ELEMENT_COUNT = 500_000_000
_CHUNK_ELEMENT_COUNT = 1_000_000
_MAX_EXACT_INTEGER = 2.0**53


def read_matrix(frame: Frame, n_extra_columns: int = 0) -> Array:
    """Convert `frame`, with ordinal codes for its non-numeric columns.

    The result ends with `n_extra_columns` uninitialized columns.
    """
    if (n_elements := frame.n_rows * len(frame.names)) > MAX_ELEMENT_COUNT:
        raise DataError(
            f"X has {n_elements:,} elements (rows x columns), but a subset measure supports at "
            f"most {MAX_ELEMENT_COUNT:,}. Pass a sample of X, or use method='auto' or 'stratified'."
        )
    matrix = np.empty((len(frame.names) + n_extra_columns, frame.n_rows))
    inferred_types = infer_types(frame, {})
    inferred_types.check_formats()
    # Parsing a column of numbers and tokens would map distinct tokens to NaN.
    numeric_indices = sorted(
        {*inferred_types.get_scalar_indices()} - {*inferred_types.token_indices}
    )
    is_numeric = np.isin(np.arange(len(frame.names)), numeric_indices)
    for chunk in iterate_chunks(len(numeric_indices), _CHUNK_ELEMENT_COUNT // frame.n_rows):
        formats = inferred_types.number_formats.take(numeric_indices[chunk])
        numbers = to_dense(ColumnReader().read_numbers(frame, numeric_indices[chunk], formats)).T
        matrix[numeric_indices[chunk]] = numbers
        # Large integer identifiers collide in float64, and an infinity makes the mean undefined.
        is_numeric[numeric_indices[chunk]] = ~(np.abs(numbers) >= _MAX_EXACT_INTEGER).any(axis=1)
    for column in np.flatnonzero(~is_numeric).tolist():
        codes = frame.factorize(column)[0]
        matrix[column] = np.where(codes < 0, np.nan, codes)
    return matrix


def to_equality_codes(matrix: Array) -> Array:
    """Return the values' bit patterns as integers, after normalizing -0.0 and NaN."""
    matrix = matrix + 0.0
    matrix[np.isnan(matrix)] = np.nan
    return matrix.view(np.int64)


def discretize_columns(matrix: Array, n_bins: int) -> Array:
    """Return each value's quantile bin index, or `n_bins` for a missing value.

    A column with at most `n_bins` distinct values gets one bin per value.
    """
    codes = np.full(matrix.shape, n_bins, dtype=np.int32)
    for column_codes, column in zip(codes, matrix, strict=True):
        is_present = ~np.isnan(column)
        sorted_values = np.sort(column[is_present])
        edges = sorted_values[1:][np.diff(sorted_values) > 0]
        if len(edges) >= n_bins:
            edges = sorted_values[np.arange(1, n_bins) * len(sorted_values) // n_bins]
        column_codes[is_present] = np.searchsorted(edges, column[is_present], side="right")
    return codes


def standardize_columns(matrix: Array) -> Array:
    """Return z-scores along the last axis, with 0 for missing values and constant columns."""
    is_present = ~np.isnan(matrix)
    centered = np.where(is_present, matrix - compute_nan_mean(matrix)[..., None], 0)
    stds = np.sqrt(np.square(centered).mean(axis=-1, keepdims=True))
    # Rounding error gives a constant column a nonzero standard deviation.
    is_nonconstant = np.fmax.reduce(matrix, axis=-1) > np.fmin.reduce(matrix, axis=-1)
    return centered / np.where(is_nonconstant[..., None], stds, np.inf)


def compute_nan_mean(matrix: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Return the mean of the non-missing values along `axis`, or 0 if there are none."""
    return np.nansum(matrix, axis) / np.maximum(np.count_nonzero(~np.isnan(matrix), axis), 1)
