"""Restricts the ensemble's members so that prediction meets a per-row latency limit."""

import time
from collections.abc import Sequence

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.execution.trial import TrialResult
from foretaste.utils.arrays import get_strided_slice

_N_TIMED_ROWS = 500
_LIMIT_FRACTION = 0.75  # the remainder is for column encoding, and a margin for CPU contention


def select_within_latency_limit(
    pool: Sequence[TrialResult],
    weights: Sequence[float],
    dataset: Dataset,
    max_seconds_per_row: float,
) -> tuple[list[TrialResult], int]:
    """Select members of `pool` greedily, by descending weight, within `max_seconds_per_row`.

    Return them and the maximum number of models per member that stays within the limit.
    """
    sample = dataset.take(get_strided_slice(len(dataset), _N_TIMED_ROWS))
    remaining_seconds = usable_seconds = _LIMIT_FRACTION * max_seconds_per_row
    selected: list[TrialResult] = []
    members = sorted(zip(pool, weights, strict=True), key=lambda pair: (-pair[1], pair[0].loss))
    for result, weight in members:
        if selected and not weight:
            break
        if (seconds := _measure_seconds_per_row(result, sample)) <= remaining_seconds:
            selected.append(result)
            remaining_seconds -= seconds
    return selected, int(usable_seconds / max(usable_seconds - remaining_seconds, 1e-12))


def _measure_seconds_per_row(result: TrialResult, sample: Dataset) -> float:
    preprocessor, predictor = result.fold_models[-1]
    for batch in (sample.take(slice(1)), sample):  # the first call loads a booster lazily
        start_time = time.perf_counter()
        X = preprocessor.transform(batch.X, batch.tfidf_matrices)
        predictor.predict_raw(X.astype(np.float64))
    return (time.perf_counter() - start_time) / len(sample)
