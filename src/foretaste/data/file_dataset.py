"""A labeled table in files, or a sample of it if it does not fit in memory."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from foretaste.data.column_roles import ColumnRoles
from foretaste.data.targets import read_raw_weights
from foretaste.io.read_options import ReadOptions
from foretaste.io.reservoir_sampling import TableSample, sample_table
from foretaste.utils.arrays import Array
from foretaste.utils.memory import estimate_search_bytes_per_row

_MAX_ELEMENTS = 100_000_000  # above it, a trial on all rows would be too slow
_SAMPLE_ELEMENTS, _SAMPLE_ROWS, _MIN_ROWS = 10_000_000, 500_000, 1_000
_COPY_COUNT = 2  # a reader's allocator retains about one more copy of the rows


@dataclass(frozen=True)
class FileDataset:
    sample: TableSample
    roles: ColumnRoles
    memory_budget: int
    can_stream: bool
    skipped_rows: dict[str, int] = field(default_factory=dict)  # reason -> row count

    @classmethod
    def read(
        cls,
        path: Path,
        roles: ColumnRoles,
        options: ReadOptions,
        memory_budget: int,
        seed: int,
        can_stream: bool = False,
        is_time_ordered: bool = False,
    ) -> FileDataset:
        """Read the table at `path`, or a sample of it if it exceeds `memory_budget` bytes.

        With `can_stream`, the final model trains out of core, so the sample is smaller.
        """
        # Spawn, so that the sample is independent of synthetic data generated from the same seed.
        [rng] = np.random.default_rng(seed).spawn(1)
        path = path.expanduser()
        can_stream &= path.is_dir() or path.is_file()  # a pipe cannot be read again

        def compute_keys(batch: pl.DataFrame, indices: Array) -> Array:
            if roles.time is not None:
                return -roles.read_times(batch) - 1j * indices  # complex numbers sort by both parts
            return -indices if is_time_ordered else rng.random(len(indices))

        def compute_sizes(batch: pl.DataFrame) -> tuple[int, int]:
            string_count = batch.dtypes.count(pl.String())  # each string has a 16-byte view
            row_bytes = batch.estimated_size() / max(batch.height, 1) + 16 * string_count
            capacity = memory_budget / (
                _COPY_COUNT * row_bytes + estimate_search_bytes_per_row(batch.width)
            )
            sample_size = capacity * 2 / 3
            if can_stream:
                capacity = min(capacity, _MAX_ELEMENTS / batch.width)
                sample_size = min(capacity / 3, _SAMPLE_ELEMENTS / batch.width, _SAMPLE_ROWS)
            return max(int(capacity), 2 * _MIN_ROWS), max(int(sample_size), _MIN_ROWS)

        skipped_rows = Counter[str]()
        sample = sample_table(
            path, options, skipped_rows, roles.get_target, compute_keys, compute_sizes
        )
        if roles.time is not None:
            order = np.argsort(roles.read_times(sample.rows), kind="stable")
            weights = None if sample.weights is None else sample.weights[order]
            sample = replace(sample, rows=sample.rows[order], weights=weights)
        return cls(sample, roles, memory_budget, can_stream, dict(skipped_rows))

    def combine_weights(self, user_weights: pl.Series | None) -> pl.Series | None:
        """Multiply `user_weights`, one per sampled row, by the sampling weights."""
        if self.sample.weights is None:
            return user_weights
        factors = 1 if user_weights is None else read_raw_weights(user_weights, len(user_weights))
        return pl.Series(self.sample.weights * factors)
