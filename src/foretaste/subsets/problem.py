"""The optimization problem that a subset method solves, and helpers that the methods share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.objectives import Target, TargetTransformer
from foretaste.subsets.matrix import read_matrix
from foretaste.subsets.measures import Measure
from foretaste.subsets.parameters import DEFAULT_COLUMN_SIZE, DEFAULT_ROW_SIZE, Size, resolve_size
from foretaste.utils.arrays import Array, iterate_chunks

# Row indices and feature indices. In a batch of subsets, both have a leading axis of n_subsets.
type SubsetIndices = tuple[Array, Array]

_BATCH_ELEMENT_COUNT = 1_000_000


@dataclass(frozen=True, eq=False)
class SubsetProblem:
    """A dataset, a requested subset size, and the measure that defines a subset's loss."""

    frame: Frame
    target: Target
    target_transformer: TargetTransformer
    requested_rows: Size | None  # None selects the method's default
    requested_columns: Size | None
    measure: Measure
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        """The dataset's (n_rows, n_features)."""
        return self.frame.n_rows, len(self.frame.names)

    @cached_property
    def matrix(self) -> Array:
        """The values, of shape (n_features + 1, n_rows). The target, or class index, is last."""
        matrix, y = read_matrix(self.frame, n_extra_columns=1), self.target.values
        is_classification = self.target.task.is_classification
        matrix[-1] = y if is_classification else self.target_transformer.inverse_transform(y)
        return matrix

    def get_subset_shape(
        self, default_rows: Size = DEFAULT_ROW_SIZE, default_columns: Size = DEFAULT_COLUMN_SIZE
    ) -> tuple[int, int]:
        """Return the subset's (n_rows, n_features), using a default where none was requested."""
        rows = default_rows if self.requested_rows is None else self.requested_rows
        columns = default_columns if self.requested_columns is None else self.requested_columns
        return (
            resolve_size(rows, self.shape[0], "n_rows"),
            resolve_size(columns, self.shape[1], "n_columns", n_fixed=1),
        )

    def compute_losses(self, rows: Array, columns: Array) -> Array:
        """Return `abs(measure(subset) - measure(dataset))` for each subset of a batch.

        Subset `i` consists of `rows[i]`, `columns[i]` and the target.
        """
        with_target = np.column_stack([columns, np.full(len(columns), self.shape[1])])
        offsets, values = with_target * self.shape[0], np.empty(len(rows))
        batch_size = _BATCH_ELEMENT_COUNT // (rows.shape[1] * offsets.shape[1])
        for batch in iterate_chunks(len(rows), batch_size):
            matrices = self._prepared_matrix.take(offsets[batch, :, None] + rows[batch, None, :])
            values[batch] = self.measure(matrices)
        return np.abs(values - self._dataset_measure)

    def sample_subsets(self, n_subsets: int) -> SubsetIndices:
        """Return a batch of uniformly random subsets."""
        rows, columns = (
            np.array(
                [self.rng.choice(axis_length, size, False, shuffle=False) for _ in range(n_subsets)]
            )
            for axis_length, size in zip(self.shape, self.get_subset_shape(), strict=True)
        )
        return rows, columns

    @cached_property
    def _prepared_matrix(self) -> Array:
        return self.measure.prepare(self.matrix)

    @cached_property
    def _dataset_measure(self) -> float:
        return float(self.measure(self._prepared_matrix[None])[0])


@runtime_checkable
class SubsetMethod(Protocol):
    def select_indices(self, problem: SubsetProblem) -> SubsetIndices: ...


class BestSubsetTracker:
    """The subset with the lowest loss among the batches passed to `update`."""

    def __init__(self) -> None:
        self.loss = np.inf
        self.indices: SubsetIndices = np.empty(0), np.empty(0)

    def update(self, rows: Array, columns: Array, losses: Array) -> None:
        if losses[index := losses.argmin()] < self.loss:
            self.loss, self.indices = losses[index], (rows[index].copy(), columns[index].copy())


def sample_complement(
    excluded: Array, size: int, axis_length: int, rng: np.random.Generator
) -> Array:
    """Return `size` distinct random indices below `axis_length`, not in the sorted `excluded`."""
    ranks = rng.choice(axis_length - len(excluded), size, replace=False, shuffle=False)
    return ranks + np.searchsorted(excluded - np.arange(len(excluded)), ranks, side="right")


def fill_with_random_indices(
    indices: Array, size: int, axis_length: int, rng: np.random.Generator
) -> Array:
    """Deduplicate `indices`, and add random indices below `axis_length` until there are `size`."""
    sorted_indices = np.sort(indices)
    unique_indices = sorted_indices[np.diff(sorted_indices, prepend=-1) > 0]
    if len(unique_indices) == size:
        return unique_indices
    return np.concatenate(
        [
            unique_indices,
            sample_complement(unique_indices, size - len(unique_indices), axis_length, rng),
        ]
    )
