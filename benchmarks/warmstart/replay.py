"""Cross-validate the warm-start strategies on public task-by-configuration score tables.

Usage: python -m benchmarks.warmstart.replay SHARED
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corpus import add_data_directory_argument
from benchmarks.summary import compute_geometric_mean, format_frame
from foretaste.warmstart import MetaBase

# The values are `higher_is_better`. The strategies were tuned on the development tables only.
DEVELOPMENT_TABLES = {
    "encoder-paper/uci-logistic": True,
    "encoder-paper/uci-xgboost": True,
    "encoder-paper/metamimic-logistic": True,
    "oboe": False,
    "tabrepo-lightgbm": False,
    "dataset2vec-nn/space-a": True,
}
HELD_OUT_TABLES = {"dataset2vec-nn/space-b": True, "dataset2vec-nn/space-c": True}
STATIC_STRATEGIES = ("random", "mean", "wins", "greedy")
ADAPTIVE_STRATEGIES = ("adaptive", "auto")  # these use the scores of earlier trials
N_TRIALS = 10


def load_score_table(directory: Path, higher_is_better: bool) -> MetaBase:
    """Return the table in `directory` as a meta-base whose families are cross-validation folds."""
    tasks = pd.read_parquet(directory / "tasks.parquet").set_index("task")
    fold_ids = tasks.get("fold", np.random.default_rng(0).permutation(len(tasks)) % 5)
    scores = pd.read_parquet(directory / "scores.parquet").sort_values("config", kind="stable")
    families = scores.task.map(pd.Series(fold_ids, tasks.index))
    return MetaBase.from_scores(scores.assign(family=families), higher_is_better)


def simulate_trials(metabase: MetaBase, strategy: str, scores: dict, seed: int) -> list:
    """Return up to `N_TRIALS` configurations that `strategy` evaluates on a task, in order.

    `scores` maps each configuration to its score on that task.
    """
    if strategy not in ADAPTIVE_STRATEGIES:
        return metabase.suggest(N_TRIALS, strategy=strategy, random_state=seed)
    best_score = (max if metabase.higher_is_better else min)(scores.values())
    observed: dict = {}
    # After `best_score` is observed, further trials cannot reduce the regret.
    while len(observed) < N_TRIALS and best_score not in observed.values():
        [config] = metabase.suggest(1, strategy=strategy, observed=observed)
        observed[config] = scores[config]
    return list(observed)


def compute_mean_regrets(metabase: MetaBase) -> dict[str, float]:
    """Return each strategy's mean held-out regret in percent, skipping constant-score tasks."""
    regrets: dict[str, list[float]] = {
        strategy: [] for strategy in (*STATIC_STRATEGIES, *ADAPTIVE_STRATEGIES)
    }
    train_metabases = {fold: metabase.without([fold]) for fold in set(metabase.families)}
    for task_index, fold in enumerate(metabase.families):
        task_regrets = metabase.regret_matrix.regrets[task_index]
        if not task_regrets.any():
            continue
        scores = dict(zip(metabase.configs, metabase.scores[task_index], strict=True))
        regret_by_config = dict(zip(metabase.configs, task_regrets, strict=True))
        for strategy, strategy_regrets in regrets.items():
            configs = simulate_trials(train_metabases[fold], strategy, scores, seed=task_index)
            strategy_regrets.append(min(regret_by_config[config] for config in configs))
    return {strategy: 100 * float(np.mean(values)) for strategy, values in regrets.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_argument(parser)
    tables_directory = parser.parse_args().data_directory / "response-tables"
    for tables in (DEVELOPMENT_TABLES, HELD_OUT_TABLES):
        rows = {
            name: compute_mean_regrets(load_score_table(tables_directory / name, higher_is_better))
            for name, higher_is_better in tables.items()
        }
        regrets = pd.DataFrame(rows).T
        regret_ratios = regrets.div(regrets.wins, axis=0)
        regrets.loc["Ratio to `wins`"] = regret_ratios.apply(compute_geometric_mean)
        print(format_frame(regrets.map("{:.3f}".format).rename_axis("Table")))
    metabase = MetaBase.bundled()
    observed = dict(zip(metabase.configs[:5], range(5), strict=True))
    start_time = time.perf_counter()
    metabase.suggest(N_TRIALS, observed=observed)
    milliseconds = 1e3 * (time.perf_counter() - start_time)
    print(f"{N_TRIALS} suggestions from the bundled meta-base: {milliseconds:.1f} ms")


if __name__ == "__main__":
    main()
