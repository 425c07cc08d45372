"""Model-free measures of how strongly single columns determine the target.

Rows are sorted by a column, and the targets of adjacent rows are compared. Differences are relative
to those of random pairs: 0 means that the column determines the target, and about 1 independence.
"""

from typing import NamedTuple

import numpy as np

from foretaste.objectives import Target
from foretaste.utils.arrays import Array

_MIN_EXPECTED_MISMATCHES = 12


class PairDifferences(NamedTuple):
    """The mean target difference over a set of row pairs, for each column."""

    mean: Array
    pair_count: Array
    variance_of_mean: Array


def compare_adjacent_rows(
    X: Array, target: Target, groups: Array | None = None
) -> tuple[PairDifferences, PairDifferences]:
    """Return the differences of adjacent rows with equal values, and with unequal values.

    Pairs with a missing value, and pairs within one of `groups`, are in neither set.
    """
    order, differences = _sort_by_columns(X, target)
    values = np.take_along_axis(X.T, order, axis=1)
    previous_values, next_values = values[:, :-1], values[:, 1:]
    is_independent = True if groups is None else np.diff(groups[order], axis=1) != 0
    return (
        _summarize_pairs(differences, (previous_values == next_values) & is_independent, target),
        _summarize_pairs(differences, (previous_values < next_values) & is_independent, target),
    )


def compare_row_pairs(left: Array, right: Array, target: Target) -> PairDifferences:
    """Return the difference between the rows at indices `left` and those at `right`."""
    differences = _compute_differences(target.values[left] - target.values[right], target)
    return _summarize_pairs(differences[None], np.ones((1, len(left)), dtype=bool), target)


def estimate_unexplained_variance(X: Array, target: Target) -> Array:
    """Return, per column of `X`, the fraction of target variance that it leaves unexplained."""
    differences = _sort_by_columns(X, target)[1].sum(axis=1)
    expected = len(X) * _compute_random_pair_difference(target)
    if not target.task.is_classification:
        return differences / expected if np.ptp(target.values) else np.ones(X.shape[1])
    class_boundaries = np.count_nonzero(np.bincount(target.values)) - 1
    if expected - class_boundaries < _MIN_EXPECTED_MISMATCHES:
        return np.ones(X.shape[1])
    return (differences - class_boundaries) / (expected - class_boundaries)


def _sort_by_columns(X: Array, target: Target) -> tuple[Array, Array]:
    """Return the row order by each column, and the target differences of adjacent rows."""
    permutation = np.random.default_rng(0).permutation(len(X))  # row order must not break ties
    order = permutation[np.argsort(X[permutation].T, axis=1, kind="stable")]
    return order, _compute_differences(np.diff(target.values[order], axis=1), target)


def _compute_differences(deltas: Array, target: Target) -> Array:
    return deltas != 0 if target.task.is_classification else np.square(deltas)


def _summarize_pairs(differences: Array, is_selected: Array, target: Target) -> PairDifferences:
    random_pair_difference = _compute_random_pair_difference(target)
    # Variance of one random pair's relative difference: Bernoulli for classes, 2 for squares.
    variance = (
        (1 - random_pair_difference) / random_pair_difference
        if target.task.is_classification
        else 2.0
    )
    pair_count = np.count_nonzero(is_selected, axis=1)
    divisor = np.maximum(pair_count, 1e-9)
    mean = (differences * is_selected).sum(axis=1) / (random_pair_difference * divisor)
    return PairDifferences(mean, pair_count, variance / divisor)


def _compute_random_pair_difference(target: Target) -> float:
    if target.task.is_classification:
        random_pair_difference = 1 - np.square(np.bincount(target.values) / len(target)).sum()
    else:
        random_pair_difference = 2 * target.values.var()
    return max(float(random_pair_difference), 1e-12)
