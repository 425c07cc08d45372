"""Subset methods that sample rows by class, with random or importance-ranked features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.subsampling import compute_stratified_order
from foretaste.preprocessing.feature_selection import rank_features
from foretaste.subsets.parameters import check_range
from foretaste.subsets.problem import SubsetIndices, SubsetProblem
from foretaste.utils.arrays import Array

_STRATIFIED_ROW_FRACTION = 0.1
_AUTO_ROW_FRACTION = 0.15  # a fit then takes about 20% of the time of a fit on all rows
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 1_000, 30
_ELEMENTS_PER_SECOND = 20_000  # at this subset size, a tool can evaluate a few dozen models
_MIN_FEATURES, _CUMULATIVE_IMPORTANCE, _MAX_RANKING_ROUNDS = 50, 0.95, 3
_MAX_RANKING_ROWS, _MAX_RANKING_ELEMENTS = 20_000, 5_000_000


@dataclass(frozen=True)
class Stratified:
    """A stratified sample: by default 10% of the rows, every class and all features."""

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        n_rows, n_columns = problem.get_subset_shape(_STRATIFIED_ROW_FRACTION, 1.0)
        order = compute_stratified_order(problem.target, problem.rng)
        rows = _take_first_rows(order, n_rows, problem)
        return rows, problem.rng.permutation(problem.shape[1])[:n_columns]


@dataclass(frozen=True)
class Auto:
    """A stratified sample of the rows, with the most important features.

    Parameters
    ----------
    seconds : float, optional
        The time budget of the search that will run on the subset. It limits the number of rows.
    """

    seconds: float | None = None

    def __post_init__(self) -> None:
        check_range("seconds", self.seconds or 0, 0, 1e9)

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        order = compute_stratified_order(problem.target, problem.rng)
        columns = np.arange(problem.shape[1])
        if problem.requested_columns is not None or len(columns) > _MIN_FEATURES:
            columns, n_important = _rank_columns(problem, order)
            columns = columns[: problem.get_subset_shape(default_columns=n_important)[1]]
        n_rows, _ = problem.get_subset_shape(self._choose_row_count(problem, len(columns)))
        return _take_first_rows(order, n_rows, problem), columns

    def _choose_row_count(self, problem: SubsetProblem, n_columns: int) -> int:
        task, n_rows = problem.target.task, _AUTO_ROW_FRACTION * problem.shape[0]
        if self.seconds is not None:
            n_rows = min(n_rows, _ELEMENTS_PER_SECOND * self.seconds / n_columns / task.n_outputs)
        min_rows = max(_MIN_ROWS, _MIN_ROWS_PER_CLASS * task.n_classes)
        return min(int(max(n_rows, min_rows)), problem.shape[0])


def _take_first_rows(order: Array, n_rows: int, problem: SubsetProblem) -> Array:
    """Return `order[:n_rows]`, extended to every class unless the user requested the size."""
    is_default_size = problem.requested_rows is None
    return order[: max(n_rows, is_default_size * problem.target.task.n_classes)]


def _rank_columns(problem: SubsetProblem, order: Array) -> tuple[Array, int]:
    """Return the feature indices by descending importance, and the number of them to keep."""
    compute_importances, n_kept = _create_importance_function(problem, order), problem.shape[1]
    columns = np.arange(n_kept)
    # Among many features, noise gets importance by chance, so the kept ones are ranked again.
    for _ in range(_MAX_RANKING_ROUNDS):
        n_ranked, importances = n_kept, compute_importances(columns[:n_kept])
        ranking = np.argsort(-importances, kind="stable")
        columns[:n_ranked] = columns[ranking]
        is_kept = np.cumsum(importances[ranking]) < _CUMULATIVE_IMPORTANCE * importances.sum()
        n_kept = min(max(int(is_kept.sum()) + 1, _MIN_FEATURES), n_ranked)
        if n_kept == _MIN_FEATURES or n_kept > 0.6 * n_ranked:
            break
    return columns, n_kept


def _create_importance_function(problem: SubsetProblem, order: Array) -> Callable[[Array], Array]:
    """Return a function from feature indices to their importances in a model of those features."""
    frame, n_features = problem.frame, problem.shape[1]
    max_rows = _MAX_RANKING_ELEMENTS / (n_features * frame.density + 1)
    rows = order[: int(np.clip(max_rows, _MIN_ROWS, _MAX_RANKING_ROWS))]
    schema, X = fit_schema(frame.take(rows), {})
    index_by_name = {name: index for index, name in enumerate(frame.names)}
    source_indices = np.array([index_by_name[name] for name in schema.source_names], dtype=np.intp)

    def compute_importances(columns: Array) -> Array:
        encoded_indices = np.flatnonzero(np.isin(source_indices, columns))
        if not len(encoded_indices):
            return np.zeros(len(columns))
        dataset = Dataset(
            X[:, encoded_indices], schema.cardinalities[encoded_indices], problem.target.take(rows)
        )
        ranking = rank_features(dataset, int(problem.rng.integers(2**30)), n_threads=1)
        totals = np.bincount(
            source_indices[encoded_indices], ranking.feature_importances, n_features
        )
        return totals[columns]

    return compute_importances
