"""Measure the speedup of a fit from one core to two, and its peak memory.

Usage: python -m benchmarks.scale.cores
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import get_peak_rss_megabytes
from benchmarks.summary import format_rows
from benchmarks.synthetic import generate_orders
from foretaste import AutoClassifier

N_TRIALS = 6  # a trial budget, unlike a time budget, keeps the workload constant
MAX_REPEATED_ROWS = 10_000


class FitMeasurement(NamedTuple):
    seconds: float
    peak_megabytes: float
    predictions: np.ndarray


def measure_fit(n_rows: int, n_repeats: int = 1, **estimator_params: Any) -> FitMeasurement:
    """Fit `n_rows` rows `n_repeats` times, and return the median time."""
    table, durations = generate_orders(n_rows, n_columns=20), []
    X, y = table.drop("y"), table["y"]
    AutoClassifier(max_trials=N_TRIALS, n_jobs=1).fit(X[:200], y[:200])  # triggers the lazy imports
    for _ in range(n_repeats):
        start_time = time.perf_counter()
        model = AutoClassifier(max_trials=N_TRIALS, **estimator_params).fit(X, y)
        durations.append(time.perf_counter() - start_time)
    predictions = model.set_params(n_jobs=1).predict_proba(X[:1_000])
    return FitMeasurement(statistics.median(durations), get_peak_rss_megabytes(), predictions)


def measure_in_new_process(n_rows: int, n_jobs: int) -> FitMeasurement:
    n_repeats = 5 if n_rows <= MAX_REPEATED_ROWS else 1
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(measure_fit, n_rows, n_repeats, n_jobs=n_jobs).result()


@contextmanager
def start_local_ray() -> Iterator[None]:
    """Run a two-core cluster on loopback, with its files in a temporary home directory."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        # Without this file, the head node sends requests to cloud metadata addresses.
        Path(directory, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray reads these variables on import. The second binds it to loopback on every platform.
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", HOME=directory
        )
        import ray

        with ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1"):
            yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", dest="row_counts", type=int, nargs="+", default=[2_000, 100_000, 1_000_000]
    )
    parser.add_argument("--ray", action="store_true", help="also fit on a local Ray cluster")
    args = parser.parse_args()
    rows = {}
    for n_rows in args.row_counts:
        one_core, two_cores = (measure_in_new_process(n_rows, n_jobs) for n_jobs in (1, 2))
        rows[f"{n_rows:,}"] = {
            "One core, s": f"{one_core.seconds:.2f}",
            "Two cores, s": f"{two_cores.seconds:.2f}",
            "Speedup": f"{one_core.seconds / two_cores.seconds:.2f}",
            "Identical predictions": np.array_equal(one_core.predictions, two_cores.predictions),
            "Peak MB": f"{one_core.peak_megabytes:,.0f}, {two_cores.peak_megabytes:,.0f}",
        }
    if args.ray:
        with start_local_ray():
            for n_rows in args.row_counts:
                rows[f"{n_rows:,}"]["Ray, s"] = f"{measure_fit(n_rows, executor='ray').seconds:.2f}"
    print(format_rows(rows, "Rows"))


if __name__ == "__main__":
    main()
