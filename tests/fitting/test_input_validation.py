"""Class labels, sample weights, validation data and size limits in `fit`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from foretaste import DataError
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([-1, 1]),
        pd.Series([False, True]),
        pd.Series(["0", "1"], dtype="string"),
        pd.Series(["low", "high"], dtype="category"),
        pd.Series([7, 9], dtype="Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_class_labels_keep_original_type(table, labels):
    y = labels[table.label].reset_index(drop=True)
    model = make_classifier().fit(table.X, y)
    expected = sorted(labels.tolist())
    assert [(type(label), label) for label in model.classes_.tolist()] == [
        (type(label), label) for label in expected
    ]
    assert np.mean(model.predict(table.X) == y) > 0.9


@pytest.mark.parametrize(
    ("make_estimator", "valid_value", "invalid_value"),
    [(make_regressor, 1.5, np.nan), (make_regressor, 1.5, np.inf), (make_classifier, 1, np.nan)]
    + [(make_classifier, "yes", missing) for missing in (None, np.nan, "")],
)
def test_missing_target_error_reports_row_count(table, make_estimator, valid_value, invalid_value):
    with pytest.raises(DataError, match="in 3 of 600 rows"):
        make_estimator().fit(table.X, [valid_value] * 597 + [invalid_value] * 3)


@pytest.mark.parametrize("flipped_weight", [0, 1e-3])
def test_sample_weights_suppress_mislabeled_rows(table, flipped_weight):
    is_flipped = np.random.default_rng(1).random(600) < 0.6
    weights = np.where(is_flipped, flipped_weight, 1)
    model = make_classifier(max_trials=4).fit(table.X, table.label ^ is_flipped, weights)
    test_data = make_base_table(seed=1)
    assert model.score(test_data.X, test_data.label) > 0.85


def test_zero_weight_row_does_not_affect_target_scale(table):
    y, weights = table.value.copy(), np.ones(600)
    y[0], weights[0] = 1e15, 0
    assert make_regressor().fit(table.X, y, weights).score(table.X[1:], y[1:]) > 0.9


def test_validation_data_is_scored_and_not_trained_on(table):
    validation_data = make_base_table(200, seed=1)
    model = make_regressor().fit(
        table.X, table.value, validation=(validation_data.X, validation_data.value + 1)
    )
    error = metrics.root_mean_squared_error(
        validation_data.value + 1, model.predict(validation_data.X)
    )
    assert model.validation_score_ == pytest.approx(error, rel=0.05)
    assert model.validation_score_ > 0.8


def test_unseen_class_in_validation_data_raises_error(table):
    with pytest.raises(DataError, match="contains 2"):
        make_classifier().fit(table.X, table.label, validation=(table.X, table.tercile))


def test_validation_data_accepts_sample_weight(table):
    validation_data, weights = make_base_table(200, seed=1), np.arange(200) % 2
    validation = validation_data.X, np.where(weights, validation_data.value, 100), weights
    assert make_regressor().fit(table.X, table.value, validation=validation).validation_score_ < 0.5


def test_class_count_above_limit_raises_error():
    with pytest.raises(DataError, match="2,500 classes"):
        make_classifier().fit(np.zeros((5_000, 1)), np.arange(5_000) // 2)


def test_column_count_above_limit_raises_error():
    with pytest.raises(DataError, match="200,001 columns"):
        make_classifier().fit(np.zeros((2, 200_001)), [0, 1])
