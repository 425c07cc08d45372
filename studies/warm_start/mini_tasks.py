"""Few-shot tasks, constructed as in metaMIMIC from any table with several binary labels."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from studies.warm_start.tasks import Task

N_FEATURES = 10
N_TRAIN_ROWS_PER_CLASS = 2
N_TEST_ROWS = 29


def select_top_features(X: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Return the names of the `N_FEATURES` columns with the highest LightGBM gain importance."""
    model = LGBMClassifier(n_estimators=50, importance_type="gain", n_jobs=1, verbose=-1)
    importances = model.fit(X.to_numpy(), y).feature_importances_
    return X.columns[np.argsort(-importances, kind="stable")[:N_FEATURES]].tolist()


def generate_disjoint_tasks(
    family: str, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> Iterator[Task]:
    """Yield class-balanced, standardized tasks with disjoint rows until a class is exhausted."""
    rows_by_class = [rng.permutation(np.flatnonzero(y == label)) for label in (0, 1)]
    minority_rows, majority_rows = sorted(rows_by_class, key=len)
    n_minority = N_TRAIN_ROWS_PER_CLASS + N_TEST_ROWS // 2
    n_majority = 2 * N_TRAIN_ROWS_PER_CLASS + N_TEST_ROWS - n_minority
    n_tasks = min(len(minority_rows) // n_minority, len(majority_rows) // n_majority)
    for task_index in range(n_tasks):
        class_samples = (
            minority_rows[task_index * n_minority :][:n_minority],
            majority_rows[task_index * n_majority :][:n_majority],
        )
        train_rows = np.concatenate([rows[:N_TRAIN_ROWS_PER_CLASS] for rows in class_samples])
        test_rows = np.concatenate([rows[N_TRAIN_ROWS_PER_CLASS:] for rows in class_samples])
        preprocessor = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        X_train = preprocessor.fit_transform(X[train_rows])
        X_test = preprocessor.transform(X[test_rows])
        yield Task(f"{family} {task_index}", family, X_train, y[train_rows], X_test, y[test_rows])


def create_mini_tasks(
    table: pd.DataFrame, label_columns: Sequence[str], max_tasks_per_label: int
) -> list[Task]:
    """Return the tasks of each of `label_columns`, skipping rows where that label is missing."""
    if missing_columns := [name for name in label_columns if name not in table]:
        raise SystemExit(f"--labels names columns that are not in the table: {missing_columns}.")
    X = table.drop(columns=list(label_columns)).select_dtypes(["number", "bool"]).astype(float)
    tasks: list[Task] = []
    for name in label_columns:
        y, classes = pd.factorize(table[name], sort=True)
        if len(classes) != 2:
            raise SystemExit(f"Label column {name!r} must have 2 classes, found {len(classes)}.")
        is_labeled = y >= 0
        X_labeled, y_labeled = X[is_labeled], y[is_labeled]
        X_selected = X_labeled[select_top_features(X_labeled, y_labeled)].to_numpy()
        label_tasks = generate_disjoint_tasks(name, X_selected, y_labeled, np.random.default_rng(0))
        tasks += islice(label_tasks, max_tasks_per_label)
    return tasks
