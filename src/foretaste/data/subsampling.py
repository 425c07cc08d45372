"""Stratified row subsampling, including nested samples that are prefixes of one permutation."""

import numpy as np

from foretaste.objectives import Target
from foretaste.utils.arrays import Array

_LEADING_ROWS_PER_CLASS = 2
_MIN_CLASS_ROWS = 20


def compute_stratified_order(target: Target, rng: np.random.Generator) -> Array:
    """Return a permutation with stratified prefixes, starting with two rows of each class."""
    order = rng.permutation(len(target))
    if not target.task.is_classification:
        return order
    classes = target.values[order].astype(np.min_scalar_type(target.task.n_classes))
    order = order[np.argsort(classes, kind="stable")]
    keys = []
    for count in np.bincount(classes).tolist():
        ranks = np.arange(count)
        is_first = ranks < _LEADING_ROWS_PER_CLASS
        keys.append(np.where(is_first, ranks - _LEADING_ROWS_PER_CLASS, ranks / max(count, 1)))
    return order[np.argsort(np.concatenate(keys), kind="stable")]


def get_geometric_sizes(n_rows: int, min_size: int, factor: float) -> list[int]:
    """Return sample sizes that grow by `factor` from at least `min_size` up to `n_rows`.

    >>> get_geometric_sizes(20_000, min_size=1_000, factor=4)
    [1250, 5000, 20000]
    >>> get_geometric_sizes(300, min_size=1_000, factor=4)  # too small to gain from a subset
    [300]
    """
    sizes = [n_rows]
    while sizes[0] / factor >= min_size:
        sizes.insert(0, int(sizes[0] / factor))
    return sizes


def subsample_rows(target: Target, n_rows: int, rng: np.random.Generator) -> tuple[Array, Target]:
    """Return about `n_rows` ascending row indices, by Bernoulli sampling, and their target.

    Rare classes are oversampled, with lower weights that preserve the class frequencies.
    """
    # Spawn, so that the sample is independent of synthetic data generated from the same seed.
    [child_rng] = rng.spawn(1)
    rate, random_values = (
        min(n_rows / len(target), 1),
        child_rng.random(len(target), dtype=np.float32),
    )
    if not target.task.is_classification:
        rows = np.flatnonzero(random_values < rate)
        return rows, target.take(rows)
    class_rates = np.clip(_MIN_CLASS_ROWS / np.bincount(target.values).clip(1), rate, 1)
    rows = np.flatnonzero(random_values < class_rates[target.values])
    weights = target.weights[rows] / class_rates[target.values[rows]]
    weights = (weights / weights.mean()).astype(np.float32)
    return rows, Target(target.task, target.values[rows], weights)
