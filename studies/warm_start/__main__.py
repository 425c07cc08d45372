"""Replicate the warm-start paper's experiment, resuming from the output directory.

Usage: python -m studies.warm_start SHARED
"""

import argparse
from pathlib import Path

import optuna
import pandas as pd

from benchmarks import corpus
from benchmarks.runs import REPOSITORY_ROOT
from benchmarks.summary import format_frame
from foretaste.io.files import read_labeled_table
from foretaste.warmstart import Wins
from studies.warm_start import analysis, experiment, plots, published_results
from studies.warm_start.mini_tasks import create_mini_tasks
from studies.warm_start.tasks import Task, assign_folds, load_uci_tasks

PARTS = ("authors", "logistic", "xgboost", "mini", "metamimic", "tsne")
TSNE_DATASETS = ("cylinder-bands", "breast-cancer", "monks-2", "optical")
N_UCI_FOLDS = 5
N_MINI_TASK_FOLDS = 4
DEFAULT_MULTILABEL_DATASET = "caravan"
N_DEFAULT_LABELS = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        default=REPOSITORY_ROOT / "build/studies/warm-start",
    )
    parser.add_argument("--jobs", type=int, default=1, help="number of parallel processes")
    parser.add_argument("--rows", type=int, default=600, help="maximum rows per UCI task")
    parser.add_argument(
        "--table",
        type=Path,
        help=f"multilabel table for the mini-tasks; default: {DEFAULT_MULTILABEL_DATASET}",
    )
    parser.add_argument("--labels", nargs="+", default=[], help="binary label columns of --table")
    parser.add_argument("--mini-tasks", type=int, default=5, help="maximum mini-tasks per label")
    args = parser.parse_args()
    if args.table and len(args.labels) < N_MINI_TASK_FOLDS:
        parser.error(
            f"--table requires at least {N_MINI_TASK_FOLDS} --labels, one per fold, "
            f"got {len(args.labels)}"
        )
    return args


def load_default_multilabel_table(data_directory: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return a public substitute for the restricted MIMIC data, and its label column names.

    Features are insurance customers' demographics (columns M*). Labels indicate ownership of the
    `N_DEFAULT_LABELS` most frequent policy types (columns A*).
    """
    relative_path = corpus.read_manifest(data_directory).path[DEFAULT_MULTILABEL_DATASET]
    table = pd.read_parquet(data_directory / "datasets" / relative_path)
    has_policy = (table.filter(regex="^A") > 0).add_prefix("has ")
    label_columns = has_policy.sum().nlargest(N_DEFAULT_LABELS).index.tolist()
    return table.filter(regex="^M").join(has_policy[label_columns]), label_columns


def read_multilabel_table(path: Path, label_columns: list[str]) -> pd.DataFrame:
    """Read `path`, and convert each column except `label_columns` to numbers or NaN."""
    table = pd.DataFrame(read_labeled_table(path).to_dict(as_series=False))
    return table.apply(
        lambda column: column if column.name in label_columns else pd.to_numeric(column, "coerce")
    )


def write_report(name: str, title: str, trajectories: pd.DataFrame, directory: Path) -> None:
    """Print the summary table, and save two plots with the prefix `name` in `directory`."""
    trial_counts = tuple(count for count in (10, 30) if count <= trajectories.trial.max())
    summary = analysis.summarize_trajectories(trajectories, trial_counts)
    print(f"{title}:\n\n{format_frame(summary)}")
    plots.plot_adtm(trajectories, title, directory / f"{name}-adtm.png")
    plots.plot_critical_difference(
        trajectories, trial_counts, title, directory / f"{name}-ranks.png"
    )


def run_uci_part(model_name: str, tasks: list[Task], args: argparse.Namespace) -> None:
    trajectories = experiment.run_experiment(
        model_name,
        tasks,
        assign_folds(tasks, N_UCI_FOLDS),
        rank_strategy=Wins(tie_limit=None),
        cache_directory=args.output_directory / f"{model_name}-{args.rows}",
        n_jobs=args.jobs,
    )
    write_report(model_name, f"{model_name} on UCI", trajectories, args.output_directory)
    paper_trajectories = trajectories[trajectories.method.isin(experiment.PAPER_METHODS)]
    summary = analysis.summarize_trajectories(paper_trajectories)
    print(f"Only the paper's four methods:\n\n{format_frame(summary)}")


def run_mini_task_part(args: argparse.Namespace) -> None:
    if args.table:
        table_name, label_columns = args.table.stem, args.labels
        table = read_multilabel_table(args.table, label_columns)
    else:
        table_name = DEFAULT_MULTILABEL_DATASET
        table, label_columns = load_default_multilabel_table(args.data_directory)
    tasks = create_mini_tasks(table, label_columns, args.mini_tasks)
    trajectories = experiment.run_experiment(
        "logistic",
        tasks,
        assign_folds(tasks, N_MINI_TASK_FOLDS),
        rank_strategy=Wins(),
        cache_directory=args.output_directory / f"mini-{table_name}-{args.mini_tasks}",
        n_jobs=args.jobs,
    )
    write_report("mini", "logistic on mini-tasks", trajectories, args.output_directory)


def main() -> None:
    args = parse_arguments()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    args.output_directory.mkdir(parents=True, exist_ok=True)
    uci_tasks = load_uci_tasks(args.data_directory, args.rows)
    for model_name in ("logistic", "xgboost"):
        if "authors" in args.parts:
            trajectories = published_results.load_uci_trajectories(args.data_directory, model_name)
            title = f"The authors' runs, {model_name} on UCI"
            write_report(f"authors-{model_name}", title, trajectories, args.output_directory)
        if model_name in args.parts:
            run_uci_part(model_name, uci_tasks, args)
    if "mini" in args.parts:
        run_mini_task_part(args)
    if "metamimic" in args.parts:
        trajectories = published_results.simulate_metamimic_trajectories(args.data_directory)
        title = "The authors' metaMIMIC scores"
        write_report("metamimic", title, trajectories, args.output_directory)
    if "tsne" in args.parts:
        tsne_tasks = [task for task in uci_tasks if task.name in TSNE_DATASETS]
        plots.plot_tsne(tsne_tasks, args.output_directory / "tsne.png")


if __name__ == "__main__":
    main()
