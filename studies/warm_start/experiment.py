"""Cross-validation of the warm-start methods, with results cached per task.

First scores `N_CONFIGS` random configurations on every task to build the meta-base. Then runs
`N_TRIALS` trials per held-out task and method: the warm-start suggestions, followed by TPE.
"""

import json
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from joblib import Parallel, delayed

from foretaste.meta_training.encoders import train_encoder_on_metabase
from foretaste.warmstart import MetaBase, Wins
from studies.warm_start.search_spaces import SEARCH_SPACES, compute_test_auc
from studies.warm_start.tasks import Task

N_CONFIGS = 100
N_TRIALS = 30
N_WARM_START_TRIALS = 10
PAPER_METHODS = ("none", "rank", "dataset2vec", "liltab")
METHODS = (*PAPER_METHODS, "random-neighbours", "transfer", "greedy", "auto")
TRAJECTORY_COLUMNS = ["task", "fold", "method", "trial", "best_score"]


def sample_configs(model_name: str) -> list[dict[str, Any]]:
    """Return `N_CONFIGS` random configurations from the search space of `model_name`."""
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    return [study.ask(SEARCH_SPACES[model_name]).params for _ in range(N_CONFIGS)]


def map_with_cache(
    function: Callable[[Task], Any], tasks: list[Task], cache_directory: Path, n_jobs: int
) -> dict[str, Any]:
    """Return `function(task)` by task name, caching each result as a JSON file."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    paths = {task.name: cache_directory / f"{task.name}.json" for task in tasks}
    pending_tasks = [task for task in tasks if not paths[task.name].exists()]
    results = Parallel(n_jobs, return_as="generator")(map(delayed(function), pending_tasks))
    for task, result in zip(pending_tasks, results, strict=True):
        paths[task.name].write_text(json.dumps(result))
    return {name: json.loads(path.read_text()) for name, path in paths.items()}


def _score_configs(model_name: str, configs: list[dict], task: Task) -> list[float]:
    return [compute_test_auc(model_name, params, task) for params in configs]


def _suggest_adaptively(metabase: MetaBase, config_scores: list[float]) -> list[int]:
    """Return the configuration indices that the "auto" strategy selects, one trial at a time."""
    observed: dict = {}
    while len(observed) < N_WARM_START_TRIALS:
        [config_index] = metabase.suggest(1, observed=observed)
        observed[config_index] = config_scores[config_index]
    return list(observed)


def _run_methods(
    model_name: str,
    configs: list[dict],
    metabase: MetaBase,
    rank_strategy: Wins,
    scores_by_task: dict[str, list[float]],
    task: Task,
) -> dict[str, list]:
    """Return the scores of `N_TRIALS` trials on `task`, by method."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # worker processes do not inherit it
    search_space, config_scores = SEARCH_SPACES[model_name], scores_by_task[task.name]
    # The seed differs by task, whereas the authors use one random design for all tasks.
    seed = zlib.crc32(task.name.encode())
    trial_scores = {}
    for method in METHODS:
        if method == "auto":
            config_indices = _suggest_adaptively(metabase, config_scores)
        else:
            config_indices = metabase.suggest(
                N_WARM_START_TRIALS,
                X=task.X_train,
                y=task.y_train,
                strategy=rank_strategy if method == "rank" else method,
                random_state=seed,
            )
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=N_WARM_START_TRIALS, seed=seed, multivariate=False
        )
        study = optuna.create_study(sampler=sampler, direction="maximize")
        for index in config_indices:
            study.add_trial(
                optuna.trial.create_trial(
                    params=configs[index], distributions=search_space, value=config_scores[index]
                )
            )
        for _ in range(N_TRIALS - len(config_indices)):
            trial = study.ask(search_space)
            study.tell(trial, compute_test_auc(model_name, trial.params, task))
        trial_scores[method] = [trial.value for trial in study.trials]
    return trial_scores


def _build_metabase(tasks: list[Task], scores_by_task: dict[str, list[float]]) -> MetaBase:
    """Return a meta-base of `tasks` with the embeddings of every encoder in `METHODS`."""
    rows = [
        (task.name, task.family, config_index, score)
        for task in tasks
        for config_index, score in enumerate(scores_by_task[task.name])
    ]
    scores = pd.DataFrame(rows, columns=["task", "family", "config", "score"])
    tables = {task.name: (task.X_train, task.y_train) for task in tasks}
    metabase = MetaBase.from_scores(scores, higher_is_better=True)
    metabase = metabase.with_tables(tables, ["liltab", "dataset2vec", "statistics"])
    return metabase.with_tables(tables, [train_encoder_on_metabase(metabase)])


def run_experiment(
    model_name: str,
    tasks: list[Task],
    fold_by_family: dict[str, int],
    rank_strategy: Wins,
    cache_directory: Path,
    n_jobs: int,
) -> pd.DataFrame:
    """Return the trajectories of all `METHODS`, in the format of the authors' published results.

    `rank_strategy` implements the paper's "rank" method.
    """
    configs = sample_configs(model_name)
    scores_by_task = map_with_cache(
        partial(_score_configs, model_name, configs), tasks, cache_directory / "responses", n_jobs
    )
    rows = []
    for fold in sorted(set(fold_by_family.values())):
        train_tasks = [task for task in tasks if fold_by_family[task.family] != fold]
        test_tasks = [task for task in tasks if fold_by_family[task.family] == fold]
        metabase = _build_metabase(train_tasks, scores_by_task)
        run_task = partial(
            _run_methods, model_name, configs, metabase, rank_strategy, scores_by_task
        )
        results = map_with_cache(run_task, test_tasks, cache_directory / "trials", n_jobs)
        rows += [
            (task_name, fold, method, trial, max(trial_scores[:trial]))
            for task_name, scores_by_method in results.items()
            for method, trial_scores in scores_by_method.items()
            for trial in range(1, N_TRIALS + 1)
        ]
    return pd.DataFrame(rows, columns=TRAJECTORY_COLUMNS)
