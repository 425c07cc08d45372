"""Measure time and memory at 10 times the input size, and the time to reject oversized input.

Usage: python -m benchmarks.faults.growth
"""

import resource
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import get_peak_rss_megabytes
from benchmarks.summary import format_rows
from benchmarks.synthetic import (
    generate_categorical_data,
    generate_numeric_data,
    generate_text_data,
)
from foretaste import AutoClassifier, ForetasteError, load
from foretaste.io.files import read_labeled_table

# Each generator multiplies one dimension of its dataset by `scale`.
DATASET_GENERATORS = {
    "rows, from 50,000": lambda rng, scale: generate_numeric_data(rng, 50_000 * scale, 10, 2),
    "columns, from 1,000": lambda rng, scale: generate_numeric_data(rng, 500, 1_000 * scale, 2),
    "classes, from 10": lambda rng, scale: generate_numeric_data(rng, 10_000, 10, 10 * scale),
    "cardinality, from 10,000": (
        lambda rng, scale: generate_categorical_data(rng, 200_000, 2, 10_000 * scale)
    ),
    "texts, from 10,000": lambda rng, scale: generate_text_data(rng, 10_000 * scale),
}
# The memory and CPU time that a process may use to reject an oversized input.
MAX_EXTRA_BYTES = 1_000_000_000
MAX_EXTRA_CPU_SECONDS = 10


def measure_fit(generator_name: str, scale: int) -> tuple[float, float]:
    """Return the seconds and the peak RSS increase in MB of a two-trial fit and a prediction."""
    warnings.simplefilter("ignore")
    X, y = DATASET_GENERATORS[generator_name](np.random.default_rng(0), scale)
    initial_megabytes = get_peak_rss_megabytes()
    start_time = time.perf_counter()
    AutoClassifier(max_trials=2, n_jobs=1).fit(X, y).predict(X[:10_000])
    return time.perf_counter() - start_time, get_peak_rss_megabytes() - initial_megabytes


def create_oversized_calls(directory: Path) -> dict[str, Callable[[], object]]:
    """Return calls whose input exceeds a size limit, and write their files to `directory`."""
    csv_path, model_path = directory / "wide.csv", directory / "oversized.foretaste"
    csv_path.write_text(",".join(map(str, range(2_000_000))) + "\n")
    with zipfile.ZipFile(model_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", "{}")
        with archive.open("data.bin", "w", force_zip64=True) as member:
            member.writelines([bytes(10**6)] * 2_100)
    fit = AutoClassifier(n_jobs=1).fit
    return {
        "2,000,000 columns in a file": partial(read_labeled_table, csv_path),
        "2,000,000 columns in an array": partial(fit, np.zeros((2, 2_000_000)), [0, 1]),
        "1,000,000 classes": partial(fit, np.zeros((10**6, 1)), np.arange(10**6).astype(str)),
        "A cell of 10 MB": partial(fit, pd.DataFrame({"x": ["a " * 5_000_000, "b"]}), [0, 1]),
        "A model of 2.1 GB uncompressed": partial(load, model_path),
    }


def time_rejection(name: str, function: Callable[[], object]) -> float:
    """Return the seconds until `function` raises a size limit error.

    Sets resource limits on the current process, and requires Linux for /proc and RLIMIT_DATA.
    """
    data_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    max_bytes = data_bytes + MAX_EXTRA_BYTES
    max_cpu_seconds = int(time.process_time()) + MAX_EXTRA_CPU_SECONDS
    resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
    resource.setrlimit(resource.RLIMIT_CPU, (max_cpu_seconds, max_cpu_seconds))
    start_time = time.perf_counter()
    try:
        function()
    except ForetasteError as error:
        if "the limit is" in str(error):
            return time.perf_counter() - start_time
        raise
    raise RuntimeError(f"Expected a size limit error for {name!r}, but the call succeeded.")


def main() -> None:
    # One process per task, because peak RSS and resource limits persist within a process.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = {}
        for name in DATASET_GENERATORS:
            seconds, megabytes = zip(*pool.map(partial(measure_fit, name), [1, 10]), strict=True)
            rows[name] = {
                "Seconds": "{:.1f} to {:.1f}".format(*seconds),
                "Added MB": "{:.0f} to {:.0f}".format(*megabytes),
            }
        print(format_rows(rows, "Dimension scaled by 10"), flush=True)
        with tempfile.TemporaryDirectory() as directory:
            rows = {
                name: {
                    "Rejected after": f"{pool.submit(time_rejection, name, call).result():.2f} s"
                }
                for name, call in create_oversized_calls(Path(directory)).items()
            }
        print(format_rows(rows, "Input"))


if __name__ == "__main__":
    main()
