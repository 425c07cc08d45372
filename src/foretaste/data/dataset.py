"""The encoded training dataset, which all trials share."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix, append_columns, take_rows


@dataclass(frozen=True)
class DataShape:
    """The size of a learner's input, for cost estimates."""

    n_rows: int
    n_columns: int
    n_outputs: int
    n_validation: int = 0
    density: float = 1.0  # the fraction of elements that are stored
    row_fraction: float = 1.0  # `n_rows` relative to the full training set

    @property
    def n_elements(self) -> float:
        return self.n_rows * self.n_columns * self.density


@dataclass(frozen=True, eq=False)
class RepeatedKey:
    """Columns whose values recur for one entity, and predict its target."""

    names: tuple[str, ...]
    columns: tuple[int, ...]  # indices into `Dataset.X`
    groups: Array  # for each row, the index of one row of its entity
    determines_target: bool  # the target is constant per entity, so a random split would leak it
    is_entity: bool  # inferred from its name or attributes, not only from its cardinality


@dataclass(frozen=True, eq=False)
class TimeColumn:
    name: str
    values: Array  # NaN where the time is missing


@dataclass(frozen=True, eq=False)
class Dataset:
    X: Matrix
    cardinalities: Array  # per column, the number of category codes, or 0 if it is numeric
    target: Target
    groups: Array | None = None  # rows of one group are always in the same fold
    tfidf_matrices: tuple[Matrix, ...] = ()  # per text column, of shape (n_rows, n_terms)
    times: Array | None = None  # time rank per row; target encoding must not use later rows
    key: RepeatedKey | None = None  # holds row indices, so `take` and `concatenate` drop it

    def __len__(self) -> int:
        return len(self.target)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def take(self, rows: Array | slice) -> Dataset:
        groups, times = (
            None if values is None else values[rows] for values in (self.groups, self.times)
        )
        tfidf_matrices = tuple(matrix[rows] for matrix in self.tfidf_matrices)
        X, target = take_rows(self.X, rows), self.target.take(rows)
        return Dataset(X, self.cardinalities, target, groups, tfidf_matrices, times)

    def group_by_key(self) -> Dataset:
        """Return the dataset grouped by the key's entities, if the key determines the target."""
        if self.key is None or not self.key.determines_target:
            return self
        return replace(self, groups=self.key.groups)

    @property
    def grouping_key(self) -> RepeatedKey | None:
        """The key that `group_by_key` used as `groups`, or None."""
        return self.key if self.key is not None and self.groups is self.key.groups else None

    def append_numeric_columns(self, columns: Array) -> Dataset:
        """Return the dataset with `columns` appended to `X`, replacing the TF-IDF matrices."""
        cardinalities = np.pad(self.cardinalities, (0, columns.shape[1]))
        return replace(
            self, X=append_columns(self.X, columns), cardinalities=cardinalities, tfidf_matrices=()
        )

    def concatenate(self, other: Dataset) -> Dataset:
        """Return the dataset with the rows of `other` appended as one new group."""
        stack = sparse.vstack if self.is_sparse else np.vstack
        values = np.concatenate([self.target.values, other.target.values])
        weights = np.concatenate([self.target.weights, other.target.weights])
        groups = self.groups
        if groups is not None:
            groups = np.pad(groups, (0, len(other)), constant_values=groups.max() + 1)
        tfidf_matrices = tuple(
            map(sparse.vstack, zip(self.tfidf_matrices, other.tfidf_matrices, strict=True))
        )
        target = Target(self.target.task, values, weights)
        return Dataset(stack([self.X, other.X]), self.cardinalities, target, groups, tfidf_matrices)


def get_data_shape(dataset: Dataset, n_rows: int, n_validation: int = 0) -> DataShape:
    n_columns = dataset.X.shape[1]
    density = dataset.X.size / max(len(dataset) * n_columns, 1)
    return DataShape(n_rows, n_columns, dataset.target.task.n_outputs, n_validation, density)
