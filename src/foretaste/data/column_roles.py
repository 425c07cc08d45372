"""Selection of the target, weight, group and time columns of a table by name."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from foretaste.columns.column_reader import ColumnReader
from foretaste.columns.dataframes import as_frame
from foretaste.columns.date_parsing import FIELD_ORDERS
from foretaste.columns.encoders import to_epoch_seconds
from foretaste.columns.labels import locate_columns
from foretaste.columns.number_formats import DECIMAL_MARKS
from foretaste.columns.type_inference import InferredTypes, infer_types
from foretaste.exceptions import DataError, suggest_names
from foretaste.utils.arrays import Array


@dataclass(frozen=True)
class ColumnRoles:
    """User-supplied column names by role. With `is_cli`, errors name command-line options."""

    target: str
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    dropped: Sequence[str] = ()
    column_kinds: Mapping[str, str] = field(default_factory=dict)
    is_cli: bool = False
    # The time column's format is inferred from the first batch, and reused for the others.
    _time_types: list[InferredTypes] = field(default_factory=list, repr=False, compare=False)

    def get_target(self, table: pl.DataFrame) -> pl.Series:
        return get_column(table, self.target, "--target" if self.is_cli else "y")

    def get_weights(self, table: pl.DataFrame) -> pl.Series | None:
        option = "--weight" if self.is_cli else "sample_weight"
        return None if self.weight is None else get_column(table, self.weight, option)

    def get_groups(self, table: pl.DataFrame) -> pl.Series | None:
        option = "--group" if self.is_cli else "groups"
        return None if self.group is None else get_column(table, self.group, option)

    def get_features(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return `table` without the target, weight, group and dropped columns."""
        role_columns = [self.get_target(table), self.get_weights(table), self.get_groups(table)]
        role_columns += [get_column(table, name, "--drop") for name in self.dropped]
        return drop_columns(table, {series.name for series in role_columns if series is not None})

    def get_column_kinds(self, table: pl.DataFrame) -> dict[str, str]:
        """Return the declared kinds of features, target and weights, keyed by `table`'s names."""
        option = "--kind" if self.is_cli else "column_kinds"
        column_kinds = {
            get_column(table, name, option).name: kind for name, kind in self.column_kinds.items()
        }
        inputs = [*self.get_features(table), self.get_target(table), self.get_weights(table)]
        names = {series.name for series in inputs if series is not None} if column_kinds else ()
        return {name: kind for name, kind in column_kinds.items() if name in names}

    def read_times(self, table: pl.DataFrame) -> Array:
        """Return the time column as float64 values that sort in time order."""
        series = get_column(table, self.time or "", "--time-column")
        frame = as_frame(series.to_frame())
        if not self._time_types:
            kind = self.column_kinds.get(self.time or "", self.column_kinds.get(series.name))
            is_format = kind in (*DECIMAL_MARKS, *FIELD_ORDERS)
            inferred_types = infer_types(frame, {series.name: kind} if kind and is_format else {})
            inferred_types.check_formats()
            self._time_types.append(inferred_types)
        [inferred_types], reader = self._time_types, ColumnReader()
        if inferred_types.types == ["date"]:
            parsed = inferred_types.parsed_dates.pop(0, None)
            times = to_epoch_seconds(
                reader.read_dates(frame, 0, inferred_types.date_formats[0], parsed)[0]
            )
        else:
            times = reader.read_numbers(frame, [0], inferred_types.number_formats)[:, 0]
        if missing_count := np.count_nonzero(np.isnan(times)):
            raise DataError(
                f"The time column {self.time!r} is empty, or not a date or a number, in "
                f"{missing_count} rows. Remove those rows, or fill in the missing values."
            )
        return times


def find_column(table: pl.DataFrame, name: str | None) -> pl.Series | None:
    indices = {} if name is None else locate_columns([name], table.columns)
    return table.to_series(indices.popitem()[1]) if indices else None


def get_column(table: pl.DataFrame, name: str, option: str) -> pl.Series:
    """Return the column `name`, which the user passed as `option`."""
    if (series := find_column(table, name)) is None:
        hint = " If it has several columns, pass --separator." * (table.width == 1)
        suggestion = suggest_names(name, table.columns)
        raise DataError(f"The table has no column {name!r} ({option}). {suggestion}{hint}")
    return series


def drop_columns(table: pl.DataFrame, names: Container[str | None]) -> pl.DataFrame:
    # DataFrame.drop would read a name such as * or ^x$ as a pattern.
    return pl.DataFrame([series for series in table.iter_columns() if series.name not in names])
