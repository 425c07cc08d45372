"""Measure the bias of `validation_score_` and the coverage of prediction intervals.

Compares the validation loss with the test loss on real datasets, and with the baseline loss on
random noise. Also counts failed fits and trials.

Usage: python -m benchmarks.validation_bias SHARED
"""

import numpy as np
import pandas as pd

from benchmarks import corpus, runs
from benchmarks.summary import compute_geometric_mean, format_rows
from foretaste import AutoClassifier, AutoRegressor

MIN_ROWS_BY_SIZE_GROUP = {
    "under 300": 0,
    "300 to 3,000": 300,
    "3,000 to 30,000": 3_000,
    "over 30,000": 30_000,
}
NOISE_SHAPES = ((60, 10), (200, 20), (100, 2_000), (2_000, 20))


def summarize_validation_bias(results: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Return statistics of validation loss / test loss, by dataset size."""
    loss_ratios = results.shown_loss / results.loss
    bin_edges = [*MIN_ROWS_BY_SIZE_GROUP.values(), np.inf]
    size_groups = pd.cut(results.rows, bin_edges, right=False, labels=list(MIN_ROWS_BY_SIZE_GROUP))
    groups = [*loss_ratios.groupby(size_groups, observed=True), ("all", loss_ratios)]
    return {
        size_group: {
            "Datasets": len(ratios),
            "Validation / test loss, median": f"{ratios.median():.3f}",
            "Geometric mean": f"{compute_geometric_mean(ratios[ratios > 0]):.3f}",
            "Validation loss is lower": f"{(ratios < 1).mean():.0%}",
        }
        for size_group, ratios in groups
    }


def measure_bias_on_noise(n_repeats: int) -> dict[str, dict[str, str]]:
    """Return mean loss ratios to the baseline, by shape, for a target independent of `X`.

    No model has a lower expected loss than the baseline, so a ratio below 1 is optimistic bias.
    """
    rows = {}
    for n_rows, n_columns in NOISE_SHAPES:
        validation_ratios, best_trial_ratios = [], []
        for seed in range(n_repeats):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)
            model = AutoRegressor().fit(X, y) if seed % 2 else AutoClassifier().fit(X, y > 0)
            validation_ratios.append(model.validation_score_ / model.baseline_score_)
            best_trial_ratios.append(model.leaderboard_.score[0] / model.baseline_score_)
        rows[f"{n_rows:,} x {n_columns:,}"] = {
            "Validation / baseline loss": f"{np.mean(validation_ratios):.3f}",
            "Best trial / baseline loss": f"{np.mean(best_trial_ratios):.3f}",
        }
    return rows


def main() -> None:
    parser = runs.create_parser(
        __doc__, default_suite="all", results_file_name="validation_bias.jsonl"
    )
    parser.add_argument("--budget", type=float, help="time_budget in seconds; default: None")
    parser.add_argument("--noise-repeats", type=int, default=10, help="fits per noise shape")
    args = parser.parse_args()
    dataset_names = corpus.list_datasets(args.data_directory, args.suite)
    planned_runs = [runs.Run(name, "foretaste", args.budget) for name in dataset_names]
    runs.execute_pending_runs(planned_runs, args.data_directory, args.results, args.jobs, args.redo)
    results = runs.read_successful_results(args.results, planned_runs)
    print(
        f"{len(results)} of {len(planned_runs)} datasets fitted, "
        f"with {results.failed_trials.sum()} failed trials.\n"
        f"Fit time: median {results.seconds.median():.1f} s, "
        f"maximum {results.seconds.max():.1f} s.\n"
    )
    print(format_rows(summarize_validation_bias(results), "Rows"))
    if "coverage" in results:  # only regression runs have this field
        coverages = results.coverage.dropna()
        lower, upper = coverages.quantile([0.1, 0.9])
        print(
            f"Coverage of 90% intervals on {len(coverages)} datasets: mean {coverages.mean():.1%}, "
            f"10th to 90th percentile {lower:.1%} to {upper:.1%}.\n"
        )
    if args.noise_repeats:
        print(format_rows(measure_bias_on_noise(args.noise_repeats), "Noise dataset"))


if __name__ == "__main__":
    main()
