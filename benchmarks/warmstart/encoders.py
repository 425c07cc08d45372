"""Evaluate the dataset encoders by dataset identification accuracy and by warm-start regret.

Usage: python -m benchmarks.warmstart.encoders SHARED
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from benchmarks.corpus import add_data_directory_argument
from benchmarks.summary import format_rows
from foretaste.embeddings import load_encoder
from foretaste.embeddings.sample import DatasetSample
from foretaste.meta_training.corpus import find_corpus_entries
from foretaste.meta_training.encoders import train_encoder_on_metabase
from foretaste.warmstart import MetaBase
from foretaste.warmstart.strategies import STRATEGIES, NearestTasks, Strategy, StrategyQuery

IDENTIFICATION_ENCODERS = ("liltab", "dataset2vec", "statistics")
ROWS_PER_SAMPLE = 200
SAMPLES_PER_DATASET = 4
N_FOLDS = 5
N_SEEDS = 20
TRIAL_COUNTS = (1, 3, 10)


def measure_identification_accuracy(data_directory: Path) -> dict[str, dict[str, object]]:
    """Return, by encoder, the fraction of samples whose nearest neighbor has the same dataset.

    Samples are disjoint. They come from one dataset per family, excluding the families on which
    any encoder was trained.
    """
    encoders = {name: load_encoder(name) for name in IDENTIFICATION_ENCODERS}
    excluded_families = {family for encoder in encoders.values() for family in encoder.families}
    min_rows = ROWS_PER_SAMPLE * SAMPLES_PER_DATASET
    samples = []
    for entry in find_corpus_entries(data_directory / "datasets", ["medium/*"]):
        if entry.family in excluded_families or len(dataset := entry.load()[0]) < min_rows:
            continue
        excluded_families.add(entry.family)
        for first_row in range(0, min_rows, ROWS_PER_SAMPLE):
            subset = dataset.take(slice(first_row, first_row + ROWS_PER_SAMPLE))
            samples.append(DatasetSample.from_dataset(subset, ROWS_PER_SAMPLE))
    dataset_ids = np.arange(len(samples)) // SAMPLES_PER_DATASET
    rows = {}
    for name, encoder in encoders.items():
        embeddings = [encoder(sample) for sample in samples]
        distances = cdist(embeddings, embeddings)
        np.fill_diagonal(distances, np.inf)
        accuracy = np.mean(dataset_ids[distances.argmin(axis=1)] == dataset_ids)
        rows[name] = {
            "Datasets": dataset_ids[-1] + 1,
            "Nearest-neighbor accuracy": f"{accuracy:.1%}",
        }
    return rows


def cross_validate_strategies(metabase: MetaBase) -> dict[str, np.ndarray]:
    """Return, by strategy, held-out regrets in percent of shape (n_tasks, len(TRIAL_COUNTS)).

    Folds are grouped by family, and the transfer encoder is retrained for each fold.
    """
    families = np.random.default_rng(0).permutation(sorted(set(metabase.families)))
    embeddings = {
        name: stored_embeddings.vectors for name, stored_embeddings in metabase.embeddings.items()
    }
    regrets = defaultdict(list)
    for test_families in np.array_split(families, N_FOLDS):
        is_test = np.isin(metabase.families, test_families)
        train_metabase = metabase.without(test_families.tolist())
        [(projection, _)] = train_encoder_on_metabase(train_metabase).weights["map"]
        embeddings["transfer"] = embeddings["statistics"] @ projection
        for task_index in np.flatnonzero(is_test).tolist():
            distances = {
                name: np.linalg.norm(vectors[~is_test] - vectors[task_index], axis=1)
                for name, vectors in embeddings.items()
            }
            task_regrets = _evaluate_strategies(metabase, train_metabase, task_index, distances)
            for name, values in task_regrets.items():
                regrets[name].append(values)
    return {name: np.array(values) for name, values in regrets.items()}


def _evaluate_strategies(
    metabase: MetaBase, train_metabase: MetaBase, task_index: int, distances: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return each strategy's regret in percent on one task, after each of `TRIAL_COUNTS` trials.

    `distances` maps an encoder name to the task's distances to the tasks of `train_metabase`.
    """
    config_regrets = metabase.regret_matrix.regrets[task_index]
    assert metabase.measurements is not None
    assert train_metabase.measurements is not None
    meta_features = metabase.measurements.get_meta_features(task_index)
    similarity_weights = train_metabase.measurements.compute_similarity_weights(meta_features)

    def compute_regrets(strategy: Strategy, seed: int = 0) -> np.ndarray:
        query = StrategyQuery({}, lambda: similarity_weights, distances.__getitem__, seed)
        ranking = list(dict.fromkeys(strategy(train_metabase.regret_matrix, query)))
        return 100 * np.array([config_regrets[ranking[:count]].min() for count in TRIAL_COUNTS])

    random_regrets = [
        compute_regrets(NearestTasks(None), N_SEEDS * task_index + seed) for seed in range(N_SEEDS)
    ]
    return {
        **{name: compute_regrets(NearestTasks(name)) for name in distances},
        "random-neighbours": np.mean(random_regrets, axis=0),
        **{name: compute_regrets(STRATEGIES[name]) for name in ("wins", "greedy", "auto")},
    }


def format_bootstrap_interval(statistic: Callable[..., float], *samples: np.ndarray) -> str:
    """Return `statistic(*samples)` with its paired 95% bootstrap confidence interval."""
    lower, upper = stats.bootstrap(
        samples, statistic, paired=True, n_resamples=2_000, method="percentile", random_state=0
    ).confidence_interval
    return f"{statistic(*samples):.2f} ({lower:.2f} to {upper:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_argument(parser)
    args = parser.parse_args()
    print(format_rows(measure_identification_accuracy(args.data_directory), "Encoder"))
    regrets_by_strategy = cross_validate_strategies(MetaBase.bundled())
    column_index = TRIAL_COUNTS.index(3)
    rows = {}
    for name, regrets in regrets_by_strategy.items():
        rows[name] = {
            f"After {trial_count}": format_bootstrap_interval(np.mean, column)
            for trial_count, column in zip(TRIAL_COUNTS, regrets.T, strict=True)
        }
        rows[name]["transfer / strategy, after 3"] = format_bootstrap_interval(
            lambda numerator, denominator: numerator.mean() / denominator.mean(),
            regrets_by_strategy["transfer"][:, column_index],
            regrets[:, column_index],
        )
    print(format_rows(rows, "Regret"))


if __name__ == "__main__":
    main()
