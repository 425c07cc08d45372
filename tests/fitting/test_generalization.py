"""Generalization estimates with repeated keys and time order, and their standard errors."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import foretaste
from foretaste import DataError, ForetasteWarning
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

pytestmark = pytest.mark.filterwarnings("ignore:Suspected data leakage")

KEY_TYPES = {
    "string": lambda codes: [f"C{code:04}" for code in codes],
    "categorical": pd.Categorical,
    "integer": lambda codes: 10_000 + codes,
}


def make_customers(customer_count=200, rows_per_customer=10, seed=0):
    """Return each row's customer index, features that are pure noise, and the generator."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(customer_count), rows_per_customer))
    return codes, pd.DataFrame(rng.normal(size=(len(codes), 2)), columns=["a", "b"]), rng


def make_random_walk(row_count=500, seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2020-01-01", periods=row_count)
    X = pd.DataFrame({"day": dates, "a": rng.normal(size=row_count)})
    return X, np.cumsum(rng.normal(size=row_count))


def assert_chance_level(model):
    assert model.summary_.scores == {"new_groups": model.validation_score_}
    assert model.validation_score_ == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_random_label_per_key_scores_chance_level(key_type):
    codes, X, rng = make_customers()
    X["buyer"], y = KEY_TYPES[key_type](codes), rng.integers(2, size=200)[codes]
    model = make_classifier(metric="roc_auc")
    if key_type == "integer":
        model.fit(X, y)
    else:
        with pytest.warns(ForetasteWarning, match="'buyer' alone predicts"):
            model.fit(X, y)
    assert_chance_level(model)
    assert "grouped by 'buyer'" in model.summary_.split


@pytest.mark.parametrize("level_count", [4, 60])
def test_random_label_per_attribute_set_scores_chance_level(level_count):
    codes, X, rng = make_customers()
    attributes = pd.DataFrame(rng.integers(level_count, size=(200, 9))[codes]).add_prefix("x")
    model = make_classifier(metric="roc_auc").fit(
        X.join(attributes), rng.integers(2, size=200)[codes]
    )
    assert_chance_level(model)
    assert model.summary_.key_columns == tuple(attributes.columns)


def test_low_cardinality_attributes_are_scored_on_new_groups():
    codes, X, rng = make_customers()
    attributes = pd.DataFrame(rng.integers([62, 10, 2, 3], size=(200, 4))[codes]).add_prefix("x")
    model = make_classifier(metric="roc_auc").fit(
        X.join(attributes), rng.integers(2, size=200)[codes]
    )
    assert model.summary_.scores["new_groups"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("product_count", [20, 150])
@pytest.mark.parametrize("attributes", [[], ["price", "size"]])
@pytest.mark.parametrize("key", ["product", "code"])
def test_lookup_table_is_predicted(product_count, attributes, key):
    rng, columns = np.random.default_rng(0), [key, *attributes]
    products = pd.DataFrame(rng.normal(size=(product_count, 3)), columns=["price", "size", "y"])
    products = products.assign(code=products.index, product=KEY_TYPES["string"](products.index))
    rows = products.sample(1_200, replace=True, random_state=0)
    model = make_regressor(learners=["lightgbm"]).fit(rows[columns], rows.y)
    assert model.score(rows[columns], rows.y) > 0.9


@pytest.mark.parametrize("row_count", [60, 400])
def test_duplicate_rows_with_different_timestamps_score_chance_level(row_count):
    X, y = make_base_table(row_count).X, np.random.default_rng(1).integers(2, size=row_count)
    batches = [X.assign(loaded_at=pd.Timestamp(2024, month, 1)) for month in (1, 2, 3)]
    model = make_classifier(metric="roc_auc").fit(pd.concat(batches), np.tile(y, 3))
    assert model.summary_.scores == {"new_groups": model.validation_score_}
    assert model.validation_score_ < 0.65
    assert model.summary_.traps.suspects == ()


@pytest.mark.parametrize("key_type", ["string", "integer"])
@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_grouped_model_still_predicts_known_keys(key_type, class_count, tmp_path):
    codes, X, rng = make_customers(120, 5)
    X["customer_id"] = KEY_TYPES[key_type](codes)
    y = (rng.integers(class_count, size=120) if class_count else rng.normal(size=120))[codes]
    fitted_model = (make_classifier if class_count else make_regressor)().fit(X, y)
    assert list(fitted_model.summary_.scores) == ["new_groups"]
    fitted_model.save(tmp_path / "model")
    model = foretaste.load(tmp_path / "model")
    assert model.score(X.assign(a=X.b, b=X.a), y) > 0.95
    assert model.feature_importances_.argmax() == 2
    X_unknown = X[:2].assign(customer_id=[None, KEY_TYPES[key_type](np.array([999]))[0]])
    assert np.isfinite(model.explain(X_unknown)).all(axis=None)
    if class_count:
        assert model.predict_proba(X_unknown).max() < 0.8


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_known_and_new_keys_get_separate_scores(key_type):
    codes, X, rng = make_customers(100, 12)
    X["store"] = KEY_TYPES[key_type](codes)
    y = 3 * rng.normal(size=100)[codes] + X.a + 0.5 * rng.normal(size=len(X))
    model = make_regressor(max_trials=3, learners=["lightgbm"]).fit(X[:1_000], y[:1_000])
    scores = model.summary_.scores
    assert model.validation_score_ == scores["random"] < 0.85 * scores["new_groups"]
    actual = root_mean_squared_error(y[1_000:], model.predict(X[1_000:]))
    assert scores["random"] == pytest.approx(actual, rel=0.4)
    assert 2.5 < scores["new_groups"] < 4.5
    html = model._repr_html_()
    assert "known &#x27;store&#x27;" in html
    assert "new &#x27;store&#x27;" in html


def test_features_that_determine_target_are_not_detected_as_keys():
    codes, X, rng = make_customers(150, 4)
    status = pd.Series(codes % 40).map("status {}".format)
    cases = [(status, rng.normal(size=40)[codes % 40]), (codes, np.sin(codes / 10))]
    for column, y in cases:
        model = make_regressor(metric="r2").fit(X.assign(x=column), y)
        assert model.summary_.scores == {"random": pytest.approx(1, abs=0.1)}


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_score_on_later_rows_is_primary_for_random_walk(order):
    X, y = make_random_walk()
    first_model, second_model = (make_regressor().fit(X[order], y[order]) for _ in range(2))
    scores = first_model.summary_.scores
    assert first_model.validation_score_ == scores["later_rows"] > 2 * scores["random"]
    assert first_model.summary_.split == "the latest 100 rows by 'day'"
    assert second_model.summary_.scores == scores


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_sorted_numeric_timestamp_is_detected_as_time_column(order):
    X, y = make_random_walk()
    X = X[["a"]].assign(timestamp=1.6e9 + 86_400 * X.index)
    summary = make_regressor().fit(X[order], y[order]).summary_
    assert summary.split == "the latest 100 rows by 'timestamp'"
    assert summary.score > 2 * summary.scores["random"]


def test_score_on_later_rows_is_not_primary_without_drift(table):
    X = table.X.assign(day=pd.date_range("2020", periods=600))
    model = make_regressor().fit(X, table.value)
    scores = model.summary_.scores
    assert model.validation_score_ == scores["random"]
    assert scores["later_rows"] == pytest.approx(scores["random"], rel=0.2)


def test_score_on_later_rows_is_primary_for_shuffled_random_walk():
    X, y = make_random_walk()
    order = np.random.default_rng(1).permutation(len(y))
    assert next(iter(make_regressor().fit(X.iloc[order], y[order]).summary_.scores)) == "later_rows"


def test_higher_loss_on_late_attribute_dates_is_not_primary_score():
    X, y = make_base_table(1_000)
    rng = np.random.default_rng(1)
    days = rng.integers(1_000, size=1_000)
    X["joined"], y = pd.to_datetime(days, unit="D"), y + 2 * (days > 700) * rng.normal(size=1_000)
    scores = make_regressor().fit(X, y).summary_.scores
    assert list(scores) == ["random", "later_rows"]
    assert scores["later_rows"] > 1.3 * scores["random"]


def test_birth_date_is_not_detected_as_time_column(table):
    dates = pd.Timestamp(1980, 1, 1) + pd.to_timedelta(1_000 * table.X.a, "D")
    model = make_regressor().fit(table.X.assign(birth_date=dates), table.value)
    assert list(model.summary_.scores) == ["random"]


def test_command_line_labels_each_score(run_cli):
    X, y = make_random_walk()
    X.assign(y=y).to_csv("walk.csv", index=False)
    command = "fit walk.csv --target y --trials 2 --force"
    result = json.loads(run_cli(f"{command} --json").stdout)
    assert result["score"] == result["scores"]["later_rows"] > result["scores"]["random"]
    output = run_cli(command).stdout
    assert "later rows" in output
    assert "random rows" in output
    assert "rows by 'day'" in run_cli(f"{command} --time-column day").stdout


def make_level_shift(order):
    """Return a table whose target is 100 in the latest fifth, with 10 rows per date."""
    X = make_base_table(500).X.assign(day=pd.date_range("2020", periods=50).repeat(10))
    return X.iloc[order], np.where(np.arange(500) < 400, X.a, 100)[order]


@pytest.mark.parametrize(
    "order", [np.arange(500), np.arange(500)[::-1], np.random.default_rng(0).permutation(500)]
)
def test_time_split_validates_on_latest_dates(order):
    X, y = make_level_shift(order)
    X = X.assign(day=X.day.where(X.index >= 15))  # rows without a date are only trained on
    model = make_regressor(split="time", max_trials=1).fit(X, y)
    assert model.summary_.split == "the latest 100 rows by 'day'"
    assert model.baseline_score_ == pytest.approx(100, abs=0.5)


def test_time_split_keeps_tied_dates_together(table):
    X = table.X.assign(day=pd.date_range("2020", periods=4).repeat(150))
    model = make_regressor(split="time", max_trials=1).fit(X, table.value)
    assert model.summary_.split == "the latest 150 rows by 'day'"


def test_time_split_chooses_among_date_columns():
    X, y = make_level_shift(np.arange(500))
    X.insert(0, "signup", X.day.sample(frac=1, random_state=0).to_numpy())
    model = make_regressor(split="time", max_trials=1)
    assert model.fit(X, y).summary_.split.endswith("by 'day'")
    with pytest.raises(DataError, match="none of the date columns 'signup', 'day'"):
        model.fit(X.sample(frac=1, random_state=1), y)
    assert model.fit(X[["a", "b"]], y).summary_.split.endswith("in row order")


@pytest.mark.parametrize(
    ("split", "has_groups", "expected"),
    [
        ("auto", False, "random"),
        ("holdout", True, "new_groups"),
        ("time", False, "later_rows"),
        (KFold(3), False, "random"),
        (GroupKFold(3), True, "new_groups"),
        (TimeSeriesSplit(3), False, "later_rows"),
    ],
)
def test_score_is_named_after_its_split(table, split, has_groups, expected):
    groups = np.arange(600) % 50 if has_groups else None
    model = make_regressor(split=split, max_trials=1).fit(table.X, table.value, groups=groups)
    assert model.summary_.scores == {expected: model.validation_score_}


def test_standard_error_matches_group_bootstrap():
    codes, X, rng = make_customers(40, 25)
    y = 10 * rng.normal(size=40)[codes] + rng.normal(size=len(X))
    model = make_regressor(learners=["linear"]).fit(X, y, groups=codes)
    group_errors = np.bincount(codes, np.square(y - y.mean())) / 25
    expected = np.sqrt(rng.choice(group_errors, (2_000, 40)).mean(axis=1)).std()
    assert model.summary_.score_error == pytest.approx(expected, rel=0.25)


def test_standard_error_of_auc_is_finite_with_one_label_per_group():
    codes, X, rng = make_customers(20, 20)
    y = codes % 2
    X["a"] += y + rng.normal(size=20)[codes]
    model = make_classifier(metric="roc_auc").fit(X, y, groups=codes)
    assert 0.04 < model.summary_.score_error < 0.2


def test_standard_error_of_auc_is_finite_with_a_rare_class(table):
    model = make_classifier(metric="roc_auc").fit(table.X, np.arange(600) < 6)
    assert 0.03 < model.summary_.score_error < 0.3


def test_rows_read_equal_rows_used_plus_skipped(table):
    model = make_regressor().fit(table.X, table.value, sample_weight=np.arange(600) % 6)
    assert (model.summary_.n_rows, model.summary_.skipped_rows) == (500, {"weight 0": 100})
    assert "100 (weight 0)" in model._repr_html_()


@pytest.mark.parametrize("has_drift", [False, True])
def test_proxy_model_is_used_when_retraining_is_too_slow(monkeypatch, has_drift):
    monkeypatch.setattr("foretaste.fitting.generalization._MIN_SIMULATED_SECONDS", 0.0)
    monkeypatch.setattr("foretaste.fitting.generalization._SEARCH_TIME_FRACTION", 0.1)
    X, walk = make_random_walk(3_001)
    y = walk if has_drift else X.a + np.diff(walk, prepend=0)
    model = make_regressor(split="holdout", learners=["lightgbm"], max_trials=1).fit(X, y)
    assert "smaller model" in model.summary_.splits["later_rows"]
    assert next(iter(model.summary_.scores)) == ("later_rows" if has_drift else "random")


def test_sampled_newest_first_file_validates_on_latest_dates(tmp_path, monkeypatch):
    monkeypatch.setattr("foretaste.fitting.out_of_core.get_data_memory_budget", lambda _: 2_000_000)
    X = make_base_table(30_000).X.assign(day=pd.date_range("2020", periods=30_000, freq="h"))
    X.assign(y=X.a + 100 * (X.index >= 15_000) * X.b)[::-1].to_parquet(tmp_path / "t.parquet")
    model = make_regressor(split="time", learners=["lightgbm"]).fit(tmp_path / "t.parquet", "y")
    assert model.summary_.split.endswith("by 'day'")
    assert model.baseline_score_ == pytest.approx(100, rel=0.2)
    assert model.summary_.n_rows + sum(model.summary_.skipped_rows.values()) == 30_000


def test_streamed_rows_of_validation_keys_are_not_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr("foretaste.fitting.out_of_core.get_data_memory_budget", lambda _: 2_000_000)
    codes, X, rng = make_customers(150, 200)
    X.assign(customer=codes, y=rng.normal(size=150)[codes]).to_parquet(tmp_path / "t.parquet")
    model = make_regressor(learners=["lightgbm"]).fit(tmp_path / "t.parquet", "y")
    assert model.leaderboard_.query("stage == 'stream'").score.item() > 0.9 * model.baseline_score_
