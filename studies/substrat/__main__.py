"""Replicate the SubStrat paper's experiment, resuming from the results file.

Usage: python -m studies.substrat SHARED
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from benchmarks import corpus
from benchmarks.summary import format_frame
from foretaste.substrat.environments import TOOL_REQUIREMENTS
from studies.substrat import analysis, arms
from studies.substrat.experiment import Run, ensure_result, read_results

PARTS = ("tools", "methods", "measures", "grid")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--tools",
        nargs="+",
        choices=TOOL_REQUIREMENTS,
        default=list(TOOL_REQUIREMENTS),
        help="the AutoML tools of the tools part",
    )
    parser.add_argument(
        "--ablation-tool",
        choices=TOOL_REQUIREMENTS,
        default="flaml",
        help="the AutoML tool of the methods, measures and grid parts",
    )
    parser.add_argument("--arms", nargs="+", choices=arms.ARMS, default=arms.ARMS, metavar="ARM")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.jsonl"))
    parser.add_argument("--report-only", action="store_true", help="print only the stored results")
    return parser.parse_args()


def plan_runs(part: str, args: argparse.Namespace) -> list[Run]:
    """Return the runs of `part` that `args` selects, always including the reference arm."""

    def list_runs(tool: str, arm_names: Iterable[str], dataset_names: Iterable[str]) -> list[Run]:
        selected_arms = [arms.REFERENCE_ARM, *(name for name in arm_names if name in args.arms)]
        return [
            Run(tool, dataset_name, arm_name)
            for dataset_name in dataset_names
            for arm_name in dict.fromkeys(selected_arms)
        ]

    if part == "tools":
        runs = []
        for tool in args.tools:
            # auto-sklearn has 5 times the reference budget, so it runs on fewer datasets.
            is_slow = tool == "auto-sklearn"
            dataset_names = arms.ONE_DATASET_PER_SHAPE if is_slow else arms.SHAPE_BY_DATASET
            runs += list_runs(tool, arms.TOOL_ARMS, dataset_names)
        return runs
    arms_by_part = {
        "methods": arms.METHOD_ARMS,
        "measures": arms.MEASURE_ARMS,
        "grid": arms.GRID_ARMS,
    }
    return list_runs(args.ablation_tool, arms_by_part[part], arms.ONE_DATASET_PER_SHAPE)


def print_report(part: str, records: list[dict], data_directory: Path) -> None:
    """Print the tables of `part`, then the runs that failed or were retried."""
    ratios = analysis.compute_metric_ratios(records)
    if part == "grid":
        tables = [analysis.find_best_parameters(ratios)]
    else:
        tables = [analysis.summarize_ratios(ratios, ["arm"])]
    if part == "tools":
        is_main_arm = ratios.arm.isin([arms.PAPER_ARM, arms.AUTO_ARM])
        main_ratios = ratios[is_main_arm].sort_values("arm", kind="stable")
        for column in ("tool", "shape"):
            tables.append(analysis.summarize_ratios(main_ratios, ["arm", column]))
        row_counts = corpus.read_manifest(data_directory).rows[list(arms.SHAPE_BY_DATASET)]
        large_datasets = row_counts.index[row_counts >= analysis.MIN_LARGE_DATASET_ROWS]
        tables.append(analysis.compare_at_equal_time(records, large_datasets))
    print(f"By {part}:\n", *map(format_frame, tables), sep="\n")
    for record in records:
        run_label = f"{record['tool']} on {record['dataset']}, {record['arm']}"
        if "error" in record:
            print(f"{run_label}: {record['error']}")
        elif record["attempts"] > 1:
            print(f"{run_label}: retried with a larger budget")


def main() -> None:
    args = parse_arguments()
    for part in args.parts:
        runs = plan_runs(part, args)
        if not args.report_only:
            for run in runs:
                ensure_result(run, args.data_directory, args.results)
        results = read_results(args.results)
        records = [results[run] for run in runs if run in results]
        if any(record["arm"] != arms.REFERENCE_ARM for record in records):
            print_report(part, records, args.data_directory)
        print(f"{part}: {len(records)} of {len(runs)} runs completed.")


if __name__ == "__main__":
    main()
