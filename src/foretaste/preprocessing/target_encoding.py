"""Fits the target encoder, with cross-fitting and empirical Bayes smoothing."""

from collections.abc import Sequence

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.inference.transforms import CrossIndexer, FeatureCross, TargetEncoder
from foretaste.preprocessing.cross_fitting import (
    N_CROSS_FITTING_FOLDS,
    CrossFittingFolds,
    compute_responses,
)
from foretaste.utils.arrays import Array, Matrix, append_columns

MAX_ENCODED_CLASSES = 6  # the most frequent classes get one column each
_MIN_SMOOTHING, _MAX_SMOOTHING = 2.0, 300.0  # the weight of the global mean, in rows


def fit_target_encoder(
    train: Dataset, crosses: Sequence[FeatureCross], seed: int
) -> tuple[TargetEncoder, Matrix]:
    """Return the encoder of `crosses`, and `train.X` with out-of-fold encodings appended."""
    responses, weights = compute_responses(train, MAX_ENCODED_CLASSES), train.target.weights
    fold_ids, train_mask = CrossFittingFolds.from_dataset(train, seed)
    indexer, means = CrossIndexer(train.X), []
    n_encoded = len(crosses) * len(responses)
    # A dense output is allocated at its final width, which avoids copying the encodings.
    n_copied = 0 if train.is_sparse else train.X.shape[1]
    X = np.empty((len(train), n_copied + n_encoded), np.float32)
    for cross, columns in zip(crosses, np.split(X.T[n_copied:], len(crosses)), strict=True):
        shape = N_CROSS_FITTING_FOLDS, cross.cardinality
        flat_indices = fold_ids * cross.cardinality + indexer.compute_indices(cross)
        counts = np.bincount(flat_indices, weights, shape[0] * shape[1]).reshape(shape)
        means.append(np.empty((cross.cardinality, len(responses)), dtype=np.float32))
        for response, column, response_means in zip(responses, columns, means[-1].T, strict=True):
            sums = np.bincount(flat_indices, response * weights, counts.size).reshape(shape)
            response_means[:], out_of_fold_means = _compute_smoothed_means(sums, counts, train_mask)
            column[:] = out_of_fold_means.ravel()[flat_indices]
    if train.is_sparse:
        X = append_columns(train.X, X)
    else:
        X[:, :n_copied] = train.X
    return TargetEncoder(tuple(crosses), tuple(means)), X


def _compute_smoothed_means(sums: Array, counts: Array, train_mask: Array) -> tuple[Array, Array]:
    """Return the mean of each category over all folds, and its out-of-fold mean for each fold.

    `sums`, `counts` and the out-of-fold means have shape (n_folds, cardinality).
    """
    total_sums, total_counts = sums.sum(axis=0), counts.sum(axis=0)
    # Empirical Bayes: smoothing is the ratio of within-category to between-category variance.
    is_observed = total_counts > 0
    excess_squares = total_sums[is_observed] ** 2 / total_counts[is_observed] - 1
    between_variance = excess_squares.sum() / total_counts.sum()
    smoothing = np.clip(1 / max(between_variance, 1e-9) - 1, _MIN_SMOOTHING, _MAX_SMOOTHING)
    train_sums, train_counts = train_mask @ sums, train_mask @ counts
    # Center on the mean of the training folds: the global mean includes the held-out targets.
    train_means = (train_sums.sum(axis=1) / np.maximum(train_counts.sum(axis=1), 1e-9))[:, None]
    out_of_fold_means = (train_sums - train_counts * train_means) / (train_counts + smoothing)
    return total_sums / (total_counts + smoothing), out_of_fold_means.astype(np.float32)
