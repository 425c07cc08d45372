"""Compare 10 trials of `WarmStartSampler` with 30 trials of Optuna's `TPESampler`.

Usage: python -m benchmarks.warmstart.sampler SHARED

The search spaces are typical of Optuna users' code, and differ from foretaste's search spaces.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from lightgbm import LGBMClassifier, LGBMModel, LGBMRegressor
from xgboost import XGBClassifier, XGBModel, XGBRegressor

from benchmarks import corpus
from benchmarks.runs import RESULTS_DIRECTORY
from benchmarks.summary import compute_geometric_mean, format_rows
from benchmarks.tools import get_non_numeric_columns, get_predict_function, sanitize_column_names
from foretaste.integrations.optuna import WarmStartSampler
from foretaste.warmstart import MetaBase

N_WARM_START_TRIALS = 10
N_TPE_TRIALS = 30
MIN_ROWS = 800
MAX_ROWS = 6_000
MAX_FEATURES = 30


def create_lightgbm_model(trial: optuna.Trial, is_regression: bool) -> LGBMModel:
    return (LGBMRegressor if is_regression else LGBMClassifier)(
        n_estimators=trial.suggest_int("n_estimators", 50, 500),
        learning_rate=trial.suggest_float("learning_rate", 0.005, 0.3, log=True),
        num_leaves=trial.suggest_int("num_leaves", 4, 128, log=True),
        min_child_samples=trial.suggest_int("min_child_samples", 5, 100),
        subsample=trial.suggest_float("subsample", 0.4, 1),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.3, 1),
        reg_alpha=trial.suggest_float("reg_alpha", 1e-8, 10, log=True),
        reg_lambda=trial.suggest_float("reg_lambda", 1e-8, 10, log=True),
        subsample_freq=1,
        n_jobs=1,
        verbose=-1,
    )


def create_xgboost_model(trial: optuna.Trial, is_regression: bool) -> XGBModel:
    return (XGBRegressor if is_regression else XGBClassifier)(
        learning_rate=trial.suggest_float("eta", 0.005, 0.5, log=True),
        max_depth=trial.suggest_int("max_depth", 2, 10),
        min_child_weight=trial.suggest_float("min_child_weight", 0.1, 50, log=True),
        subsample=trial.suggest_float("subsample", 0.4, 1),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.3, 1),
        reg_lambda=trial.suggest_float("lambda", 1e-3, 30, log=True),
        n_estimators=150,
        enable_categorical=True,
        n_jobs=1,
    )


MODEL_FACTORIES: dict[str, Callable[[optuna.Trial, bool], LGBMModel | XGBModel]] = {
    "lightgbm": create_lightgbm_model,
    "xgboost": create_xgboost_model,
}


def compare_samplers(dataset: corpus.SplitDataset, learner: str, seed: int) -> dict:
    """Return the test loss of each trial of both samplers, and the warm start's setup seconds."""
    # Converted together, so that both splits have the same categories.
    X = pd.concat([dataset.X_train, dataset.X_test], ignore_index=True)
    X = sanitize_column_names(X.astype(dict.fromkeys(get_non_numeric_columns(X), "category")))
    X_train, X_test = X[: len(dataset.y_train)], X[len(dataset.y_train) :]

    def evaluate_trial(trial: optuna.Trial) -> float:
        model = MODEL_FACTORIES[learner](trial, dataset.is_regression)
        model.fit(X_train, dataset.y_train)
        return dataset.compute_test_loss(get_predict_function(model, dataset)(X_test))

    def run_study(sampler: optuna.samplers.BaseSampler, n_trials: int) -> list[float | None]:
        study = optuna.create_study(sampler=sampler)
        study.optimize(evaluate_trial, n_trials)
        return [trial.value for trial in study.trials]

    start_time = time.perf_counter()
    metabase = MetaBase.bundled().without([dataset.family])
    sampler = WarmStartSampler(X_train, dataset.y_train, learner, seed=seed, metabase=metabase)
    return {
        "setup_seconds": time.perf_counter() - start_time,
        "ours": run_study(sampler, N_WARM_START_TRIALS),
        "tpe": run_study(optuna.samplers.TPESampler(seed=seed), N_TPE_TRIALS),
    }


def compute_loss_ratios(records: list[dict], n_warm_trials: int, n_tpe_trials: int) -> np.ndarray:
    """Return, per dataset, the best warm-start loss / best TPE loss after the given trials."""
    return np.array(
        [
            min(record["ours"][:n_warm_trials]) / min(record["tpe"][:n_tpe_trials])
            for record in records
        ]
    )


def summarize_records(records: list[dict]) -> dict[str, str]:
    def format_mean_ratio(n_warm_trials: int, n_tpe_trials: int) -> str:
        ratios = compute_loss_ratios(records, n_warm_trials, n_tpe_trials)
        return f"{compute_geometric_mean(ratios):.4f}"

    n_wins = (compute_loss_ratios(records, N_WARM_START_TRIALS, N_TPE_TRIALS) <= 1).sum()
    return {
        "10 trials / 30 of TPE": format_mean_ratio(N_WARM_START_TRIALS, N_TPE_TRIALS),
        "Wins": f"{n_wins} of {len(records)}",
        "10 trials / 10 of TPE": format_mean_ratio(N_WARM_START_TRIALS, N_WARM_START_TRIALS),
        "1 trial / 10 of TPE": format_mean_ratio(1, N_WARM_START_TRIALS),
        "Setup, median": f"{np.median([record['setup_seconds'] for record in records]):.2f} s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--datasets", type=int, default=16, help="number of datasets per learner")
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY / "sampler.json")
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    entries = corpus.read_manifest(args.data_directory).query("collection == 'medium'")
    entries = entries[entries.rows.between(MIN_ROWS, MAX_ROWS) & (entries.features <= MAX_FEATURES)]
    names = np.random.default_rng(0).permutation(entries.index).tolist()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    rows = {}
    for learner_index, learner in enumerate(MODEL_FACTORIES):
        learner_results = results.setdefault(learner, {})
        dataset_names = names[learner_index :: len(MODEL_FACTORIES)][: args.datasets]
        for seed, name in enumerate(dataset_names):
            if name not in learner_results:
                dataset = corpus.load_dataset(args.data_directory, name)
                learner_results[name] = compare_samplers(dataset, learner, seed)
                args.results.write_text(json.dumps(results))
        rows[learner] = summarize_records(list(learner_results.values()))
    print(format_rows(rows, "Objective"))


if __name__ == "__main__":
    main()
