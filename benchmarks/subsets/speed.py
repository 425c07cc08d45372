"""Time subset selection against one default LightGBM fit, on synthetic datasets.

Usage: python -m benchmarks.subsets.speed
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

from benchmarks.summary import format_rows
from foretaste.subsets import GenDST, find_subset

# The column counts include the target.
DATASET_SHAPES = ((1_000_000, 12), (630, 10_000), (7_000, 10_000))


def generate_mixed_data(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `n_columns - 1` features, alternately integer and continuous, and a binary target."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns - 1))
    X[:, ::2] = np.round(3 * X[:, ::2])
    return pd.DataFrame(X), X[:, 0] / 3 + X[:, 1] * X[:, 3] > rng.standard_normal(n_rows)


def time_call(function: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    """Return the wall time of one call to `function`, in seconds."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def main() -> None:
    rows = {}
    for n_rows, n_columns in DATASET_SHAPES:
        X, y = generate_mixed_data(n_rows, n_columns)
        fit_seconds = time_call(LGBMClassifier(n_jobs=1, verbose=-1).fit, X, y)
        row = {"LightGBM": f"{fit_seconds:.2f} s"}
        for name, method in {"Gen-DST": GenDST(patience=None), "auto": "auto"}.items():
            seconds = time_call(find_subset, X, y, method=method)
            row[name] = f"{seconds:.2f} s ({seconds / fit_seconds:.2f})"
        rows[f"{n_rows:,} x {n_columns:,}"] = row
    print(format_rows(rows, "Dataset"))


if __name__ == "__main__":
    main()
