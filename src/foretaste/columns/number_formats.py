"""Number formats: inferred per column during `fit`, then applied to each cell independently."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.columns.lazy_imports import pl
from foretaste.columns.number_parsing import (
    BOOLEAN_WORD,
    CURRENCIES,
    DURATION,
    HOURS_MINUTES,
    HOURS_MINUTES_SECONDS,
    LEADING_DIGIT_PATTERN,
    SECONDS_PER_UNIT,
    ParsedNumbers,
    Separator,
    match_pattern,
    parse_numbers,
)
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, get_strided_slice, iterate_chunks

DECIMAL_MARKS = {"decimal-point": ".", "decimal-comma": ","}  # by column kind
KIND_HINT = "(column_kinds=, or --kind)"
_BLOCK_ELEMENT_COUNT = 1_000_000
_SAMPLE_ROW_COUNT = 500
_MAX_TYPO_FRACTION = 0.03  # of a column's numbers: fewer decimal commas are ignored
_RANGE_TOLERANCE = 1.25  # a value within this factor of the fitted range is plausible
_MAX_OUTLIER_FACTOR = 10  # a value further below the fitted range may be a parse error
# Bounds on a column's largest magnitude, for it to contain fractions or percentages.
_MAX_FRACTION, _MIN_PERCENT = 2, 10
# A unitless column accepts these units unless its fitted range exceeds the magnitude.
_MAX_MAGNITUDE_BY_UNIT = {
    BOOLEAN_WORD: 1,
    HOURS_MINUTES: 24,
    HOURS_MINUTES_SECONDS: 24,
    DURATION: 0,
}


@serializable(
    "number_formats", keys={"is_point_known": "knows_point", "is_comma_known": "knows_comma"}
)
@dataclass(frozen=True, eq=False)
class NumberFormats:
    """The formats of several columns. Each array has an entry per column."""

    has_decimal_comma: Array
    # Whether the training data determined the meaning of that separator in a cell such as 1.234.
    is_point_known: Array
    is_comma_known: Array
    units: Array
    minimums: Array  # NaN where the range is unknown
    maximums: Array
    allows_other_units: Array  # the training data mixed units, so the unit is a token
    allows_invalid: Array  # the training data had unparseable cells that start with a digit

    @classmethod
    def create_default(cls, column_count: int) -> NumberFormats:
        def create_array(value: object) -> Array:
            return np.full(column_count, value, dtype=object if value == "" else None)

        return cls(*map(create_array, (False, False, False, "", np.nan, np.nan, False, False)))

    @classmethod
    def from_sample(cls, sample: Array, units: Array) -> NumberFormats:
        """Return the formats of columns that are stored as numbers. `sample` is rows x columns."""
        finite_sample = (
            np.where(np.isinf(sample), np.nan, sample) if np.isinf(sample).any() else sample
        )
        return replace(
            cls.create_default(sample.shape[1]),
            is_point_known=(finite_sample > np.floor(finite_sample)).any(axis=0),
            units=units,
            minimums=np.fmin.reduce(finite_sample, axis=0, initial=np.nan),
            maximums=np.fmax.reduce(finite_sample, axis=0, initial=np.nan),
        )

    def take(self, indices: Array | Sequence[int] | slice) -> NumberFormats:
        return NumberFormats(*(getattr(self, field.name)[indices] for field in fields(self)))

    def copy(self) -> NumberFormats:
        return self.take(np.arange(len(self.units)))

    def assign(self, indices: Array | Sequence[int], other: NumberFormats) -> None:
        for field in fields(self):
            getattr(self, field.name)[indices] = getattr(other, field.name)

    def set_decimal_marks(self, names: Sequence[str], column_kinds: Mapping[str, str]) -> None:
        """Apply the decimal marks among `column_kinds`. `names` are those of the columns."""
        for name in column_kinds.keys() & names if column_kinds else ():
            if column_kinds[name] in DECIMAL_MARKS:
                self.has_decimal_comma[index := names.index(name)] = (
                    column_kinds[name] == "decimal-comma"
                )
                self.is_point_known[index] = self.is_comma_known[index] = True

    @property
    def exceeds_float32(self) -> Array:
        """Whether each column has values too large for float32 to hold every integer."""
        return np.maximum(self.maximums, -self.minimums) > 2**24

    @cached_property
    def unit_indices(self) -> list[int]:
        """The indices of the columns that have a unit."""
        return np.flatnonzero(self.units != "").tolist()


type _TextSeries = pl.Series  # evaluated lazily, unlike a field's annotation


class TextBlock(NamedTuple):
    """Concatenated text columns, so that parsing 20,000 columns takes few Polars calls."""

    positions: slice  # in the list of requested columns
    names: list[str]
    text: _TextSeries

    def reshape(self, values: Array) -> Array:
        """Return `values`, which has an entry per cell, as columns x rows."""
        return values.reshape(len(self.names), -1)

    def get_columns(self, cell_indices: Array) -> Array:
        return cell_indices // max(len(self.text) // len(self.names), 1)

    def group_by_column(self, cell_indices: Array) -> Iterator[tuple[int, slice]]:
        """Yield each column that has some of the sorted `cell_indices`, and their slice."""
        columns, starts = np.unique(self.get_columns(cell_indices), return_index=True)
        for column, (start, stop) in zip(columns.tolist(), pairwise([*starts, None]), strict=True):
            yield column, slice(start, stop)

    def describe_cell(self, cell_index: int) -> str:
        name = self.names[int(self.get_columns(np.array(cell_index)))]
        return f"Column {name!r} has the value {self.text[cell_index][:60]!r}"


class NumberCells(NamedTuple):
    """A block's cells in their columns' formats. Each array is columns x rows."""

    values: Array
    is_invalid: Array  # neither a number nor a missing value
    tokens: Array | None  # None if every cell is a plain number or missing
    error: str | None  # the message for the first parse error; that cell's value is NaN


def iterate_text_blocks(frame: Frame, indices: Sequence[int]) -> Iterator[TextBlock]:
    for positions in iterate_chunks(len(indices), _BLOCK_ELEMENT_COUNT // max(frame.n_rows, 1)):
        text = pl.concat([frame.get_text(index) for index in indices[positions]], rechunk=True)
        yield TextBlock(positions, [frame.names[index] for index in indices[positions]], text)


def infer_decimal_mark(frames: Iterable[Frame]) -> str | None:
    """Return the decimal mark common to the text columns of `frames`, if any."""
    marks = set[str]()
    for frame in frames:
        sample = frame.take(get_strided_slice(frame.n_rows, _SAMPLE_ROW_COUNT))
        indices = [
            index
            for index, physical_type in enumerate(frame.physical_types)
            if physical_type == "text"
        ]
        for block in iterate_text_blocks(sample, indices):
            parsed = parse_numbers(block.text)
            number_counts = block.reshape(~np.isnan(parsed.values)).sum(axis=1)
            is_numeric = (
                number_counts > block.reshape(block.text.is_not_null().to_numpy()).sum(1) / 2
            )
            marks.update(_infer_column_marks(block, parsed)[is_numeric].tolist())
    marks.discard("")
    return marks.pop() if len(marks) == 1 else None


def _infer_column_marks(block: TextBlock, parsed: ParsedNumbers) -> Array:
    """Return the decimal mark that each column's cells imply, or "" for none."""
    separators = block.reshape(parsed.separators)
    point_counts = np.count_nonzero(separators == Separator.DECIMAL_POINT, axis=1)
    comma_counts = np.count_nonzero(separators == Separator.DECIMAL_COMMA, axis=1)
    typo_counts = _MAX_TYPO_FRACTION * np.count_nonzero(~np.isnan(block.reshape(parsed.values)), 1)
    has_comma = comma_counts > np.maximum(point_counts, typo_counts)
    return np.where(has_comma, ",", np.where(point_counts > 0, ".", ""))


def infer_formats(
    block: TextBlock,
    parsed: ParsedNumbers,
    column_kinds: Mapping[str, str],
    get_table_mark: Callable[[], str | None],
) -> tuple[NumberFormats, dict[int, str]]:
    """Return the formats of the block's columns, and an error message for each ambiguous one.

    The decimal mark comes from `column_kinds`, else from the column's cells, else from the table's.
    """
    separators, values = block.reshape(parsed.separators), block.reshape(parsed.values)
    has_point = (separators == Separator.AMBIGUOUS_POINT).any(axis=1)
    has_comma = (separators == Separator.AMBIGUOUS_COMMA).any(axis=1)
    specified_marks = np.array(
        [DECIMAL_MARKS.get(column_kinds.get(name, ""), "") for name in block.names]
    )
    marks = np.where(specified_marks != "", specified_marks, _infer_column_marks(block, parsed))
    errors = {}
    for column in np.flatnonzero((marks == "") & (has_point | has_comma)).tolist():
        marks[column] = get_table_mark() or ""
        if not marks[column] and has_comma[column]:  # $4,200 is not written with a decimal comma
            cells = block.text.slice(column * values.shape[1], values.shape[1])
            marks[column] = "." if match_pattern(cells, r"^[-( ]*[$£¥₹]").any() else ""
        # Three fixed decimals would also appear on integers; a thousands separator would not.
        has_integer = ((separators[column] == Separator.NONE) & (np.abs(values[column]) > 0)).any()
        if not marks[column] and (has_point if has_integer else has_comma)[column]:
            row = int(np.argmax(separators[column] >= Separator.AMBIGUOUS_POINT))
            errors[column] = (
                f"{block.describe_cell(column * values.shape[1] + row)}, whose separator may mark "
                "decimals or thousands. Set the column's kind to 'decimal-comma' or "
                f"'decimal-point' {KIND_HINT}."
            )

    def is_mark_known(mark: str) -> Array:
        is_known = (specified_marks != "") | (marks == mark)
        if is_known.all() or not separators.any():
            return is_known
        has_mark = block.text.str.contains(mark, literal=True).fill_null(False).to_numpy()
        return is_known | (block.reshape(has_mark) & ~np.isnan(values)).any(axis=1)

    formats = replace(
        NumberFormats.create_default(len(block.names)),
        has_decimal_comma=marks == ",",
        is_point_known=is_mark_known("."),
        is_comma_known=is_mark_known(","),
    )
    values = _apply_decimal_marks(block, parsed, formats)[0]
    if len(parsed.annotated_indices):
        _infer_units(block, parsed, values, formats)
    values[np.isinf(values)] = np.nan
    formats.minimums[:] = np.fmin.reduce(block.reshape(values), axis=1, initial=np.nan)
    formats.maximums[:] = np.fmax.reduce(block.reshape(values), axis=1, initial=np.nan)
    return formats, errors


def _infer_units(
    block: TextBlock, parsed: ParsedNumbers, values: Array, formats: NumberFormats
) -> None:
    """Record the most frequent units in `formats`, and set `values` in other units to NaN."""
    columns, rows_by_column = block.get_columns(parsed.annotated_indices), block.reshape(values)
    is_invalid = np.isnan(parsed.values[parsed.annotated_indices])
    has_digit = match_pattern(
        block.text.gather(parsed.annotated_indices[is_invalid]), LEADING_DIGIT_PATTERN
    )
    formats.allows_invalid[columns[is_invalid][has_digit]] = True
    for column, cells in block.group_by_column(parsed.annotated_indices):
        counts = Counter(parsed.units[cells].tolist())
        del counts[""], counts[BOOLEAN_WORD]
        if counts.total() > np.count_nonzero(~np.isnan(rows_by_column[column])) / 2:
            formats.units[column] = unit = counts.most_common(1)[0][0]
            is_in_unit = np.zeros(rows_by_column.shape[1], dtype=bool)
            is_in_unit[
                parsed.annotated_indices[cells][parsed.units[cells] == unit] % len(is_in_unit)
            ] = True
            rows_by_column[column, ~is_in_unit] = np.nan
        else:
            values[parsed.annotated_indices[cells][parsed.units[cells] != ""]] = np.nan
        # A unitless column accepts one currency. With several, the currency becomes a token.
        formats.allows_other_units[column] = len(counts.keys() & CURRENCIES) > 1 or any(
            not _is_convertible(unit, formats.units[column]) for unit in counts
        )


def _is_convertible(unit: str, column_unit: str) -> bool:
    if not column_unit:
        return unit in CURRENCIES or unit in ("", "%", BOOLEAN_WORD)
    return unit in ("", column_unit) or {unit, column_unit} <= SECONDS_PER_UNIT.keys()


def _select_plausible_values(first: Array, second: Array, formats: NumberFormats) -> Array:
    """Return `first` or `second`, whichever is nearer the fitted range; NaN if both are in it.

    `formats` has an entry per value, or a single one. Without a range, `first` is returned.
    """
    low = np.maximum(np.maximum(formats.minimums, -formats.maximums), 0)
    high = np.maximum(formats.maximums, -formats.minimums)
    with np.errstate(all="ignore"):
        first_factor, second_factor = (
            np.fmax(low / np.abs(values), np.abs(values) / high) for values in (first, second)
        )
    is_ambiguous = (np.maximum(first_factor, second_factor) < _RANGE_TOLERANCE) & (first != second)
    return np.where(is_ambiguous, np.nan, np.where(second_factor < first_factor, second, first))


def _apply_decimal_marks(
    block: TextBlock, parsed: ParsedNumbers, formats: NumberFormats
) -> tuple[Array, Array]:
    """Return the values with cells such as 1.234 resolved, and the indices of unresolved ones."""
    values = parsed.values.copy()
    indices = np.flatnonzero(parsed.separators >= Separator.AMBIGUOUS_POINT)
    columns = block.get_columns(indices)
    is_comma = parsed.separators[indices] == Separator.AMBIGUOUS_COMMA
    is_known = np.where(is_comma, formats.is_comma_known[columns], formats.is_point_known[columns])
    # A column of integers has no decimals to mark with a comma.
    is_known |= is_comma & ~formats.is_point_known[columns]
    is_thousands = is_known & (is_comma != formats.has_decimal_comma[columns])
    values[indices[is_thousands]] = np.rint(1_000 * values[indices[is_thousands]])
    unknown_indices = indices[~is_known]
    decimal_values = values[unknown_indices]
    values[unknown_indices] = _select_plausible_values(
        decimal_values, np.rint(1_000 * decimal_values), formats.take(columns[~is_known])
    )
    # The fit's decimal mark may be this file's thousands separator, unless both marks are known.
    is_uncertain = (
        is_known & ~is_thousands & ~(formats.is_point_known & formats.is_comma_known)[columns]
    )
    uncertain_indices, columns = indices[is_uncertain], columns[is_uncertain]
    low, high = formats.minimums[columns], _RANGE_TOLERANCE * formats.maximums[columns]
    is_too_small = (values[uncertain_indices] > 0) & (
        _MAX_OUTLIER_FACTOR * values[uncertain_indices] < low
    )
    values[uncertain_indices[is_too_small & (1_000 * values[uncertain_indices] < high)]] = np.nan
    return values, indices[np.isnan(values[indices])]


def _convert_unit(values: Array, unit: str, column: NumberFormats) -> Array | None:
    """Return `values` in the unit of the single `column`: NaN if ambiguous, None if impossible."""
    column_unit, magnitude = column.units[0], max(column.maximums[0], -column.minimums[0])
    if unit == column_unit:
        return values
    if unit in SECONDS_PER_UNIT and column_unit in SECONDS_PER_UNIT:
        values = values * (SECONDS_PER_UNIT[unit] / SECONDS_PER_UNIT[column_unit])
        may_be_minutes = unit == HOURS_MINUTES and column_unit != HOURS_MINUTES_SECONDS
        return _select_plausible_values(values, values / 60, column) if may_be_minutes else values
    if (unit, column_unit) == ("", "%"):  # a spreadsheet stores 25% as 0.25
        return _select_plausible_values(values, 100 * values, column)
    if (unit, column_unit) == ("%", ""):
        if _MAX_FRACTION < magnitude < _MIN_PERCENT:
            return _select_plausible_values(values, values / 100, column)
        return values / 100 if magnitude <= _MAX_FRACTION else values
    if unit in _MAX_MAGNITUDE_BY_UNIT and not column_unit:
        return None if magnitude > _MAX_MAGNITUDE_BY_UNIT[unit] else values
    return values if _is_convertible(unit, column_unit) else None


def apply_formats(block: TextBlock, parsed: ParsedNumbers, formats: NumberFormats) -> NumberCells:
    values, unresolved_indices = _apply_decimal_marks(block, parsed, formats)
    errors = []
    if len(unresolved_indices):
        errors.append(
            f"{block.describe_cell(int(unresolved_indices[0]))}, whose separator may mark "
            "decimals or thousands, and the data at fit allows both. Pass numbers, or set the "
            f"column's kind to 'decimal-comma' or 'decimal-point' {KIND_HINT}."
        )
    is_invalid = np.zeros(len(values), dtype=bool)
    tokens = np.full(len(values) if len(parsed.annotated_indices) else 0, "", dtype=object)
    if len(parsed.annotated_indices):
        tokens[parsed.annotated_indices] = parsed.tokens
        is_invalid[parsed.annotated_indices] = np.isnan(parsed.values[parsed.annotated_indices])
        invalid_indices = np.flatnonzero(is_invalid)
        is_unexpected = match_pattern(block.text.gather(invalid_indices), LEADING_DIGIT_PATTERN)
        is_unexpected = is_unexpected & ~formats.allows_invalid[block.get_columns(invalid_indices)]
        if is_unexpected.any():
            errors.append(
                f"{block.describe_cell(int(invalid_indices[is_unexpected][0]))}, which is not a "
                "number. Correct it, or leave the cell empty."
            )
    for column, unit, indices in _group_by_unit(block, parsed, formats):
        column_format = formats.take([column])
        indices = indices[~np.isnan(values[indices])]
        converted = _convert_unit(values[indices], unit, column_format)
        if unit == BOOLEAN_WORD and converted is None:
            tokens[indices] = np.where(values[indices], "yes", "no")
            values[indices], is_invalid[indices] = np.nan, True
        elif formats.allows_other_units[column] and (converted is None or unit in CURRENCIES):
            tokens[indices] += unit
        else:
            values[indices] = np.nan if converted is None else converted
            if len(failed_indices := indices[np.isnan(values[indices])]):
                cell = block.describe_cell(int(failed_indices[0]))
                errors.append(_describe_unit_error(cell, formats.units[column]))
    return NumberCells(
        block.reshape(values),
        block.reshape(is_invalid),
        block.reshape(tokens) if len(tokens) else None,
        errors[0] if errors else None,
    )


def _group_by_unit(
    block: TextBlock, parsed: ParsedNumbers, formats: NumberFormats
) -> Iterator[tuple[int, str, Array]]:
    """Yield a column, a unit that is not the column's, and the indices of the cells in it."""
    if not (len(parsed.annotated_indices) or formats.unit_indices):
        return
    columns = block.get_columns(parsed.annotated_indices)
    is_other = (parsed.units != "") & (parsed.units != formats.units[columns])
    cells = {"column": columns, "unit": parsed.units, "index": parsed.annotated_indices}
    if is_other.any():
        other_cells = pl.DataFrame(
            {name: array[is_other].tolist() for name, array in cells.items()}
        )
        groups = other_cells.group_by("column", "unit", maintain_order=True).agg("index")
        for column, unit, indices in groups.iter_rows():
            yield column, unit, np.array(indices)
    has_no_unit = np.ones(len(parsed.values), dtype=bool)
    has_no_unit[parsed.annotated_indices[parsed.units != ""]] = False
    row_count = len(has_no_unit) // len(block.names)
    for column in np.flatnonzero(formats.units == "%").tolist():
        yield column, "", column * row_count + np.flatnonzero(block.reshape(has_no_unit)[column])


def describe_unit(unit: str) -> str:
    descriptions = dict.fromkeys((HOURS_MINUTES, HOURS_MINUTES_SECONDS), "a clock time, in hours")
    descriptions |= {DURATION: "a duration, in seconds", "%": "a percentage"}
    return descriptions.get(unit, f"in {unit!r}")


def _describe_unit_error(cell: str, column_unit: str) -> str:
    if column_unit == "%":
        return (
            f"{cell}, but contained percentages at fit, and the scale of this value is unclear. "
            "Write it with a percent sign."
        )
    expected = f"was {describe_unit(column_unit)}" if column_unit else "had no unit"
    return f"{cell}, but {expected} at fit. Convert the value to the format of the training data."
