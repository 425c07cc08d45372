"""Measurements of candidates on meta-base datasets, and predictions from them for a new dataset.

`similarities` is always one weight per dataset, from `Measurements.compute_similarity_weights`.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foretaste.embeddings.meta_features import MetaFeatures, compute_similarity_weights
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array

N_SIZES, SIZE_FACTOR = 3, 4  # all training rows, then 1/4 and 1/16 of them

_LOSS_EPSILON = 1e-3  # relative to the baseline loss
_FEATURE_SELECTION_EXPONENT = 0.06
_RANKING_METRICS = ("roc_auc", "average_precision")
_LABEL_METRICS = ("accuracy", "f1")


@serializable(
    "measurements",
    keys={
        "meta_features": "profiles",
        "estimated_seconds": "estimates",
        "relative_training_lengths": "lengths",
        "best_steps": "steps",
    },
)
@dataclass(frozen=True, eq=False)
class Measurements:
    """Trial results by dataset and candidate. NaN marks a failed or too expensive trial."""

    meta_features: Array  # (n_datasets, n_meta_features)
    # Shape (n_datasets, N_SIZES, n_candidates), the largest size first:
    losses: Array  # relative to the baseline loss
    seconds: Array  # CPU time
    estimated_seconds: Array  # what the cost formulas predict for the same trial
    # Shape (n_datasets, n_candidates), at the largest size:
    relative_training_lengths: Array  # see Checkpoint.relative_training_length
    best_steps: Array  # number of the best checkpoint
    rank_errors: Array  # 1 - ROC AUC
    point_errors: Array  # error rate, or mean absolute error
    sketches: Array  # has a third axis of SKETCH_SIZE; see `ensemble_sketches`

    def get_meta_features(self, dataset_index: int) -> MetaFeatures:
        return MetaFeatures(*self.meta_features[dataset_index].tolist())

    def compute_similarity_weights(self, query: MetaFeatures) -> Array:
        return compute_similarity_weights(self.meta_features, query)

    def take(self, datasets: Array) -> Measurements:
        """Select `datasets`, which is an index array or a mask."""
        return Measurements(*(array[datasets] for array in self._get_arrays()))

    def select_candidates(self, indices: Array) -> Measurements:
        meta_features, *arrays, sketches = self._get_arrays()
        selected_arrays = [
            meta_features,
            *(array[..., indices] for array in arrays),
            sketches[:, indices],
        ]
        return Measurements(*selected_arrays)

    def concatenate(self, other: Measurements) -> Measurements:
        """Append the datasets of `other`, which must have the same candidates."""
        array_pairs = zip(self._get_arrays(), other._get_arrays(), strict=True)
        return Measurements(*map(np.concatenate, array_pairs))

    def _get_arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]


def compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Average the finite `values` over axis 0, shrinking to 0 if their total weight is small."""
    is_finite = np.isfinite(values)
    return weights @ np.where(is_finite, values, 0) / (weights @ is_finite + 1e-3)


def predict_training_lengths(measurements: Measurements, similarities: Array) -> Array:
    log_lengths = np.log(measurements.relative_training_lengths, dtype=np.float32)
    return np.exp(compute_weighted_mean(log_lengths, similarities))


def predict_runtime_ratios(
    measurements: Measurements, similarities: Array, learner_names: Sequence[str]
) -> Array:
    """Predict each candidate's measured / estimated time, relative to its learner's median.

    That cancels the speed of the machine and the cost coefficients that built the meta-base.
    """
    seconds = measurements.seconds[:, 0] + np.float32(1e-3)
    log_ratios = np.log(seconds / measurements.estimated_seconds[:, 0])
    for name in set(learner_names):
        is_learner = np.equal(learner_names, name)
        log_ratios[:, is_learner] -= _compute_median(log_ratios[:, is_learner])
    return np.exp(compute_weighted_mean(log_ratios, similarities))


def standardize_log_losses(losses: Array) -> Array:
    """Return the z-scores of `log(losses)` along the last axis, ignoring NaN."""
    log_losses = np.ma.masked_invalid(np.log(losses + _LOSS_EPSILON))
    centered = log_losses - log_losses.mean(axis=-1, keepdims=True)
    return (centered / (log_losses.std(axis=-1, keepdims=True) + 1e-9)).filled(np.nan)


def predict_learning_curve_slopes(
    losses: Array, similarities: Array, size_factor: float = SIZE_FACTOR
) -> Array:
    """Predict `CandidatePrior.learning_curve_slope` for each candidate.

    `losses` has shape (n_datasets, n_sizes, n_candidates); sizes decrease by `size_factor`.
    """
    slopes = -np.diff(standardize_log_losses(losses), axis=1) / np.log(size_factor)
    return compute_weighted_mean(np.concatenate(slopes), np.repeat(similarities, slopes.shape[1]))


def extrapolate_losses(losses: Array, slopes: Array, size_ratio: float, all_losses: Array) -> Array:
    """Adjust `losses` on a subset to predict their ranking on `size_ratio` times as many rows.

    The unit of `slopes` is the standard deviation of `log(all_losses)`, over all candidates.

    >>> all_losses = np.array([0.50, 0.51, 0.70])
    >>> extrapolate_losses(all_losses[:2], np.array([0.1, -0.1]), 10, all_losses).round(2)
    array([0.52, 0.49])
    """
    log_loss_std = np.log(all_losses + _LOSS_EPSILON).std()
    return (losses + _LOSS_EPSILON) * size_ratio ** (slopes * log_loss_std) - _LOSS_EPSILON


def predict_losses(measurements: Measurements, metric: str, log_cost_reductions: Array) -> Array:
    """Predict relative losses, (n_datasets, n_candidates), under `metric` and a time budget.

    `log_cost_reductions` is, per candidate, the log of the factor by which the budget reduces its
    training cost. The penalty for that is estimated from the loss at the second size.
    """
    full_losses = measurements.losses[:, 0]
    log_increases = _compute_median(np.log(measurements.losses[:, 1] / full_losses))
    sensitivities = np.nan_to_num(log_increases, nan=0.1).clip(0.002)
    budget_factors = np.exp(0.5 * sensitivities * log_cost_reductions)
    losses = full_losses * _compute_metric_factors(measurements, metric) * budget_factors
    return np.nan_to_num(losses, nan=2.0).clip(1e-9)


def compute_feature_selection_penalties(
    measurements: Measurements, max_features: Array, n_columns: float
) -> Array:
    """Return loss factors of at least 1, of shape (n_datasets, n_candidates).

    A factor exceeds 1 if `max_features` keeps a smaller fraction of the new dataset's `n_columns`
    than it kept of the measured dataset's columns.
    """
    kept_fractions = np.minimum(max_features / n_columns, 1)
    measured_fractions = np.minimum(max_features / measurements.meta_features[:, 1:2], 1)
    return np.maximum(measured_fractions / kept_fractions, 1) ** _FEATURE_SELECTION_EXPONENT


def compute_dataset_weights(measurements: Measurements) -> Array:
    """Down-weight datasets with a wide range of losses, which would dominate the averages."""
    log_losses = np.log(measurements.losses[:, 0] + 0.01)
    ranges = _compute_median(log_losses)[:, 0] - np.fmin.reduce(log_losses, axis=1)
    return np.nan_to_num((ranges + 0.02) ** -0.5)


def _compute_metric_factors(measurements: Measurements, metric: str) -> Array | float:
    """Return factors that move each log loss halfway to the candidate's log error in `metric`."""
    is_regression = measurements.meta_features[:, 2:3] == 0
    point_errors = measurements.point_errors
    if any(name in metric for name in _RANKING_METRICS):
        errors = measurements.rank_errors.astype(np.float32)
    elif any(name in metric for name in _LABEL_METRICS):
        errors = np.where(is_regression, np.nan, point_errors.astype(np.float32))
    elif metric == "mae" or "absolute" in metric:
        errors = np.where(is_regression, np.square(point_errors, dtype=np.float32), np.nan)
    else:
        return 1.0
    log_ratios = np.log((errors + 0.005) / (measurements.losses[:, 0] + 0.01))
    return np.exp(0.5 * np.nan_to_num(log_ratios - _compute_median(log_ratios)))


def _compute_median(values: Array) -> Array:
    """Return the upper median of the non-NaN `values` along the last axis, which is kept."""
    median_indices = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=-1), median_indices, axis=-1)
