"""Projecting a recommended value onto the range, the type and the unit of an Optuna parameter."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

NO_VALUE = object()  # a sentinel, because None is a valid max_depth
_FRACTION_PARAMS = {
    "learning_rate",
    "feature_fraction",
    "node_feature_fraction",
    "row_fraction",
    "l1_ratio",
}
_COUNT_PARAMS = {
    "max_leaves",
    "max_depth",
    "min_samples_leaf",
    "min_samples_split",
    "n_rounds",
    "max_bins",
    "n_neighbors",
}
_PARAMS_UNLIMITED_AT_MINUS_ONE = {"max_leaves", "max_depth"}


@dataclass(frozen=True)
class Parameter:
    """A parameter of the user's objective.

    `canonical_name` is a key of `ParameterAliases.names`, or None if the parameter is unknown.
    `total_count` is set if scikit-learn reads an int as a count and a float as a fraction of it.
    """

    distribution: BaseDistribution
    canonical_name: str | None = None
    total_count: int | None = None

    def has_expected_unit(self) -> bool:
        """Return False if the range implies another unit, such as an exponent or a percentage.

        >>> Parameter(FloatDistribution(-5, -1), "learning_rate").has_expected_unit()
        False
        """
        if not (numbers := self._get_bounds_or_choices()):
            return True
        low, high = min(numbers), max(numbers)
        if low < (-1 if self.canonical_name in _PARAMS_UNLIMITED_AT_MINUS_ONE else 0):
            return False
        if self.total_count is not None:
            return low <= self.total_count
        if self.canonical_name in _FRACTION_PARAMS:
            return high <= 1 or (low < 1 and not isinstance(self.distribution, IntDistribution))
        return high > 1 or self.canonical_name not in _COUNT_PARAMS

    def project(self, values: Any, factor: float = 1) -> Any:
        """Return the first allowed of `values`, or the allowed value nearest to the last number.

        `values` is a value, or a tuple of alternatives. Numbers are multiplied by `factor` first.

        >>> Parameter(IntDistribution(10, 90, step=20)).project(37)
        30
        >>> Parameter(CategoricalDistribution([4, 8])).project((None, 64))
        8
        >>> Parameter(IntDistribution(1, 40), "feature_fraction", 40).project(0.25)
        10
        """
        alternatives = [
            factor * self._to_count(value) if is_number(value) else value
            for value in (values if isinstance(values, tuple) else (values,))
        ]
        numbers = [*filter(is_number, alternatives)]
        match self.distribution:
            case CategoricalDistribution(choices=choices):
                counts = [*map(self._to_count, choices)]
                for value in alternatives:
                    if value in counts:
                        return choices[counts.index(value)]
                if numbers and (numeric_counts := [*filter(is_number, counts)]):
                    nearest_choice = min(
                        numeric_counts, key=lambda count: _compute_log_distance(count, numbers[-1])
                    )
                    return choices[counts.index(nearest_choice)]
            case IntDistribution() | FloatDistribution() as distribution if numbers:
                low, high, step = distribution.low, distribution.high, distribution.step
                if self.total_count and isinstance(distribution, FloatDistribution) and high <= 1:
                    numbers = [number / self.total_count for number in numbers]
                value = next((number for number in numbers if low <= number <= high), numbers[-1])
                value = min(max(value, low), high)
                if step is None:
                    return float(value)
                return min(low + round((value - low) / step) * step, high)
        return NO_VALUE

    def _to_count(self, value: Any) -> Any:
        is_fraction = self.total_count is not None and isinstance(value, float) and value <= 1
        return value * self.total_count if is_fraction else value

    def _get_bounds_or_choices(self) -> list[Any]:
        if isinstance(self.distribution, IntDistribution | FloatDistribution):
            return [self.distribution.low, self.distribution.high]
        return [*filter(is_number, getattr(self.distribution, "choices", ()))]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _compute_log_distance(first: float, second: float) -> float:
    return abs(math.log(max(first, 1e-9) / max(second, 1e-9)))
