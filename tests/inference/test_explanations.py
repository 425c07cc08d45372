"""Feature contributions, feature importances and prediction intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from foretaste import SettingError
from foretaste.learners.registry import LEARNERS
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor
from tests.helpers.text import make_reviews


@pytest.mark.parametrize("learner_name", LEARNERS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_contributions_sum_to_predictions_and_rank_informative_features(learner_name, is_sparse):
    table = make_base_table(300)
    options = {"learners": [learner_name], "max_trials": 1, "split": "holdout"}
    shops = [f"s{row % 40}" for row in range(300)]
    X = table.X.assign(b=table.X.b.where(table.X.b < 1), shop=shops)
    if is_sparse:
        X = sparse.csr_array(np.column_stack([X.a, X.c, X.c**2, X.city == "south"]))
    for model in (
        make_regressor(**options).fit(X, np.exp(table.value / 1.5)),
        make_classifier(**options).fit(X, table.tercile),
    ):
        contributions = model.explain(X[:40])
        totals = np.reshape(contributions.sum(axis=1), (40, -1))
        baselines = np.reshape(contributions.iloc[:, -1], (40, -1))
        if totals.shape[1] == 1:
            np.testing.assert_allclose(totals[:, 0], model.predict(X[:40]), atol=1e-12)
        else:
            np.testing.assert_allclose(softmax(totals, axis=1), model.predict_proba(X[:40]))
        np.testing.assert_allclose(baselines, baselines[[0] * 40], atol=1e-4)
        assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 3}


def test_ensemble_explanation_keeps_input_columns_and_index(table):
    X = table.X.assign(day=pd.date_range("2024-01-01", periods=600), id=range(600))
    model = make_classifier(max_trials=5).fit(X, table.label)
    contributions = model.explain(X[100:150])
    assert list(contributions.columns) == [*X, "(baseline)"]
    assert list(contributions.index) == [*range(100, 150)]
    expected = model.predict_proba(X[100:150])[:, 1]
    np.testing.assert_allclose(expit(contributions.sum(axis=1)), expected)
    assert not contributions["id"].any()
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.explain(X[:0]).shape == (0, 7)


def test_text_encodings_are_attributed_to_text_column():
    assert make_classifier().fit(*make_reviews(500, 0)).feature_importances_[0] > 0.8


def test_importances_are_unchanged_by_duplicate_index(table):
    X_duplicate_index = table.X.set_axis([*range(300)] * 2)
    expected = make_regressor().fit(table.X, table.value).feature_importances_
    importances = make_regressor().fit(X_duplicate_index, table.value).feature_importances_
    np.testing.assert_array_equal(importances, expected)


def test_background_sample_contains_no_training_row(table):
    background = make_regressor().fit(table.X, table.value).model_.background.X[:, :3]
    training_rows = set(map(tuple, table.X.iloc[:, :3].to_numpy(np.float32)))
    assert set(background[:, 0]) <= {row[0] for row in training_rows}
    assert training_rows.isdisjoint(map(tuple, background))


def test_intervals_reach_coverage_under_heteroscedastic_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, size=(12_000, 1))
    y = X[:, 0] * rng.normal(1, 0.2, size=len(X))
    (X_train, X_test), (y_train, y_test) = np.split(X, 2), np.split(y, 2)
    model = make_regressor(max_trials=1, split="cv").fit(X_train, y_train)
    lower, upper = model.predict_interval(X_test, coverage=0.8).T
    is_covered, is_noisy = (lower <= y_test) & (y_test <= upper), X_test[:, 0] > 5.5
    coverages = [is_covered[is_noisy].mean(), is_covered[~is_noisy].mean()]
    assert coverages == pytest.approx([0.8, 0.8], abs=0.03)
    assert (upper - lower)[is_noisy].mean() > 2 * (upper - lower)[~is_noisy].mean()


@pytest.mark.parametrize(("coverage", "message"), [(90, "between 0 and 1"), (0.999, r"0\.996")])
def test_unattainable_coverage_raises(table, coverage, message):
    with pytest.raises(SettingError, match=message):
        make_regressor().fit(table.X, table.value).predict_interval(table.X, coverage)
