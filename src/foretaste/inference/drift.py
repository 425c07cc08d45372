"""Detects columns whose values in a batch differ strongly from the training data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from foretaste.columns.encoders import MISSING_CODE, OTHER_CODE
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, compute_column_quantiles, get_strided_slice

MIN_ROW_COUNT = 20
_SAMPLE_ROW_COUNT, _MAX_SAMPLE_ELEMENT_COUNT = 500, 20_000
_MIN_EXCESS_RATE, _MIN_STANDARD_ERRORS = 0.3, 6
_DESCRIPTIONS = (
    "is missing",
    "has a rare or unseen category",
    "is far outside its range at fit",
)


@serializable("drift_reference")
@dataclass(frozen=True, eq=False)
class DriftReference:
    """Statistics of the encoded matrix at fit. The last axis is its columns."""

    lower_bounds: Array
    upper_bounds: Array
    rates: Array  # a row for each of _DESCRIPTIONS

    @classmethod
    def fit(cls, X: Array, is_category: Array, may_grow: Array) -> DriftReference:
        """A column that `may_grow`, such as a date, has no bounds."""
        sample = _sample_rows(X)
        low, high = compute_column_quantiles(sample, np.array([0.02, 0.98]))
        margins = np.where(is_category | may_grow | (low == high), np.inf, (high - low) / 2)
        bounds = low - margins, high + margins
        return cls(*bounds, _compute_rates(sample, is_category, *bounds))

    def select(self, indices: Array) -> DriftReference:
        return DriftReference(*(getattr(self, field.name)[..., indices] for field in fields(self)))

    def describe_drift(self, X: Array, is_category: Array, names: Sequence[str]) -> Iterator[str]:
        """Yield a description of each column in `names` with a rate far above that at fit."""
        sample = _sample_rows(X)
        rates = _compute_rates(sample, is_category, self.lower_bounds, self.upper_bounds)
        excess = rates - self.rates
        standard_errors = np.sqrt(self.rates * (1 - self.rates) / len(sample))
        is_drifted = excess > np.maximum(
            _MIN_EXCESS_RATE * (1 - self.rates), _MIN_STANDARD_ERRORS * standard_errors
        )
        reported_names = set[str]()
        for statistic, column in zip(*np.nonzero(is_drifted), strict=True):
            if names[column] not in reported_names:
                reported_names.add(names[column])
                yield (
                    f"{names[column]!r} {_DESCRIPTIONS[statistic]} in "
                    f"{rates[statistic, column]:.0%} of the rows "
                    f"({self.rates[statistic, column]:.0%} at fit)"
                )


def _sample_rows(X: Array) -> Array:
    row_count = np.clip(_MAX_SAMPLE_ELEMENT_COUNT // max(X.shape[1], 1), 50, _SAMPLE_ROW_COUNT)
    return X[get_strided_slice(len(X), int(row_count))]


def _compute_rates(X: Array, is_category: Array, lower_bounds: Array, upper_bounds: Array) -> Array:
    masks = (
        np.isnan(X) | (is_category & (X == MISSING_CODE)),
        is_category & (X == OTHER_CODE),
        (lower_bounds > X) | (upper_bounds < X),
    )
    return np.array([mask.mean(axis=0) for mask in masks], dtype=np.float32)
