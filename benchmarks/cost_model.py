"""Record the runtimes of random trials, and fit the coefficients of the cost model to them.

Usage: python -m benchmarks.cost_model record SHARED
       python -m benchmarks.cost_model fit
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from importlib import import_module
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks import corpus, synthetic
from benchmarks.runs import RESULTS_DIRECTORY
from benchmarks.summary import format_rows
from foretaste.columns.dataframes import as_frame
from foretaste.data.dataset import Dataset, DataShape, get_data_shape
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.splitting import create_holdout_split
from foretaste.data.task_inference import infer_target
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialSpec
from foretaste.learners.registry import LEARNERS
from foretaste.preprocessing.cost_estimates import compute_fold_cost_terms
from foretaste.preprocessing.feature_selection import compute_ranking_cost_terms, rank_features
from foretaste.preprocessing.pipeline import build_fold_data
from foretaste.preprocessing.text import compute_text_cost_terms, fit_text_encoder
from foretaste.search.cost_model import CostModel
from foretaste.utils.budget import WallClock
from foretaste.utils.costs import COEFFICIENTS_PATH, convert_to_seconds
from foretaste.utils.threads import limit_threads
from foretaste.warmstart import MetaBase
from foretaste.warmstart.portfolio import adapt_candidate

RECORDS_PATH = RESULTS_DIRECTORY / "trial_times.jsonl"
GENERATED_DATASETS: dict[str, Callable[[np.random.Generator], tuple[Any, Any]]] = {
    "generated sparse": lambda rng: synthetic.generate_sparse_data(rng, 30_000, 20_000),
    "generated text": lambda rng: synthetic.generate_text_data(rng, 30_000),
    "generated long": lambda rng: synthetic.generate_numeric_data(rng, 1_000_000, 10, 2),
    "generated wide": lambda rng: synthetic.generate_numeric_data(rng, 10_000, 600, 0),
}
# Trials per dataset. LightGBM has the most terms, and runs most often.
TRIAL_COUNTS = dict.fromkeys(LEARNERS, 2) | {"lightgbm": 6, "kernel": 3, "mlp": 3}
TRIAL_SECONDS_RANGE = 0.03, 3.0  # of the estimate, which is sampled log-uniformly
PRIOR_FRACTION, PRIOR_WEIGHT = 0.5, 0.4
N_OTHER_DATASETS, N_VALIDATION_FOLDS = 20, 4


def select_datasets(data_directory: Path) -> list[str]:
    """Return the `tune` suite, and random datasets of families that are in no suite."""
    manifest = corpus.read_manifest(data_directory)
    tune_names = corpus.list_datasets(data_directory, "tune")
    suite_families = manifest.family[
        [*tune_names, *corpus.list_datasets(data_directory, "confirm")]
    ]
    eligible_datasets = manifest[~manifest.family.isin(suite_families) & (manifest.rows > 200)]
    sampled_datasets = eligible_datasets.drop_duplicates("family").sample(
        N_OTHER_DATASETS, random_state=0
    )
    return [*tune_names, *sampled_datasets.index]


def load_encoded_dataset(data_directory: Path, name: str, rng: np.random.Generator) -> Dataset:
    if name in GENERATED_DATASETS:
        (X, y), is_regression = GENERATED_DATASETS[name](rng), None
    else:
        split = corpus.load_dataset(data_directory, name)
        X, y, is_regression = split.X_train, split.y_train, split.is_regression
    frame = as_frame(X)
    schema, matrix = fit_schema(frame, {})
    target, _ = infer_target(y, frame.n_rows, is_regression)
    return Dataset(matrix, schema.cardinalities, target, tfidf_matrices=schema.encode_texts(frame))


def measure_cpu_seconds(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start_time = time.process_time()
    return function(*arguments), round(time.process_time() - start_time, 5)


def sample_trials(planner: FoldPlanner, rng: np.random.Generator) -> Iterator[TrialSpec]:
    """Yield trials of random meta-base candidates, row counts and fidelity levels."""
    cost_model = CostModel(planner, LEARNERS, {})
    meta_features = MetaFeatures.from_dataset(planner.dataset, cost_model.n_rows)
    for name, n_trials in TRIAL_COUNTS.items():
        candidates = [
            candidate
            for candidate in MetaBase.bundled().candidates.values()
            if candidate.learner == name
        ]
        for index in rng.integers(len(candidates), size=n_trials):
            candidate = adapt_candidate(candidates[index], meta_features)
            max_seconds = np.exp(rng.uniform(*np.log(TRIAL_SECONDS_RANGE)))
            if options := cost_model.list_affordable_options("final", candidate, max_seconds):
                yield max(options, key=lambda option: option.expected_utility).trial


def record_dataset(data_directory: Path, name: str, seed: int) -> list[dict]:
    """Return a record per preprocessing step, and per trial without its preprocessing time."""
    for module_name in ("catboost", "sklearn.ensemble", "xgboost"):
        import_module(module_name)  # exclude the import time from the first trial's runtime
    rng, records = np.random.default_rng(seed), []
    dataset = load_encoded_dataset(data_directory, name, rng)

    def add_record(component: str, seconds: float, **fields: Any) -> None:
        records.append({"dataset": name, "component": component, "seconds": seconds, **fields})

    with limit_threads(1):
        if dataset.tfidf_matrices:
            for n_rows in np.geomspace(300, len(dataset), 8).astype(int).tolist():
                _, seconds = measure_cpu_seconds(fit_text_encoder, dataset.take(slice(n_rows)), 0)
                add_record("text", seconds, terms=compute_text_cost_terms(dataset, n_rows))
            if not dataset.X.shape[1]:
                return records
            dataset = replace(dataset, tfidf_matrices=())
        planner = FoldPlanner(dataset, create_holdout_split(dataset, rng), seed)
        for trial in sample_trials(planner, rng):
            [key] = planner.get_fold_keys(trial)
            train_rows = np.random.default_rng(0).permutation(planner.folds[0].train)[: key.n_rows]
            row_sets = train_rows, planner.folds[0].validation
            (train, validation), copy_seconds = measure_cpu_seconds(
                list, map(dataset.take, row_sets)
            )
            input_shape = get_data_shape(dataset, key.n_rows, key.n_validation)
            ranking, seconds = measure_cpu_seconds(rank_features, train, 0, 1)
            if trial.candidate.learner == "lightgbm":
                add_record("ranking", seconds, terms=compute_ranking_cost_terms(input_shape))
            arguments = key.preprocessing, train, validation, repeat(ranking).__next__, 0
            _, seconds = measure_cpu_seconds(build_fold_data, *arguments)
            shape, terms = compute_fold_cost_terms(key.preprocessing, dataset, input_shape)
            add_record("preprocessing", round(copy_seconds + seconds, 5), terms=terms)
            runner = TrialRunner(planner, LEARNERS, WallClock())
            runner.prepare_folds(trial)
            result, seconds = measure_cpu_seconds(runner.run, trial)
            if result.status == "finished":
                learner, preparation_seconds = (
                    LEARNERS[trial.candidate.learner],
                    planner.estimate_preparation(trial)[1],
                )
                progress = (
                    result.estimated_seconds - preparation_seconds
                ) / learner.estimate_seconds(trial.params, shape)
                add_record(
                    learner.name,
                    seconds,
                    params=trial.params,
                    shape=asdict(shape),
                    progress=round(progress, 4),
                )
    return records


def read_records() -> dict[str, list[dict]]:
    """Return the records by component, each with the `terms` of the work that was done."""
    records = defaultdict(list)
    for record in map(json.loads, RECORDS_PATH.read_text().splitlines()):
        if learner := LEARNERS.get(record["component"]):
            terms = learner.compute_cost_terms(record["params"], DataShape(**record["shape"]))  # type: ignore[attr-defined]
            record["terms"] = {name: record["progress"] * count for name, count in terms.items()}
        records[record["component"]].append(record)
    return records


def fit_coefficients(counts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return positive coefficients that minimize the robust error of the log runtime.

    The terms are collinear, so an unpenalized fit sets some to 0 and underestimates unusual shapes.
    The prior is that a term takes `PRIOR_FRACTION` of the time of the record that it dominates.
    """
    relative_counts = counts / seconds[:, None]
    scales = np.maximum(relative_counts.max(axis=0), 1e-30)

    def compute_residuals(log_fractions: np.ndarray) -> np.ndarray:
        log_errors = np.log(relative_counts @ (np.exp(log_fractions) / scales))
        return np.append(log_errors, PRIOR_WEIGHT * (log_fractions - np.log(PRIOR_FRACTION)))

    initial_log_fractions = np.full(len(scales), np.log(PRIOR_FRACTION))
    solution = optimize.least_squares(
        compute_residuals, initial_log_fractions, loss="soft_l1", f_scale=0.5
    )
    return np.exp(solution.x) / scales * relative_counts.any(axis=0)


def format_errors(ratios: np.ndarray) -> str:
    """Return the median and the 90th percentile of the factor by which an estimate is wrong."""
    return "{:.2f}, {:.2f}".format(*np.exp(np.quantile(np.abs(np.log(ratios)), [0.5, 0.9])))


def fit_cost_model() -> None:
    """Write the coefficients, and print their errors on datasets that were held out."""
    coefficients, rows = {}, {}
    for component, records in sorted(read_records().items()):
        names = list(records[0]["terms"])
        counts = np.array([[record["terms"][name] for name in names] for record in records], float)
        seconds = np.array([max(record["seconds"], 1e-4) for record in records])
        dataset_ids = np.unique([record["dataset"] for record in records], return_inverse=True)[1]
        estimates = np.full(len(records), np.nan)
        for is_test in (
            dataset_ids % N_VALIDATION_FOLDS == fold for fold in range(N_VALIDATION_FOLDS)
        ):
            if not is_test.all():
                estimates[is_test] = counts[is_test] @ fit_coefficients(
                    counts[~is_test], seconds[~is_test]
                )
        previous_estimates = np.array(
            [convert_to_seconds(component, record["terms"]) for record in records]
        )
        rounded_values = (float(f"{value:.3g}") for value in fit_coefficients(counts, seconds))
        coefficients[component] = dict(zip(names, rounded_values, strict=True))
        rows[component] = {
            "Records": len(records),
            "Error factor (median, 90%)": format_errors(seconds / estimates),
            "Of the previous coefficients": format_errors(seconds / previous_estimates),
            "Measured / previous estimate": f"{np.median(seconds / previous_estimates):.2f}",
        }
    COEFFICIENTS_PATH.write_text(json.dumps(coefficients, indent=2) + "\n")
    print(format_rows(rows, "Component"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fit")
    record_parser = commands.add_parser("record", help="extend the records with missing datasets")
    corpus.add_data_directory_argument(record_parser)
    record_parser.add_argument("--jobs", type=int, default=1, help="number of parallel datasets")
    args = parser.parse_args()
    if args.command == "fit":
        fit_cost_model()
        return
    RECORDS_PATH.touch()
    recorded_names = {
        record["dataset"] for records in read_records().values() for record in records
    }
    names = [*GENERATED_DATASETS, *select_datasets(args.data_directory)]
    seeds = {name: seed for seed, name in enumerate(names) if name not in recorded_names}
    with ProcessPoolExecutor(args.jobs) as pool, RECORDS_PATH.open("a") as file:
        for records in pool.map(record_dataset, repeat(args.data_directory), seeds, seeds.values()):
            file.writelines(json.dumps(record) + "\n" for record in records)
            file.flush()


if __name__ == "__main__":
    main()
