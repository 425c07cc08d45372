"""Ranks features by the split gain of a small LightGBM model fitted on a sample of the rows."""

from dataclasses import dataclass, field

import lightgbm
import numpy as np
from scipy import sparse

from foretaste.data.dataset import Dataset, DataShape, get_data_shape
from foretaste.inference.transforms import ArithmeticFeature, FeatureCross
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix, compute_squared_norms, to_booster_input
from foretaste.utils.costs import CostTerms
from foretaste.utils.lightgbm import GLOBAL_PARAMS, capture_predictions
from foretaste.utils.threads import limit_threads

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS = 1_000, 20_000, 500_000
_MAX_BOOSTER_COLUMNS = 600  # categorical columns first, then by correlation with the target
_MAX_RESPONSES = 3
_CORRELATION_WEIGHT = 0.1  # relative to the split gain


@dataclass(frozen=True, eq=False)
class FeatureRanking:
    feature_importances: Array  # non-negative, of shape (n_columns,)
    residuals: Array  # of the ranking model on the leading rows, of shape (n_rows, n_responses)
    # A cache of the interactions that were found from `residuals`.
    interactions_by_max_features: dict[
        int | None, tuple[list[FeatureCross], tuple[ArithmeticFeature, ...]]
    ] = field(default_factory=dict)


def count_ranking_rows(shape: DataShape) -> int:
    """Return the number of leading rows that `rank_features` uses.

    Subsamples are nested, so all those with at least this many rows share one ranking.
    """
    elements_per_row = max(shape.n_columns * shape.density, 1)
    row_limit = max(int(_MAX_SAMPLE_ELEMENTS / elements_per_row), _MIN_SAMPLE_ROWS)
    return min(shape.n_rows, _MAX_SAMPLE_ROWS, row_limit)


def compute_ranking_cost_terms(shape: DataShape) -> CostTerms:
    n_rows = count_ranking_rows(shape)
    n_columns = min(shape.n_columns, _MAX_BOOSTER_COLUMNS)
    n_rounds = min(shape.n_outputs, _MAX_RESPONSES) * _get_boosting_schedule(shape.n_outputs)[0]
    return {
        "elements": n_rows * shape.n_columns * shape.density,
        "rounds": n_rounds,
        "round_columns": n_rounds * n_columns,
        "round_rows": n_rounds * n_rows,
        "round_elements": n_rounds * n_rows * n_columns * shape.density,
    }


def rank_features(train: Dataset, seed: int, n_threads: int) -> FeatureRanking:
    with limit_threads(n_threads):
        sample = train.take(slice(count_ranking_rows(get_data_shape(train, len(train)))))
        correlations = _compute_squared_correlations(sample.X, sample.target)
        priorities = np.where(sample.cardinalities, np.inf, correlations)
        if len(priorities) > _MAX_BOOSTER_COLUMNS and not sample.is_sparse:
            # A U-shaped effect is uncorrelated with its column, but not with this deviation.
            deviations = np.abs(_center_columns(sample.X))
            priorities = np.maximum(
                priorities, _compute_squared_correlations(deviations, sample.target)
            )
        columns = np.sort(np.argsort(-priorities)[:_MAX_BOOSTER_COLUMNS])
        gains, residuals = _fit_boosters(sample, columns, seed)
    # The trees split on few columns of a wide matrix, so the correlations rank the others.
    importances = gains / (gains.sum() or 1)
    importances += _CORRELATION_WEIGHT * correlations / (correlations.sum() or 1)
    return FeatureRanking(importances, residuals)


def _get_boosting_schedule(n_outputs: int) -> tuple[int, float]:
    """Return the rounds and the learning rate. Several responses get fewer rounds each."""
    return (24, 0.25) if n_outputs == 1 else (12, 0.45)


def _fit_boosters(sample: Dataset, columns: Array, seed: int) -> tuple[Array, Array]:
    """Fit one booster per response on `columns`; return each column's gain and the residuals."""
    n_rounds, learning_rate = _get_boosting_schedule(sample.target.task.n_outputs)
    params = {
        "objective": "l2",
        "metric": "None",
        "learning_rate": learning_rate,
        "num_leaves": 24,
        "min_data_in_leaf": min(10, len(sample) // 20 + 1),
        "feature_fraction": 0.5 if len(columns) > 30 else 1.0,
        "max_bin": 31,
        "bin_construct_sample_cnt": 2_000 if len(columns) < 100 else 300,
        "enable_bundle": False,
        "feature_pre_filter": False,
        "is_enable_sparse": sample.is_sparse,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed,
        **GLOBAL_PARAMS,
    }
    binned_dataset = lightgbm.Dataset(
        to_booster_input(sample.X[:, columns]),
        np.zeros(len(sample)),
        weight=sample.target.nonuniform_weights,
        categorical_feature=np.flatnonzero(sample.cardinalities[columns]).tolist(),
        params=params,
    ).construct()
    gains, residuals = np.zeros(sample.X.shape[1]), []
    for response in _build_responses(sample.target, np.random.default_rng(seed)).T:
        booster = lightgbm.Booster(params, binned_dataset.set_label(np.ascontiguousarray(response)))
        for _ in range(n_rounds):
            booster.update()
        gains[columns] += booster.feature_importance("gain")
        residuals.append(response - capture_predictions(booster.eval_train))
    return gains, np.column_stack(residuals)


def _build_responses(target: Target, rng: np.random.Generator) -> Array:
    """Return regression targets of shape (n_rows, n_responses).

    More than `_MAX_RESPONSES` classes are replaced by random binary partitions of the classes,
    which bounds the cost.
    """
    n_outputs = target.task.n_outputs
    if n_outputs <= _MAX_RESPONSES:
        return target.one_hot
    partitions = [rng.permutation(n_outputs) % 2 for _ in range(_MAX_RESPONSES)]
    return np.column_stack(partitions).astype(np.float32)[target.values]


def _compute_squared_correlations(X: Matrix, target: Target) -> Array:
    """Return each column's squared Pearson correlation, summed over the outputs of `target`."""
    if not sparse.issparse(X):
        X = _center_columns(X)
    normalized_target = target.one_hot - target.one_hot.mean(axis=0)
    normalized_target /= np.maximum(np.linalg.norm(normalized_target, axis=0), 1e-12)
    mean_correction = np.square(X.sum(axis=0), dtype=np.float64) / len(target)
    sums_of_squares = compute_squared_norms(X.T) - mean_correction
    squared_products = np.square(X.T @ normalized_target, dtype=np.float64).sum(axis=1)
    return squared_products / np.maximum(sums_of_squares, 1e-30)


def _center_columns(X: Array) -> Array:
    """Subtract each column's mean, and set missing values to 0."""
    is_observed = ~np.isnan(X)
    means = np.where(is_observed, X, 0).sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
    return np.where(is_observed, X - means.astype(np.float32), 0)
