"""Estimates the output shape and the duration of preprocessing, without fitting it."""

from dataclasses import replace

import numpy as np

from foretaste.data.dataset import Dataset, DataShape
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.pipeline import MAX_DENSE_COLUMNS, get_max_unencoded_cardinality
from foretaste.preprocessing.scaling import MAX_ONE_HOT_CARDINALITY, count_bins_per_column
from foretaste.preprocessing.target_encoding import MAX_ENCODED_CLASSES
from foretaste.utils.costs import CostTerms, convert_to_seconds

_TYPICAL_CROSS_COUNT, _TYPICAL_ARITHMETIC_FEATURE_COUNT = 4, 3
_TYPICAL_BIN_FRACTION = 0.6  # tied quantiles eliminate the other bins


def simplify_config(config: PreprocessingConfig, dataset: Dataset) -> PreprocessingConfig:
    """Remove options without effect on `dataset`, so that equivalent configs share a cache key."""
    if config.max_features is not None and config.max_features >= len(dataset.cardinalities):
        config = replace(config, max_features=None)
    max_cardinality = get_max_unencoded_cardinality(config)
    if config.encoding == "target" and dataset.cardinalities.max() <= max_cardinality:
        config = replace(config, encoding="codes")
    if config.encoding == "bins" and not _is_output_dense(config, dataset):
        config = replace(config, encoding="robust")
    return config if config.is_scaled else replace(config, scale_by_importance=False)


def estimate_fold_data(
    config: PreprocessingConfig, dataset: Dataset, shape: DataShape
) -> tuple[DataShape, float]:
    """Estimate the output shape and seconds of `build_fold_data` for an input of `shape`.

    The seconds exclude feature ranking and text encoding, which are cached separately.
    """
    output_shape, terms = compute_fold_cost_terms(config, dataset, shape)
    return output_shape, convert_to_seconds("preprocessing", terms)


def compute_fold_cost_terms(
    config: PreprocessingConfig, dataset: Dataset, shape: DataShape
) -> tuple[DataShape, CostTerms]:
    """Return the estimated output shape, and the operations of `build_fold_data`."""
    kept_fraction = min((config.max_features or shape.n_columns) / shape.n_columns, 1)
    cardinalities = dataset.cardinalities[dataset.cardinalities > 0]
    is_encoded = cardinalities > get_max_unencoded_cardinality(config)
    n_crosses = kept_fraction * np.count_nonzero(is_encoded)
    n_crosses += _TYPICAL_CROSS_COUNT * config.add_interactions
    n_encoded = n_crosses * min(shape.n_outputs, MAX_ENCODED_CLASSES)
    n_arithmetic = _TYPICAL_ARITHMETIC_FEATURE_COUNT * config.add_interactions
    n_columns = kept_fraction * shape.n_columns + n_encoded + n_arithmetic
    is_dense = _is_output_dense(config, dataset)
    if config.is_scaled and is_dense:
        n_numeric = n_columns - kept_fraction * len(cardinalities)
        n_bins = count_bins_per_column(shape.n_rows, int(n_numeric)) * (config.encoding == "bins")
        n_one_hot = kept_fraction * np.minimum(cardinalities, MAX_ONE_HOT_CARDINALITY).sum()
        n_columns = n_numeric * (1 + _TYPICAL_BIN_FRACTION * n_bins) + n_one_hot
    density = 1 if is_dense else shape.density
    output_shape = replace(shape, n_columns=max(int(n_columns), 1), density=density)
    n_rows, n_scaled = shape.n_rows + shape.n_validation, config.is_scaled * n_columns * density
    n_responses = config.add_interactions * min(shape.n_outputs, 3)
    return output_shape, {
        "folds": 1,
        "rows": n_rows,
        "elements": n_rows * shape.n_columns * shape.density,
        "encoded_elements": n_rows * n_encoded,
        "scalers": config.is_scaled,
        "scaled_elements": n_rows * n_scaled,
        "scaler_sample_elements": min(shape.n_rows, 1_000) * n_scaled,
        "interaction_searches": config.add_interactions,
        "interaction_residuals": min(shape.n_rows, 20_000) * n_responses,
    }


def _is_output_dense(config: PreprocessingConfig, dataset: Dataset) -> bool:
    return not dataset.is_sparse or (config.max_features or np.inf) <= MAX_DENSE_COLUMNS
