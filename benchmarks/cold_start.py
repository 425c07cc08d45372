"""Measure the wall time of a new process that loads a model and predicts one record.

Usage: python -m benchmarks.cold_start
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from benchmarks.summary import format_rows
from foretaste import AutoClassifier
from foretaste.cli.demo_data import generate_customers

TARGET_COLUMN = "churned"
LEARNERS_BY_MODEL = {"Linear": ["linear"], "Default": None}
# Templates for `python -c`, by column heading.
SCRIPT_TEMPLATES = {
    "`inference.load_model`, s": (
        "from foretaste.inference import load_model; load_model({path!r}).predict({record!r})"
    ),
    "`foretaste.load`, s": (
        "import foretaste, pandas; foretaste.load({path!r}).predict(pandas.DataFrame([{record!r}]))"
    ),
    "`import numpy`, s": "import numpy",
    "`import lightgbm`, s": "import lightgbm",
}


def time_script(script: str) -> float:
    """Return the wall time in seconds of `python -c script`, including interpreter startup."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], check=True)
    return time.perf_counter() - start_time


def measure_median_seconds(scripts: Mapping[str, str], n_repeats: int) -> dict[str, float]:
    """Return the median wall time of `n_repeats` runs of each script, after one warm-up run."""
    for script in scripts.values():
        time_script(script)  # compiles bytecode and fills the page cache
    durations: dict[str, list[float]] = {name: [] for name in scripts}
    # The scripts alternate, so that a change in system load affects all of them equally.
    for _ in range(n_repeats):
        for name, script in scripts.items():
            durations[name].append(time_script(script))
    return {name: statistics.median(seconds) for name, seconds in durations.items()}


def measure_model(
    table: pl.DataFrame, learners: list[str] | None, n_repeats: int
) -> dict[str, str]:
    """Fit and save a model of `table`, and return its table row of cold-start times."""
    X, y = table.drop(TARGET_COLUMN), table[TARGET_COLUMN]
    model = AutoClassifier(learners=learners, n_jobs=1, verbose=False).fit(X, y)
    # The date is an ISO 8601 string, as in a JSON request.
    record = X.with_columns(pl.col(pl.Date).cast(pl.String)).row(0, named=True)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory) / "model.foretaste"
        model.save(model_path)
        scripts = {
            name: template.format(path=str(model_path), record=record)
            for name, template in SCRIPT_TEMPLATES.items()
        }
        median_seconds = measure_median_seconds(scripts, n_repeats)
    return {
        "Ensemble": ", ".join(model.leaderboard_.query("weight > 0").learner.unique()),
        **{name: f"{seconds:.2f}" for name, seconds in median_seconds.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000, help="number of training rows")
    parser.add_argument("--repeats", type=int, default=7, help="timed processes per measurement")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {args.repeats}")
    customers = generate_customers(args.rows)
    tables = {
        "with date column": customers,
        "without date column": customers.select(pl.exclude(pl.Date)),
    }
    rows = {
        f"{model_name}, {table_name}": measure_model(table, learners, args.repeats)
        for model_name, learners in LEARNERS_BY_MODEL.items()
        for table_name, table in tables.items()
    }
    print(format_rows(rows, "Model"))


if __name__ == "__main__":
    main()
