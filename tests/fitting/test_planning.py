"""Validation strategies in `fit`: groups, time order and custom splitters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit

from foretaste.inference.transforms import DiscreteFeature, FeatureCross
from foretaste.preprocessing.cross_fitting import CrossFittingFolds
from foretaste.preprocessing.target_encoding import fit_target_encoder
from tests.helpers.datasets import make_classifier, make_dataset, make_regressor


def make_customer_data():
    """Return X, y and groups, where `y` is a random constant per customer."""
    rng = np.random.default_rng(0)
    customer = rng.permutation(np.repeat(np.arange(80), 8))
    measurements = rng.normal(size=(80, 3))[customer] + 1e-3 * rng.normal(size=(640, 3))
    X = pd.DataFrame(measurements).assign(name=[f"c{n}" for n in customer])
    return X, rng.normal(size=80)[customer], customer


@pytest.mark.parametrize("split", ["auto", "holdout", GroupKFold(3)])
def test_groups_prevent_leakage_into_validation_score(split):
    X, y, customer = make_customer_data()
    grouped_model = make_regressor(split=split).fit(X, y, groups=customer)
    assert grouped_model.validation_score_ > 0.85 * grouped_model.baseline_score_
    ungrouped_model = make_regressor().fit(X, y)
    assert ungrouped_model.validation_score_ < 0.5 * ungrouped_model.baseline_score_


def test_time_split_validates_on_latest_rows_and_refits_on_all(table):
    y = table.value + 5 * (np.arange(600) >= 480)
    X = table.X.assign(day=np.arange(600) // 3)
    model = make_regressor(split="time", max_trials=4, learners=["lightgbm"]).fit(X, y)
    assert model.validation_score_ > 4
    assert np.abs(model.predict(X) - y)[480:].mean() < 2.5


def test_sklearn_splitter_defines_folds(table):
    model = make_regressor(split=TimeSeriesSplit(3)).fit(table.X, table.value)
    assert model.leaderboard_.folds[0] == 3
    assert model.score(table.X, table.value) > 0.9


def test_splitter_receives_original_groups(table):
    class YearSplitter:
        def split(self, X, y, groups):
            yield np.flatnonzero(groups < 2024), np.flatnonzero(groups == 2024)

    years = np.repeat([2024, 2022, 2023], [100, 250, 250])
    assert (
        make_regressor(split=YearSplitter())
        .fit(table.X, table.value, groups=years)
        .leaderboard_.rows[0]
        == 500
    )


def test_leave_one_out_split_fits_model(table):
    model = make_regressor(split=LeaveOneOut(), max_trials=1).fit(table.X[:100], table.value[:100])
    assert model.validation_score_ < 0.5 * model.baseline_score_


def test_split_description_reports_rare_class(table):
    model = make_classifier().fit(table.X[:40], np.repeat([0, 1, 2], [19, 19, 2]))
    assert "a class of 2 rows" in model.summary_.split
    assert model.classes_.tolist() == [0, 1, 2]


def test_time_ordered_target_encoding_ignores_later_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers(10, size=(500, 1)), rng.normal(size=500)
    permuted_y = y.copy()
    for category in range(10):  # permute the later rows, which preserves the category means
        rows = np.flatnonzero((X[:, 0] == category) & (np.arange(500) >= 300))
        permuted_y[rows] = rng.permutation(y[rows])
    datasets = [
        replace(make_dataset(X, values, cardinalities=[10]), times=np.arange(500))
        for values in (y, permuted_y)
    ]
    encodings, permuted_encodings = (
        fit_target_encoder(dataset, [FeatureCross((DiscreteFeature(0, 10),))], 0)[1][:, -1]
        for dataset in datasets
    )
    np.testing.assert_allclose(encodings[:400], permuted_encodings[:400], atol=1e-6)
    assert not encodings[:100].any()
    assert not np.allclose(encodings[400:], permuted_encodings[400:], atol=1e-6)


@pytest.mark.parametrize(
    ("split", "is_time_ordered"), [("time", True), (TimeSeriesSplit(3), True), ("cv", False)]
)
def test_time_split_passes_times_to_target_encoder(table, monkeypatch, split, is_time_ordered):
    has_times, create_folds = set(), CrossFittingFolds.from_dataset

    def record_times(dataset, seed):
        has_times.add(dataset.times is not None)
        return create_folds(dataset, seed)

    monkeypatch.setattr(CrossFittingFolds, "from_dataset", record_times)
    X = table.X.assign(shop=[f"shop{n % 50}" for n in range(600)])
    make_regressor(split=split, learners=["linear"]).fit(X, table.value)
    assert has_times == {is_time_ordered}
