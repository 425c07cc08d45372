"""Summary tables of the paper's two metrics: time reduction and relative accuracy."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from benchmarks.summary import compute_geometric_mean
from studies.substrat.arms import (
    AUTO_ARM,
    AUTO_CONTROL_ARM,
    PARAMETER_GRIDS,
    REFERENCE_ARM,
    SHAPE_BY_DATASET,
)

METRICS = ["seconds", "accuracy", "balanced_accuracy", "loss"]
MIN_LARGE_DATASET_ROWS = 30_000


def compute_metric_ratios(
    records: Iterable[dict], reference_arm: str = REFERENCE_ARM
) -> pd.DataFrame:
    """Divide each run's `METRICS` by those of `reference_arm` for the same tool and dataset.

    Adds the columns `shape` and `time_reduction`. The scores and `time_reduction` are NaN if
    either run produced no model.
    """
    runs = pd.DataFrame(records).reindex(columns=["tool", "dataset", "arm", *METRICS])
    runs = runs.set_index(["tool", "dataset"])
    reference_metrics = runs[runs.arm == reference_arm][METRICS].reindex(runs.index)
    runs[METRICS] = runs[METRICS].to_numpy() / reference_metrics.to_numpy()
    ratios = runs[runs.arm != reference_arm].reset_index()
    return ratios.assign(
        shape=ratios.dataset.map(SHAPE_BY_DATASET),
        time_reduction=(1 - ratios.seconds).where(ratios.loss.notna()),
    )


def summarize_ratios(ratios: pd.DataFrame, group_columns: list[str]) -> pd.DataFrame:
    """Return the formatted means of `compute_metric_ratios` output, by `group_columns`."""
    rows = {
        ", ".join(key): {
            "Runs": f"{group.loss.count()} of {len(group)}",
            "Time reduction": f"{group.time_reduction.mean():.1%}",
            "Relative accuracy": f"{group.accuracy.mean():.2%}",
            "Relative balanced accuracy": f"{group.balanced_accuracy.mean():.2%}",
            "Loss ratio": f"{compute_geometric_mean(group.loss):.3f}",
        }
        for key, group in ratios.groupby(group_columns, sort=False)
    }
    return pd.DataFrame(rows).T.rename_axis(", ".join(group_columns).capitalize())


def compute_harmonic_mean(time_reduction: pd.Series, relative_accuracy: pd.Series) -> pd.Series:
    """Return the elementwise harmonic mean, with a negative `time_reduction` clipped to 0."""
    time_reduction = np.maximum(time_reduction, 0)
    return 2 * time_reduction * relative_accuracy / (time_reduction + relative_accuracy)


def find_best_parameters(ratios: pd.DataFrame) -> pd.DataFrame:
    """Return, by dataset shape, each grid's best value and its range of harmonic means."""
    harmonic_means = compute_harmonic_mean(ratios.time_reduction, ratios.accuracy)
    arm_scores = harmonic_means.groupby([ratios["shape"], ratios.arm]).mean()
    rows: dict[str, dict[str, str]] = {}
    for shape in ratios["shape"].unique():
        rows[shape] = {}
        for parameter, grid in PARAMETER_GRIDS.items():
            scores = arm_scores[shape].reindex(list(grid))
            if scores.notna().any():
                best_value = scores.idxmax().removeprefix(parameter)
                rows[shape][parameter] = f"{best_value} ({scores.min():.3f} to {scores.max():.3f})"
    return pd.DataFrame(rows).T.rename_axis("Shape")


def compare_at_equal_time(records: Iterable[dict], dataset_names: Iterable[str]) -> pd.DataFrame:
    """Return the loss of `AUTO_ARM` / the loss of `AUTO_CONTROL_ARM`, by tool and dataset."""
    ratios = compute_metric_ratios(records, reference_arm=AUTO_CONTROL_ARM)
    table = ratios[ratios.arm == AUTO_ARM].pivot(index="tool", columns="dataset", values="loss")
    table = table.reindex(columns=dataset_names)
    table["Geometric mean"] = table.apply(compute_geometric_mean, axis=1)
    return table.map("{:.3f}".format).where(table.notna(), "-").rename_axis("Tool")
