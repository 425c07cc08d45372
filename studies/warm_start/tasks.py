"""The paper's binary classification tasks, each with one train/test split."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import corpus


@dataclass(frozen=True)
class Task:
    name: str
    family: str  # the group for cross-validation: tasks of one family are in the same fold
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def binarize_labels(labels: np.ndarray) -> np.ndarray:
    """Merge the classes of `labels` into groups 0 and 1 of similar size.

    Assigns each class to the smaller group, in descending order of class frequency.
    """
    codes = pd.factorize(labels)[0]
    class_counts = np.bincount(codes)
    group_sizes = [0, 0]
    group_by_code = {}
    for code in np.argsort(-class_counts, kind="stable"):
        group_by_code[code] = int(np.argmin(group_sizes))
        group_sizes[group_by_code[code]] += int(class_counts[code])
    return np.array([group_by_code[code] for code in codes])


def load_uci_tasks(data_directory: Path, max_rows: int) -> list[Task]:
    """Return each UCI dataset subsampled to `max_rows`, binarized, standardized and split."""
    tasks = []
    for name, entry in corpus.read_manifest(data_directory).query("collection == 'uci'").iterrows():
        table = pd.read_parquet(data_directory / "datasets" / entry.path)
        table = table.sample(min(len(table), max_rows), random_state=0)
        y = binarize_labels(table.pop(entry.target).to_numpy())
        X = table.to_numpy(dtype=np.float64)
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.3, stratify=y, random_state=0
        )
        tasks.append(Task(name, entry.family, X_train, y_train, X_test, y_test))
    return tasks


def assign_folds(tasks: list[Task], n_folds: int) -> dict[str, int]:
    """Return a random fold index for each family of `tasks`."""
    families = np.random.default_rng(0).permutation(sorted({task.family for task in tasks}))
    return {str(family): index % n_folds for index, family in enumerate(families)}
