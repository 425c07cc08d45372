"""The tables and plot of `benchmarks.peers`.

Ratios are foretaste / peer, and are averaged with the geometric mean.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.comparisons import COMPARISONS, FORETASTE_BUDGETS, Comparison
from benchmarks.runs import Results, Run, format_failure
from benchmarks.summary import compute_geometric_mean, format_frame, get_max_fit_seconds

DISPLAY_NAMES = {
    "foretaste": "foretaste",
    "flaml": "FLAML",
    "autogluon": "AutoGluon",
    "autogluon-best": "AutoGluon, best",
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
}
# The (tool, budget) pair of each column of the per-dataset tables.
TABLE_COLUMNS = (
    *(("foretaste", budget) for budget in FORETASTE_BUDGETS),
    ("flaml", 60),
    ("autogluon", 60),
)
MIN_LARGE_DATASET_ROWS = 100_000
_LABEL_OFFSETS = {"autogluon": (-40, -4), "flaml": (16, 8), "foretaste": (0, -14)}  # in points


def print_report(results: Results, dataset_names: list[str]) -> None:
    """Print the comparisons, per-dataset losses, peak memory, failures and budget overruns."""
    rows = [_summarize_comparison(results, dataset_names, comparison) for comparison in COMPARISONS]
    print(format_frame(pd.DataFrame(filter(None, rows)).set_index("Peer")))
    print("Test loss (fit time in seconds):\n")
    print(format_frame(_build_loss_table(results, dataset_names)))
    print("Peak MB on large datasets (fraction of the fit time spent in learners):\n")
    print(format_frame(_build_memory_table(results, dataset_names)))
    for run, result in results.items():
        if run.dataset not in dataset_names:
            continue
        if "loss" not in result:
            print(format_failure(run, result))
        elif (
            run.tool == "foretaste"
            and run.budget
            and result["seconds"] > get_max_fit_seconds(run.budget)
        ):
            print(f"{run} exceeded its budget by more than the tolerance: {result['seconds']} s")


def _tabulate_field(results: Results, dataset_names: list[str], field: str) -> pd.DataFrame:
    """Return `field` with one row per dataset and one column per member of `TABLE_COLUMNS`."""
    columns = {
        f"{DISPLAY_NAMES[tool]}, {budget:g} s": [
            results.get(Run(name, tool, budget), {}).get(field) for name in dataset_names
        ]
        for tool, budget in TABLE_COLUMNS
    }
    return pd.DataFrame(columns, pd.Index(dataset_names, name="Dataset"), dtype=float)


def _build_loss_table(results: Results, dataset_names: list[str]) -> pd.DataFrame:
    losses = _tabulate_field(results, dataset_names, "loss")
    fit_seconds = _tabulate_field(results, dataset_names, "seconds")
    table = losses.map("{:.5g}".format) + fit_seconds.map(" ({:.0f})".format)
    return table.where(losses.notna(), "-")


def _build_memory_table(results: Results, dataset_names: list[str]) -> pd.DataFrame:
    row_counts = _tabulate_field(results, dataset_names, "rows").max(axis=1)
    large_datasets = list(row_counts.index[row_counts >= MIN_LARGE_DATASET_ROWS])
    learner_seconds, fit_seconds, initial_megabytes, peak_megabytes = (
        _tabulate_field(results, large_datasets, field)
        for field in ("learner_seconds", "seconds", "at_rest_mb", "peak_mb")
    )
    learner_fractions = (learner_seconds / fit_seconds).dropna(axis=1)
    peak_megabytes.insert(0, "foretaste before the fit", initial_megabytes.iloc[:, 0])
    table = peak_megabytes.map("{:,.0f}".format)
    return table + learner_fractions.map(" ({:.0%})".format).reindex_like(table).fillna("")


def _summarize_comparison(
    results: Results, dataset_names: list[str], comparison: Comparison
) -> dict[str, str] | None:
    """Return a table row over the datasets where both tools succeeded, or None without any."""
    result_pairs = {}
    for name in comparison.filter_datasets(dataset_names):
        run = comparison.get_foretaste_run(name, results)
        if run and "loss" in results.get(run, {}):
            result_pairs[name] = (results[run], results[comparison.get_peer_run(name)])
    if not result_pairs:
        return None
    foretaste_results, peer_results = (
        pd.DataFrame(records, list(result_pairs))
        for records in zip(*result_pairs.values(), strict=True)
    )
    loss_ratios = foretaste_results.loss / peer_results.loss
    predict_time_ratios = foretaste_results.predict_seconds / peer_results.predict_seconds
    rng = np.random.default_rng(0)
    bootstrap_samples = rng.choice(np.log(loss_ratios), (10_000, len(loss_ratios)))
    lower, upper = np.exp(np.quantile(bootstrap_samples.mean(axis=1), [0.025, 0.975]))
    mean_ratio = compute_geometric_mean(loss_ratios)
    return {
        "Peer": DISPLAY_NAMES[comparison.peer],
        "Peer seconds": f"{compute_geometric_mean(peer_results.seconds):.3g}",
        "foretaste seconds": f"{compute_geometric_mean(foretaste_results.seconds):.3g}",
        "Loss ratio (95% interval)": f"{mean_ratio:.3f} ({lower:.2f} to {upper:.2f})",
        "Median": f"{loss_ratios.median():.3f}",
        "Wins": f"{(loss_ratios < 1).sum()} of {len(loss_ratios)}",
        "Worst": f"{loss_ratios.idxmax()}, {loss_ratios.max():.2f}",
        "Prediction time ratio": f"{compute_geometric_mean(predict_time_ratios):.2f}",
    }


def _compute_relative_losses(results: Results, dataset_names: list[str]) -> pd.DataFrame:
    """Return the records to plot, with the added column `relative_loss`.

    Each loss is divided by the geometric mean of FLAML's and AutoGluon's on the same dataset.
    """
    runs = (
        Run(name, tool, budget)
        for name in dataset_names
        for tool, budget in (*TABLE_COLUMNS, ("lightgbm", None))
    )
    records = pd.DataFrame(results[run] for run in runs if "loss" in results.get(run, {}))
    automl_records = records[records.tool.isin(["flaml", "autogluon"])]
    reference_records = automl_records if len(automl_records) else records
    reference_losses = reference_records.groupby("dataset").loss.agg(compute_geometric_mean)
    return records.assign(relative_loss=records.loss / records.dataset.map(reference_losses))


def plot_loss_against_time(
    results: Results, dataset_names: list[str], suite: str, output_path: Path
) -> None:
    """Save a plot of relative test loss against fit time, with one line per tool."""
    records = _compute_relative_losses(results, dataset_names)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    subplots = figure.subplots(1, 2, sharex=True)
    aggregations = {"Geometric mean": compute_geometric_mean, "Median": "median"}
    for axes, (title, aggregation) in zip(subplots, aggregations.items(), strict=True):
        for tool, tool_records in records.groupby("tool"):
            points = tool_records.groupby("budget", dropna=False).agg(
                {"seconds": compute_geometric_mean, "relative_loss": aggregation}
            )
            color = "#c2410c" if tool == "foretaste" else "#475569"
            axes.plot(points.seconds, points.relative_loss, "o-", color=color)
            axes.annotate(
                DISPLAY_NAMES[tool],
                tuple(points.iloc[-1]),
                xytext=_LABEL_OFFSETS.get(tool, (0, 10)),
                textcoords="offset points",
                ha="center",
                color=color,
            )
        axes.set(title=title, xscale="log", xlabel="Fit time in seconds, one thread")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes.margins(0.15)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    subplots[0].set_ylabel("Relative test loss (lower is better)")
    figure.suptitle(f"The {records.dataset.nunique()} datasets of the {suite} suite")
    figure.savefig(output_path, dpi=130)
    print(f"Plot: {output_path}")
