"""Dataset measures: the statistics that a subset should preserve, computed in batches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from foretaste.exceptions import SettingError, suggest_names
from foretaste.subsets.matrix import (
    compute_nan_mean,
    discretize_columns,
    standardize_columns,
    to_equality_codes,
)
from foretaste.subsets.parameters import check_integer, check_range
from foretaste.utils.arrays import Array, iterate_chunks

_CHUNK_ELEMENT_COUNT = 200_000  # fits in the CPU cache


class Measure:
    """The base class of measures."""

    def prepare(self, matrix: Array) -> Array:
        """Preprocess the whole `matrix`, of shape (n_columns, n_rows), once."""
        return matrix

    def __call__(self, matrices: Array) -> Array:
        """Return one value per subset of `matrices`, of shape (n_subsets, n_columns, n_rows)."""
        raise NotImplementedError


@dataclass(frozen=True)
class Entropy(Measure):
    """The mean entropy of the columns, in bits.

    Parameters
    ----------
    bins : int, optional
        The number of quantile bins per column. By default, exact values are counted.
    """

    bins: int | None = None

    def __post_init__(self) -> None:
        check_integer("bins", self.bins, minimum=2, allow_none=True)

    def prepare(self, matrix: Array) -> Array:
        return (
            to_equality_codes(matrix)
            if self.bins is None
            else discretize_columns(matrix, self.bins)
        )

    def __call__(self, matrices: Array) -> Array:
        entropies = compute_entropies(matrices.reshape(-1, matrices.shape[2]))
        return entropies.reshape(len(matrices), -1).mean(axis=1)


@dataclass(frozen=True)
class PNorm(Measure):
    """`mean(abs(values) ** p) ** (1 / p)`. Unlike a sum, the mean is independent of the size.

    Parameters
    ----------
    p : float, default=2
        The exponent, from 0.1 to 10.
    """

    p: float = 2

    def __post_init__(self) -> None:
        check_range("p", self.p, 0.1, 10)

    def __call__(self, matrices: Array) -> Array:
        return compute_nan_mean(np.abs(matrices) ** self.p, axis=(1, 2)) ** (1 / self.p)


@dataclass(frozen=True)
class MeanCorrelation(Measure):
    """The mean signed correlation of all column pairs. A pair with a constant column has 0."""

    def __call__(self, matrices: Array) -> Array:
        z_scores, (_, n_columns, n_rows) = standardize_columns(matrices), matrices.shape
        # sum(z) ** 2 - sum(z ** 2) is the sum of pairwise products, without a correlation matrix.
        products = np.square(z_scores.sum(axis=1)).sum(axis=1) - np.square(z_scores).sum(
            axis=(1, 2)
        )
        return products / (n_rows * max(n_columns * (n_columns - 1), 1))


@dataclass(frozen=True)
class Variation(Measure):
    """The columns' mean coefficient of variation: std / mean, or std where mean <= 0."""

    def __call__(self, matrices: Array) -> Array:
        means = compute_nan_mean(matrices)
        stds = np.sqrt(compute_nan_mean(np.square(matrices - means[..., None])))
        return (stds / np.where(means > 0, means, 1)).mean(axis=1)


@dataclass(frozen=True)
class _FunctionMeasure(Measure):
    function: Callable[[Array], float]

    def __call__(self, matrices: Array) -> Array:
        values = [self.function(matrix.T) for matrix in matrices]
        if invalid_values := [
            value for value in values if not (isinstance(value, Real) and math.isfinite(value))
        ]:
            raise SettingError(f"measure must return one finite number, not {invalid_values[0]!r}.")
        return np.array(values, dtype=np.float64)


MEASURES: dict[str, Measure] = {
    "entropy": Entropy(),
    "p-norm": PNorm(),
    "mean-correlation": MeanCorrelation(),
    "variation": Variation(),
}


def resolve_measure(measure: Any) -> Measure:
    if callable(measure):
        return measure if isinstance(measure, Measure) else _FunctionMeasure(measure)
    if not isinstance(measure, str) or measure not in MEASURES:
        raise SettingError(f"Unknown measure {measure!r}. {suggest_names(measure, MEASURES)}")
    return MEASURES[measure]


def compute_entropies(columns: Array) -> Array:
    """Return the entropy in bits of each column of integer codes, of shape (n_columns, n_rows).

    >>> compute_entropies(np.array([[7, 7, 7, 7], [1, 2, 1, 2], [4, 3, 2, 1]]))
    array([0., 1., 2.])
    """
    n_rows, sums = columns.shape[1], np.empty(len(columns))
    for chunk in iterate_chunks(len(columns), _CHUNK_ELEMENT_COUNT // n_rows):
        sorted_codes = np.sort(columns[chunk], axis=1)
        is_run_start = np.ones(sorted_codes.shape, dtype=bool)
        np.not_equal(sorted_codes[:, 1:], sorted_codes[:, :-1], out=is_run_start[:, 1:])
        run_starts = np.flatnonzero(is_run_start)
        run_lengths = np.diff(run_starts, append=sorted_codes.size)
        first_runs = np.searchsorted(run_starts, np.arange(len(sorted_codes)) * n_rows)
        sums[chunk] = np.add.reduceat(run_lengths * np.log2(run_lengths), first_runs)
    return np.maximum(np.log2(n_rows) - sums / n_rows, 0)
