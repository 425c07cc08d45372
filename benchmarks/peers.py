"""Compare foretaste's test loss and fit time with FLAML, AutoGluon, CatBoost and LightGBM.

Usage: python -m benchmarks.peers SHARED
"""

from collections.abc import Iterable
from pathlib import Path

from benchmarks import corpus, peer_report, runs
from benchmarks.comparisons import COMPARISONS
from benchmarks.tools import TOOLS


def main() -> None:
    parser = runs.create_parser(__doc__, default_suite="tune", results_file_name="peers.jsonl")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument(
        "--budgets", type=float, nargs="+", help="run foretaste only with these budgets, in seconds"
    )
    parser.add_argument("--plot", type=Path, help="output path; default: docs/images/SUITE.png")
    parser.add_argument("--report-only", action="store_true", help="print only the stored results")
    args = parser.parse_args()
    dataset_names = corpus.list_datasets(args.data_directory, args.suite)
    cases = [
        (comparison, name)
        for comparison in COMPARISONS
        for name in comparison.filter_datasets(dataset_names)
    ]

    def update_results(planned_runs: Iterable[runs.Run]) -> runs.Results:
        selected_runs = [run for run in dict.fromkeys(planned_runs) if run.tool in args.tools]
        if not args.report_only:
            runs.execute_pending_runs(
                selected_runs, args.data_directory, args.results, args.jobs, args.redo
            )
        return runs.read_results(args.results)

    # The peers run first, because foretaste's budget can depend on a peer's fit time.
    results = update_results(comparison.get_peer_run(name) for comparison, name in cases)
    foretaste_runs = [comparison.get_foretaste_run(name, results) for comparison, name in cases]
    results = update_results(
        run for run in foretaste_runs if run and (not args.budgets or run.budget in args.budgets)
    )
    peer_report.print_report(results, dataset_names)
    plot_path = args.plot or runs.REPOSITORY_ROOT / "docs/images" / f"{args.suite}.png"
    peer_report.plot_loss_against_time(results, dataset_names, args.suite, plot_path)


if __name__ == "__main__":
    main()
