"""Trajectories from the authors' published data: their UCI runs and their metaMIMIC scores."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.warmstart import replay
from studies.warm_start.experiment import N_WARM_START_TRIALS, PAPER_METHODS, TRAJECTORY_COLUMNS

RELATIVE_DIRECTORY = Path("response-tables/encoder-paper")


def load_uci_trajectories(data_directory: Path, model_name: str) -> pd.DataFrame:
    """Return the authors' trajectories for `model_name`, in the order of `PAPER_METHODS`."""
    trajectories = pd.read_parquet(data_directory / RELATIVE_DIRECTORY / "trajectories.parquet")
    trajectories = trajectories[trajectories.model == model_name]
    return pd.concat(trajectories[trajectories.method == method] for method in PAPER_METHODS)


def simulate_metamimic_trajectories(data_directory: Path) -> pd.DataFrame:
    """Return the trajectories of the warm-start trials, using the published score table.

    There are no TPE trials, because fitting new configurations requires the restricted MIMIC data.
    """
    table_directory = data_directory / RELATIVE_DIRECTORY / "metamimic-logistic"
    metabase = replay.load_score_table(table_directory, higher_is_better=True)
    train_metabases = {fold: metabase.without([fold]) for fold in set(metabase.families)}
    rows = []
    for task_index, (task, fold) in enumerate(zip(metabase.tasks, metabase.families, strict=True)):
        scores = dict(zip(metabase.configs, metabase.scores[task_index], strict=True))
        for method in ("random", "wins", "random-neighbours", "greedy", "auto"):
            configs = replay.simulate_trials(train_metabases[fold], method, scores, seed=task_index)
            best_scores = np.maximum.accumulate([scores[config] for config in configs])
            best_scores = np.pad(best_scores, (0, N_WARM_START_TRIALS - len(configs)), mode="edge")
            rows += [
                (task, fold, method, trial, best_score)
                for trial, best_score in enumerate(best_scores, start=1)
            ]
    return pd.DataFrame(rows, columns=TRAJECTORY_COLUMNS)
