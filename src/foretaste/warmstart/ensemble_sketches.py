"""Estimates of the loss of any ensemble on a meta-base dataset, without stored predictions.

A model's residuals are defined as the signed square roots of its row losses. An ensemble's
residuals are then the weighted mean of its members': exactly for the squared error, and
approximately, underestimating the gain, for the log loss. By the ambiguity decomposition (Krogh
and Vedelsby, 1995), its loss is the members' mean loss minus the variance of their residuals. That
variance depends only on the distances between the residual vectors, which a low-dimensional
*sketch* of each vector preserves.
"""

from collections.abc import Iterator

import numpy as np

from foretaste.objectives import Target
from foretaste.utils.arrays import Array, RawPredictions

SKETCH_SIZE = 24
_N_CENTERING_MODELS = 10  # the mean residual of this many best models is the origin
_VARIANCE_SHRINKAGE = 0.5  # corrects the selection bias of the largest gain among many candidates
_LOSS_OFFSET = 0.01  # relative to the baseline loss; differences below it are mostly noise


def compute_residuals(target: Target, raw_predictions: RawPredictions) -> Array:
    row_losses = target.compute_row_losses(raw_predictions)
    if target.task.is_classification:
        return np.sqrt(np.maximum(row_losses, 0))
    return np.sqrt(row_losses) * np.sign(raw_predictions[:, 0] - target.values)


def compute_sketches(residuals: Array) -> Array:
    """Reduce `residuals` (n_models, n_rows) to shape (n_models, SKETCH_SIZE).

    A sketch holds the leading principal coordinates, then the norm of the orthogonal remainder.
    """
    best_models = np.argsort(np.square(residuals).mean(axis=1))[:_N_CENTERING_MODELS]
    centered = (residuals - residuals[best_models].mean(axis=0)) / np.sqrt(residuals.shape[1])
    norms = np.linalg.norm(centered, axis=1, keepdims=True)
    # Without normalization, the worst models would determine all the components.
    _, _, components = np.linalg.svd(centered / (norms + 1e-12), full_matrices=False)
    components = components[: SKETCH_SIZE - 1]
    sketches = np.zeros((len(residuals), SKETCH_SIZE))
    sketches[:, : len(components)] = centered @ components.T
    sketches[:, -1] = np.sqrt(np.maximum(norms[:, 0] ** 2 - np.square(sketches).sum(axis=1), 0))
    return sketches


def compute_mean_log_losses(losses: Array, dataset_weights: Array) -> Array:
    return dataset_weights @ np.log(losses + _LOSS_OFFSET)


def iterate_complementary_candidates(
    losses: Array, sketches: Array, dataset_weights: Array, costs: Array, initial_indices: list[int]
) -> Iterator[int]:
    """Yield `initial_indices`, then greedily the candidate with the best ensemble gain per cost.

    `losses` has shape (n_datasets, n_candidates), and `sketches` has one more axis. A gain is the
    decrease in the logarithm of the ensemble's loss, averaged with `dataset_weights`.
    """
    losses, sketches = losses.astype(np.float32), sketches.astype(np.float32)
    points, squared_remainders = sketches[..., :-1], np.square(sketches[..., -1])
    squared_norms = np.einsum("dck,dck->dc", points, points) + squared_remainders
    index, *pending_indices = initial_indices
    # The current ensemble, on each dataset.
    ensemble_loss, ensemble_point = losses[:, index], points[:, index]
    ensemble_remainder = squared_remainders[:, index]
    is_available = np.ones(losses.shape[1], dtype=bool)
    for _ in range(len(is_available)):
        yield index
        is_available[index] = False
        ensemble_squared_norm = np.square(ensemble_point).sum(axis=1) + ensemble_remainder
        dot_products = (points @ ensemble_point[..., None])[..., 0]
        squared_distances = np.maximum(
            squared_norms + ensemble_squared_norm[:, None] - 2 * dot_products, 1e-12
        )
        squared_distances *= _VARIANCE_SHRINKAGE
        # The loss is quadratic in the weight of the added candidate, so the optimum is explicit.
        loss_differences = ensemble_loss[:, None] - losses
        mixing_weights = np.clip(
            (loss_differences + squared_distances) / (2 * squared_distances), 0, 1
        )
        loss_decreases = mixing_weights * (
            loss_differences + (1 - mixing_weights) * squared_distances
        )
        new_losses = np.maximum(ensemble_loss[:, None] - loss_decreases, 0)
        gains = dataset_weights @ np.log(
            (ensemble_loss[:, None] + _LOSS_OFFSET) / (new_losses + _LOSS_OFFSET)
        )
        if pending_indices:
            index = pending_indices.pop(0)
        else:
            index = int(np.where(is_available, gains / costs, -np.inf).argmax())
        weight, ensemble_loss = mixing_weights[:, index], new_losses[:, index]
        ensemble_point = ensemble_point + weight[:, None] * (points[:, index] - ensemble_point)
        added_remainder = weight**2 * squared_remainders[:, index]
        ensemble_remainder = (1 - weight) ** 2 * ensemble_remainder + added_remainder
