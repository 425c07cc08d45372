"""Compatibility of the estimators with scikit-learn."""

import pickle

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.helpers.datasets import make_classifier, make_regressor

EXPECTED_FAILED_CHECKS = {
    f"check_sample_weight_equivalence_on_{matrix_format}_data": "repeating a row changes the folds"
    for matrix_format in ("dense", "sparse")
}


@parametrize_with_checks(
    [make_classifier(), make_regressor()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_cross_val_score_with_probability_metric(table):
    assert (
        cross_val_score(make_classifier(), table.X, table.label, scoring="roc_auc", cv=2).min()
        > 0.95
    )


def test_grid_search_over_pipeline(table):
    column_selector = make_column_transformer(("passthrough", ["a", "city"]))
    grid = {"autoregressor__learners": [["linear"], ["neighbours"]]}
    search = GridSearchCV(make_pipeline(column_selector, make_regressor(max_trials=1)), grid, cv=2)
    assert search.fit(table.X, table.value).best_score_ > 0.9


def test_pickle_round_trip_after_predict(table):
    model = make_classifier(max_trials=5).fit(table.X, table.label)
    expected = model.predict_proba(table.X)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(table.X), expected
    )
