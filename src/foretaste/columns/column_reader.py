"""Reads a frame's numeric and date columns in their formats, and reports invalid cells."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.columns.date_formats import DateFormat, apply_date_format, parse_date_column
from foretaste.columns.date_parsing import ParsedDates
from foretaste.columns.number_formats import NumberFormats, apply_formats, iterate_text_blocks
from foretaste.columns.number_parsing import DURATION, parse_numbers
from foretaste.exceptions import DataError, ForetasteWarning
from foretaste.utils.arrays import Array, Matrix, to_dense

_MAX_REPORTED_COLUMN_COUNT = 5


class ColumnReader:
    """An ambiguous or malformed cell raises `DataError` if `is_strict`, and is otherwise NaN."""

    def __init__(self, is_strict: bool = True) -> None:
        self._is_strict = is_strict
        self.invalid_counts = Counter[str]()  # of the cells that were read as missing values
        self.invalid_examples: dict[str, str] = {}

    def read_numbers(self, frame: Frame, indices: Sequence[int], formats: NumberFormats) -> Matrix:
        """Return the columns at `indices` as float64, with NaN where a cell has no number."""
        physical_types = frame.physical_types
        is_stored_as_number = np.array(
            [physical_types[index] == "number" for index in indices], dtype=bool
        )
        # A stored number in another unit than its column's is converted as text would be.
        for position in range(len(indices)) if frame.duration_indices else formats.unit_indices:
            is_duration, unit = indices[position] in frame.duration_indices, formats.units[position]
            is_stored_as_number[position] &= unit == DURATION if is_duration else unit != "%"
        if is_stored_as_number.all():
            return frame.get_numbers(indices)
        numbers = np.empty((frame.n_rows, len(indices)), order="F")
        if is_stored_as_number.any():
            numbers[:, is_stored_as_number] = to_dense(
                frame.get_numbers(np.compress(is_stored_as_number, indices).tolist())
            )
        positions = np.flatnonzero(~is_stored_as_number)
        for block in iterate_text_blocks(frame, np.take(indices, positions).tolist()):
            block_positions = positions[block.positions]
            cells = apply_formats(block, parse_numbers(block.text), formats.take(block_positions))
            self._raise_if_strict(cells.error)
            numbers[:, block_positions] = cells.values.T
            for column in np.flatnonzero(cells.is_invalid.any(axis=1)).tolist():
                self._count_invalid(
                    frame, indices[block_positions[column]], cells.is_invalid[column]
                )
        return numbers

    def read_dates(
        self, frame: Frame, index: int, date_format: DateFormat, parsed: ParsedDates | None = None
    ) -> tuple[Array, Array | None]:
        """Return UTC timestamps, and the cells' tokens if there are any."""
        cells = apply_date_format(
            frame, index, parsed or parse_date_column(frame, index), date_format
        )
        self._raise_if_strict(cells.error)
        if cells.tokens is not None:
            self._count_invalid(frame, index, cells.is_invalid)
        return cells.timestamps, cells.tokens

    def warn_of_invalid_values(self, excluded_names: Sequence[str]) -> None:
        descriptions = [
            f"{count:,} of {name!r}, such as {self.invalid_examples[name]!r}"
            for name, count in self.invalid_counts.items()
            if name not in excluded_names
        ]
        if descriptions:
            details = "; ".join(descriptions[:_MAX_REPORTED_COLUMN_COUNT])
            message = f"These values are not numbers or dates, and count as missing: {details}."
            warnings.warn(message, ForetasteWarning, stacklevel=2)

    def _raise_if_strict(self, error: str | None) -> None:
        if error and self._is_strict:
            raise DataError(error)

    def _count_invalid(self, frame: Frame, index: int, is_invalid: Array) -> None:
        name = frame.names[index]
        self.invalid_counts[name] += int(np.count_nonzero(is_invalid))
        self.invalid_examples.setdefault(name, frame.get_text(index)[int(is_invalid.argmax())][:60])


def read_number_tokens(
    frame: Frame, index: int, formats: NumberFormats
) -> tuple[Array, Array | None]:
    """Return one numeric column's values, and its tokens if it has any."""
    [block] = iterate_text_blocks(frame, [index])
    cells = apply_formats(block, parse_numbers(block.text), formats)
    return cells.values[0], None if cells.tokens is None else cells.tokens[0]
