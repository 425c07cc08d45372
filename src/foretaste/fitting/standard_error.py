"""The standard error of a validation score."""

import numpy as np

from foretaste.metrics import Metric
from foretaste.objectives import Target, TargetTransformer
from foretaste.utils.arrays import Array, RawPredictions

_BATCH_COUNT = 8
_MIN_CLUSTERS_FOR_BATCHES = 160
_MAX_JACKKNIFE_BLOCKS, _MAX_JACKKNIFE_ELEMENTS = 40, 50_000


def estimate_standard_error(
    metric: Metric,
    target_transformer: TargetTransformer,
    target: Target,
    predictions: RawPredictions,
    clusters: Array,
) -> float:
    """Rows with one value in `clusters` are resampled together. Return NaN for too few rows.

    Many clusters give batch means, at the cost of one pass over the rows. With few, or if a batch
    lacks a class that the metric needs, the delete-a-block jackknife is used.
    """
    distinct_clusters, codes = np.unique(clusters, return_inverse=True)
    if len(target) < 2 * _BATCH_COUNT or len(distinct_clusters) < 2:
        return np.nan
    shuffled_codes = np.random.default_rng(0).permutation(len(distinct_clusters))[codes]

    def compute_score(mask: Array) -> float:
        return metric.compute_score_or_nan(target_transformer, target.take(mask), predictions[mask])

    if len(distinct_clusters) >= min(_MIN_CLUSTERS_FOR_BATCHES, len(target)):
        batches = shuffled_codes % _BATCH_COUNT
        scores = [compute_score(batches == batch) for batch in range(_BATCH_COUNT)]
        if not np.isnan(scores).any():
            return float(np.std(scores, ddof=1) / _BATCH_COUNT**0.5)
    max_block_count = max(_MAX_JACKKNIFE_ELEMENTS // predictions.size, _BATCH_COUNT)
    block_count = min(len(distinct_clusters), max_block_count, _MAX_JACKKNIFE_BLOCKS)
    blocks = shuffled_codes % block_count
    scores = [compute_score(blocks != block) for block in range(block_count)]
    return float(np.std(scores) * (block_count - 1) ** 0.5)
