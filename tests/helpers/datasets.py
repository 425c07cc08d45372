"""Factories for small synthetic datasets and fast estimators."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from foretaste import AutoClassifier, AutoRegressor
from foretaste.data.dataset import Dataset
from foretaste.objectives import Target, Task


class SyntheticData(NamedTuple):
    """Features with regression (`value`), binary (`label`) and 3-class (`tercile`) targets."""

    X: pd.DataFrame
    value: np.ndarray

    @property
    def label(self):
        return (self.value > 0.7).astype(int)

    @property
    def tercile(self):
        return np.searchsorted(np.quantile(self.value, [1 / 3, 2 / 3]), self.value)


def make_base_table(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["city"] = rng.choice(["north", "south", "west"], n_rows)
    return SyntheticData(
        X, (X.a + 2 * (X.city == "south") + 0.3 * rng.normal(size=n_rows)).to_numpy()
    )


def make_classifier(**options):
    return AutoClassifier(**{"max_trials": 2, "split": "auto", "n_jobs": 1} | options)


def make_regressor(**options):
    return AutoRegressor(**{"max_trials": 2, "n_jobs": 1} | options)


def make_dataset(X, y, n_classes=0, cardinalities=None, groups=None, weights=None, objective=None):
    task = Task(objective or ("log_loss" if n_classes else "squared_error"), n_classes)
    weights = np.ones(len(y), dtype=np.float32) if weights is None else weights.astype(np.float32)
    cardinalities = (
        np.zeros(X.shape[1], dtype=int) if cardinalities is None else np.array(cardinalities)
    )
    return Dataset(
        X.astype(np.float32), cardinalities, Target(task, np.asarray(y), weights), groups
    )
