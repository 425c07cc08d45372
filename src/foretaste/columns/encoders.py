"""Converts parsed columns to float32. Each encoder is fitted without the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from scipy import sparse

from foretaste.columns.date_formats import DateFormat
from foretaste.columns.labels import (
    NA_STRINGS,
    WEAK_NA_STRINGS,
    LabelMatcher,
    compute_category_keys,
    is_boolean,
    normalize_text,
    to_canonical_string,
)
from foretaste.columns.lazy_imports import pd
from foretaste.exceptions import DataError, format_names
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, compute_column_quantiles
from foretaste.utils.limits import CELL_LENGTH_LIMIT

MISSING_CODE, OTHER_CODE, FIRST_CATEGORY_CODE = 0, 1, 2  # "other" is any rare or unseen category
MAX_MAGNITUDE = 1e15  # its square, summed over any table, is still a float32


@serializable("numbers", keys={"offsets": "origins", "scales": "units"})
@dataclass(frozen=True, eq=False)
class NumericEncoder:
    """Shifts or rescales the columns whose values float32 could not otherwise resolve."""

    names: tuple[str, ...]
    offsets: Array
    scales: Array

    @classmethod
    def fit(cls, names: Sequence[str], sample: Matrix) -> NumericEncoder:
        if sparse.issparse(sample):
            return cls(tuple(names), np.zeros(len(names)), np.ones(len(names)))
        halved_values = np.where(np.isfinite(sample), sample / 2, np.nan)  # these cannot overflow
        low, median, high = compute_column_quantiles(halved_values, np.array([0.1, 0.5, 0.9]))
        half_ranges = high - low
        needs_offset = (np.abs(median) / 1e3 > half_ranges) & (np.abs(median) > 1e4)
        needs_scale = (half_ranges > 1e10) | ((half_ranges > 0) & (half_ranges < 1e-10))
        return cls(
            tuple(names),
            np.where(needs_offset, 2 * median, 0),
            np.where(needs_scale, half_ranges, 1),
        )

    def select(self, mask: Array) -> NumericEncoder:
        return NumericEncoder(
            tuple(compress(self.names, mask)), self.offsets[mask], self.scales[mask]
        )

    @cached_property
    def is_identity(self) -> bool:
        return not self.offsets.any() and bool((self.scales == 1).all())

    def rescale(self, numbers: Array) -> Array:
        with np.errstate(over="ignore"):
            return numbers if self.is_identity else (numbers - self.offsets) / self.scales

    def encode_sparse(self, numbers: Matrix, missing_indicators: Sequence[str]) -> Matrix:
        """Missing values become zeros. A 0/1 column follows for each of `missing_indicators`."""
        numbers.sum_duplicates()
        is_missing = ~np.isfinite(numbers.data)
        if missing_indicators:
            flags = sparse.csr_array((is_missing, numbers.indices, numbers.indptr), numbers.shape)
            indicators = flags[:, np.flatnonzero(np.isin(self.names, missing_indicators))]
        numbers.data = np.where(is_missing, 0, numbers.data).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        if missing_indicators:
            numbers = sparse.hstack([numbers, indicators], format="csr")
        numbers.eliminate_zeros()
        return numbers.astype(np.float32)

    def encode(self, numbers: Array) -> Array:
        """Infinities become missing values."""
        codes = np.empty_like(numbers, dtype=np.float32)
        np.clip(self.rescale(numbers), -MAX_MAGNITUDE, MAX_MAGNITUDE, out=codes)
        codes[np.isinf(numbers)] = np.nan
        return codes


@serializable("vector")
@dataclass(frozen=True, eq=False)
class VectorEncoder:
    """Expands a column of equal-length lists into one column per element."""

    name: str
    elements: NumericEncoder

    @property
    def length(self) -> int:
        return len(self.elements.names)


@serializable(
    "category",
    keys={"categories": "levels", "is_case_sensitive": "is_cased", "aliases": "spellings"},
)
@dataclass(frozen=True, eq=False)
class OrdinalEncoder:
    name: str
    categories: tuple[str, ...]  # the keys seen at least twice, the most frequent first
    is_case_sensitive: bool
    aliases: tuple[str, ...]  # the categories' raw strings, for ONNX, which cannot normalize
    # A category such as "None" represents missing values if the fit had none, because
    # pandas reads it as one.
    missing_code: int = MISSING_CODE
    allows_numbers: bool = True  # False if every value at fit was non-numeric
    # These strings are missing values, unless they are in `categories`.
    na_strings: tuple[str, ...] = tuple(sorted(NA_STRINGS | WEAK_NA_STRINGS))

    @classmethod
    def fit(
        cls, name: str, indices: Array, values: Sequence[object]
    ) -> tuple[OrdinalEncoder, Array]:
        """Return the encoder and the encoded rows, given the result of `Frame.factorize`."""
        missing_count, *counts = np.bincount(indices + 1, minlength=len(values) + 1).tolist()
        keys, is_case_sensitive = compute_category_keys(values, counts)
        CELL_LENGTH_LIMIT.check(max(map(len, keys), default=0), f"A cell of {name!r}")
        key_indices, distinct_keys = pd.factorize(np.array([*keys, ""], dtype=object))
        key_counts = np.bincount(key_indices, [*counts, missing_count], len(distinct_keys))
        repeated_indices = np.flatnonzero((key_counts > 1) & (distinct_keys != ""))
        repeated_indices = repeated_indices[
            np.argsort(-key_counts[repeated_indices], kind="stable")
        ]
        codes = np.full(len(distinct_keys), OTHER_CODE, dtype=np.float32)
        codes[repeated_indices] = FIRST_CATEGORY_CODE + np.arange(len(repeated_indices))
        codes[key_indices[-1]] = MISSING_CODE
        categories, codes = tuple(distinct_keys[repeated_indices]), codes[key_indices]
        raw_key_pairs = (
            (str(values[i]), keys[i]) for i in np.flatnonzero(codes[:-1] != OTHER_CODE).tolist()
        )
        aliases = tuple(raw for raw, key in raw_key_pairs if raw != key)
        missing_code = MISSING_CODE
        na_categories = WEAK_NA_STRINGS.union({"na", "NA", "None"}).intersection(categories)
        if len(na_categories) == 1 and not key_counts[key_indices[-1]]:
            missing_code = FIRST_CATEGORY_CODE + categories.index(min(na_categories))
        allows_numbers = is_boolean(categories) or any(map(_starts_with_number, keys))
        encoder = cls(name, categories, is_case_sensitive, aliases, missing_code, allows_numbers)
        return encoder, codes[indices]

    def get_display_names(self, max_count: int) -> list[str]:
        """Return the most frequent categories, as raw strings of the training data."""
        alias_by_code = {self._find_code(alias): alias for alias in reversed(self.aliases)}
        codes = enumerate(self.categories[:max_count], FIRST_CATEGORY_CODE)
        return [alias_by_code.get(code, category) for code, category in codes]

    @property
    def cardinality(self) -> int:
        return FIRST_CATEGORY_CODE + len(self.categories)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {key: code for code, key in enumerate(self.categories, FIRST_CATEGORY_CODE)}

    @cached_property
    def _na_string_set(self) -> frozenset[str]:
        return frozenset(self.na_strings)

    @cached_property
    def _matcher(self) -> LabelMatcher:
        return LabelMatcher(self.categories)

    def encode(self, indices: Array, values: Sequence[object], is_numeric: bool = False) -> Array:
        """Return category codes. If `is_numeric`, `values` are numbers without a raw string."""
        if is_numeric and len(values) and not self.allows_numbers:
            raise DataError(
                f"Column {self.name!r} has the value {values[0]}, but had the categories "
                f"{format_names(self.get_display_names(5))} at fit. Pass the category labels."
            )
        codes = [*(self._find_code(value, is_numeric) for value in values), self.missing_code]
        return np.array(codes, dtype=np.float32)[indices]

    def _find_code(self, value: object, is_numeric: bool = False) -> int:
        string = to_canonical_string(value)
        normalized = normalize_text(string)
        key = string if self.is_case_sensitive else normalized
        if key in self._codes and not (is_numeric and "." in key):  # 1.1 may match "1.10"
            return self._codes[key]
        if normalized in self._na_string_set:
            return self.missing_code
        matches = self._matcher.find_indices(key)
        if len(matches) > 1:
            raise DataError(
                f"Column {self.name!r} has the value {value!r}, which may be any of the categories "
                f"{format_names(self.categories[index] for index in matches)}. Pass it as a "
                "string, exactly as in the training data."
            )
        return FIRST_CATEGORY_CODE + matches[0] if matches else OTHER_CODE


def _starts_with_number(key: str) -> bool:
    return key.lstrip("+-.")[:1].isdigit()


def _count_elapsed_units(timestamps: Array, unit: str, period: str) -> Array:
    """Return the whole `unit`s since the start of each timestamp's `period`, such as its month."""
    elapsed = timestamps.astype(f"datetime64[{unit}]") - timestamps.astype(f"datetime64[{period}]")
    return elapsed / np.timedelta64(1, unit)  # type: ignore[call-overload]


def to_epoch_days(timestamps: Array) -> Array:
    return (timestamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def to_epoch_seconds(timestamps: Array) -> Array:
    return (timestamps - np.datetime64(0, "us")) / np.timedelta64(1, "s")


_DATE_COMPONENTS: dict[str, Callable[[Array], Array]] = {
    "day_of_year": lambda timestamps: _count_elapsed_units(timestamps, "D", "Y"),
    "day_of_month": lambda timestamps: _count_elapsed_units(timestamps, "D", "M"),
    # 1 January 1970 was a Thursday.
    "weekday": lambda timestamps: (np.floor(to_epoch_days(timestamps)) + 3) % 7,
    "minute_of_day": lambda timestamps: _count_elapsed_units(timestamps, "m", "D"),
}


@serializable("date", keys={"components": "parts"})
@dataclass(frozen=True, eq=False)
class DatetimeEncoder:
    """Encodes the days since `origin`, then the calendar components that varied at fit."""

    name: str
    date_format: DateFormat
    origin: float  # in days since 1970
    components: tuple[str, ...]

    @classmethod
    def fit(cls, name: str, date_format: DateFormat, timestamps: Array) -> DatetimeEncoder:
        valid_timestamps = timestamps[~np.isnat(timestamps)]
        if len(valid_timestamps) == 0:
            return cls(name, date_format, 0.0, ())
        components = tuple(
            component
            for component, extract in _DATE_COMPONENTS.items()
            if np.ptp(extract(valid_timestamps))
        )
        return cls(name, date_format, float(np.median(to_epoch_days(valid_timestamps))), components)

    def encode(self, timestamps: Array) -> Array:
        components = [_DATE_COMPONENTS[component](timestamps) for component in self.components]
        days = to_epoch_days(timestamps) - self.origin
        return np.column_stack([days, *components]).astype(np.float32)
