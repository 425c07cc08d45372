"""Extra matrix columns that preserve the precision lost by rounding to float32."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from foretaste.columns.encoders import MAX_MAGNITUDE
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array

_MAX_PAIRED_COLUMN_COUNT = 12
_MAX_MERGED_FRACTION = 0.1
_MAX_RELATIVE_SPREAD = 0.01  # of a difference, against that of its operands
_MIN_ROW_COUNT = 20


@serializable("derived_column")
@dataclass(frozen=True)
class DerivedColumn:
    """A function of numeric columns, or of dates as seconds since 1970, computed in float64.

    With `other_name`, it is the difference `value - other - offset`. Without, it is the remainder
    that rounding `(value - offset) / scale` to float32 discards, in the value's units.
    """

    name: str
    other_name: str | None = None
    offset: float = 0.0
    scale: float = 1.0

    def compute(self, read_column: Callable[[str], Array]) -> Array:
        values = read_column(self.name)
        with np.errstate(all="ignore"):
            if self.other_name is not None:
                result = values - read_column(self.other_name) - self.offset
            else:
                rounded = ((values - self.offset) / self.scale).astype(np.float32)
                result = values - self.offset - rounded.astype(np.float64) * self.scale
        result = np.where(np.isfinite(result), result, np.nan)
        return result.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE).astype(np.float32)


def loses_distinct_values(values: Array, codes: Array) -> bool:
    """Return whether `codes` merge more than `_MAX_MERGED_FRACTION` of the distinct `values`."""
    return len(np.unique(codes)) < (1 - _MAX_MERGED_FRACTION) * len(np.unique(values))


def find_small_differences(samples: Mapping[str, Array]) -> Iterator[DerivedColumn]:
    """Yield the difference of each pair of nearly equal columns, such as start and end times.

    No learner can recover it from the two columns. Each column is in at most one pair as `name`.
    """
    paired_names = set[str]()
    for first_name, second_name in combinations(list(samples)[:_MAX_PAIRED_COLUMN_COUNT], 2):
        with np.errstate(all="ignore"):
            differences = samples[second_name] - samples[first_name]
        is_finite = np.isfinite(differences)
        if second_name in paired_names or np.count_nonzero(is_finite) < _MIN_ROW_COUNT:
            continue
        low, median, high = np.quantile(differences[is_finite], [0.02, 0.5, 0.98])
        quantile_range = np.ptp(np.quantile(samples[first_name][is_finite], [0.02, 0.98]))
        if 0 < high - low < _MAX_RELATIVE_SPREAD * quantile_range:
            paired_names.add(second_name)
            yield DerivedColumn(second_name, first_name, float(median))
