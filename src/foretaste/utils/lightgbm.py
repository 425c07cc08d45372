"""LightGBM's process-wide parameters, and the predictions that it caches during training."""

import threading
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

from foretaste.utils.arrays import Array

# Every call that takes parameters resets these. num_threads is process-wide, but 0 selects the
# calling thread's OpenMP limit, so that concurrent trials can have different thread counts.
GLOBAL_PARAMS = {"num_threads": 0, "verbosity": -1}

_thread_state = threading.local()


def silence_current_thread() -> None:
    """Apply `GLOBAL_PARAMS`' verbosity, which is thread-local, before a booster trains here."""
    if not hasattr(_thread_state, "is_silenced"):
        lightgbm.Dataset(np.zeros((1, 1)), params=GLOBAL_PARAMS).construct()
        _thread_state.is_silenced = True


def capture_predictions(evaluate: Callable[[Any], object]) -> Array:
    """Return a booster's cached predictions, which LightGBM exposes only to custom metrics.

    `evaluate` is the booster's `eval_train` or `eval_valid`. The result is empty if the booster
    has no such dataset.
    """
    captured = [np.empty(0)]

    def record_predictions(predictions: Array, _: object) -> tuple[str, float, bool]:
        captured.append(predictions.astype(np.float64))
        return "", 0.0, False

    evaluate(record_predictions)
    return captured[-1]
