"""Average distance to the maximum (ADTM) and significance tests of optimization trajectories.

A trajectory frame has one row per task, method and trial. Its `best_score` is the cumulative
maximum of the score.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

SIGNIFICANCE_LEVEL = 0.05


def add_normalized_distances(trajectories: pd.DataFrame) -> pd.DataFrame:
    """Add the column `distance`: the task's maximum minus `best_score`, scaled to [0, 1].

    As in the paper, the scale is the task's range over all methods and trials. Tasks with a
    constant score are dropped.
    """
    scores_by_task = trajectories.groupby("task").best_score
    max_scores, min_scores = scores_by_task.transform("max"), scores_by_task.transform("min")
    distances = (max_scores - trajectories.best_score) / (max_scores - min_scores)
    return trajectories.assign(distance=distances).dropna()


def get_trial_distances(trajectories: pd.DataFrame, trial: int) -> pd.DataFrame:
    """Return the `distance` column after `trial` trials, with shape (n_tasks, n_methods)."""
    trial_rows = trajectories[trajectories.trial == trial]
    distances = trial_rows.pivot(index="task", columns="method", values="distance")
    return distances[trajectories.method.unique()]


def compute_friedman_p_value(distances: pd.DataFrame) -> float:
    return float(stats.friedmanchisquare(*distances.to_numpy().T).pvalue)


def apply_holm_correction(p_values: pd.Series) -> pd.Series:
    """Return the Holm-Bonferroni adjusted `p_values`, in their original order."""
    sorted_p_values = p_values.sort_values()
    multipliers = np.arange(len(p_values), 0, -1)
    return (sorted_p_values * multipliers).cummax().clip(upper=1)[p_values.index]


def find_significant_pairs(distances: pd.DataFrame) -> set[frozenset[str]]:
    """Return the pairs of methods (columns of `distances`) that differ significantly.

    Applies the Friedman test, then pairwise Wilcoxon signed-rank tests with Holm's correction.
    """
    if not compute_friedman_p_value(distances) < SIGNIFICANCE_LEVEL:  # also true for NaN
        return set()
    pairs = list(combinations(distances, 2))
    p_values = [
        stats.wilcoxon(distances[first], distances[second], zero_method="pratt").pvalue
        if (distances[first] != distances[second]).any()
        else 1.0
        for first, second in pairs
    ]
    adjusted_p_values = apply_holm_correction(pd.Series(p_values))
    return {
        frozenset(pair)
        for pair, p_value in zip(pairs, adjusted_p_values, strict=True)
        if p_value < SIGNIFICANCE_LEVEL
    }


def summarize_trajectories(
    trajectories: pd.DataFrame, trial_counts: tuple[int, ...] = (10, 30)
) -> pd.DataFrame:
    """Return each method's formatted ADTM and mean rank after each of `trial_counts` trials."""
    trajectories = add_normalized_distances(trajectories)
    rows = {}
    for trial in trial_counts:
        distances = get_trial_distances(trajectories, trial)
        rows[f"ADTM@{trial}"] = distances.mean().map("{:.3f}".format)
        label = f"Mean rank at {trial} (Friedman p = {compute_friedman_p_value(distances):.2g})"
        rows[label] = distances.rank(axis=1).mean().map("{:.2f}".format)
    return pd.DataFrame(rows).T.rename_axis(f"{trajectories.task.nunique()} tasks")
