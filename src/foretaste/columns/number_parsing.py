"""Parses each text cell independently, into a number, a unit and a token."""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from foretaste.columns.labels import NA_PATTERN
from foretaste.columns.lazy_imports import pl
from foretaste.utils.arrays import Array

# Units implied by a cell's format. They contain a colon, so no parsed suffix can equal one.
HOURS_MINUTES, HOURS_MINUTES_SECONDS = "h:mm", "h:mm:ss"  # in hours
DURATION = "d:h:m:s"  # in seconds
BOOLEAN_WORD = "yes:no"
SECONDS_PER_UNIT = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "second", DURATION), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", HOURS_MINUTES, HOURS_MINUTES_SECONDS), 3_600.0),
    "day": 86_400.0,
    "week": 604_800.0,
}
_CURRENCY_SYMBOLS = {
    "$": "usd",
    "us$": "usd",
    "€": "eur",
    "£": "gbp",
    "¥": "jpy",
    "₹": "inr",
    "₩": "krw",
    "₽": "rub",
    "₺": "try",
    "₪": "ils",
    "₱": "php",
    "₦": "ngn",
    "₫": "vnd",
    "฿": "thb",
    "₴": "uah",
    "r$": "brl",
    "c$": "cad",
    "a$": "aud",
    "hk$": "hkd",
    "zł": "pln",
    "rs": "inr",
}
CURRENCIES = frozenset(
    {*_CURRENCY_SYMBOLS.values(), "aed", "ars", "chf", "clp", "cny", "czk", "dkk", "egp", "huf"}
    | {"idr", "kes", "kr", "mxn", "myr", "nok", "nzd", "sek", "sgd", "twd", "zar", "¢"}
)
# Suffixes of a currency amount. Without a currency, "m" may be meters and "k" kelvins.
_MULTIPLIERS = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("m", "mm", "mn", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "billion"), 1e9),
}

# In Polars, [0-9] compiles ten times faster than \d.
_DIGITS_PATTERN = r"(?:[0-9](?:[0-9.,' ]*[0-9])?|[.,][0-9]+)(?:e[-+]?[0-9]+)?"
_CURRENCY_PATTERN = "|".join(map(re.escape, sorted({*CURRENCIES, *_CURRENCY_SYMBOLS})))
# A cell whose digits have been replaced by a 0.
_TEMPLATE_PATTERN = re.compile(
    r"(?P<qualifier>[<>]=?|[≤≥~≈]|about|approx\.?|ca\.?)? ?(?P<open>\()?(?P<sign>[-+])? ?"
    rf"(?:(?P<prefix>{_CURRENCY_PATTERN})(?:\.? )?)?(?P<inner_open>\()?(?P<inner_sign>[-+])?0\.?"
    r"(?P<trailer>[-+*])? ?"
    rf"(?P<suffix>%|{_CURRENCY_PATTERN}|(?:°|/ ?)?[^\W\d_](?:[^\W\d_]|[/ ]){{0,11}}[23]?|°)?"
    r"\.?(?P<close>\))?"
)
_CLOCK_PATTERN = (
    r"^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<minus>-)?(?<hours>[0-9]{1,4}):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:[.,][0-9]+)?))? ?(?:(?<meridiem>[ap])\.?m\.?)?$"
)
# ISO 8601 ("P1DT2H30M") and its informal counterpart ("1d 2h 30m").
_DURATION_PATTERN = (
    r"^(?<minus>-)?p?(?:(?<days>[0-9]+) ?d(?:ays?)?)?[t ]?(?:(?<hours>[0-9]+) ?h(?:rs?|ours?)?)? ?"
    r"(?:(?<minutes>[0-9]+) ?m(?:in)?)? ?"
    r"(?:(?<seconds>[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?) ?s(?:ec)?)?$"
)
# An unparseable cell that matches is a malformed number or date, as opposed to free text.
LEADING_DIGIT_PATTERN = r"^[-+<>($€£ ]*[0-9]"
_AMBIGUOUS_PATTERN = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WITH_DECIMAL_POINT_PATTERN = (
    r"^([0-9]*|[1-9][0-9]{0,2}(([,' ][0-9]{3})*|(,[0-9]{2})+,[0-9]{3}))(\.[0-9]+)?(e.*)?$"
)
_WITH_DECIMAL_COMMA_PATTERN = r"^([0-9]*|[1-9][0-9]{0,2}([.' ][0-9]{3})*)(,[0-9]+)?(e.*)?$"


class Separator(IntEnum):
    """The decimal mark that a cell's points and commas imply."""

    NONE = 0
    DECIMAL_POINT = 1  # 0.5 and 1,234,567
    DECIMAL_COMMA = 2  # 0,5 and 1.234.567
    AMBIGUOUS_POINT = 3  # 1.234
    AMBIGUOUS_COMMA = 4  # 1,234


class ParsedNumbers(NamedTuple):
    """`values` and `separators` have an entry per cell; the others, one per annotated cell."""

    values: Array  # NaN without a number; an ambiguous separator is read as the decimal mark
    separators: Array
    annotated_indices: Array  # the cells that have a unit or a token
    units: Array  # "" for none
    tokens: Array  # a qualifier such as "<", the text of an unparseable cell, or ""


def match_pattern(text: pl.Series, pattern: str) -> Array:
    return text.str.contains(pattern).fill_null(False).to_numpy()


def _contains_character(text: pl.Series, character: str) -> Array:
    return text.str.contains(character, literal=True).fill_null(False).to_numpy()


def normalize_cells(text: pl.Series) -> pl.Series:
    """Return `text` stripped, in lower case and NFKC form, with null for NA strings."""
    text = text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.set(text.str.contains(NA_PATTERN), None)


def parse_numbers(text: pl.Series) -> ParsedNumbers:
    """
    >>> parsed = parse_numbers(pl.Series(["1.234,5", "USD 3,188.44", "12-", "<5 kg", "n/a", "x"]))
    >>> parsed.values.tolist()
    [1234.5, 3188.44, -12.0, 5.0, nan, nan]
    >>> parsed.annotated_indices.tolist(), parsed.units.tolist(), parsed.tokens.tolist()
    ([1, 3, 5], ['usd', 'kg', ''], ['', '<', 'x'])
    """
    numbers = text.cast(pl.Float64, strict=False)
    separators = _contains_character(text, ".").astype(np.int8)
    if (
        numbers.null_count() > text.null_count()
        and (has_comma := _contains_character(text, ",")).any()
    ):
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        separators[has_comma] = Separator.DECIMAL_COMMA
    values, empty_strings = numbers.to_numpy(writable=True), np.empty(0, dtype=object)
    if separators.any():
        # The pattern is slow, so it is applied only to values that can have three decimals.
        thousandths = np.minimum(np.abs(values), 1_000) * 1_000
        may_match = (thousandths >= 1_000) & (np.abs(thousandths - np.rint(thousandths)) < 1e-6)
        indices = np.flatnonzero(may_match & (separators > 0))
        separators[indices[match_pattern(text.gather(indices), _AMBIGUOUS_PATTERN)]] += 2
    if numbers.null_count() == text.null_count():
        return ParsedNumbers(values, separators, np.empty(0, np.intp), empty_strings, empty_strings)

    indices = np.flatnonzero((numbers.is_null() & text.is_not_null()).to_numpy())
    cells = text.gather(indices)
    distinct_cells = cells.unique()
    codes = cells.cast(pl.Enum(distinct_cells)).to_physical().to_numpy()
    value, separator, unit, token = (
        column.to_numpy() for column in _parse_formatted_cells(normalize_cells(distinct_cells))
    )
    values[indices], separators[indices] = value[codes], separator[codes]
    is_annotated = ((unit != "") | (token != ""))[codes]
    indices, codes = indices[is_annotated], codes[is_annotated]
    return ParsedNumbers(values, separators, indices, unit[codes], token[codes])


def parse_unit(text: str) -> str:
    """
    >>> parse_unit("Days"), parse_unit("€")
    ('day', 'eur')
    """
    return parse_numbers(pl.Series([f"1 {text}"])).units[0]


def _parse_formatted_cells(cells: pl.Series) -> list[pl.Series]:
    """Return the value, separator, unit and token of each normalized cell."""
    cells = cells.str.replace_many(
        ["\N{MINUS SIGN}", "\N{EN DASH}", "\N{RIGHT SINGLE QUOTATION MARK}"], ["-", "-", "'"]
    ).str.strip_chars_start("'")  # a spreadsheet's prefix for text
    cells = cells.str.replace("^([$€£¥₹]) *-$", "${1}0")  # zero in Excel's accounting format
    value, separator, unit, token = _parse_amounts(cells)
    for parse in (_parse_booleans, _parse_times):
        if value.null_count() > cells.null_count():
            other_value, other_unit = parse(cells.set(value.is_not_null(), None))
            unit, value = (
                unit.zip_with(value.is_not_null(), other_unit),
                value.fill_null(other_value),
            )
    is_number = value.is_not_null()
    unit, token = unit.set(~is_number, None), token.zip_with(is_number, cells)
    return [
        value,
        separator.set(~is_number, None).fill_null(0),
        unit.fill_null(""),
        token.fill_null(""),
    ]


def _parse_amounts(cells: pl.Series) -> list[pl.Series]:
    """Parse the digits in Polars, and the few distinct prefixes and suffixes in Python."""
    templates = cells.str.replace(_DIGITS_PATTERN, "0").fill_null("")
    distinct_templates = templates.unique()
    schema = {"factor": pl.Float64, "unit": pl.String, "token": pl.String}
    affixes = pl.DataFrame([*map(_parse_template, distinct_templates)], schema, orient="row")
    factors, units, tokens = affixes[templates.cast(pl.Enum(distinct_templates)).to_physical()]
    if factors.null_count() == len(factors):  # avoids compiling the patterns
        return [factors, factors.cast(pl.Int8), units, tokens]

    digits = cells.set(factors.is_null(), None).str.extract(_DIGITS_PATTERN, 0)
    allows_point = digits.str.contains(_WITH_DECIMAL_POINT_PATTERN)
    allows_comma = digits.str.contains(_WITH_DECIMAL_COMMA_PATTERN)
    is_ambiguous = digits.str.contains(_AMBIGUOUS_PATTERN)
    is_comma = allows_comma & ~(is_ambiguous & digits.str.contains(".", literal=True))
    plain_digits = digits.str.replace_many([",", "'", " "], [""]).set(~allows_point, None)
    if is_comma.any():
        with_point = digits.str.replace_many([".", "'", " ", ","], ["", "", "", "."])
        plain_digits = with_point.zip_with(is_comma, plain_digits)
    has_mark = is_ambiguous | (allows_point != allows_comma)
    separators = has_mark.cast(pl.Int8) * (
        1 + is_comma.cast(pl.Int8) + 2 * is_ambiguous.cast(pl.Int8)
    )
    return [factors * plain_digits.cast(pl.Float64, strict=False), separators, units, tokens]


def _parse_template(template: str) -> tuple[float | None, str | None, str | None]:
    """Return the signed factor (None for an invalid `template`), the unit and the qualifier."""
    match = _TEMPLATE_PATTERN.fullmatch(template)
    if not match or bool(match["open"] or match["inner_open"]) != bool(match["close"]):
        return None, None, None
    is_negative = match["close"] or "-" in match.group("sign", "inner_sign", "trailer")
    currency, unit = (
        _CURRENCY_SYMBOLS.get(affix.strip(), affix.strip())
        for affix in (match["prefix"] or "", match["suffix"] or "")
    )
    factor = 1.0
    if currency and unit in _MULTIPLIERS:
        factor, unit = _MULTIPLIERS[unit], currency
    elif currency:
        unit = currency if not unit or unit in CURRENCIES else f"{currency} {unit}"
    if len(unit) > 2 and unit not in CURRENCIES:
        unit = unit.removesuffix("s")  # "days" is "day"
    qualifier = match["qualifier"] or (match["trailer"] or "").strip("-")
    return -factor if is_negative else factor, unit, qualifier


def _parse_booleans(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    values = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf}
    words = {"yes": 1.0, "y": 1.0, "t": 1.0, "no": 0.0, "n": 0.0, "f": 0.0}
    return (
        cells.replace_strict(values | words, default=None, return_dtype=pl.Float64),
        cells.replace_strict(
            dict.fromkeys(words, BOOLEAN_WORD), default="", return_dtype=pl.String
        ),
    )


def _parse_times(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return hours for a clock time, and seconds for any other duration.

    >>> _parse_times(pl.Series(["2:30 pm", "-1 days +23:00:00", "pt1h30m", "noon"]))[0].to_list()
    [14.5, -3600.0, 5400.0, None]
    """
    if not match_pattern(cells, "^-?[pt0-9]+(:|[.0-9]* ?[dhms])").any():
        return cells.clear(len(cells)).cast(pl.Float64), cells
    is_clock = cells.str.contains(":", literal=True)
    clock = cells.str.extract_groups(_CLOCK_PATTERN).struct.unnest()
    duration = cells.str.extract_groups(_DURATION_PATTERN).struct.unnest()
    groups = clock.with_columns(
        *(clock[name].zip_with(is_clock, duration[name]) for name in duration.columns),
        is_clock=is_clock & clock["days"].is_null(),
    )
    fields = ["days", "hours", "minutes", "seconds"]
    days, hours, minutes, seconds = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0) for name in fields
    )
    hours = (hours % 12 + 12 * (pl.col("meridiem") == "p").cast(pl.Int8)).fill_null(hours)
    value, unit = groups.select(
        value=pl.when(pl.any_horizontal(pl.col(fields).is_not_null())).then(
            pl.when("is_clock")
            .then(hours + minutes / 60 + seconds / 3_600)
            .otherwise(86_400 * days + 3_600 * hours + 60 * minutes + seconds)
            * (1 - 2 * pl.col("minus").is_not_null().cast(pl.Int8))
        ),
        unit=pl.when(~pl.col("is_clock"))
        .then(pl.lit(DURATION))
        .when(pl.coalesce("seconds", "meridiem").is_null())
        .then(pl.lit(HOURS_MINUTES))
        .otherwise(pl.lit(HOURS_MINUTES_SECONDS)),
    )
    return value, unit
