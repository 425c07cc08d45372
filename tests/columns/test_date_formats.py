"""Dates that are written as text or as numbers, at fit and at prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from foretaste import DataError
from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema
from tests.columns.helpers import encode_columns, fit_columns

DAYS = pd.date_range("2022-01-05", periods=60, freq="11D")
TIMESTAMPS = pd.date_range("2024-01-05 13:00", periods=60, freq="7201min")


def fit_series(series):
    return fit_schema(as_frame(pd.DataFrame({"x": series})), {})


def encode_series(schema, series):
    return schema.encode(as_frame(pd.DataFrame({"x": series})))


@pytest.mark.parametrize(
    ("timestamps", "pattern"),
    [
        *((DAYS, p) for p in ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日")),
        *((DAYS, p) for p in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%y")),
        *((DAYS, p) for p in ("%y-%m-%d", "%m/%d/%y", "%d%b%Y", "%b %d %Y", "%d-%b-%y")),
        *((DAYS, p) for p in ("%B %d, %Y", "%A, %d %B %Y", "%Y-%b-%d")),
        (TIMESTAMPS, "%Y-%m-%d %H:%M:%S UTC"),
        (TIMESTAMPS, "%Y-%m-%dT%H:%M:%S.%fZ"),
        (TIMESTAMPS, "%Y-%m-%dT%H:%M"),
        (TIMESTAMPS, "%m/%d/%Y %I:%M:%S %p"),
        (TIMESTAMPS, "%d%b%y:%H:%M:%S"),
        (TIMESTAMPS, "%a, %d %b %Y %H:%M:%S GMT"),
        (TIMESTAMPS, "%a %b %d %H:%M:%S %Y"),
        (TIMESTAMPS, "%Y%m%dT%H%M%S"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formatted_dates_equal_stored_dates_in_any_row_order(timestamps, pattern):
    for order in (slice(None), slice(None, None, -1)):
        expected = fit_series(timestamps[order])[1]
        schema, X = fit_series(timestamps[order].strftime(pattern))
        assert_array_equal(X, expected)
        assert_array_equal(encode_series(schema, timestamps[order]), expected)
        assert_array_equal(encode_series(schema, timestamps[order][:1].strftime(pattern)), X[:1])


def test_dates_may_lack_time():
    timestamps = TIMESTAMPS.where(np.arange(60) % 3 > 0, TIMESTAMPS.normalize())
    cells = timestamps.strftime("%m/%d/%Y %H:%M").str.removesuffix(" 00:00")
    assert_array_equal(fit_series(cells)[1], fit_series(timestamps)[1])


def test_numbers_match_date_column_at_prediction():
    schema, expected = fit_series(DAYS)
    seconds = (DAYS - pd.Timestamp(0)).total_seconds().astype(int)
    serials = (DAYS - pd.Timestamp("1899-12-30")).days
    for numbers in (serials, seconds, seconds * 1_000, DAYS.strftime("%Y%m%d").astype(int)):
        assert_array_equal(encode_series(schema, numbers), expected)
    with pytest.raises(DataError, match="'2024', which is not a date"):
        encode_series(schema, [2024])


def test_column_name_does_not_convert_numbers_to_dates():
    schema, _ = fit_columns(sold_on=range(45_000, 45_060), x=DAYS.strftime("%Y%m%d").astype(int))
    assert schema.column_types == {"sold_on": "number", "x": "date"}


def test_ambiguous_order_raises_unless_specified_or_inferred_from_another_column():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(DataError, match="ambiguous day-month order"):
        fit_columns(x=cells)
    for kind, day in {"day-first": "2024-02-01", "month-first": "2024-01-02"}.items():
        schema, X = fit_columns({"x": kind}, x=cells)
        assert_array_equal(encode_columns(schema, x=[day])[0], X[0])
    schema, _ = fit_columns(x=cells, y=["01/13/2024", "01/02/2024"])
    assert schema.dates[0].date_format.field_order == "month-first"


def test_order_is_never_inferred_from_prediction_batch():
    schema, expected = fit_series(DAYS)
    with pytest.raises(DataError, match="'05/01/2022', which has an ambiguous day-month order"):
        encode_series(schema, DAYS.strftime("%d/%m/%Y"))
    day_first = schema.override_formats({"x": "day-first"})
    assert_array_equal(encode_series(day_first, DAYS.strftime("%d/%m/%Y")), expected)
    with pytest.raises(DataError, match="'01/16/2022', which is not day-first"):
        encode_series(day_first, DAYS.strftime("%m/%d/%Y"))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda X: X.astype(str)])
def test_time_zones_are_matched_only_if_unambiguous(convert):
    def to_frame(timestamps):
        return as_frame(convert(pd.DataFrame({"x": timestamps})))

    local_timestamps = TIMESTAMPS.tz_localize("Asia/Kolkata")
    aware_schema, X = fit_schema(to_frame(local_timestamps), {})
    assert_array_equal(
        aware_schema.encode(to_frame(local_timestamps.tz_convert("America/New_York"))), X
    )
    with pytest.raises(DataError, match="had a time zone at fit"):
        aware_schema.encode(to_frame(TIMESTAMPS))
    naive_schema, X = fit_schema(to_frame(TIMESTAMPS), {})
    assert_array_equal(naive_schema.encode(to_frame(TIMESTAMPS.tz_localize("UTC"))), X)
    with pytest.raises(DataError, match="had no time zone at fit"):
        naive_schema.encode(to_frame(local_timestamps))


def test_command_line_takes_order_at_prediction(run_cli):
    pd.DataFrame({"day": DAYS, "y": np.arange(60) / 7}).to_csv("iso.csv", index=False)
    pd.DataFrame({"day": DAYS.strftime("%m/%d/%Y")}).to_csv("us.csv", index=False)
    run_cli("fit iso.csv --target y --trials 1")
    assert "--kind" in run_cli("predict model.foretaste us.csv").stderr
    result = run_cli("predict model.foretaste us.csv --kind day=month-first")
    assert result.stdout == run_cli("predict model.foretaste iso.csv").stdout != ""


def test_periods_are_dates():
    months = pd.period_range("2020-01", periods=30, freq="M")
    assert_array_equal(fit_series(months)[1], fit_series(months.to_timestamp())[1])


def test_tokens_among_dates_are_kept():
    schema, X = fit_columns(x=[*DAYS.strftime("%Y-%m-%d"), *["never", "pending"] * 10])
    assert schema.column_types == {"x": "date"}
    assert len(np.unique(X[:, -1])) == 3


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("07-NOV-24 07.52.10.000000 PM", "2024-11-07 19:52:10"),
        ("2024-11-07-07.52.10", "2024-11-07 07:52:10"),
        ("07.11.2024 7.52", "2024-11-07 07:52:00"),
        ("2024-11-07 19", "2024-11-07 19:00:00"),
        ("11/27/2024 7 PM", "2024-11-27 19:00:00"),
        *((cell, "2024-10-01") for cell in ("Q4 2024", "2024 Q4", "2024/10", "10-2024", "2024M10")),
        ("3/2024", "2024-03-01"),
        ("2024-W05", "2024-01-29"),
    ],
)
def test_period_or_time_without_colon_equals_iso_date(cell, expected):
    schema, _ = fit_columns(x=["2024-01-05 10:00:00", "2024-12-30 11:30:00"])
    np.testing.assert_array_equal(
        encode_columns(schema, x=[cell]), encode_columns(schema, x=[expected])
    )
    assert fit_columns(x=[cell] * 3)[0].dates
