"""Fitting and predicting accept every supported table type without preprocessing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from foretaste import DataError, ForetasteWarning, SettingError
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


@pytest.fixture(scope="module")
def classifier():
    table = make_base_table()
    return make_classifier(max_trials=5).fit(table.X, table.label)


def make_mixed_table():
    X, value = make_base_table()
    X["timestamp"] = pd.date_range("2024-01-01", periods=len(X), freq="7h")
    X["flag"] = X.b > 0
    X["duration"] = pd.to_timedelta(np.arange(len(X)) % 9, unit="m")
    X.loc[::7, ["b", "city", "timestamp"]] = None
    return X, value


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.Table.from_pandas, lambda X: X.astype({"city": "category"})],
    ids=["polars", "arrow", "categorical"],
)
def test_dataframe_libraries_give_identical_predictions(convert):
    X, y = make_mixed_table()
    expected = make_regressor().fit(X, y).predict(X)
    assert_array_equal(make_regressor().fit(convert(X), y).predict(convert(X)), expected)


def test_object_array_gives_identical_predictions(table):
    expected = make_regressor().fit(table.X, table.value).predict(table.X)
    assert_array_equal(
        make_regressor().fit(table.X.to_numpy(), table.value).predict(table.X.to_numpy()), expected
    )


def test_sparse_and_dense_inputs_are_interchangeable():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 300), density=0.05, rng=rng).tocsc()
    y = X[:, :20].sum(axis=1) > 0.4
    model = make_classifier(max_trials=5).fit(X, y)
    assert_array_equal(model.predict_proba(X.toarray()), model.predict_proba(X))
    assert model.validation_score_ < 0.8 * model.baseline_score_


def test_special_characters_in_column_names_do_not_change_predictions(table, classifier):
    X = table.X.set_axis(["size, cm", 'x[0]:{"k"}', "цена", "城市"], axis=1)
    model = make_classifier(max_trials=5).fit(X, table.label)
    assert_array_equal(model.predict_proba(X), classifier.predict_proba(table.X))
    assert list(model.feature_names_in_) == list(X.columns)


def test_columns_are_matched_by_name(table, classifier):
    X_reordered = table.X.assign(extra="x").iloc[:, ::-1]
    assert_array_equal(classifier.predict_proba(X_reordered), classifier.predict_proba(table.X))
    with pytest.raises(DataError, match="lacks 'a'"):
        classifier.predict(table.X.drop(columns="a"))


def test_numeric_columns_are_matched_by_name(table):
    X = table.X[["a", "b", "c"]]
    model = make_regressor().fit(X, table.value)
    assert_array_equal(model.predict(X[["c", "a", "b"]]), model.predict(X))


def test_prediction_is_independent_of_batch(table, classifier):
    is_west = (table.X.city == "west").to_numpy()
    west = table.X[is_west].astype({"city": "category"})
    np.testing.assert_allclose(
        classifier.predict_proba(west), classifier.predict_proba(table.X)[is_west]
    )


def test_unseen_category_differs_from_known_categories(table, classifier):
    rows = pd.concat(
        [table.X[:1].assign(a=0.0, city=c) for c in ("east", "north", "south", "west")]
    )
    unseen_probability, *known_probabilities = classifier.predict_proba(rows)[:, 1]
    assert unseen_probability not in known_probabilities


def test_all_missing_category_column_is_independent_of_dtype(table, classifier):
    as_float = classifier.predict_proba(table.X.assign(city=np.nan))
    assert_array_equal(
        classifier.predict_proba(table.X.assign(city=pd.Categorical([None] * 600))), as_float
    )
    assert np.isfinite(as_float).all()


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "string"])
def test_nullable_columns_are_used(table, dtype):
    X = table.X[["b"]].assign(signal=pd.Series(table.label).astype(dtype))
    X.loc[::10, "signal"] = pd.NA
    assert make_classifier().fit(X, table.label).score(X, table.label) > 0.9


def test_missing_value_does_not_change_other_rows(table):
    X = table.X.assign(count=np.arange(600) % 100)
    model = make_regressor().fit(X, table.value)
    with_missing = model.predict(X.assign(count=X["count"].where(X.index % 10 > 0)))
    assert np.isfinite(with_missing).all()
    np.testing.assert_allclose(with_missing[1::10], model.predict(X)[1::10])


def test_weekday_is_learned_from_date():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=700)})
    is_weekend = days.day.dt.day_of_week >= 5
    model = make_classifier().fit(days[:600], is_weekend[:600])
    assert model.score(days[600:], is_weekend[600:]) == 1
    assert model.score(days[600:].astype(str), is_weekend[600:]) == 1


@pytest.mark.parametrize(("offset", "scale"), [(1.7e12, 1), (0, 1e200), (0, 1e-200)])
def test_numbers_beyond_float32_range_or_precision_are_learned(table, offset, scale):
    X = table.X.assign(a=offset + scale * table.X.a)
    assert make_regressor().fit(X, table.value).score(X, table.value) > 0.9


def test_infinite_constant_and_empty_columns_fail_no_trial(table):
    X = table.X.assign(b=table.X.b.where(table.X.index % 9 > 0, np.inf), constant=1, empty=np.nan)
    model = make_classifier(max_trials=8).fit(X, table.label)
    assert model.leaderboard_.error.isna().all()
    assert model.score(X, table.label) > 0.9


def test_high_cardinality_category_is_learned():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(1_000, size=12_000), rng.normal(size=1_000)
    X, y = (
        pd.DataFrame({"shop": [f"s{n}" for n in codes]}),
        effects[codes] + rng.normal(size=12_000),
    )
    assert make_regressor().fit(X[:10_000], y[:10_000]).score(X[10_000:], y[10_000:]) > 0.38


def test_column_kinds_override_inferred_types(table):
    X = table.X.assign(zip=np.arange(600) % 7)
    model = make_regressor(column_kinds={"zip": "category", "b": "ignore"}).fit(X, table.value)
    kinds = {"a": "number", "b": "ignore", "c": "number", "city": "category", "zip": "category"}
    assert model.column_kinds_ == kinds
    assert_array_equal(model.predict(X.drop(columns="b").astype({"zip": float})), model.predict(X))


@pytest.mark.parametrize(
    ("kinds", "error", "message"),
    [
        ({"citty": "category"}, SettingError, "Did you mean 'city'"),
        ({"city": "categorical"}, SettingError, "Did you mean 'category'"),
        ({"city": "number"}, DataError, "'city' has the kind 'number'"),
    ],
)
def test_invalid_column_kinds_raise(table, kinds, error, message):
    with pytest.raises(error, match=message):
        make_regressor(column_kinds=kinds).fit(table.X, table.value)


def test_duplicate_column_names_raise(table):
    with pytest.raises(DataError, match="named 'a'"):
        make_regressor().fit(table.X.set_axis(["a", "a", "c", "city"], axis=1), table.value)


def test_table_without_usable_columns_warns(table):
    X = pd.DataFrame({"id": [f"row {n}" for n in range(600)]})
    with pytest.warns(ForetasteWarning, match="No column is usable"):
        model = make_regressor().fit(X, table.value)
    np.testing.assert_allclose(model.predict(X), table.value.mean())


def test_empty_table_gives_empty_predictions(table, classifier):
    assert classifier.predict_proba(table.X[:0]).shape == (0, 2)
    assert classifier.predict(table.X[:0]).shape == (0,)


def test_inputs_are_not_modified():
    X, y = make_mixed_table()
    X.loc[3, "a"] = np.inf
    original = X.copy(deep=True), y.copy()
    make_regressor().fit(X, y).predict(X)
    pd.testing.assert_frame_equal(X, original[0])
    assert_array_equal(y, original[1])


def test_integer_column_labels_are_matched_by_label(table):
    X = table.X.set_axis(range(4), axis=1)
    model = make_regressor().fit(X, table.value)
    assert_array_equal(model.predict(X[[3, 1, 0, 2]]), model.predict(X))
