"""Files that exceed a small memory budget, for tests of out-of-core training."""

import numpy as np
import polars as pl

from foretaste import AutoRegressor
from foretaste.data.column_roles import ColumnRoles
from foretaste.data.file_dataset import FileDataset
from foretaste.io.readers import ReadOptions
from foretaste.io.writers import write_table

N_ROWS, MEMORY_BUDGET = 60_000, 8_000_000
SMALL_BATCH_OPTIONS = ReadOptions(batch_bytes=100_000)


def make_wave_table(n_rows=N_ROWS, seed=0):
    """Return a table with a high-frequency target, which takes many rows to learn."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0, 25, size=(2, n_rows))
    shop = rng.integers(40, size=n_rows)
    y = np.sin(a / 2) * np.sin(b / 2) + shop % 2 + 0.1 * rng.normal(size=n_rows)
    return pl.DataFrame({"a": a, "b": b, "shop": [f"s{n}" for n in shop], "y": y})


def write_file_dataset(table, directory, name="t.parquet", can_stream=True, **roles):
    write_table([table], directory / name)
    return FileDataset.read(
        directory / name,
        ColumnRoles("y", **roles),
        SMALL_BATCH_OPTIONS,
        MEMORY_BUDGET,
        0,
        can_stream,
    )


def make_lightgbm_estimator(estimator_class=AutoRegressor, **options):
    return estimator_class(**{"max_trials": 2, "learners": ["lightgbm"], "n_jobs": 1} | options)
