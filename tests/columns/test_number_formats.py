"""Numbers that are written as text, at fit and at prediction."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from foretaste import DataError, ForetasteWarning, SettingError
from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema
from tests.columns.helpers import encode_columns, fit_columns
from tests.helpers.datasets import make_regressor

SWAP_MARKS = str.maketrans(",.", ".,")
NUMBER_FORMATTERS = [
    "{:.2f}".format,
    " {:,.2f} ".format,
    "{:.12e}".format,
    "USD {:,.2f}".format,
    lambda number: f"{abs(number):.2f}{'-' * (number < 0)}",
    lambda number: f"{'-' * (number < 0)}${abs(number):,.2f}",
    lambda number: f"$({-number:,.2f})" if number < 0 else f"${number:,.2f}",
    lambda number: f"{number:,.2f} €".translate(SWAP_MARKS),
    lambda number: f"{number:,.2f}".replace(",", "\N{NO-BREAK SPACE}").translate(SWAP_MARKS),
    lambda number: f"CHF {number:,.2f}".replace(",", "'"),
]


@given(
    st.lists(st.integers(-(10**7), 10**7).map(lambda cents: cents / 100), min_size=1, max_size=20),
    st.sampled_from(NUMBER_FORMATTERS),
    st.sampled_from(["", "n/a", "NULL", "#DIV/0!", "-", None]),
)
def test_formatted_numbers_equal_stored_numbers(numbers, format_number, na_string):
    stored_schema, expected = fit_columns(x=[*numbers, None])
    cells = [*map(format_number, numbers), na_string]
    text_schema, X = fit_columns(x=cells)
    assert_array_equal(X, expected)
    assert_array_equal(encode_columns(stored_schema, x=cells), expected)
    assert_array_equal(encode_columns(text_schema, x=[*map(str, numbers), None]), expected)
    assert_array_equal(encode_columns(text_schema, x=[*numbers, None]), expected)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("(1,200.50)", -1200.5),
        ("\N{MINUS SIGN}3", -3),
        ("+$4", 4),
        ("１２", 12),  # noqa: RUF001
        ("1,00,000", 100_000),
        ("1.234.567", 1_234_567),
        ("TRUE", 1),
        ("5.", 5),
    ],
)
def test_single_cell_is_parsed(cell, expected):
    assert fit_columns(x=["1.5", cell])[1][1, 0] == expected


def test_decimal_comma_in_one_cell_leaves_other_cells_unchanged():
    schema, _ = fit_columns(amount=["4,200", "980", "12,500"], rating=["4", "3", "5"])
    X = encode_columns(schema, amount=["4,200", "4,200", "4,5"], rating=["4", "4,5", "3"])
    assert X.tolist() == [[4200, 4], [4200, 4.5], [4.5, 3]]


@pytest.mark.parametrize(
    ("train_cells", "cell", "expected"),
    [
        (["0,5", "1,25"], "1,500", 1.5),
        (["0.5", "1,250.5"], "1,500", 1500),
        ([0, 50_000], "4,200", 4200),
        ([200, 5_000], "4.200", 4200),
        ([-3.5, 5.25], "4,237", 4.237),
        ([900.5, 5_000.5], "4,237", 4237),
        ([5.5, 2_000.5], "1.234", 1.234),
        (["0,5", "7,25"], "4.237", 4.237),
    ],
)
def test_ambiguous_separator_is_resolved_by_fitted_data(train_cells, cell, expected):
    assert encode_columns(fit_columns(x=train_cells)[0], x=[cell]).item() == np.float32(expected)


def test_ambiguous_separator_raises_if_both_values_are_in_range():
    schema, _ = fit_columns(x=[0.5, 9_000.5])
    with pytest.raises(DataError, match=r"'4,237'.*decimals or thousands"):
        encode_columns(schema, x=["4,237"])
    assert (
        encode_columns(schema.override_formats({"x": "decimal-point"}), x=["4,237"]).item() == 4237
    )
    with pytest.raises(SettingError, match="fitted as 'number'"):
        schema.override_formats({"x": "day-first"})


def test_stored_number_is_never_read_with_thousands_separator():
    schema, _ = fit_columns(x=["1.234,5", "2.000"])
    X_mixed = pd.DataFrame({"x": [1.234, "1.234"]})
    assert schema.encode(as_frame(X_mixed))[:, 0].tolist() == [np.float32(1.234), 1234]
    assert schema.encode(as_frame([[1.234], ["1.234"]]))[:, 0].tolist() == [np.float32(1.234), 1234]


def test_decimal_mark_is_inferred_from_other_columns():
    assert fit_columns(x=["1.234", "2.500"], y=["0,5", "1,25"])[1][:, 0].tolist() == [1234, 2500]
    assert fit_columns(x=["1,234", "2,500"], y=["0.5", "1.25"])[1][:, 0].tolist() == [1234, 2500]
    assert fit_columns(x=["1,234", "980"])[1][:, 0].tolist() == [1234, 980]


def test_columns_keep_different_decimal_marks():
    schema, _ = fit_columns(eu=["0,5", "1,25"], us=["0.5", "1,250.5"])
    assert encode_columns(schema, eu=["1,500"], us=["1,500"]).tolist() == [[1.5, 1500]]


@pytest.mark.parametrize(
    ("cells", "with_comma", "with_point"),
    [(["1,234", "2,500"], 1.234, 1234), (["400.000", "400"], 400_000, 400)],
)
def test_ambiguous_column_raises_unless_its_kind_is_given(cells, with_comma, with_point):
    with pytest.raises(DataError, match="'decimal-comma' or 'decimal-point'"):
        fit_columns(x=cells)
    for kind, expected in {"decimal-comma": with_comma, "decimal-point": with_point}.items():
        schema, X = fit_columns({"x": kind}, x=cells)
        assert X[0, 0] == encode_columns(schema, x=cells[:1]).item() == np.float32(expected)


@pytest.mark.parametrize("row_count", [1, 19, 100])
def test_percentages_and_fractions_are_read_identically_in_any_batch_size(row_count):
    def encode(train_cells, cell):
        return encode_columns(fit_columns(x=train_cells)[0], x=[cell] * row_count)[0, 0]

    assert encode(["10%", "90%"], 0.25) == encode(["10%", "90%"], "25") == 25
    assert encode([0.0, 1.5], "25%") == 0.25
    assert encode([0.0, 100.0], "25 %") == 25
    with pytest.raises(DataError, match="contained percentages at fit"):
        encode(["0%", "90%"], 0.25)


def test_unit_is_removed_and_another_unit_raises():
    schema, X = fit_columns(x=["1.5 kg", "20kg", "3", "4 KG"])
    assert X[:, 0].tolist() == [1.5, 20, 3, 4]
    with pytest.raises(DataError, match="'7 g', but was in 'kg' at fit"):
        encode_columns(schema, x=["7 kg", "7 g"])
    with pytest.raises(DataError, match="'€5', but was in 'usd'"):
        encode_columns(fit_columns(x=["$1", "USD 9"])[0], x=["€5"])


@pytest.mark.parametrize(
    "value",
    ["01:30:00", "1:30", "0 days 01:30:00", "PT1H30M", "1h 30m", "90 min", 5400.0],
)
def test_duration_is_matched_in_any_format(value):
    schema, _ = fit_columns(x=[datetime.timedelta(minutes=n) for n in (20, 200)])
    assert encode_columns(schema, x=[value]).item() == 5400


def test_clock_time_is_in_hours():
    schema, X = fit_columns(x=["14:30", "2:30 PM", "09:15:00"])
    assert X[:, 0].tolist() == [14.5, 14.5, 9.25]
    for value in (datetime.timedelta(minutes=90), datetime.time(1, 30)):
        assert encode_columns(schema, x=[value]).item() == 1.5


def test_durations_written_by_pandas_equal_stored_durations():
    durations = pd.DataFrame({"x": pd.to_timedelta([661_445, 3_600, -90, 86_400], unit="s")})
    expected = fit_schema(as_frame(durations), {})[1]
    assert_array_equal(fit_schema(as_frame(durations.astype(str)), {})[1], expected)


def test_yes_and_no_match_boolean_column():
    schema, _ = fit_columns(x=[True, False])
    assert encode_columns(schema, x=["yes", "N", "1"])[:, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize("cell", ["12-15", "2024-01-31", "7 kg", "1:30"])
def test_cell_with_digits_is_never_dropped_at_prediction(cell):
    with pytest.raises(DataError, match=f"Column 'x' has the value '{cell}'"):
        encode_columns(fit_columns(x=[1, 200])[0], x=[cell])


@pytest.mark.parametrize("row_count", [1, 100])
def test_word_among_numbers_is_missing_with_warning(row_count):
    schema, _ = fit_columns(x=[1, 2])
    with pytest.warns(ForetasteWarning) as warnings:
        assert np.isnan(encode_columns(schema, x=["unknown"] * row_count)).all()
    assert f"{row_count} of 'x', such as 'unknown'" in str(warnings[0].message)


@pytest.mark.filterwarnings("ignore::foretaste.ForetasteWarning")
@pytest.mark.parametrize("token", [".", "unknown", "N.A."])
@pytest.mark.parametrize("step", [20, 3])
def test_single_token_equals_missing_value(token, step):
    values = [None if n % step == 0 else n / 4 for n in range(300)]
    schema, X = fit_columns(x=[token if value is None else str(value) for value in values])
    assert schema.column_types == {"x": "number"}
    assert_array_equal(X, fit_columns(x=values)[1])


def test_tokens_are_kept_as_features():
    rng = np.random.default_rng(0)
    values, token_indices = rng.uniform(5, 50, 800).round(2), rng.integers(-9, 4, 800)
    has_token = token_indices >= 0
    cells = np.where(has_token, np.array([".", "unknown", "N.A.", "<5"])[token_indices % 4], values)
    X, y = pd.DataFrame({"x": cells}), np.where(has_token, 30 * (token_indices - 1), values)
    model = make_regressor(max_trials=3).fit(X[:600], y[:600])
    assert model.column_kinds_ == {"x": "number"}
    assert model.score(X[600:], y[600:]) > 0.98


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["€110.5M", "€565K", "€0", "-€1.2bn"], [110.5e6, 565e3, 0, -1.2e9]),
        (["$4,200", "$950", "($12,000)"], [4_200, 950, -12_000]),
        ([" $ -   ", " $ 12.50 ", " $ 7.25 "], [0, 12.5, 7.25]),
        (["$12/month", "$15/month", "$9/month"], [12, 15, 9]),
    ],
)
def test_currency_amounts_equal_stored_numbers(cells, expected):
    np.testing.assert_allclose(fit_columns(x=cells)[1], fit_columns(x=np.array(expected, float))[1])


def test_rate_in_another_period_raises():
    schema, _ = fit_columns(x=["$12 per hour", "$15 per hour", "$9 per hour"])
    with pytest.raises(DataError, match="per year"):
        encode_columns(schema, x=["$50000 per year"])


def test_decimal_mark_raises_if_only_thousands_fit_range():
    amounts = [523.28, 4_000.5, 8_976.25]
    schema, _ = fit_columns(x=amounts)
    with pytest.raises(DataError, match=r"'5\.358'.*decimal-comma"):
        encode_columns(schema, x=["5.914,17", "5.358"])
    assert encode_columns(schema, x=["400.125"]) == encode_columns(schema, x=[400.125])

    schema, _ = fit_columns({"x": "decimal-point"}, x=amounts)
    assert encode_columns(schema, x=["5.358"]) == encode_columns(schema, x=[5.358])
