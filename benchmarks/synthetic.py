"""Generators of synthetic datasets of any size."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

_ROWS_PER_FILE = 1_000_000  # for 10 columns; proportionally fewer for wider tables
_N_SHOPS = 1_000
_VOCABULARY_SIZE = 5_000


def generate_numeric_data(
    rng: np.random.Generator, n_rows: int, n_columns: int, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian features and balanced class labels, or a regression target for 0 classes."""
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n_rows)
    if not n_classes:
        return X, y
    return X, np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def generate_categorical_data(
    rng: np.random.Generator, n_rows: int, n_columns: int, cardinality: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return string features with `cardinality` categories each, and a binary target."""
    codes = rng.integers(cardinality, size=(n_rows, n_columns))
    categories = np.array([f"level {code}" for code in range(cardinality)], dtype=object)
    return pd.DataFrame(categories[codes]), (codes[:, 0] % 3 + rng.standard_normal(n_rows)) > 1


def generate_sparse_data(
    rng: np.random.Generator, n_rows: int, n_columns: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a CSR matrix with 50 nonzero values per row on average, and a binary target."""
    X = sparse.random_array((n_rows, n_columns), density=50 / n_columns, format="csr", rng=rng)
    return X, X @ rng.standard_normal(n_columns) > 0


def generate_text_data(rng: np.random.Generator, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one text column with 20 Zipf-distributed tokens per row, and a binary target."""
    vocabulary = np.array([f"w{index}" for index in range(_VOCABULARY_SIZE)])
    tokens = vocabulary[rng.zipf(1.3, (n_rows, 20)) % _VOCABULARY_SIZE]
    return pd.DataFrame({"text": [*map(" ".join, tokens)]}), (tokens == "w9").any(axis=1)


def generate_orders(n_rows: int, n_columns: int = 10, seed: int = 0) -> pl.DataFrame:
    """Return `n_columns - 1` numeric features, the categorical `shop` and the binary target `y`.

    The target has many interactions, so the test loss keeps decreasing as `n_rows` grows.
    """
    rng = np.random.default_rng(seed)
    # Independent of `seed`, so that all seeds sample the same distribution.
    shop_coefficients = np.random.default_rng(0).normal(size=_N_SHOPS)
    x = rng.standard_normal((n_columns - 1, n_rows), dtype=np.float32)
    shop_ids = rng.integers(_N_SHOPS, size=n_rows)
    logits = (
        x[0]
        + x[1] * x[2]
        + 2 * np.sin(3 * x[3]) * np.sin(3 * x[4])
        + shop_coefficients[shop_ids] * x[5]
    )
    numeric_columns = {f"x{index}": column for index, column in enumerate(x)}
    shop_names = pl.Series([f"shop {shop_id}" for shop_id in range(_N_SHOPS)])
    y = logits > rng.logistic(size=n_rows)
    return pl.DataFrame({**numeric_columns, "shop": shop_names[shop_ids], "y": y})


def write_orders(parent_directory: Path, n_rows: int, n_columns: int = 10) -> Path:
    """Write `generate_orders` data as Parquet files and return their directory.

    Existing files are reused.
    """
    directory = parent_directory / f"{n_rows}x{n_columns}"
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / "_"
    rows_per_file = _ROWS_PER_FILE * 10 // max(n_columns, 10)
    for file_number, first_row in enumerate(range(0, n_rows, rows_per_file), start=1):
        path = directory / f"{file_number:04}.parquet"
        if not path.exists():
            row_count = min(rows_per_file, n_rows - first_row)
            generate_orders(row_count, n_columns, seed=file_number).write_parquet(temporary_path)
            temporary_path.replace(path)
    return directory
