"""The statistics encoder: meta-features, moments and landmarks (the scores of simple models)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foretaste.embeddings.meta_features import scale_meta_features
from foretaste.embeddings.sample import DatasetSample
from foretaste.inference.predictors.distances import ReferencePoints
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array

_RIDGE_ALPHAS = (0.03, 1.0)
_N_BINS = 6


@serializable("statistics")
@dataclass(frozen=True, eq=False)
class StatisticsEncoder:
    """Each statistic is scaled to differ by about 1 between very different datasets."""

    name: ClassVar[str] = "statistics"
    families: tuple[str, ...] = ()

    def __call__(self, sample: DatasetSample) -> Array:
        X = sample.X - sample.X.mean(axis=0, dtype=np.float64)
        Y = sample.target.one_hot - sample.target.one_hot.mean(axis=0, dtype=np.float64)
        Y /= np.linalg.norm(Y) or 1  # a sum of squared errors is then 1 - R2
        statistics = [
            *_compute_distribution_statistics(X, sample),
            *_compute_univariate_landmarks(X, Y),
            *_compute_multivariate_landmarks(X, Y),
        ]
        coordinates = scale_meta_features(sample.meta_features)
        return np.concatenate([coordinates, statistics]).astype(np.float32)


def _compute_distribution_statistics(X: Array, sample: DatasetSample) -> list[float]:
    """Return skewness, cardinality, correlation, missing fraction and majority class fraction."""
    Z = X / (X.std(axis=0) + 1e-9)
    n_unique = 1 + np.count_nonzero(np.diff(np.sort(X, axis=0), axis=0), axis=0)
    n_columns = X.shape[1]
    n_pairs = max(n_columns**2 - n_columns, 1)
    mean_squared_correlation = (np.square(Z.T @ Z / len(Z)).sum() - n_columns) / n_pairs
    return [
        np.log1p(np.abs(np.mean(Z**3, axis=0))).mean(),
        np.log(n_unique).mean() / 4,
        2 * np.sqrt(max(mean_squared_correlation, 0) + 1e-4),
        2 * np.sqrt(sample.missing_fraction),
        sample.one_hot_target.mean(axis=0).max(),
    ]


def _compute_univariate_landmarks(X: Array, Y: Array) -> list[float]:
    """Summarize the R2 of linear and piecewise constant fits of `Y` on each column of `X`."""
    linear_r2 = np.square(X.T @ Y).sum(axis=1) / (np.square(X).sum(axis=0) + 1e-9)
    bin_edges = np.quantile(X, np.arange(1, _N_BINS) / _N_BINS, axis=0, method="lower")
    bin_indices = (bin_edges[:, None] < X).sum(axis=0)
    binned_r2 = sum(
        np.square(bin_mask.T @ Y).sum(axis=1) / np.maximum(bin_mask.sum(axis=0), 1)
        for bin_mask in bin_indices == np.arange(_N_BINS)[:, None, None]
    )
    max_binned_r2 = np.max(binned_r2)
    return [
        np.sqrt(linear_r2.max()),
        np.sqrt(max_binned_r2),
        np.mean(binned_r2) / (max_binned_r2 + 1e-9),
    ]


def _compute_multivariate_landmarks(X: Array, Y: Array) -> list[float]:
    """Return a linear model's leave-one-out R2, and the gains of RBF and neighbor models on it."""
    squared_distances = ReferencePoints(X).compute_squared_distances(X)
    squared_distances /= squared_distances.mean() + 1e-9
    linear_r2 = _compute_ridge_r2(X @ X.T / X.shape[1], Y)
    kernel_r2 = _compute_ridge_r2(np.exp(-squared_distances), Y)
    np.fill_diagonal(squared_distances, np.inf)
    weights = (squared_distances + 1e-6) ** -4
    neighbor_predictions = weights @ Y / weights.sum(axis=1, keepdims=True)
    neighbors_r2 = max(1 - np.square(Y - neighbor_predictions).sum(), -1)
    return [1.5 * linear_r2, 4 * (kernel_r2 - linear_r2), 2 * (neighbors_r2 - linear_r2)]


def _compute_ridge_r2(kernel_matrix: Array, Y: Array) -> float:
    """Return the best leave-one-out R2 of kernel ridge regression over `_RIDGE_ALPHAS`, or 0."""
    inverses = (np.linalg.inv(kernel_matrix + alpha * np.eye(len(Y))) for alpha in _RIDGE_ALPHAS)
    residuals = (inverse @ Y / np.diag(inverse)[:, None] for inverse in inverses)
    return max(0.0, *(1 - float(np.square(residual).sum()) for residual in residuals))
