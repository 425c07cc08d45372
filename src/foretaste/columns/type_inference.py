"""Infers each column's type and format from its values. Only `fit` calls it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal, get_args

import numpy as np

from foretaste.columns.dataframes import Frame, PhysicalType
from foretaste.columns.date_formats import (
    DateFormat,
    infer_date_format,
    infer_field_order,
    parse_date_column,
)
from foretaste.columns.date_parsing import DATE_HINT_PATTERN, FIELD_ORDERS, ParsedDates
from foretaste.columns.encoders import NumericEncoder
from foretaste.columns.lazy_imports import pl
from foretaste.columns.number_formats import (
    DECIMAL_MARKS,
    NumberFormats,
    TextBlock,
    apply_formats,
    infer_decimal_mark,
    infer_formats,
    iterate_text_blocks,
)
from foretaste.columns.number_parsing import (
    BOOLEAN_WORD,
    DURATION,
    ParsedNumbers,
    match_pattern,
    normalize_cells,
    parse_numbers,
)
from foretaste.columns.text import is_free_text
from foretaste.columns.vectors import infer_vector_length
from foretaste.exceptions import DataError, SettingError, suggest_names
from foretaste.utils.arrays import Array, get_strided_slice

type ColumnType = Literal["number", "category", "date", "text", "ignore"]
# The values of `column_kinds`. Those beyond the types also set the column's format.
COLUMN_KINDS: dict[str, ColumnType] = {
    **{name: name for name in get_args(ColumnType.__value__)},
    **dict.fromkeys(DECIMAL_MARKS, "number"),
    **dict.fromkeys(FIELD_ORDERS, "date"),
}
_TYPE_BY_PHYSICAL_TYPE: dict[PhysicalType, ColumnType] = {
    "number": "number",
    "timestamp": "date",
    "category": "category",
}
# A column of that type has a cell that matches.
_HINT_PATTERNS = {
    "date": DATE_HINT_PATTERN,
    "vector": r"^\s*[\[({]\s*[-+.0-9n]",
    "text": r"\S\s+\S+\s|[^\x00-\u0dff]",
}
SAMPLE_ROW_COUNT = 200
_MAX_RANGE_SAMPLE_ELEMENT_COUNT, _MIN_RANGE_ROW_COUNT = 50_000, 50
_MAX_ENUMERATION_SIZE = 20  # so few distinct values lose nothing as a category
# More "units" than these are the letters of a code, or the words of an address.
_MAX_UNIT_COUNT, _MAX_RARE_UNIT_FRACTION = 4, 0.2
_MAX_TYPO_FRACTION = 0.03
_MAX_PADDED_FRACTION = 0.005  # fewer values with a leading zero are typos, not codes
_COMPACT_DATE_RANGE = (1900_01_01, 2099_12_31)
_CODE_SAMPLE_ROW_COUNT, _MIN_ROWS_PER_CODE = 5_000, 4


@dataclass(frozen=True)
class InferredTypes:
    """The dictionaries are keyed by column index."""

    types: list[ColumnType]
    number_formats: NumberFormats  # of every column; meaningful for the type "number"
    date_formats: dict[int, DateFormat] = field(default_factory=dict)
    parsed_dates: dict[int, ParsedDates] = field(default_factory=dict)  # avoids parsing twice
    parsed_numbers: dict[int, Array] = field(default_factory=dict)  # likewise
    vector_lengths: dict[int, int] = field(default_factory=dict)  # of the "number" columns of lists
    token_indices: list[int] = field(default_factory=list)  # numeric columns that may have tokens
    errors: dict[int, str] = field(default_factory=dict)  # messages for ambiguous formats

    def get_scalar_indices(self) -> list[int]:
        return [
            index
            for index, column_type in enumerate(self.types)
            if column_type == "number" and index not in self.vector_lengths
        ]

    def check_formats(self) -> None:
        if self.errors:
            raise DataError(self.errors[min(self.errors)])


def sample_rows(frame: Frame, row_count: int = SAMPLE_ROW_COUNT) -> Frame:
    return frame.take(get_strided_slice(frame.n_rows, row_count))


def check_column_kinds(column_kinds: Mapping[str, str], names: Sequence[str]) -> None:
    known_names = set(names)
    for name, kind in column_kinds.items():
        if name not in known_names:
            raise SettingError(
                f"column_kinds has the key {name!r}, which is not a column. "
                f"{suggest_names(name, names)}"
            )
        if not isinstance(kind, str) or kind not in COLUMN_KINDS:
            raise SettingError(
                f"column_kinds[{name!r}]={kind!r} is not a column kind. "
                f"{suggest_names(kind, COLUMN_KINDS)}"
            )


def infer_types(
    frame: Frame,
    column_kinds: Mapping[str, str],
    get_table_mark: Callable[[], str | None] | None = None,
) -> InferredTypes:
    """Infer the types that `column_kinds` does not give.

    `get_table_mark` returns the decimal mark of the whole table, if `frame` is only a part of it.
    """
    check_column_kinds(column_kinds, frame.names)
    specified_types = {
        i: COLUMN_KINDS[column_kinds[name]]
        for i, name in enumerate(frame.names)
        if name in column_kinds
    }
    types = [
        specified_types.get(index) or _TYPE_BY_PHYSICAL_TYPE.get(physical_type)
        for index, physical_type in enumerate(frame.physical_types)
    ]
    result = InferredTypes(types, NumberFormats.create_default(len(types)))  # type: ignore[arg-type]
    if frame.density < 1 and not column_kinds:
        return result

    # A sample rejects most text columns. Confirming a number or a date needs all rows.
    sample = sample_rows(frame)
    candidates = _find_candidates(sample, [i for i, t in enumerate(types) if t is None])
    get_table_mark = get_table_mark or cache(partial(infer_decimal_mark, [frame]))
    physical_types, numeric_indices = (
        frame.physical_types,
        [i for i, t in enumerate(types) if t == "number"],
    )
    stored_indices = [index for index in numeric_indices if physical_types[index] == "number"]
    text_indices = candidates["number"] + [
        i for i in numeric_indices if physical_types[i] != "number"
    ]
    _measure_stored_numbers(frame, stored_indices, result)
    _confirm_numbers(frame, text_indices, column_kinds, get_table_mark, result)

    formats, (low, high) = result.number_formats, _COMPACT_DATE_RANGE
    is_compact_date = (
        (formats.minimums >= low) & (formats.maximums <= high) & ~formats.is_point_known
    )
    date_indices = [i for i in candidates["date"] if types[i] is None]
    date_indices += [
        i for i in np.flatnonzero(is_compact_date).tolist() if i not in specified_types
    ]
    date_indices += [i for i, column_type in enumerate(types) if column_type == "date"]
    _confirm_dates(frame, date_indices, column_kinds, result)

    for index in np.flatnonzero(formats.exceeds_float32 & ~formats.is_point_known).tolist():
        if (
            types[index] == "number"
            and index not in specified_types
            and _is_long_code(frame, index)
        ):
            types[index] = "category"
    for index in candidates["vector"] + [i for i in text_indices if i in specified_types]:
        if (length := infer_vector_length(frame, index)) is not None:
            types[index], result.vector_lengths[index] = "number", length
            result.errors.pop(index, None)
    for index in candidates["text"]:
        if types[index] is None and is_free_text(sample.get_text(index)):
            types[index] = "text"
    types[:] = [column_type or "category" for column_type in types]
    formats.set_decimal_marks(frame.names, column_kinds)
    is_empty = np.isnan(formats.minimums)  # such a column has no effect, regardless of later values
    formats.allows_invalid[is_empty] = formats.allows_other_units[is_empty] = True
    return result


def _find_candidates(sample: Frame, indices: list[int]) -> dict[str, list[int]]:
    """Return the indices of the columns that may be a "number", "date", "vector" or "text"."""
    candidates: dict[str, list[int]] = {name: [] for name in ("number", *_HINT_PATTERNS)}
    remaining_indices = []
    for block in iterate_text_blocks(sample, indices):
        block_indices = np.array(indices[block.positions])
        is_number = block.reshape(
            block.text.cast(pl.Float64, strict=False).is_not_null().to_numpy()
        )
        is_null = block.reshape(block.text.is_null().to_numpy())
        is_float_column = (is_number | is_null).all(axis=1) & is_number.any(axis=1)
        candidates["number"] += block_indices[is_float_column].tolist()
        remaining_indices += block_indices[~is_float_column].tolist()
    for block in iterate_text_blocks(sample, remaining_indices):
        block_indices, parsed = (
            np.array(remaining_indices[block.positions]),
            parse_numbers(block.text),
        )
        is_number = ~np.isnan(parsed.values)
        is_number[parsed.annotated_indices[parsed.units == BOOLEAN_WORD]] = False
        has_number = block.reshape(is_number).any(axis=1)
        is_empty = ~has_number  # in the sample, so that any type remains possible
        is_empty[block.get_columns(parsed.annotated_indices)] = False
        candidates["number"] += block_indices[has_number | is_empty].tolist()
        for name, pattern in _HINT_PATTERNS.items():
            has_match = block.reshape(match_pattern(block.text, pattern)).any(axis=1)
            candidates[name] += block_indices[has_match | is_empty].tolist()
    return candidates


def _measure_stored_numbers(frame: Frame, indices: list[int], result: InferredTypes) -> None:
    if indices and frame.density == 1:
        row_count = max(_MAX_RANGE_SAMPLE_ELEMENT_COUNT // len(frame.names), _MIN_RANGE_ROW_COUNT)
        units = np.where(np.isin(indices, list(frame.duration_indices)), DURATION, "")
        sample = sample_rows(frame, row_count).get_numbers(indices)
        result.number_formats.assign(
            np.array(indices), NumberFormats.from_sample(sample, units.astype(object))
        )


def _confirm_numbers(
    frame: Frame,
    indices: list[int],
    column_kinds: Mapping[str, str],
    get_table_mark: Callable[[], str | None],
    result: InferredTypes,
) -> None:
    for block in iterate_text_blocks(frame, indices):
        block_indices, parsed = np.array(indices[block.positions]), parse_numbers(block.text)
        is_specified = np.array([name in column_kinds for name in block.names])
        is_numeric = is_specified | _find_numeric_columns(block, parsed)
        if not is_numeric.any():
            continue
        formats, errors = infer_formats(block, parsed, column_kinds, get_table_mark)
        result.number_formats.assign(block_indices[is_numeric], formats.take(is_numeric))
        cells = apply_formats(block, parsed, formats)
        for column in np.flatnonzero(is_numeric).tolist():
            index = int(block_indices[column])
            result.types[index] = "number"
            if column in errors:
                result.errors[index] = errors[column]
            if cells.tokens is not None and (cells.tokens[column] != "").any():
                result.token_indices.append(index)
                if np.isnan(cells.values[column]).all():
                    result.errors[index] = _describe_type_mismatch(frame, index, "number")
            elif cells.error is None:
                result.parsed_numbers[index] = cells.values[column]


def _describe_type_mismatch(frame: Frame, index: int, column_type: ColumnType) -> str:
    return (
        f"Column {frame.names[index]!r} has the kind {column_type!r}, but no value parses as a "
        f"{column_type}, for example {frame.get_text(index).drop_nulls()[0][:60]!r}. Correct the "
        "values, or set another kind."
    )


def _find_numeric_columns(block: TextBlock, parsed: ParsedNumbers) -> Array:
    is_padded = block.reshape(match_pattern(block.text, r"^ *0[0-9]+ *$"))  # 007 is a code
    is_numeric = is_padded.sum(axis=1) <= _MAX_PADDED_FRACTION * is_padded.shape[1]
    row_count = is_padded.shape[1]
    for column, cells in block.group_by_column(parsed.annotated_indices):
        rows, units = (
            parsed.annotated_indices[cells] % row_count,
            pl.Series(parsed.units[cells].tolist()),
        )
        is_valid = ~np.isnan(block.reshape(parsed.values)[column])
        has_token = parsed.tokens[cells] != ""
        counts = units.filter(units != "").value_counts(sort=True)
        if len(counts) == 1 and counts.item(0, 0) != BOOLEAN_WORD and not has_token.any():
            continue
        frequent_units = ["", *counts.to_series().head(_MAX_UNIT_COUNT)]
        is_invalid = np.zeros(row_count, dtype=bool)
        is_rare_unit = (~units.is_in(frequent_units) | (units == BOOLEAN_WORD)).to_numpy()
        is_numeric[column] &= is_rare_unit.sum() <= _MAX_RARE_UNIT_FRACTION * is_valid.sum()
        is_invalid[rows] = ~is_valid[rows] | is_rare_unit
        text = block.text.slice(column * row_count, row_count)
        is_numeric[column] &= _is_mostly_valid(text, is_valid & ~is_invalid, is_invalid)
        # Recurring values with assorted letters, such as 24D or V45, are codes.
        is_lettered = match_pattern(text.gather(rows), r"(?i)^[a-z]?[0-9.]*[0-9][a-z]?$")
        if np.count_nonzero(is_lettered) > _MAX_TYPO_FRACTION * row_count:
            is_numeric[column] &= _MIN_ROWS_PER_CODE * text.n_unique() > row_count
    return is_numeric


def _is_mostly_valid(text: pl.Series, is_valid: Array, is_invalid: Array) -> bool:
    """Return whether a column with tokens among its numbers or dates has their type.

    Distinct values are counted, so one token may fill most of the rows.
    """
    valid_count, invalid_count = (text.filter(mask).n_unique() for mask in (is_valid, is_invalid))
    distinct_count = valid_count + invalid_count
    is_enumeration = distinct_count <= min(_MAX_ENUMERATION_SIZE, (is_valid | is_invalid).sum() / 2)
    return valid_count > invalid_count and not is_enumeration


def _confirm_dates(
    frame: Frame, indices: list[int], column_kinds: Mapping[str, str], result: InferredTypes
) -> None:
    orders = {}
    for index in indices:
        column_type = result.types[index]
        if column_type != "date":
            sample = sample_rows(frame)
            is_invalid = np.isnat(parse_date_column(sample, index).timestamps_by_order).all(axis=0)
            if is_invalid.all() and match_pattern(sample.get_text(index), "[0-9]").any():
                continue
        parsed = parse_date_column(frame, index)
        if column_type == "date" or _is_date(frame, index, parsed, column_type == "number"):
            if np.isnat(parsed.timestamps_by_order).all() and parsed.is_unparseable.any():
                result.errors[index] = _describe_type_mismatch(frame, index, "date")
            kind = column_kinds.get(frame.names[index])
            orders[index] = kind if kind in FIELD_ORDERS else infer_field_order(parsed)
            result.types[index], result.parsed_dates[index] = "date", parsed
    # A column with an undetermined field order uses the one common to the other columns.
    table_orders = {*orders.values()} - {None, "year-first"}
    table_order = table_orders.pop() if len(table_orders) == 1 else None
    for index, order in orders.items():
        parsed = result.parsed_dates[index]
        result.date_formats[index] = infer_date_format(frame, index, parsed, order or table_order)


def _is_date(frame: Frame, index: int, parsed: ParsedDates, is_numeric: bool) -> bool:
    is_valid, text = ~np.isnat(parsed.timestamps_by_order).all(axis=0), frame.get_text(index)
    if is_numeric:  # as 20240131. Among many integers, some would not be dates.
        is_present = match_pattern(text, "[0-9]")
        is_valid &= ~parsed.is_number
        return bool(is_valid[is_present].mean() > 0.99) and text.n_unique() > _MAX_ENUMERATION_SIZE
    if 4 * np.count_nonzero(is_valid & ~parsed.is_number) <= np.count_nonzero(is_valid):
        return False  # a few date-like typos among numbers
    is_invalid = (
        ~is_valid & normalize_cells(text.set(pl.Series(is_valid), None)).is_not_null().to_numpy()
    )
    return not is_invalid.any() or _is_mostly_valid(text, is_valid, is_invalid)


def _is_long_code(frame: Frame, index: int) -> bool:
    """Return whether the column has recurring integers, like barcodes, that float32 would merge."""
    cells = sample_rows(frame, _CODE_SAMPLE_ROW_COUNT).get_text(index).drop_nulls()
    numbers = cells.unique().cast(pl.Float64, strict=False)
    if numbers.has_nulls() or _MIN_ROWS_PER_CODE * len(numbers) > len(cells):
        return False
    values = numbers.to_numpy()[:, None]
    return len(np.unique(NumericEncoder.fit([""], values).encode(values))) < len(values)
