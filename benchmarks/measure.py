"""Measure one tool on one dataset. `benchmarks.runs` starts this in the tool's environment.

Usage: python -m benchmarks.measure SHARED RUN_JSON OUTPUT_PATH
"""

import importlib
import json
import resource
import sys
import time
from pathlib import Path

import pyarrow

from benchmarks import corpus
from benchmarks.tools import TOOLS


def get_peak_rss_megabytes() -> float:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def _reset_peak_rss() -> None:
    """Reset the peak resident set size to its current value. Has an effect only on Linux."""
    # Otherwise Arrow's freed buffers would count against the tools that cannot reuse them.
    pyarrow.default_memory_pool().release_unused()
    if (clear_refs_path := Path("/proc/self/clear_refs")).exists():
        clear_refs_path.write_text("5")  # see proc_pid_clear_refs(5)


def measure_tool(
    data_directory: Path, dataset_name: str, tool_name: str, budget: float | None
) -> dict:
    """Fit for `budget` seconds, and return the times, memory use and test loss."""
    tool = TOOLS[tool_name]
    modules = [importlib.import_module(name) for name in tool.module_names]
    dataset = corpus.load_dataset(data_directory, dataset_name)
    _reset_peak_rss()  # excludes the peak of reading the Parquet file
    initial_megabytes = get_peak_rss_megabytes()
    start_time = time.perf_counter()
    predict, extra_fields = tool.fit(dataset, budget)
    fit_end_time = time.perf_counter()
    peak_megabytes = get_peak_rss_megabytes()
    predictions = predict(dataset.X_test)
    return {
        "version": modules[0].__version__,
        "seconds": round(fit_end_time - start_time, 3),
        "predict_seconds": round(time.perf_counter() - fit_end_time, 3),
        "at_rest_mb": round(initial_megabytes),
        "peak_mb": round(peak_megabytes),
        "loss": dataset.compute_test_loss(predictions),
        "rows": len(dataset.y_train) + len(dataset.y_test),
        **{name: value() if callable(value) else value for name, value in extra_fields.items()},
    }


def main() -> None:
    data_directory, run_json, output_path = sys.argv[1:]
    run = json.loads(run_json)
    result = measure_tool(Path(data_directory), run["dataset"], run["tool"], run["budget"])
    Path(output_path).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
