"""The ONNX counterpart of `Schema.encode`: from one input per column to the encoded matrix."""

from functools import cache

import numpy as np

from foretaste.columns.derived_columns import DerivedColumn
from foretaste.columns.encoders import (
    MAX_MAGNITUDE,
    OTHER_CODE,
    DatetimeEncoder,
    NumericEncoder,
    OrdinalEncoder,
)
from foretaste.export.graph import Graph, Tensor, concatenate_columns
from foretaste.inference.schema import Schema

_SECONDS_PER_DAY, _DAYS_PER_ERA = 86_400, 146_097  # the calendar repeats every 400 years
_DAYS_BEFORE_1970 = 719_468  # from 0000-03-01


def encode_inputs(graph: Graph, schema: Schema) -> Tensor:
    """Add the inputs of `schema` to `graph`, and return their float32 encoding."""
    get_input = cache(lambda name: graph.add_input(name, np.float64))
    numbers, blocks = schema.numbers, []
    if numbers.names:
        values = concatenate_columns([get_input(name) for name in numbers.names])
        blocks.append(_encode_numbers(values, numbers, 0 if schema.is_sparse else np.nan))
    for name in schema.missing_indicators:
        blocks.append(_compute_missing_mask(get_input(name)).astype(np.float32))
    for date in schema.dates:
        blocks += _encode_date(get_input(date.name), date)
    for vector in schema.vectors:
        values = graph.add_input(vector.name, np.float64, width=vector.length)
        blocks.append(_encode_numbers(values, vector.elements, np.nan))
    for column in schema.derived:
        other = None if column.other_name is None else get_input(column.other_name)
        blocks.append(_compute_derived(get_input(column.name), other, column))
    for category in schema.categories:
        blocks.append(_encode_category(graph.add_input(category.name, object), category))
    for encoder in schema.tokens:
        # The input is optional, and its default of one row is broadcast.
        tokens = graph.add_input(f"{encoder.name} (token)", object, default=[[""]])
        zeros = _compute_missing_mask(get_input(encoder.name)).astype(np.float32) * 0
        blocks.append(_encode_category(tokens, encoder) + zeros)
    return concatenate_columns(blocks)


def _compute_missing_mask(values: Tensor) -> Tensor:
    return values.apply_predicate("IsInf").apply_predicate("Or", values.apply_predicate("IsNaN"))


def _to_float32(values: Tensor) -> Tensor:
    return values.clip_magnitude(MAX_MAGNITUDE).astype(np.float32)


def _encode_numbers(values: Tensor, encoder: NumericEncoder, fill_value: float) -> Tensor:
    rescaled = _to_float32((values - encoder.offsets) / encoder.scales)
    return rescaled.fill_masked(_compute_missing_mask(values), fill_value)


def _compute_derived(values: Tensor, other: Tensor | None, column: DerivedColumn) -> Tensor:
    """Return the difference from `other`, or without `other` the float32 rounding error."""
    if other is None:
        rounded = ((values - column.offset) / column.scale).astype(np.float32).astype(np.float64)
        result = values - column.offset - rounded * column.scale
    else:
        result = values - other - column.offset
    return _to_float32(result).fill_masked(_compute_missing_mask(result), np.nan)


def _encode_category(strings: Tensor, encoder: OrdinalEncoder) -> Tensor:
    na_strings = (form for text in encoder.na_strings for form in (text, text.upper()))
    keys = sorted({*encoder.categories, *encoder.aliases, *na_strings, "NaN", "None"})
    codes = encoder.encode(np.arange(len(keys)), keys).tolist()
    attributes = {"keys_strings": keys, "values_floats": codes, "default_float": float(OTHER_CODE)}
    return strings.apply_op("LabelEncoder", dtype=np.float32, **attributes)


def _encode_date(epoch_seconds: Tensor, encoder: DatetimeEncoder) -> list[Tensor]:
    is_missing = epoch_seconds.apply_predicate("IsNaN")
    # Counted from the year 0, seconds are positive, so integer division rounds down.
    seconds = epoch_seconds.fill_masked(is_missing, 0) + _DAYS_BEFORE_1970 * _SECONDS_PER_DAY
    seconds = seconds.astype(np.int64)
    days = seconds / _SECONDS_PER_DAY
    era_dates = np.datetime64("0000-03-01") + np.arange(_DAYS_PER_ERA).astype("m8[D]")

    def count_days_into(period: str) -> Tensor:
        elapsed_days = (era_dates - era_dates.astype(f"datetime64[{period}]")).astype(np.int64)
        lookup_table = days.graph.add_constant(elapsed_days, np.int16)
        return lookup_table.apply_op("Gather", days.apply_op("Mod", _DAYS_PER_ERA))

    components = {
        "day_of_year": lambda: count_days_into("Y"),
        "day_of_month": lambda: count_days_into("M"),
        "weekday": lambda: (days + 2).apply_op("Mod", 7),  # 0000-03-01 was a Wednesday
        "minute_of_day": lambda: seconds.apply_op("Mod", _SECONDS_PER_DAY) / 60,
    }
    values = [epoch_seconds / _SECONDS_PER_DAY - encoder.origin]
    values += [components[name]() for name in encoder.components]
    return [value.astype(np.float32).fill_masked(is_missing, np.nan) for value in values]
