"""Converts the objects of a version 1 model file, whose schema has fewer format fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from foretaste.columns.date_formats import DateFormat
from foretaste.columns.encoders import DatetimeEncoder, NumericEncoder
from foretaste.columns.number_formats import NumberFormats
from foretaste.columns.number_parsing import parse_unit
from foretaste.inference.schema import Schema
from foretaste.serialization.archive import Migration


def _migrate_date(fields: dict[str, Any]) -> DatetimeEncoder:
    pattern, order = fields["layout"], None
    if "%m" in pattern:
        order = {"%d": "day-first", "%m": "month-first"}.get(pattern[:2])
    return DatetimeEncoder(fields["name"], DateFormat(order), fields["origin"], fields["parts"])


def _migrate_schema(fields: dict[str, Any]) -> Schema:
    numbers, notation = fields.pop("numbers"), fields.pop("notation")
    names, is_fraction = numbers["names"], numbers["are_fractions"]
    is_percent = np.isin(names, notation["percents"])
    units = np.where(is_percent, "%", "").astype(object)
    for name, unit in notation["units"].items():
        if name in names:
            units[names.index(name)] = parse_unit(unit)
    # Version 1 stored no range, only whether the values were in [-1, 1].
    maximums = np.where(is_fraction, 1, np.where(is_percent, 100, np.nan))
    all_true = np.ones(len(names), dtype=bool)
    formats = replace(
        NumberFormats.create_default(len(names)),
        has_decimal_comma=np.isin(names, notation["decimal_commas"]),
        is_point_known=all_true,
        is_comma_known=all_true.copy(),
        units=units,
        minimums=-maximums,
        maximums=maximums,
        allows_invalid=all_true.copy(),
    )
    encoder = NumericEncoder(names, numbers["origins"], numbers["units"])
    return Schema(numbers=encoder, number_formats=formats, **fields)


VERSION_1_MIGRATIONS: dict[str, Migration] = {
    "numbers": dict,
    "notation": dict,
    "date": _migrate_date,
    "schema": _migrate_schema,
}
