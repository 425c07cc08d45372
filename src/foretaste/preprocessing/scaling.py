"""Fits the scalers, for learners that need inputs of unit scale without missing values."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from foretaste.inference.transforms import PiecewiseLinearEncoder, Scaler, SparseScaler
from foretaste.preprocessing.config import Encoding
from foretaste.utils.arrays import Array, Matrix, compute_column_quantiles, get_strided_slice

MAX_ONE_HOT_CARDINALITY = 24  # codes are sorted by frequency, so the most frequent are encoded
_MAX_TOTAL_BINS, _MAX_BINS_PER_COLUMN, _MIN_ROWS_PER_BIN = 192, 16, 40
_MIN_BIN_WIDTH = 1e-6
_SAMPLE_ELEMENT_COUNT, _MIN_SAMPLE_ROWS = 200_000, 500
_NORMAL_INTERDECILE_RANGE = 2.56  # in standard deviations


def fit_scaler(X: Matrix, cardinalities: Array, encoding: Encoding) -> Scaler | SparseScaler:
    if sparse.issparse(X):
        return _fit_sparse_scaler(X, encoding)
    return _fit_dense_scaler(X, cardinalities, encoding)


def count_bins_per_column(n_rows: int, n_columns: int) -> int:
    """Return the number of piecewise-linear bins per numeric column, or 0 if fewer than 2 fit."""
    n_bins = min(
        _MAX_BINS_PER_COLUMN, _MAX_TOTAL_BINS // max(n_columns, 1), n_rows // _MIN_ROWS_PER_BIN
    )
    return n_bins if n_bins > 1 else 0


def _fit_dense_scaler(X: Array, cardinalities: Array, encoding: Encoding) -> Scaler:
    max_sample_rows = max(_SAMPLE_ELEMENT_COUNT // X.shape[1], _MIN_SAMPLE_ROWS)
    sample = X[get_strided_slice(len(X), max_sample_rows)]
    numeric_columns, is_robust = np.flatnonzero(cardinalities == 0), encoding != "standard"
    numbers = sample.take(numeric_columns, axis=1)
    centers, scales = _compute_centers_and_scales(numbers, is_robust)
    one_hot_columns, one_hot_codes = _find_one_hot_categories(sample, cardinalities)
    scaler = Scaler(
        numeric_columns=numeric_columns,
        centers=centers,
        scales=scales,
        applies_asinh=is_robust,
        piecewise_encoder=PiecewiseLinearEncoder.create_empty(),
        missing_indicator_columns=numeric_columns[np.isnan(numbers).any(axis=0)],
        one_hot_columns=one_hot_columns,
        one_hot_codes=one_hot_codes.astype(np.float32),
        means=np.zeros(1, np.float32),
    )
    if encoding == "bins" and (n_bins := count_bins_per_column(len(X), len(numeric_columns))):
        standardized = scaler.standardize_columns(numbers.T).T
        scaler = replace(scaler, piecewise_encoder=_fit_piecewise_encoder(standardized, n_bins))
    return replace(scaler, means=scaler.transform(sample).mean(axis=0))


def _compute_centers_and_scales(numbers: Array, is_robust: bool) -> tuple[Array, Array]:
    """Return each column's median and scale. A constant column's scale is infinite."""
    levels = np.array([0, 0.1, 0.5, 0.9, 1])
    minimum, first_decile, median, last_decile, maximum = compute_column_quantiles(numbers, levels)
    std = np.where(np.isnan(numbers), median, numbers).std(axis=0)
    is_dispersed = last_decile > first_decile
    # A rare indicator has a tiny standard deviation, and would be scaled to huge values.
    scales = np.where(is_dispersed, std, np.maximum(std, (maximum - minimum) / 4))
    if is_robust:
        robust_std = (last_decile - first_decile) / _NORMAL_INTERDECILE_RANGE
        scales = np.where(is_dispersed, np.minimum(robust_std, scales), scales)
    return median, np.where(scales > 1e-15, scales, np.inf).astype(np.float32)


def _find_one_hot_categories(sample: Array, cardinalities: Array) -> Array:
    """Return the column index and the code of each category to encode, of shape (2, n)."""
    pairs = [
        (column, code)
        for column in np.flatnonzero(cardinalities)
        for code in np.flatnonzero(
            np.bincount(sample[:, column].astype(int))[:MAX_ONE_HOT_CARDINALITY]
        )
    ]
    return np.array(pairs, dtype=np.int32).reshape(-1, 2).T


def _fit_piecewise_encoder(sample: Array, n_bins: int) -> PiecewiseLinearEncoder:
    edges = compute_column_quantiles(sample, np.linspace(0.002, 0.998, n_bins + 1)).T
    widths = np.diff(edges, axis=1)
    is_kept = widths > _MIN_BIN_WIDTH
    is_kept &= is_kept.sum(axis=1, keepdims=True) > 1  # a single bin would duplicate the column
    return PiecewiseLinearEncoder(np.nonzero(is_kept)[0], edges[:, :-1][is_kept], widths[is_kept])


def _fit_sparse_scaler(X: Matrix, encoding: Encoding) -> SparseScaler:
    """Scale each column by the mean magnitude of its stored values."""
    counts = np.bincount(X.indices, minlength=X.shape[1])
    totals = np.bincount(X.indices, np.abs(X.data), minlength=X.shape[1])
    scales = np.where(totals > 0, totals / np.maximum(counts, 1), np.inf).astype(np.float32)
    idf = np.log((1 + X.shape[0]) / (1 + counts)).astype(np.float32) + 1
    return SparseScaler(scales, None if encoding == "standard" else idf)
