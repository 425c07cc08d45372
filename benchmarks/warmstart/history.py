"""Compare fits with and without a `history` that was recorded on the other half of the dataset.

Usage: python -m benchmarks.warmstart.history SHARED
"""

import argparse
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import corpus
from benchmarks.summary import compute_geometric_mean, format_frame
from benchmarks.tools import PredictFunction, get_predict_function
from foretaste import AutoClassifier, AutoRegressor
from foretaste.warmstart import MetaBase

WARM_BUDGET_DIVISOR = 3


def compare_warm_and_cold_fits(
    dataset: corpus.SplitDataset, budget: float | None
) -> dict[str, float]:
    """Return the cold fit's seconds, and the warm / cold ratios of fit time and test loss.

    The cold fit has `budget` seconds, and the warm fit `budget / WARM_BUDGET_DIVISOR`.
    """
    metabase = MetaBase.bundled().without([dataset.family])
    estimator_class = AutoRegressor if dataset.is_regression else AutoClassifier
    # Rows alternate within each class, so both halves contain every class with at least 2 rows.
    strata = np.zeros_like(dataset.y_train) if dataset.is_regression else dataset.y_train
    is_history_row = pd.Series(strata).groupby(strata).cumcount().to_numpy() % 2 == 1

    def time_fit(
        row_mask: np.ndarray, time_budget: float | None, history: str | None
    ) -> tuple[float, PredictFunction]:
        model = estimator_class(time_budget, history=history, metabase=metabase, n_jobs=1)
        start_time = time.perf_counter()
        model.fit(dataset.X_train[row_mask], dataset.y_train[row_mask])
        return time.perf_counter() - start_time, get_predict_function(model, dataset)

    warm_budget = budget and budget / WARM_BUDGET_DIVISOR
    with tempfile.TemporaryDirectory() as history_directory:
        time_fit(is_history_row, budget, history_directory)
        cold_seconds, predict_cold = time_fit(~is_history_row, budget, None)
        warm_seconds, predict_warm = time_fit(~is_history_row, warm_budget, history_directory)
    cold_loss = dataset.compute_test_loss(predict_cold(dataset.X_test))
    warm_loss = dataset.compute_test_loss(predict_warm(dataset.X_test))
    return {
        "Cold seconds": cold_seconds,
        "Time ratio": warm_seconds / cold_seconds,
        "Loss ratio": warm_loss / cold_loss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--suite", default="tune", help="a suite, a collection, or all")
    parser.add_argument(
        "--budget", type=float, help="time_budget of the cold fit in seconds; default: None"
    )
    args = parser.parse_args()
    rows = {}
    for name in corpus.list_datasets(args.data_directory, args.suite):
        dataset = corpus.load_dataset(args.data_directory, name)
        rows[name] = compare_warm_and_cold_fits(dataset, args.budget)
    table = pd.DataFrame(rows).T
    averages = {"Geometric mean": table.apply(compute_geometric_mean), "Median": table.median()}
    table = pd.concat([table, pd.DataFrame(averages).T])
    print(format_frame(table.map("{:.3f}".format).rename_axis("Dataset")))


if __name__ == "__main__":
    main()
