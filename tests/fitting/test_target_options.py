"""The positive class, the decision threshold and the lower bound of predictions."""

import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import foretaste
from foretaste import SettingError
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

TABLE = make_base_table(300)
IS_RARE = TABLE.value > 2.2


def fit_classifier(majority_label, minority_label, **options):
    y = np.array([majority_label, minority_label])[IS_RARE.astype(int)]
    return make_classifier(max_trials=1, learners=["linear"], **options).fit(TABLE.X, y)


def predict_with_onnx(model, path, X=TABLE.X):
    model.to_onnx(path)
    session = onnxruntime.InferenceSession(path.expanduser())
    inputs = {column.name: X[[column.name]].to_numpy() for column in session.get_inputs()}
    return session.run(["prediction"], inputs)[0]


@pytest.mark.parametrize(
    ("majority_label", "minority_label", "pos_label", "expected"),
    [
        ("legit", "fraud", None, "fraud"),
        (2, 1, None, 1),
        (1, 0, None, 1),
        (1, -1, None, 1),
        (True, False, None, True),
        ("Yes", "no", None, "Yes"),
        ("legit", "fraud", "legit", "legit"),
        (1, 0, "0", 0),
        (2.0, 1.0, "2", 2.0),
        (True, False, "false", False),
        ("1", "2", 1, "1"),
    ],
)
def test_positive_class(majority_label, minority_label, pos_label, expected):
    model = fit_classifier(majority_label, minority_label, pos_label=pos_label)
    assert (model.pos_label_, type(model.pos_label_)) == (expected, type(expected))
    assert model.classes_.tolist() == sorted([majority_label, minority_label])
    assert model.threshold_ == 0.5


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({"pos_label": "yes"}, "label", "pos_label='yes' is not a class.*0, 1"),
        ({"pos_label": [1]}, "label", "one class label"),
        ({"pos_label": 1}, "tercile", "needs a binary target"),
        ({"threshold": 0.3}, "tercile", "needs a binary target"),
        ({"threshold": 30}, "label", "from 0 to 1, not 30"),
        ({"threshold": "best"}, "label", "'auto' or a probability"),
    ],
)
def test_invalid_option_is_rejected(options, target, message):
    with pytest.raises(SettingError, match=message):
        make_classifier(**options).fit(TABLE.X, getattr(TABLE, target))


@pytest.mark.parametrize("minority_label", ["fraud", "suspect"])
@pytest.mark.parametrize("threshold", [None, 0.03, 1])
def test_threshold_round_trips_through_file_pickle_and_onnx(
    tmp_path, monkeypatch, minority_label, threshold
):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = fit_classifier("legit", minority_label, metric="balanced_accuracy")
    if threshold is not None:
        model.threshold_ = threshold
        assert model.threshold_ == threshold
    probabilities = model.predict_proba(TABLE.X)[:, model.classes_.tolist().index(minority_label)]
    expected = np.where(probabilities > model.threshold_, minority_label, "legit").tolist()
    model.save("~/m.foretaste")
    for copy in (model, foretaste.load("~/m.foretaste"), pickle.loads(pickle.dumps(model))):
        assert (copy.pos_label_, copy.threshold_) == (minority_label, model.threshold_)
        assert copy.predict(TABLE.X).tolist() == expected
    assert predict_with_onnx(model, Path("~/m.onnx")).tolist() == expected


def test_explicit_threshold_is_used_in_validation_score():
    y = np.where(IS_RARE, "fraud", "legit")
    model = make_classifier(learners=["linear"], metric="accuracy", threshold=0.0).fit(TABLE.X, y)
    assert model.validation_score_ == pytest.approx(IS_RARE.mean())


def test_explicit_threshold_does_not_change_probabilities():
    default_model, explicit_model = (
        fit_classifier(0, 1, threshold=value) for value in ("auto", 0.1)
    )
    assert explicit_model.validation_score_ == default_model.validation_score_
    np.testing.assert_array_equal(
        explicit_model.predict_proba(TABLE.X), default_model.predict_proba(TABLE.X)
    )


def test_scorer_pos_label_sets_positive_class():
    scorer = metrics.make_scorer(metrics.f1_score, pos_label="legit")
    assert fit_classifier("legit", "fraud", metric=scorer).pos_label_ == "legit"


COUNTS = np.random.default_rng(0).poisson(np.exp(TABLE.X.a - 0.5)).astype(float)


def fit_regressor(y, **options):
    return make_regressor(learners=["linear"], max_trials=1, **options).fit(TABLE.X, y)


def test_non_negative_target_has_no_negative_output(tmp_path):
    model = fit_regressor(np.maximum(TABLE.value - 1, 0))
    X = pd.concat([TABLE.X, TABLE.X.assign(a=TABLE.X.a - 3)])
    predictions, contributions = model.predict(X), model.explain(X)
    assert predictions.min() == model.predict_interval(X).min() == 0
    np.testing.assert_allclose(contributions.sum(axis=1), predictions, atol=1e-9)
    assert contributions["(baseline)"].std() < 1e-6
    onnx_outputs = predict_with_onnx(model, tmp_path / "m.onnx", X)
    assert onnx_outputs.min() == 0
    np.testing.assert_allclose(onnx_outputs, predictions, atol=1e-4)


def test_target_with_negative_value_is_not_clipped():
    assert fit_regressor(TABLE.value).predict(TABLE.X).min() < -1


@pytest.mark.parametrize(
    ("metric", "minimum"),
    [
        ("neg_mean_poisson_deviance", 0),
        ("neg_mean_gamma_deviance", 0.5),
        ("neg_root_mean_squared_log_error", 0),
    ],
)
def test_metric_with_restricted_domain(metric, minimum):
    y = COUNTS + minimum
    model = fit_regressor(y, metric=metric)
    assert model.validation_score_ > model.baseline_score_
    assert model.leaderboard_.score.notna().all()
    X_extrapolated = TABLE.X.assign(a=-10.0)
    assert np.isfinite(metrics.get_scorer(metric)(model, X_extrapolated, y))
    y[7] = 0 if minimum else -2
    with pytest.raises(SettingError, match="is valid for the target"):
        fit_regressor(y, metric=metric)
