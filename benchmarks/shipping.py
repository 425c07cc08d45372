"""Measure the HTML report's run time and the ONNX export's size and error on real datasets.

Usage: python -m benchmarks.shipping SHARED
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from benchmarks import corpus
from benchmarks.runs import REPOSITORY_ROOT
from benchmarks.summary import format_rows
from benchmarks.tools import get_predict_function
from foretaste import AutoClassifier, AutoRegressor

PARTS = ("report", "export")
N_EXPORT_DATASETS = 10
REPORT_DATASETS = ("adult", "letter", "nycflights13-arr-delay", "tox-171")
N_REPORT_ROWS = 100_000


def fit_model(
    dataset: corpus.SplitDataset, budget: float | None = None
) -> AutoClassifier | AutoRegressor:
    estimator_class = AutoRegressor if dataset.is_regression else AutoClassifier
    return estimator_class(budget, n_jobs=1).fit(dataset.X_train, dataset.y_train)


def convert_to_onnx_input(column: pd.Series, onnx_type: str) -> np.ndarray:
    """Return `column` with shape (n_rows, 1). Missing values become "" or NaN."""
    if onnx_type == "tensor(string)":
        return column.astype(object).fillna("").astype(str).to_numpy(object)[:, None]
    return column.to_numpy(np.float64, na_value=np.nan)[:, None]


def measure_export(dataset: corpus.SplitDataset, output_path: Path) -> dict[str, str]:
    """Export a default model and compare ONNX Runtime's test predictions with the estimator's."""
    model = fit_model(dataset)
    model.to_onnx(output_path)
    session = onnxruntime.InferenceSession(output_path)
    input_feed = {
        node.name: convert_to_onnx_input(dataset.X_test[node.name], node.type)
        for node in session.get_inputs()
    }
    expected = get_predict_function(model, dataset)(dataset.X_test)
    actual = session.run(None, input_feed)[-1]
    relative_error = np.abs(actual - expected).max() / np.abs(expected).max()
    return {
        "Ensemble": ", ".join(model.leaderboard_.query("weight > 0").learner.unique()),
        "File size": f"{output_path.stat().st_size / 1e6:.1f} MB",
        "Maximum relative error": f"{relative_error:.0e}",
    }


def measure_report(dataset: corpus.SplitDataset, output_path: Path) -> dict[str, str]:
    """Time `report` on the test rows, tiled to `N_REPORT_ROWS` if there are under 100 columns."""
    model = fit_model(dataset, budget=5)
    n_test_rows, n_columns = dataset.X_test.shape
    rows = np.arange(N_REPORT_ROWS if n_columns < 100 else n_test_rows) % n_test_rows
    X, y = dataset.X_test.iloc[rows], dataset.y_test[rows]
    start_time = time.perf_counter()
    model.report(output_path, X, y)
    seconds = time.perf_counter() - start_time
    return {"Shape": f"{len(X):,} x {n_columns:,}", "Seconds": f"{seconds:.1f}"}


def load_export_datasets(data_directory: Path) -> list[corpus.SplitDataset]:
    """Return the first `N_EXPORT_DATASETS` medium datasets with strings and missing values."""
    names = corpus.list_datasets(data_directory, "medium")
    datasets = (corpus.load_dataset(data_directory, name) for name in names)
    matching_datasets = (
        dataset
        for dataset in datasets
        if dataset.X_train.select_dtypes("str").size and dataset.X_train.isna().any(axis=None)
    )
    return list(islice(matching_datasets, N_EXPORT_DATASETS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument(
        "--out", dest="output_directory", type=Path, default=REPOSITORY_ROOT / "build/shipping"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    args.output_directory.mkdir(parents=True, exist_ok=True)
    if "report" in args.parts:
        rows = {}
        for name in REPORT_DATASETS:
            dataset = corpus.load_dataset(args.data_directory, name)
            rows[name] = measure_report(dataset, args.output_directory / f"{name}.html")
        print(format_rows(rows, "Dataset"), flush=True)
    if "export" in args.parts:
        rows = {
            dataset.name: measure_export(dataset, args.output_directory / f"{dataset.name}.onnx")
            for dataset in load_export_datasets(args.data_directory)
        }
        print(format_rows(rows, "Dataset"))


if __name__ == "__main__":
    main()
