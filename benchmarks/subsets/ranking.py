"""Compare the ranking of 12 LightGBM configurations on a subset and on the full dataset.

Usage: python -m benchmarks.subsets.ranking SHARED
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks import corpus
from benchmarks.runs import RESULTS_DIRECTORY
from benchmarks.summary import format_frame
from foretaste.columns.dataframes import as_frame
from foretaste.data.dataset import Dataset, DataShape
from foretaste.data.task_inference import build_dataset, infer_target
from foretaste.embeddings.meta_features import MetaFeatures, compute_similarity_weights
from foretaste.learners.registry import LEARNERS
from foretaste.subsets import find_subset
from foretaste.warmstart.performance_model import (
    extrapolate_losses,
    predict_learning_curve_slopes,
    standardize_log_losses,
)

CONFIGS: list[dict[str, Any]] = [
    {"num_leaves": num_leaves, "min_data_in_leaf": min_data_in_leaf, **sampling_params}
    for num_leaves, min_data_in_leaf in ((4, 20), (16, 5), (31, 60), (128, 5))
    for sampling_params in (
        {},
        {"feature_fraction": 0.4},
        {"feature_fraction": 0.8, "extra_trees": True},
    )
]
LEARNING_RATE = 0.2
N_BOOSTING_ROUNDS = 120
EARLY_STOPPING_ROUNDS = 10
MIN_DATASET_ROWS = 13_000
MAX_CLASSES = 8
MAX_TRAIN_ROWS = 60_000
MAX_VALIDATION_ROWS = 15_000


def evaluate_configs(train: Dataset, validation: Dataset, configs: list[dict], seed: int) -> dict:
    """Return each configuration's best validation loss / baseline loss, and total CPU seconds."""
    start_time = time.process_time()
    task = train.target.task
    common_params = {
        "objective": {0: "l2", 2: "binary"}.get(task.n_classes, "multiclass"),
        "num_class": task.n_outputs,
        "learning_rate": LEARNING_RATE,
        "num_iterations": N_BOOSTING_ROUNDS,
        "early_stopping_round": EARLY_STOPPING_ROUNDS,
        "feature_pre_filter": False,
        "force_row_wise": True,
        "num_threads": 1,
        "verbosity": -1,
        "seed": seed,
    }
    categorical_columns = np.flatnonzero(train.cardinalities).tolist()
    train_set = lightgbm.Dataset(
        train.X, train.target.values, categorical_feature=categorical_columns
    )
    validation_set = train_set.create_valid(validation.X, validation.target.values)
    boosters = [
        lightgbm.train(common_params | config, train_set, valid_sets=[validation_set])
        for config in configs
    ]
    seconds = time.process_time() - start_time
    baseline_predictions = np.tile(train.target.baseline_prediction, (len(validation), 1))
    baseline_loss = validation.target.compute_loss(baseline_predictions)
    losses = [min(booster.best_score["valid_0"].values()) / baseline_loss for booster in boosters]
    return {"losses": losses, "seconds": seconds}


def scale_config_to_subset(config: dict, subset: Dataset, n_full_rows: int) -> dict:
    """Return `config` with the reduced leaf and round counts that successive halving would use."""
    row_fraction = len(subset) / n_full_rows
    n_rows, n_columns = subset.X.shape
    shape = DataShape(n_rows, n_columns, subset.target.task.n_outputs, row_fraction=row_fraction)
    fidelity = LEARNERS["lightgbm"].get_fidelity_levels(config, shape, 1.0)[0]
    return config | {
        "num_leaves": fidelity.params["num_leaves"],
        "num_iterations": round(N_BOOSTING_ROUNDS * row_fraction**0.25),
    }


def measure_dataset(dataset: corpus.SplitDataset, seed: int) -> dict:
    """Return the result record of `CONFIGS` on the full training set and on two subsets."""
    n_train_rows = min(len(dataset.y_train), MAX_TRAIN_ROWS)
    X = pd.concat([dataset.X_train[:n_train_rows], dataset.X_test[:MAX_VALIDATION_ROWS]])
    y = np.concatenate([dataset.y_train[:n_train_rows], dataset.y_test[:MAX_VALIDATION_ROWS]])
    encoded_dataset = build_dataset(as_frame(X), infer_target(y, len(y), dataset.is_regression)[0])
    train, validation = (
        encoded_dataset.take(slice(n_train_rows)),
        encoded_dataset.take(slice(n_train_rows, None)),
    )
    results = {"full": evaluate_configs(train, validation, CONFIGS, seed)}
    for method in ("stratified", "auto"):
        start_time = time.process_time()
        rows, columns, _ = find_subset(
            train.X,
            train.target.values,
            method=method,
            random_state=seed,
            regression=dataset.is_regression,
        )
        selection_seconds = time.process_time() - start_time
        train_subset, validation_subset = (
            Dataset(split.X[:, columns], split.cardinalities[columns], split.target)
            for split in (train.take(rows), validation.take(slice(len(validation) // 2)))
        )
        configs = CONFIGS
        if method == "auto":
            configs = [
                scale_config_to_subset(config, train_subset, n_train_rows) for config in CONFIGS
            ]
        results[method] = evaluate_configs(train_subset, validation_subset, configs, seed)
        results[method]["seconds"] += selection_seconds
        results[method]["growth"] = n_train_rows / len(rows)
    meta_features = MetaFeatures.from_dataset(train, n_train_rows)
    return {"family": dataset.family, "profile": meta_features, **results}


def predict_losses(record: dict, training_records: list[dict]) -> dict[str, tuple[Any, float]]:
    """Return each method's predicted losses of `CONFIGS` and its CPU seconds.

    `training_records` act as the meta-base, and must exclude the family of `record`.
    """
    similarity_weights = compute_similarity_weights(
        np.array([other["profile"] for other in training_records]), MetaFeatures(*record["profile"])
    )
    training_losses = np.array(
        [[other[key]["losses"] for key in ("full", "auto")] for other in training_records]
    )
    auto_result, stratified_result = record["auto"], record["stratified"]
    row_ratio = auto_result["growth"]  # full rows / subset rows
    slopes = predict_learning_curve_slopes(training_losses, similarity_weights, row_ratio)
    subset_losses = np.array(auto_result["losses"])
    extrapolated_losses = extrapolate_losses(subset_losses, slopes, row_ratio, subset_losses)
    prior_losses = similarity_weights @ standardize_log_losses(training_losses[:, 0])
    return {
        "Meta-base only": (prior_losses, 0.0),
        "Stratified 10% sample": (stratified_result["losses"], stratified_result["seconds"]),
        "`auto`": (subset_losses, auto_result["seconds"]),
        "`auto`, extrapolated to full size": (extrapolated_losses, auto_result["seconds"]),
    }


def summarize_records(records: list[dict]) -> pd.DataFrame:
    """Return each method's rank correlation, excess loss and cost relative to the full dataset."""
    rows = []
    for record in records:
        full_losses = np.array(record["full"]["losses"])
        training_records = [other for other in records if other["family"] != record["family"]]
        for method, (losses, seconds) in predict_losses(record, training_records).items():
            rows.append(
                {
                    "Method": method,
                    "correlation": spearmanr(losses, full_losses).statistic,
                    "excess_loss": full_losses[np.argmin(losses)] / full_losses.min() - 1,
                    "time_ratio": seconds / record["full"]["seconds"],
                }
            )
    by_method = pd.DataFrame(rows).groupby("Method", sort=False)
    return pd.DataFrame(
        {
            "Rank correlation, mean": by_method.correlation.mean().map("{:.2f}".format),
            "Median": by_method.correlation.median().map("{:.2f}".format),
            "Excess loss, median": by_method.excess_loss.median().map("{:.1%}".format),
            "Cost, mean": by_method.time_ratio.mean().map("{:.0%}".format),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    corpus.add_data_directory_argument(parser)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY / "ranking.json")
    args = parser.parse_args()
    entries = corpus.read_manifest(args.data_directory).query("collection == 'large'")
    # The negation keeps regression datasets, whose class count is NaN.
    names = entries.index[(entries.rows >= MIN_DATASET_ROWS) & ~(entries.classes > MAX_CLASSES)]
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    records_by_seed = []
    for seed in args.seeds:
        seed_results = results.setdefault(str(seed), {})
        for name in names.difference(list(seed_results)):
            dataset = corpus.load_dataset(args.data_directory, name, seed)
            seed_results[name] = measure_dataset(dataset, seed)
            args.results.write_text(json.dumps(results))
        records_by_seed.append([seed_results[name] for name in names])
    all_records = [record for records in records_by_seed for record in records]
    print(format_frame(summarize_records(all_records)))
    if len(records_by_seed) > 1:
        correlations = [
            spearmanr(first["full"]["losses"], second["full"]["losses"]).statistic
            for first, second in zip(*records_by_seed[:2], strict=True)
        ]
        print(
            f"{len(names)} datasets. Mean rank correlation between two splits of the full "
            f"dataset: {np.mean(correlations):.2f}"
        )


if __name__ == "__main__":
    main()
