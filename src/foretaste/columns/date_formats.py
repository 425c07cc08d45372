"""Date formats: inferred per column during `fit`, then applied to each cell independently."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.columns.date_parsing import FIELD_ORDERS, ParsedDates, parse_dates
from foretaste.columns.number_formats import KIND_HINT
from foretaste.columns.number_parsing import LEADING_DIGIT_PATTERN, match_pattern, normalize_cells
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array

_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = range(3)


@serializable("date_format")
@dataclass(frozen=True)
class DateFormat:
    field_order: str | None = None  # one of FIELD_ORDERS, or None if it was not inferred
    # Whether the training data had timestamps without a time zone, and with an offset other than 0.
    has_naive: bool = True
    has_offset: bool = True
    allows_invalid: bool = True  # the training data had unparseable cells that start with a digit


class DateCells(NamedTuple):
    timestamps: Array  # in UTC
    is_invalid: Array  # neither a date nor a missing value
    tokens: Array | None  # the invalid cells, and "" for the others; None if all are valid
    error: str | None  # the message for the first parse error


def parse_date_column(frame: Frame, index: int) -> ParsedDates:
    if frame.physical_types[index] != "timestamp":
        return parse_dates(frame.get_text(index))
    timestamps_by_order = np.broadcast_to(
        frame.get_timestamps(index), (len(FIELD_ORDERS), frame.n_rows)
    )
    all_false = np.zeros(frame.n_rows, dtype=bool)
    return ParsedDates(timestamps_by_order, frame.get_utc_offsets(index), all_false, all_false)


def _find_order_dependent_rows(parsed: ParsedDates) -> Array:
    """Return the indices of the cells whose date depends on the field order."""
    ticks = parsed.timestamps_by_order.view(np.int64)
    return np.flatnonzero((ticks[0] != ticks[1]) | (ticks[0] != ticks[2]))


def infer_field_order(parsed: ParsedDates) -> str | None:
    """Return the order that parses the most cells; None for a tie or if no cell depends on it.

    >>> import polars as pl
    >>> infer_field_order(parse_dates(pl.Series(["01/02/2024", "31/01/2024"])))
    'day-first'
    >>> infer_field_order(parse_dates(pl.Series(["24-11-07", "24-12-25"])))
    'year-first'
    >>> infer_field_order(parse_dates(pl.Series(["01/02/2024", "03/04/2024"])))
    """
    timestamps_by_order = parsed.timestamps_by_order[:, _find_order_dependent_rows(parsed)]
    counts = np.count_nonzero(~np.isnat(timestamps_by_order), axis=1)
    if not counts.any():
        return None
    best_orders = np.flatnonzero(counts == counts.max()).tolist()
    if _YEAR_FIRST in best_orders and len(best_orders) > 1:
        # Parsing days as years widens the date range to about 30 years.
        spans = [
            np.nanmax(timestamps_by_order[order]) - np.nanmin(timestamps_by_order[order])
            for order in best_orders
        ]
        best_orders = [_YEAR_FIRST] if 2 * spans[-1] < min(spans[:-1]) else best_orders[:-1]
    is_tied = (
        len(best_orders) > 1
        and (timestamps_by_order[best_orders[0]] != timestamps_by_order[best_orders[1]]).any()
    )
    return None if is_tied else FIELD_ORDERS[best_orders[0]]


def infer_date_format(
    frame: Frame, index: int, parsed: ParsedDates, order: str | None
) -> DateFormat:
    offsets = parsed.utc_offsets[~np.isnat(parsed.timestamps_by_order).all(axis=0)]
    return DateFormat(
        order,
        has_naive=bool(np.isnan(offsets).any() or not len(offsets)),
        has_offset=bool((offsets[np.isfinite(offsets)] != 0).any() or not len(offsets)),
        allows_invalid=bool(len(_find_malformed_rows(frame, index, parsed))),
    )


def _find_malformed_rows(frame: Frame, index: int, parsed: ParsedDates) -> Array:
    rows = np.flatnonzero(parsed.is_unparseable)
    return (
        rows[match_pattern(frame.get_text(index).gather(rows), LEADING_DIGIT_PATTERN)]
        if len(rows)
        else rows
    )


def apply_date_format(
    frame: Frame, index: int, parsed: ParsedDates, date_format: DateFormat
) -> DateCells:
    timestamps, order = parsed.timestamps_by_order[_DAY_FIRST].copy(), date_format.field_order
    rows = _find_order_dependent_rows(parsed)
    if order is not None:
        # A cell that is invalid in `order` gets NaT, as the column may have another field order.
        timestamps[rows] = parsed.timestamps_by_order[FIELD_ORDERS.index(order), rows]
    elif len(rows):
        earliest, latest = (
            f.reduce(parsed.timestamps_by_order[:, rows]) for f in (np.fmin, np.fmax)
        )
        timestamps[rows] = np.where(earliest == latest, earliest, np.datetime64("NaT", "us"))
    is_date, offsets = ~np.isnat(timestamps), parsed.utc_offsets

    cause = f"is not {order} (the fitted order)" if order else "has an ambiguous day-month order"
    failures = {
        f"which {cause}. Write dates like 2024-01-31, or set the column's kind to 'day-first' or "
        f"'month-first' {KIND_HINT}.": rows[~is_date[rows]]
    }
    if not date_format.allows_invalid:
        message = "which is not a date. Write it like 2024-01-31, or leave the cell empty."
        failures[message] = _find_malformed_rows(frame, index, parsed)
    # A timestamp without a time zone may be local time or UTC, which differ unless the offset is 0.
    if date_format.has_naive and not date_format.has_offset:
        message = (
            "but had no time zone at fit. Convert it to a naive timestamp in the time zone of the "
            "training data."
        )
        failures[message] = np.flatnonzero(is_date & np.isfinite(offsets) & (offsets != 0))
    elif date_format.has_offset and not date_format.has_naive:
        message = "but had a time zone at fit. Add the time zone."
        failures[message] = np.flatnonzero(is_date & np.isnan(offsets))
    errors = (
        f"Column {frame.names[index]!r} has the value "
        f"{frame.get_text(index)[int(failed_rows[0])][:60]!r}, {message}"
        for message, failed_rows in failures.items()
        if len(failed_rows)
    )

    is_invalid, tokens = np.zeros(len(timestamps), dtype=bool), None
    if frame.physical_types[index] != "timestamp" and not is_date.all():
        cells = normalize_cells(frame.get_text(index).filter(~is_date))
        is_invalid[~is_date] = cells.is_not_null().to_numpy()
        if is_invalid.any():
            tokens = np.full(len(timestamps), "", dtype=object)
            tokens[is_invalid] = cells.drop_nulls().to_numpy()
    return DateCells(timestamps, is_invalid, tokens, next(errors, None))
