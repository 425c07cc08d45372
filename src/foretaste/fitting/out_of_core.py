"""Out-of-core data: sampling files that exceed memory, and streaming their remaining rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foretaste.columns.dataframes import as_frame
from foretaste.data.column_roles import ColumnRoles
from foretaste.data.dataset import Dataset
from foretaste.data.duplicates import hash_matrix_rows, hash_rows
from foretaste.data.file_dataset import FileDataset
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.splitting import Split
from foretaste.data.targets import (
    as_vector,
    compute_mean_weight,
    read_raw_weights,
    transform_target,
)
from foretaste.data.time_order import find_time_column
from foretaste.exceptions import DataError
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import PreparedDataset
from foretaste.io.readers import ReadOptions
from foretaste.io.reservoir_sampling import UnsampledRows
from foretaste.objectives import Target
from foretaste.search.out_of_core import OUT_OF_CORE_LEARNER
from foretaste.utils.arrays import Array, get_strided_slice
from foretaste.utils.memory import estimate_binned_bytes_per_row, get_data_memory_budget

_MEMORY_FRACTION = 0.6  # of the memory budget; the sample and its fold data use the remainder
_SECONDS_PER_READ_ELEMENT, _SECONDS_PER_ENCODED_ELEMENT = 1e-8, 6e-8
_RAY_TRAIN_SECONDS = 30  # worker startup
_DATE_SAMPLE_ROWS, _DISTINCT_SAMPLE_ROWS, _MIN_DISTINCT_FRACTION = 10_000, 200_000, 0.9


def read_file_dataset(
    path: Path, y: Any, weight: Any, group: Any, config: FitConfig
) -> FileDataset:
    """Read or sample the table at `path`. `y`, `weight` and `group` are column names."""
    if not (isinstance(y, str) and all(isinstance(name, str | None) for name in (weight, group))):
        raise DataError("If X is a path, y, sample_weight and groups must be names of columns.")

    def read_dataset(time_column: str | None) -> FileDataset:
        return FileDataset.read(
            path,
            ColumnRoles(y, weight, group, time_column),
            ReadOptions([y]),
            get_data_memory_budget(config.memory_limit),
            config.seed,
            can_stream(config.learners) and config.split in ("auto", "holdout", "time"),
            is_time_ordered=config.split == "time",
        )

    file_dataset = read_dataset(None)
    if config.split == "time" and file_dataset.sample.unsampled is not None:
        # The sample holds the last rows in file order. If there is a date column, resample by it.
        rows = file_dataset.sample.rows
        frame = as_frame(
            file_dataset.roles.get_features(rows[get_strided_slice(rows.height, _DATE_SAMPLE_ROWS)])
        )
        column_kinds = {
            name: kind for name, kind in config.column_kinds.items() if name in frame.names
        }
        schema, X = fit_schema(frame, column_kinds)
        if (time_column := find_time_column(schema, X)) is not None:
            del file_dataset, rows
            return read_dataset(time_column.name)
    return file_dataset


def can_stream(learners: Collection[str] | None) -> bool:
    return not learners or OUT_OF_CORE_LEARNER in learners


@dataclass(frozen=True)
class StreamedRows:
    """An `OutOfCoreSource` that encodes the unsampled rows with the sample's schema."""

    file_dataset: FileDataset
    unsampled: UnsampledRows
    prepared: PreparedDataset
    validation_rows: Array  # indices into `prepared.dataset`
    pass_seconds: float
    n_nodes: int

    @classmethod
    def create(
        cls,
        file_dataset: FileDataset | None,
        prepared: PreparedDataset,
        split: Split,
        config: FitConfig,
    ) -> StreamedRows | None:
        """Return None if all rows are in memory, or if the split does not allow streaming."""
        if not (
            file_dataset
            and file_dataset.can_stream
            and (unsampled := file_dataset.sample.unsampled)
        ):
            return None
        if len(split.folds) > 1 or not len(prepared.dataset.cardinalities):
            return None
        estimated_seconds = (
            _SECONDS_PER_READ_ELEMENT * unsampled.n_rows * file_dataset.sample.rows.width
        )
        seconds = estimated_seconds if config.time_budget is None else unsampled.pass_seconds
        if config.executor == "ray" and config.time_budget is not None:
            seconds += _RAY_TRAIN_SECONDS
        return cls(
            file_dataset,
            unsampled,
            prepared,
            split.folds[0].validation,
            seconds,
            config.n_nodes,
        )

    @property
    def n_rows(self) -> int:
        return self.unsampled.n_rows

    def get_max_rows(self, elements_per_row: float) -> int:
        row_bytes = estimate_binned_bytes_per_row(
            elements_per_row, self.prepared.target_transformer.task.n_outputs
        )
        return int(_MEMORY_FRACTION * self.n_nodes * self.file_dataset.memory_budget / row_bytes)

    def estimate_read_seconds(self, n_rows: int) -> float:
        return self.pass_seconds + _SECONDS_PER_ENCODED_ELEMENT * n_rows * len(
            self.prepared.schema.names
        )

    def iterate_batches(self, n_rows: int, seed: int) -> Iterator[Dataset]:
        """Yield `n_rows` encoded rows in batches.

        A row gets weight 0 if it shares a group with a validation row, or duplicates one.
        """
        roles, sample = self.file_dataset.roles, self.file_dataset.sample.rows
        dataset, kept_rows = self.prepared.dataset, self.prepared.kept_rows
        groups = roles.get_groups(
            sample[kept_rows[self.validation_rows[self.validation_rows < len(kept_rows)]]]
        )
        validation_hashes = None
        if groups is None and (dataset.groups is not None or _is_mostly_distinct(dataset)):
            validation_hashes = self._hash_groups(dataset.take(self.validation_rows))
        user_weights = roles.get_weights(sample)
        mean_weight, weight_format = 1.0, self.prepared.schema.weight_format
        if user_weights is not None:
            mean_weight = compute_mean_weight(
                read_raw_weights(user_weights, len(user_weights), weight_format)
            )
        for rows in self.unsampled.iterate_batches(n_rows, np.random.default_rng(seed)):
            batch = self._encode_batch(rows, mean_weight)
            is_held_out = None
            if groups is not None and (batch_groups := roles.get_groups(rows)) is not None:
                is_held_out = batch_groups.cast(pl.String).is_in(groups.cast(pl.String).implode())
            elif validation_hashes is not None:
                is_held_out = self._hash_groups(batch).is_in(validation_hashes.implode())
            if is_held_out is not None:
                weights = batch.target.weights * ~is_held_out.fill_null(True).to_numpy()
                batch = replace(batch, target=replace(batch.target, weights=weights))
            yield batch

    def _hash_groups(self, rows: Dataset) -> pl.Series:
        """Hash the key's columns if the split is grouped by them, and otherwise whole rows."""
        if (key := self.prepared.dataset.grouping_key) is None:
            return pl.Series(hash_rows(rows))
        return pl.Series(hash_matrix_rows(rows.X[:, key.columns], np.random.default_rng(0)))

    def _encode_batch(self, rows: pl.DataFrame, mean_weight: float) -> Dataset:
        roles, schema = self.file_dataset.roles, self.prepared.schema
        target_transformer = self.prepared.target_transformer
        frame, weights = as_frame(rows), np.ones(rows.height, dtype=np.float32)
        if (user_weights := roles.get_weights(rows)) is not None:
            weights[:] = (
                read_raw_weights(user_weights, rows.height, schema.weight_format) / mean_weight
            )
        y = as_vector(roles.get_target(rows), "y", rows.height)
        values = transform_target(y, target_transformer, schema.target_format)
        target = Target(target_transformer.task, values, weights)
        X = schema.encode(frame, is_training=True)
        return Dataset(X, schema.cardinalities, target, tfidf_matrices=schema.encode_texts(frame))


def _is_mostly_distinct(dataset: Dataset) -> bool:
    """Return whether most rows are unique. If not, duplicates are due to chance, not leakage."""
    hashes = hash_rows(dataset.take(get_strided_slice(len(dataset), _DISTINCT_SAMPLE_ROWS)))
    return len(np.unique(hashes)) > _MIN_DISTINCT_FRACTION * len(hashes)
