"""A row gets the same prediction, or the same error, alone and in any batch."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from foretaste import DataError
from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema
from tests.helpers.datasets import make_regressor

pytestmark = pytest.mark.filterwarnings("ignore::foretaste.ForetasteWarning")

DAYS = pd.date_range("2024-01-05", periods=60, freq="5D")
FITTED_COLUMNS = {
    "thousands": [f"{n * 70:,}" for n in range(60)],
    "decimal_comma": [f"{n},25" for n in range(60)],
    "floats": [n * 33.5 for n in range(60)],
    "fractions": [n / 40 for n in range(60)],
    "percent": [f"{n + 10}%" for n in range(60)],
    "tokens": [f"{n} kg" if n % 4 else ["<5 kg", "unknown"][n % 8 // 4] for n in range(60)],
    "duration": pd.to_timedelta(np.arange(60), unit="m"),
    "iso_date": DAYS,
    "us_date": DAYS.strftime("%m/%d/%Y"),
    "zip_code": [f"0{1230 + n % 5}" for n in range(60)],
    "answer": ["yes", "no", "None"] * 20,
}
EXAMPLE_CELLS = [
    *("4,200", "4,5", "4.200", "0.25", "25%", "25", "7 kg", "7 g", "<5 kg", "unknown", "None"),
    *("01:30", "01:30:00", "01/02/2024", "13/02/2024", "02/13/2024", "2024-02-01T10:00+01:00"),
    *("01234", "1234", "yes", "TRUE", "1", "", "45322"),
]
TYPED_CELLS = [
    *(np.nan, np.inf, pd.NA, pd.NaT, np.float32(0.25), np.int64(1234), np.True_, Decimal("1.234")),
    *(
        datetime.date(2024, 2, 1),
        datetime.datetime(2024, 2, 1, 10, 30, 0, 500),
        datetime.time(1, 30),
    ),
    *(pd.Timestamp("2024-02-01", tz="UTC"), pd.Timestamp("2024-02-01", tz="Europe/Paris")),
    *(np.datetime64("2024-02-01T10:30", "ns"), np.timedelta64(90, "s"), pd.Timedelta(minutes=-9)),
]
strings = (
    st.none()
    | st.sampled_from(EXAMPLE_CELLS)
    | st.from_regex(r"[-+($]?[0-9]{0,5}([-/.,: ][0-9A-Z]{0,4}){0,3}[%)]?", fullmatch=True)
)
objects = strings | st.sampled_from([1234, 1.234, 0.25, 0, True, datetime.timedelta(minutes=9)])


def try_encode(schema, table):
    try:
        return schema.encode(as_frame(table))
    except DataError:
        return None


@pytest.mark.parametrize("name", FITTED_COLUMNS)
@settings(max_examples=20)
@given(cells=st.lists(objects, min_size=2, max_size=5))
def test_encoding_is_independent_of_batch(name, cells):
    schema, _ = fit_schema(as_frame(pd.DataFrame({"x": FITTED_COLUMNS[name]})), {})
    rows = [try_encode(schema, pd.DataFrame({"x": [cell]})) for cell in cells]
    batch = try_encode(schema, pd.DataFrame({"x": pd.Series(cells, dtype=object)}))
    assert (batch is None) == any(row is None for row in rows)
    if batch is not None:
        assert_array_equal(batch, np.vstack(rows))


@pytest.mark.parametrize("name", FITTED_COLUMNS)
@settings(max_examples=20)
@given(cells=st.lists(objects | st.sampled_from(TYPED_CELLS), min_size=1, max_size=4))
def test_records_are_encoded_as_one_row_frames(name, cells):
    schema, _ = fit_schema(as_frame(pd.DataFrame({"x": FITTED_COLUMNS[name]})), {})
    records = [{"x": cell} for cell in cells]
    expected = [try_encode(schema, pd.DataFrame([record])) for record in records]
    np.testing.assert_equal([try_encode(schema, record) for record in records], expected)
    is_invalid = any(row is None for row in expected)
    np.testing.assert_equal(
        try_encode(schema, records), None if is_invalid else np.vstack(expected)
    )


@given(st.lists(strings | st.text(max_size=5), min_size=1, max_size=6), st.booleans())
def test_training_rows_are_encoded_at_prediction_as_at_fit(cells, is_pandas):
    table = pl.DataFrame({"x": cells * 2}, schema={"x": pl.String})
    try:
        schema, X = fit_schema(as_frame(table.to_pandas() if is_pandas else table), {})
    except DataError:
        assume(False)
    assert_array_equal(schema.encode(as_frame(table)), X)


@pytest.fixture(scope="module")
def model():
    return make_regressor(max_trials=4).fit(pd.DataFrame(FITTED_COLUMNS), np.sin(np.arange(60) / 9))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"])
def test_prediction_is_independent_of_file_format_and_row_order(model, tmp_path, suffix):
    table, rng = pd.DataFrame(FITTED_COLUMNS), np.random.default_rng(0)
    expected, path = model.predict(table), tmp_path / f"rows{suffix}"
    table = pl.from_pandas(table.astype({"duration": str}))
    writers = {
        ".csv": pl.DataFrame.write_csv,
        ".tsv": lambda rows, path: rows.write_csv(path, separator="\t"),
        ".jsonl": pl.DataFrame.write_ndjson,
        ".json": pl.DataFrame.write_json,
        ".parquet": pl.DataFrame.write_parquet,
        ".xlsx": pl.DataFrame.write_excel,
    }
    for row_count in (1, 1, 1, 2, 5, 19, 60):
        rows = rng.permutation(60)[:row_count]
        writers[suffix](table[rows], path)
        assert_allclose(model.predict(path), expected[rows], rtol=1e-9)
