"""Check that `fit` returns within `time_budget` on synthetic datasets of extreme shapes.

Usage: python -m benchmarks.deadlines
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.summary import format_rows, get_max_fit_seconds
from benchmarks.synthetic import (
    generate_categorical_data,
    generate_numeric_data,
    generate_sparse_data,
)
from foretaste import AutoClassifier, AutoRegressor, ForetasteWarning

DATASET_GENERATORS: dict[str, Callable[[np.random.Generator], tuple]] = {
    "200,000 x 50": partial(generate_numeric_data, n_rows=200_000, n_columns=50, n_classes=2),
    "5,000,000 x 10, regression": partial(
        generate_numeric_data, n_rows=5_000_000, n_columns=10, n_classes=0
    ),
    "200 x 20,000": partial(generate_numeric_data, n_rows=200, n_columns=20_000, n_classes=2),
    "20,000 x 2,000": partial(generate_numeric_data, n_rows=20_000, n_columns=2_000, n_classes=2),
    "30,000 x 30, 300 classes": partial(
        generate_numeric_data, n_rows=30_000, n_columns=30, n_classes=300
    ),
    "500,000 x 8 strings, cardinality 100,000": partial(
        generate_categorical_data, n_rows=500_000, n_columns=8, cardinality=100_000
    ),
    "2,000 x 1,000 strings": partial(
        generate_categorical_data, n_rows=2_000, n_columns=1_000, cardinality=10
    ),
    "50,000 x 100,000, sparse": partial(generate_sparse_data, n_rows=50_000, n_columns=100_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--budgets", type=float, nargs="+", default=[0.3, 1, 5], help="time budgets in seconds"
    )
    parser.add_argument("--jobs", type=int, default=1, help="n_jobs of each fit")
    parser.add_argument("--learners", nargs="+", help="default: the estimator's default learners")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ForetasteWarning)
    rows: dict[str, dict[str, str]] = {}
    n_overruns = 0
    for name, generate_data in DATASET_GENERATORS.items():
        X, y = generate_data(np.random.default_rng(0))
        estimator_class = AutoRegressor if y.dtype.kind == "f" else AutoClassifier
        rows[name] = {}
        for budget in args.budgets:
            start_time = time.perf_counter()
            model = estimator_class(budget, learners=args.learners, n_jobs=args.jobs).fit(X, y)
            fit_seconds = time.perf_counter() - start_time
            n_overruns += fit_seconds > get_max_fit_seconds(budget)
            loss_ratio = model.validation_score_ / model.baseline_score_
            rows[name][f"{budget:g} s"] = f"{fit_seconds:.2f} s ({loss_ratio:.2f})"
    print("Fit time (validation loss / baseline loss):\n")
    print(format_rows(rows, "Dataset"))
    if n_overruns:
        raise SystemExit(f"{n_overruns} fits exceeded time_budget by more than the tolerance.")


if __name__ == "__main__":
    main()
