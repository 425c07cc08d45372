"""Compare test losses on two cores: with one core for 1.8 times as long, and with the peers.

Usage: python -m benchmarks.scale.peers SHARED
"""

import pandas as pd

from benchmarks import corpus, runs
from benchmarks.runs import Run
from benchmarks.summary import compute_geometric_mean, format_rows

BUDGET_SECONDS, PEER_BUDGET_SECONDS, N_THREADS = 5.0, 30.0, 2
PEER_DATASET_STRIDE = 3  # the peers run on every third dataset
# Label -> (tool, budget, threads)
REFERENCES = {
    "foretaste, one core, 9 s": ("foretaste", 1.8 * BUDGET_SECONDS, 1),
    "FLAML, two cores, 30 s": ("flaml", PEER_BUDGET_SECONDS, N_THREADS),
    "AutoGluon, two cores, 30 s": ("autogluon", PEER_BUDGET_SECONDS, N_THREADS),
}


def main() -> None:
    args = runs.create_parser(__doc__, "tune", "two_cores.jsonl").parse_args()
    names = corpus.list_datasets(args.data_directory, args.suite)

    def measure_runs(
        dataset_names: list[str], tool: str, budget: float, n_threads: int
    ) -> pd.DataFrame:
        planned_runs = [Run(name, tool, budget, n_threads) for name in dataset_names]
        n_jobs = max(args.jobs // n_threads, 1)
        runs.execute_pending_runs(
            planned_runs, args.data_directory, args.results, n_jobs, args.redo
        )
        return runs.read_successful_results(args.results, planned_runs).set_index("dataset")

    results, rows = measure_runs(names, "foretaste", BUDGET_SECONDS, N_THREADS), {}
    for label, (tool, *options) in REFERENCES.items():
        stride = 1 if tool == "foretaste" else PEER_DATASET_STRIDE
        reference = measure_runs(names[::stride], tool, *options)
        loss_ratios = (results.loss / reference.loss).dropna()
        memory_ratios = (results.peak_mb / reference.peak_mb).dropna()
        rows[label] = {
            "Seconds taken": f"{compute_geometric_mean(reference.seconds):.1f}",
            "Loss ratio": f"{compute_geometric_mean(loss_ratios):.3f}",
            "Median": f"{loss_ratios.median():.3f}",
            "Wins": f"{(loss_ratios < 1).sum()} of {len(loss_ratios)}",
            "Worst": f"{loss_ratios.idxmax()}, {loss_ratios.max():.2f}",
            "Peak memory ratio": f"{compute_geometric_mean(memory_ratios):.2f}",
            "Maximum peak memory ratio": f"{memory_ratios.max():.2f}",
        }
    print(format_rows(rows, "Reference"))
    print(f"The longest two-core fit of foretaste took {results.seconds.max():.2f} s.")


if __name__ == "__main__":
    main()
