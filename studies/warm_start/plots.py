"""The paper's plots: ADTM curves, critical difference diagrams and t-SNE of dataset embeddings."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from foretaste.embeddings import embed
from foretaste.meta_training.dataset2vec import sample_rows_and_columns
from studies.warm_start import analysis
from studies.warm_start.tasks import Task

N_BOOTSTRAP_SAMPLES = 500
TSNE_SAMPLES_PER_TASK = 100


def plot_adtm(trajectories: pd.DataFrame, title: str, output_path: Path) -> None:
    """Save ADTM curves per fold and overall, with 95% bootstrap intervals over the tasks."""
    trajectories = analysis.add_normalized_distances(trajectories)
    rng = np.random.default_rng(0)
    groups = {f"Fold {fold + 1}": rows for fold, rows in trajectories.groupby("fold")}
    groups["All"] = trajectories
    figure = Figure(figsize=(11, 6), layout="constrained")
    for subplot_index, (group_name, group) in enumerate(groups.items(), start=1):
        axes = figure.add_subplot(2, 3, subplot_index)
        for method, method_rows in group.groupby("method", sort=False):
            distances = method_rows.pivot(index="task", columns="trial", values="distance")
            task_indices = rng.integers(len(distances), size=(N_BOOTSTRAP_SAMPLES, len(distances)))
            bootstrap_means = distances.to_numpy()[task_indices].mean(axis=1)
            lower, upper = np.quantile(bootstrap_means, [0.025, 0.975], axis=0)
            axes.step(distances.columns, distances.mean(), where="post", label=method)
            axes.fill_between(distances.columns, lower, upper, step="post", alpha=0.1)
        axes.set(title=group_name, xlabel="Trial", ylabel="ADTM", ylim=(0, 0.6))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=8)
    figure.suptitle(title)
    figure.savefig(output_path, dpi=90)


def plot_critical_difference(
    trajectories: pd.DataFrame, trial_counts: tuple[int, ...], title: str, output_path: Path
) -> None:
    """Save one critical difference diagram for each of `trial_counts`."""
    trajectories = analysis.add_normalized_distances(trajectories)
    figure = Figure(figsize=(5.5 * len(trial_counts), 3.4), layout="constrained")
    subplots = figure.subplots(1, len(trial_counts), squeeze=False)[0]
    for axes, trial in zip(subplots, trial_counts, strict=True):
        _draw_mean_ranks(axes, analysis.get_trial_distances(trajectories, trial))
        axes.set_title(f"After {trial} trials")
    figure.suptitle(f"{title}: a bar joins methods that do not differ significantly")
    figure.savefig(output_path, dpi=90)


def _find_cliques(methods: list[str], significant_pairs: set[frozenset[str]]) -> list[list[int]]:
    """Return the maximal [first, last] index ranges of `methods` without a significant pair."""
    cliques: list[list[int]] = []
    for first in range(len(methods)):
        last = max(
            end
            for end in range(first, len(methods))
            if significant_pairs.isdisjoint(
                map(frozenset, combinations(methods[first : end + 1], 2))
            )
        )
        if last > max(first, cliques[-1][1] if cliques else 0):
            cliques.append([first, last])
    return cliques


def _draw_mean_ranks(axes: Axes, distances: pd.DataFrame) -> None:
    mean_ranks = distances.rank(axis=1).mean().sort_values()
    n_methods = len(mean_ranks)
    cliques = _find_cliques(list(mean_ranks.index), analysis.find_significant_pairs(distances))
    for clique_index, clique in enumerate(cliques):
        bar_y = -0.4 * clique_index - 0.5
        axes.plot(mean_ranks.iloc[clique], [bar_y, bar_y], color="black", linewidth=3)
    for method_index, (method, rank) in enumerate(mean_ranks.items()):
        label_y = -0.4 * len(cliques) - 0.8 - 0.7 * (n_methods - 1 - method_index)
        axes.plot([rank, rank], [0, label_y], color="gray", linewidth=0.8)
        axes.annotate(f" {method} ({rank:.2f})", (rank, label_y), va="center", fontsize=9)
    axes.set(xlim=(1, n_methods + 1), xticks=range(1, n_methods + 1), yticks=[])
    axes.set_ylim(top=0)
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)


def plot_tsne(tasks: list[Task], output_path: Path) -> None:
    """Save t-SNE plots of the embeddings of each task's subsets, sampled as in Dataset2Vec."""
    rng = np.random.default_rng(0)
    samples = []
    task_names: list[str] = []
    for task in tasks:
        while task_names.count(task.name) < TSNE_SAMPLES_PER_TASK:
            X, Y = sample_rows_and_columns(task.X_train, task.y_train[:, None], rng)
            if np.ptp(Y):  # skips single-class samples
                samples.append((X, Y[:, 0]))
                task_names.append(task.name)
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    for axes, encoder in zip(figure.subplots(1, 2), ("liltab", "dataset2vec"), strict=True):
        embeddings = np.array([embed(X, y, encoder) for X, y in samples])
        points = TSNE(perplexity=10, random_state=0).fit_transform(embeddings)
        for task in tasks:
            axes.scatter(*points[np.equal(task_names, task.name)].T, s=9, label=task.name)
        axes.set(title=encoder, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(tasks))
    figure.savefig(output_path, dpi=90)
