"""Loading of the benchmark datasets, with the train/test split and test loss that all tools use.

`data_directory` is the SHARED argument of the commands. It contains `datasets/manifest.csv`.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

TEST_FRACTION = 0.25
# A peer that drops a rare class predicts probability 0 for it. Clipping keeps the log loss finite.
MIN_PROBABILITY = 1e-7


@dataclass(frozen=True)
class SplitDataset:
    """A dataset with a train/test split. Class labels are encoded as 0 to n_classes - 1."""

    name: str
    family: str  # shared by related datasets, which are excluded from the meta-base together
    task: str
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    def compute_test_loss(self, predictions: np.ndarray) -> float:
        """Return the RMSE, or the log loss of `predictions` of shape (n_rows, n_classes)."""
        predictions = np.asarray(predictions, dtype=np.float64)
        if self.is_regression:
            return float(np.sqrt(np.mean((predictions - self.y_test) ** 2)))
        true_class_probabilities = predictions[np.arange(len(self.y_test)), self.y_test]
        return float(-np.mean(np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY))))


def add_data_directory_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data_directory",
        type=Path,
        metavar="SHARED",
        help="the data directory, which contains datasets/manifest.csv",
    )


def read_manifest(data_directory: Path) -> pd.DataFrame:
    """Return the metadata of all datasets, indexed by dataset name."""
    return pd.read_csv(data_directory / "datasets" / "manifest.csv", index_col="name")


def list_datasets(data_directory: Path, suite: str) -> list[str]:
    """Return the dataset names of `suite`: a suite name, a collection name, or "all"."""
    suites = pd.read_csv(data_directory / "datasets" / "suites.csv")
    manifest = read_manifest(data_directory)
    if suite == "all":
        return list(manifest.index)
    names = [*suites.name[suites.suite == suite], *manifest.index[manifest.collection == suite]]
    if not names:
        choices = ["all", *suites.suite.unique(), *manifest.collection.unique()]
        raise SystemExit(f"Unknown suite {suite!r}. Choose from: {', '.join(choices)}.")
    return names


def load_dataset(data_directory: Path, name: str, seed: int = 0) -> SplitDataset:
    """Load dataset `name` and split it at random by `seed`, stratified for classification."""
    entry = read_manifest(data_directory).loc[name]
    X = pd.read_parquet(data_directory / "datasets" / entry.path)
    target = X.pop(entry.target)
    permutation = np.random.default_rng(seed).permutation(len(X))
    if entry.task == "regression":
        y = target.to_numpy(dtype=np.float64)
        index_in_stratum = np.arange(len(X))
    else:
        y = pd.factorize(target, sort=True)[0]
        index_in_stratum = pd.Series(permutation).groupby(y[permutation]).cumcount().to_numpy()
    # The first row of a class is never a test row, so the training set contains every class.
    stride = round(1 / TEST_FRACTION)
    is_test = index_in_stratum % stride == stride - 1
    train_rows, test_rows = permutation[~is_test], permutation[is_test]
    X_train, X_test = (X.iloc[rows].reset_index(drop=True) for rows in (train_rows, test_rows))
    return SplitDataset(
        name, entry.family, entry.task, X_train, y[train_rows], X_test, y[test_rows]
    )
