"""Parses each date cell independently, into one timestamp per field order."""

import calendar
import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from foretaste.columns.lazy_imports import pl
from foretaste.columns.number_parsing import match_pattern, normalize_cells
from foretaste.utils.arrays import Array

FIELD_ORDERS = ("day-first", "month-first", "year-first")
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
# Every date matches this pattern, so a column without a match needs no parsing.
DATE_HINT_PATTERN = (
    r"(?i)[0-9][-/. 年][0-9]+[-/. 月]+[0-9]|[0-9]{4}([-/m][0-9]|[- ]?q[1-4]|-?w[0-9])"
    r"|([0-9][-/]|q[1-4] )[0-9]{4}|[0-9]{8}t"
    rf"|({'|'.join(name[:3] for name in _MONTH_NAMES)})[a-z]*[-/., ]*[0-9]"
)
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLER_PATTERN = re.compile(
    rf"\b({'|'.join(f'{day[:3]}({day[3:]})?' for day in _WEEKDAYS)}|at|of)\b"
    r"|(?<=\d)(st|nd|rd|th|t|日)\b"
)
_UTC_OFFSET_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "ist": 5.5,
    "sgt": 8,
    "hkt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
_TIME_PATTERN = re.compile(
    r"(?<!\d)(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?![:\d]) ?(?:([ap])\.?m\b\.?)? ?"
    rf"(?:({'|'.join(_UTC_OFFSET_HOURS)})\b)? ?(?:([-+])(\d\d?):?(\d\d)?\b(?: [a-z]+)?)?"
    r"(?: ?[\[(].*[\])])?"
)
# A whole date, then an hour alone or a time with points, as Oracle and Db2 write it.
_TIME_WITHOUT_COLON_PATTERN = re.compile(
    r"(\d+[-/.]\w+[-/.]\d+)(?:[ t]|-(?=\d\d\.))([01]?\d|2[0-3])"
    r"(?:\.(\d\d)(?:\.(\d\d(?:\.\d+)?))?)?( ?[ap]m)?"
)
_ISO_PATTERN = (
    r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
    r"([ T][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?(Z| UTC|\+00:00)?)?$"
)
_COMPACT_PATTERN = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])"
_NUMERIC_DATE_PATTERN = re.compile(r"(\d+) ?([-/. 年]) ?(\d\d?) ?(?:\2|月) ?(\d+)")
_PERIOD_PATTERN = re.compile(r"(\d{4})(?:[-/m](\d\d)|[- ]?q([1-4])|-?w(\d\d))")
_PERIOD_BEFORE_YEAR_PATTERN = re.compile(r"(\d\d?(?=/)|\d\d(?=-)|q[1-4])[-/ ]((?:19|20)\d\d)")
_EPOCH_ORDINAL, _EXCEL_EPOCH_DAY = date(1970, 1, 1).toordinal(), -25_569
_EXCEL_SERIAL_RANGE = (20_000, 80_000)  # 1954 to 2119
_EPOCH_SECONDS_RANGE = (1e8, 4.2e9)  # 1973 to 2103
_NOT_A_TIME = np.datetime64("NaT", "us")
NO_TIME_ZONE, ANY_TIME_ZONE = np.nan, np.inf  # as UTC offsets; the second is for epoch numbers

type DaysByOrder = tuple[float, float, float]  # days since 1970, by FIELD_ORDERS; NaN if invalid


class ParsedDates(NamedTuple):
    """Each array has an entry per cell."""

    timestamps_by_order: Array  # FIELD_ORDERS x cells, in UTC; NaT where an order is invalid
    utc_offsets: Array  # in seconds
    is_unparseable: Array  # not missing, and in no known date format
    is_number: Array  # read as an Excel serial number or as time since 1970


def parse_dates(text: pl.Series) -> ParsedDates:
    """
    >>> cells = pl.Series(["07NOV2024:07:52:00", "Nov 7th, 2024 8:52 AM CET", "1730965920000"])
    >>> np.unique(parse_dates(cells).timestamps_by_order)
    array(['2024-11-07T07:52:00.000000'], dtype='datetime64[us]')
    >>> parse_dates(pl.Series(["27-11-24"])).timestamps_by_order[:, 0].astype("datetime64[D]")
    array(['2024-11-27',        'NaT', '2027-11-24'], dtype='datetime64[D]')
    """
    timestamps_by_order = np.full((len(FIELD_ORDERS), len(text)), _NOT_A_TIME)
    is_unparseable, is_number = np.zeros((2, len(text)), dtype=bool)
    utc_offsets = np.full(len(text), NO_TIME_ZONE)
    is_iso = match_pattern(text, _ISO_PATTERN)
    if is_iso.any():  # the common case, vectorized
        timestamps_by_order[:, is_iso], utc_offsets[is_iso] = _parse_iso(text.filter(is_iso))
    if (is_other := ~is_iso & text.is_not_null().to_numpy()).any():
        cells = text.filter(is_other)
        distinct_cells = cells.unique()
        codes = cells.cast(pl.Enum(distinct_cells)).to_physical().to_numpy()
        parsed = _parse_distinct_cells(normalize_cells(distinct_cells))
        timestamps_by_order[:, is_other] = parsed.timestamps_by_order[:, codes]
        for array, values in zip((utc_offsets, is_unparseable, is_number), parsed[1:], strict=True):
            array[is_other] = values[codes]
    return ParsedDates(timestamps_by_order, utc_offsets, is_unparseable, is_number)


def _parse_iso(cells: pl.Series) -> tuple[Array, Array]:
    days = cells.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    timestamps = days.to_numpy().astype("datetime64[us]")
    if cells.str.len_bytes().max() == 10:
        return timestamps, np.full(len(cells), NO_TIME_ZONE)
    times = cells.str.slice(11).str.strip_suffix("+00:00").str.strip_chars_end("Z UTC")
    nanoseconds = times.str.to_time("%H:%M:%S%.f", strict=False).to_physical().fill_null(0)
    has_zone = (times.str.len_bytes() + 11 < cells.str.len_bytes()).to_numpy()
    time_of_day = (nanoseconds.to_numpy() // 1_000).astype("timedelta64[us]")
    return timestamps + time_of_day, np.where(has_zone, 0, NO_TIME_ZONE)


def _parse_distinct_cells(cells: pl.Series) -> ParsedDates:
    cells = cells.str.replace(rf"{_COMPACT_PATTERN}(\.0)?$", "${1}-${2}-${3}").str.replace(
        rf"{_COMPACT_PATTERN}t?([0-2][0-9])([0-5][0-9])([0-5][0-9])(z?)$",
        "${1}-${2}-${3} ${4}:${5}:${6}${7}",
    )
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    is_number = ~np.isnan(numbers)
    is_text = ~is_number & cells.is_not_null().to_numpy()
    days = np.full((len(FIELD_ORDERS), len(cells)), np.nan)
    microseconds, utc_offsets = np.zeros(len(cells)), np.full(len(cells), NO_TIME_ZONE)
    is_unparseable = np.zeros(len(cells), dtype=bool)
    if is_text.any():
        rows = np.array([_parse_cell(cell) for cell in cells.filter(is_text).to_list()]).T
        days[:, is_text] = rows[:3]
        microseconds[is_text], utc_offsets[is_text], is_unparseable[is_text] = rows[3:]
    if is_number.any():
        microseconds[is_number], utc_offsets[is_number] = _convert_numbers(numbers[is_number])
        days[:, is_number], is_unparseable[is_number] = 0, np.isnan(microseconds[is_number])
    with np.errstate(invalid="ignore"):  # NaN becomes NaT
        timestamps_by_order = days.astype("datetime64[D]") + np.rint(microseconds).astype(
            "timedelta64[us]"
        )
    return ParsedDates(timestamps_by_order, utc_offsets, is_unparseable, is_number)


def _convert_numbers(numbers: Array) -> tuple[Array, Array]:
    """Return microseconds since 1970 and UTC offsets. The magnitude identifies the unit."""
    microseconds = np.full(len(numbers), np.nan)
    low, high = _EPOCH_SECONDS_RANGE
    for ticks_per_second in (1e9, 1e6, 1e3, 1):
        seconds = numbers / ticks_per_second
        is_plausible = (np.abs(seconds) < high) & ((np.abs(numbers) >= low) | (numbers == 0))
        microseconds[is_plausible] = numbers[is_plausible] * (1e6 / ticks_per_second)
    is_serial = (_EXCEL_SERIAL_RANGE[0] <= numbers) & (numbers < _EXCEL_SERIAL_RANGE[1])
    microseconds[is_serial] = 1e6 * np.rint(86_400 * (numbers[is_serial] + _EXCEL_EPOCH_DAY))
    return microseconds, np.where(is_serial, NO_TIME_ZONE, ANY_TIME_ZONE)


def _parse_cell(cell: str) -> tuple[float, ...]:
    """Return `DaysByOrder`, microseconds into the UTC day, the UTC offset and is_unparseable."""
    seconds, utc_offset = 0.0, NO_TIME_ZONE
    if match := _TIME_WITHOUT_COLON_PATTERN.fullmatch(cell):
        cell = f"{match[1]} {match[2]}:{match[3] or '00'}:{match[4] or '00'}{match[5] or ''}"
    if time := _TIME_PATTERN.search(cell):
        hour, minute, second, meridiem, zone, sign, offset_hours, offset_minutes = time.groups()
        hours = int(hour) % 12 + 12 * (meridiem == "p") if meridiem else int(hour)
        seconds = 3_600 * hours + 60 * int(minute) + float((second or "0").replace(",", "."))
        if sign:
            utc_offset = int(sign + "1") * (
                3_600 * int(offset_hours) + 60 * int(offset_minutes or 0)
            )
        elif zone:
            utc_offset = 3_600 * _UTC_OFFSET_HOURS[zone]
        seconds -= utc_offset if sign or zone else 0
        cell = f"{cell[: time.start()]} {cell[time.end() :]}"
    days = _parse_day(cell) if len(cell) < 60 else None
    return *(days or (np.nan,) * 3), 1e6 * seconds, utc_offset, days is None


@lru_cache(maxsize=50_000)
def _parse_day(text: str) -> DaysByOrder | None:
    text = _FILLER_PATTERN.sub("", text).strip(" ,.:")
    if match := _NUMERIC_DATE_PATTERN.fullmatch(text):
        first, separator, second, third = match.groups()
        if len(first) == 4 and len(third) <= 2:
            return (_count_days(first, second, third),) * 3
        # 1.2.10 and 1-2-10 are more often versions or codes than dates.
        is_padded = separator == "/" or (separator != " " and len(second) == 2)
        if len(first) > 2 or not (len(third) == 4 or (len(third) == 2 and is_padded)):
            return None
        day_first, month_first = (
            _count_days(third, second, first),
            _count_days(third, first, second),
        )
        if separator == ".":  # no locale uses month-first order with "." as the separator
            return (day_first,) * 3
        has_short_years = len(first) == len(third) == 2
        return (
            day_first,
            month_first,
            _count_days(first, second, third) if has_short_years else np.nan,
        )
    if match := _PERIOD_BEFORE_YEAR_PATTERN.fullmatch(text):
        text = f"{match[2]}-{match[1]:0>2}"
    if match := _PERIOD_PATTERN.fullmatch(text):
        return (_count_days_to_period(*match.groups()),) * 3
    words, numbers = re.findall(r"[^-/., \d]+", text), re.findall(r"\d+", text)
    if len(words) != 1 or words[0] not in _MONTHS:
        return None
    match sorted(numbers, key=lambda number: len(number) == 4):
        case [year] if len(year) == 4:
            return (_count_days(year, _MONTHS[words[0]], 1),) * 3
        case [day, year] if len(day) <= 2 and len(year) in (2, 4):
            return (_count_days(year, _MONTHS[words[0]], day),) * 3
    return None


def _count_days_to_period(
    year: str, month: str | None, quarter: str | None, week: str | None
) -> float:
    """Return the days from 1970 to the start of a month, a quarter or an ISO week."""
    if week is None:
        return _count_days(year, month or 3 * int(quarter or 0) - 2, 1)
    try:
        return date.fromisocalendar(int(year), int(week), 1).toordinal() - _EPOCH_ORDINAL
    except ValueError:
        return np.nan


def _count_days(year_digits: str, month: str | int, day: str | int) -> float:
    """Return the days since 1970, or NaN for no such date. Two-digit years span 1950 to 2049."""
    year, month, day = int(year_digits), int(month), int(day)
    if len(year_digits) == 2:
        year += 2000 if year < 50 else 1900
    if year < 1000 or not 1 <= month <= 12 or not 1 <= day <= calendar.monthrange(year, month)[1]:
        return np.nan
    return date(year, month, day).toordinal() - _EPOCH_ORDINAL
