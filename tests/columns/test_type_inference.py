"""A column's values decide its type, and no information is lost on the way to the matrix."""

import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from foretaste import DataError, ForetasteWarning
from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema
from tests.columns.helpers import encode_columns, fit_columns
from tests.helpers.datasets import make_classifier, make_regressor

pytestmark = pytest.mark.filterwarnings("ignore::foretaste.ForetasteWarning")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"] * 2, "category"),
        (["1", "2", "3", "4"] * 30 + ["5+"], "category"),
        (["1 kg", "2 g"] * 2, "category"),
        (["1,2", "2,3,4", "5"] * 2, "category"),
        (["yes", "no"] * 2, "category"),
        (["18-24", "25-34"] * 2, "category"),
        ([f"{n % 30}{'ABCDEF'[n % 7 % 6]}" for n in range(900)], "category"),
        ([f"1.{n % 9}.{n % 31}" for n in range(900)], "category"),
        ([f"shop {n % 100}" for n in range(400)], "category"),
        (["True", "false"], "number"),
        ([*map(str, range(400)), "07"], "number"),
        (["01.50", "12.25"], "number"),
        ([*map(str, range(50)), *["unknown"] * 350], "number"),
        ([None if n % 2 == 0 else f"2024-01-{n % 28 + 1:02}" for n in range(400)], "date"),
        (["Ada", "Bo"], "ignore"),
        ([str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in range(400)], "ignore"),
        ([f"order-{n}" for n in range(400)], "ignore"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value[1]),
)
def test_type_of_text_column(cells, expected):
    assert fit_columns(x=cells)[0].column_types == {"x": expected}


@pytest.mark.parametrize("base", [0, 4 * 10**18])
def test_long_codes_stay_distinct(base):
    rng = np.random.default_rng(0)
    barcodes = base + np.repeat([4_006_381_330_000, 8_712_345_670_000], 20) + np.arange(40) * 7
    indices, effects = rng.integers(40, size=1_200), rng.normal(size=40)
    X = pd.DataFrame({"barcode": barcodes[indices]})
    assert len(np.unique(fit_schema(as_frame(X), {})[1], axis=0)) == 40
    assert (
        make_regressor().fit(X[:900], effects[indices[:900]]).score(X[900:], effects[indices[900:]])
        > 0.9
    )


@pytest.mark.parametrize("convert", [np.asarray, lambda seconds: pd.to_datetime(seconds, unit="s")])
def test_seconds_between_start_and_end_are_learned(convert):
    rng = np.random.default_rng(0)
    start, seconds = rng.integers(1_700_000_000, 1_730_000_000, 400), rng.integers(1, 30, 400)
    X = pd.DataFrame({"start": convert(start), "end": convert(start + seconds)})
    model = make_regressor().fit(X[:300], seconds[:300])
    assert model.score(X[300:], seconds[300:]) > 0.95
    assert model.explain(X[:3]).shape == (3, 3)


@pytest.mark.parametrize("separator", [" ", "", "*"])
def test_word_next_to_unique_number_is_learned(separator):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=400)
    merchants = np.array(["UBER", "LYFT", "TESCO", "SHELL"])[labels]
    X = pd.DataFrame({"x": [f"{name}{separator}{rng.integers(99_999)}" for name in merchants]})
    assert make_classifier().fit(X[:300], labels[:300]).score(X[300:], labels[300:]) > 0.98


@pytest.mark.parametrize(
    "to_table",
    [
        lambda vectors: pd.DataFrame({"x": list(vectors)}),
        lambda vectors: pd.DataFrame({"x": vectors.tolist()}),
        lambda vectors: pd.DataFrame({"x": [*map(str, vectors.tolist())]}),
        lambda vectors: pl.DataFrame({"x": vectors}),
        lambda vectors: pl.DataFrame({"x": vectors.tolist()}),
    ],
    ids=["arrays", "lists", "strings", "polars arrays", "polars lists"],
)
def test_equal_length_lists_are_numbers(to_table):
    vectors = np.random.default_rng(0).normal(size=(30, 5))
    schema, X = fit_schema(as_frame(to_table(vectors)), {})
    assert schema.column_types == {"x": "number"}
    assert_array_equal(X, vectors.astype(np.float32))
    assert_array_equal(schema.encode(as_frame(to_table(vectors[:1]))), X[:1])
    assert np.isnan(encode_columns(schema, x=[None])).all()
    with pytest.raises(DataError, match="lists of 5 numbers at fit"):
        schema.encode(as_frame(to_table(vectors[:, :4])))


def test_every_polars_type_is_encoded_or_named():
    n = range(40)
    schema, X = fit_columns(
        binary=[bytes([255, k % 2]) for k in n],
        tags=[["a", "b"][: k % 3] for k in n],
        struct=[{"a": k % 2} for k in n],
        time=[datetime.time(k % 24) for k in n],
        ragged=[[0.5 * k] * (k + 1) for k in n],
    )
    assert schema.column_types == dict.fromkeys(["binary", "tags", "struct"], "category") | {
        "time": "number",
        "ragged": "ignore",
    }
    assert [*schema.ignored_columns] == ["ragged"]
    assert np.isfinite(X).all()


def test_ignored_column_is_named_with_its_reason(table):
    X = table.X.assign(code=[f"row {n}" for n in range(600)])
    with pytest.warns(ForetasteWarning, match="Excluded 'code': no value or word in it repeats"):
        make_regressor().fit(X, table.value)


def test_masked_values_are_missing():
    values = np.ma.masked_equal([[1, -999], [-999, 2], [3, 4]], -999)
    assert_array_equal(fit_schema(as_frame(values), {})[1], [[1, np.nan], [np.nan, 2], [3, 4]])
    with pytest.raises(DataError, match=r"missing .* in 1 of 3 rows"):
        make_regressor().fit(values.data, values[:, 0])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_missing_value_among_mostly_zeros_differs_from_zero(convert):
    values = np.zeros((1_000, 300))
    values[1, 5] = np.nan
    schema, X = fit_schema(as_frame(convert(values)), {})
    assert (X[[0]] != X[[1]]).sum() == 1
    assert (schema.encode(as_frame(convert(values[:2])))[[1]] != X[[0]]).sum() == 1
