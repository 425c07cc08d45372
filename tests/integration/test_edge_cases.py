"""End-to-end fits on extreme shapes and class imbalance, and their side effects."""

import os
import random
import warnings

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn import get_config
from sklearn.metrics import roc_auc_score

from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


def test_singleton_classes_get_probabilities():
    table = make_base_table(5_000)
    y = np.concatenate([table.label[:-5], [2, 3, 4, 5, 6]])
    model = make_classifier(max_trials=4).fit(table.X, y)
    probabilities = model.predict_proba(table.X)
    assert probabilities.shape == (5_000, 7)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.leaderboard_.error.isna().all()


@pytest.mark.parametrize("counts", [(19, 19, 2), (5, 5), (2, 1)])
def test_table_with_few_rows_fits_without_failed_trials(table, counts):
    y = np.repeat(range(len(counts)), counts)
    model = make_classifier(max_trials=12).fit(table.X[: len(y)], y)
    assert model.predict_proba(table.X).shape == (600, len(counts))
    assert model.leaderboard_.error.isna().all()


def test_extremely_rare_class_has_positive_probability():
    table = make_base_table(50_000)
    y = np.where(np.arange(50_000) % 20_000 == 0, 2, table.label)
    model = make_classifier(max_trials=1).fit(table.X, y)
    assert model.predict_proba(table.X[:100])[:, 2].min() > 0
    assert model.score(table.X, y) > 0.9


def test_random_rare_positives_score_near_baseline():
    model = make_classifier().fit(make_base_table(50_000).X, np.arange(50_000) % 20_000 == 0)
    assert model.validation_score_ > 0.8 * model.baseline_score_


def test_high_cardinality_category_is_learned():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(100_000, size=420_000), rng.normal(size=100_000)
    X, y = pd.DataFrame({"shop": codes}), effects[codes] + 0.3 * rng.normal(size=len(codes))
    options = {"max_trials": 1, "learners": ["lightgbm"], "column_kinds": {"shop": "category"}}
    assert make_regressor(**options).fit(X[20_000:], y[20_000:]).score(X[:20_000], y[:20_000]) > 0.7


def test_more_features_than_rows():
    X = np.random.default_rng(0).normal(size=(700, 5_000))
    y = X[:, 7] + X[:, 4_000] > 0
    model = make_classifier(max_trials=4).fit(X[:200], y[:200])
    assert roc_auc_score(y[200:], model.predict_proba(X[200:])[:, 1]) > 0.9


def test_missing_dates_do_not_change_other_rows_predictions(table):
    days = pd.Series(pd.date_range("2024-01-01", periods=600))
    X_complete, X_missing = (
        table.X.assign(day=days),
        table.X.assign(day=days.where(days.index % 10 > 0)),
    )
    for X_train in (X_complete, X_missing):
        model = make_classifier().fit(X_train, table.label)
        complete_probabilities, missing_probabilities = (
            model.predict_proba(X) for X in (X_complete, X_missing)
        )
        np.testing.assert_array_equal(
            complete_probabilities[X_missing.day.notna()],
            missing_probabilities[X_missing.day.notna()],
        )
        assert np.isfinite(missing_probabilities).all()


def test_large_existing_allocation_does_not_fail_trials(table):
    allocation = np.ones(2**27)
    model = make_classifier(max_trials=4).fit(table.X, table.label)
    assert set(model.leaderboard_.status) == {"finished"}
    assert allocation.nbytes == 2**30


def test_fit_and_predict_leave_global_state_unchanged(table):
    def get_global_state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        settings = get_config(), np.geterr(), optuna.logging.get_verbosity(), list(warnings.filters)
        return numpy_state, random.getstate(), dict(os.environ), settings

    initial_state = get_global_state()
    make_classifier(max_trials=4, learners=["linear"]).fit(table.X, table.label).predict(table.X)
    assert get_global_state() == initial_state
