"""Measure the time and peak memory of `foretaste fit` and `foretaste predict` by dataset size.

Usage: python -m benchmarks.scale.growth

Unrecognized options are passed to `foretaste fit`.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from sklearn.metrics import log_loss

from benchmarks.runs import REPOSITORY_ROOT
from benchmarks.summary import format_rows
from benchmarks.synthetic import generate_orders, write_orders
from foretaste import load

DEFAULT_SHAPES = (*((10**power, 10) for power in range(4, 9)), (100_000, 100), (100_000, 1_000))
N_TEST_ROWS = 200_000  # for 10 columns; proportionally fewer for wider tables
POLL_INTERVAL_SECONDS = 0.02


def measure_command(*arguments: object) -> tuple[dict, dict[str, str]]:
    """Run `foretaste` with `arguments`. Return its JSON output, and its time and peak RSS."""
    command = [sys.executable, "-m", "foretaste", *map(str, arguments), "--json", "--force"]
    peak_bytes = 0
    start_time = time.perf_counter()
    with tempfile.TemporaryFile() as stdout_file:
        process = psutil.Popen(command, stdout=stdout_file)
        # RSS is polled, because a child's ru_maxrss starts from the peak of this process.
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process_tree = [process, *process.children(recursive=True)]
                rss_bytes = sum(member.memory_info().rss for member in process_tree)
                peak_bytes = max(peak_bytes, rss_bytes)
            time.sleep(POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            raise SystemExit(f"{command} exited with status {process.returncode}.")
        stdout_file.seek(0)
        output = json.load(stdout_file)
    return output, {"Seconds": f"{seconds:.0f}", "Peak MB": f"{peak_bytes / 1e6:,.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output-directory",
        type=Path,
        default=REPOSITORY_ROOT / "build/scale",
        help="directory for the generated datasets, the model and the predictions",
    )
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("ROWS", "COLUMNS"))
    parser.add_argument(
        "--predict",
        type=int,
        nargs="+",
        default=[],
        metavar="ROWS",
        help="row counts to predict with the last fitted model",
    )
    args, fit_options = parser.parse_known_args()
    model_path = args.output_directory / "model.foretaste"
    fit_rows = {}
    for n_rows, n_columns in args.shape or DEFAULT_SHAPES:
        dataset_directory = write_orders(args.output_directory, n_rows, n_columns)
        fit_output, resource_usage = measure_command(
            "fit", dataset_directory, "--target=y", f"--out={model_path}", *fit_options
        )
        test_table = generate_orders(N_TEST_ROWS * 10 // n_columns, n_columns)
        test_loss = log_loss(test_table["y"], load(model_path).predict_proba(test_table))
        dataset_bytes = sum(path.stat().st_size for path in dataset_directory.iterdir())
        fit_rows[f"{n_rows:,} x {n_columns:,}"] = {
            "MB on disk": f"{dataset_bytes / 1e6:,.0f}",
            "Rows used": f"{fit_output['rows']:,}",
            **resource_usage,
            "Test loss": f"{test_loss:.4f}",
        }
    print(format_rows(fit_rows, "Fit"), flush=True)

    predictions_path = args.output_directory / "predictions.parquet"
    predict_rows = {}
    for n_rows in args.predict:
        dataset_directory = write_orders(args.output_directory, n_rows, n_columns)
        _, predict_rows[f"{n_rows:,}"] = measure_command(
            "predict", model_path, dataset_directory, f"--out={predictions_path}"
        )
    if predict_rows:
        print(format_rows(predict_rows, "Predicted rows"))


if __name__ == "__main__":
    main()
