"""The fitted model optimizes the requested metric, as measured on new rows."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics

from foretaste import DataError, ForetasteWarning
from foretaste.reporting.evaluation import evaluate_model
from tests.helpers.datasets import make_classifier, make_regressor

rng = np.random.default_rng(0)
X, X_TEST = rng.normal(size=(2, 2_000, 2))
LATENT, LATENT_TEST = np.array([X[:, 0], X_TEST[:, 0]]) + rng.normal(size=(2, 2_000))
Y, Y_TEST = (np.where(latent > 2.2, "fraud", "legit") for latent in (LATENT, LATENT_TEST))


def fit_classifier(metric, y=Y):
    return make_classifier(metric=metric, learners=["linear"], max_trials=1).fit(X, y)


@pytest.mark.parametrize("metric", ["f1", metrics.make_scorer(metrics.f1_score), "jaccard"])
def test_threshold_is_tuned_for_rare_class(metric):
    model = fit_classifier(metric)
    function = metrics.jaccard_score if metric == "jaccard" else metrics.f1_score
    y_pred = model.predict(X_TEST)
    assert metrics.f1_score(Y_TEST, y_pred, pos_label="fraud") > 0.37
    expected = function(Y_TEST, y_pred, pos_label="fraud")
    assert model.validation_score_ == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize(
    ("false_negative_cost", "false_positive_cost"), [(20, 1), (200, 1), (1, 20)]
)
def test_asymmetric_cost_is_near_bayes_optimum(false_negative_cost, false_positive_cost):
    def compute_cost(y_true, y_pred):
        return np.mean(
            false_negative_cost * (y_true > y_pred) + false_positive_cost * (y_true < y_pred)
        )

    y, y_test = (LATENT > 0).astype(int), (LATENT_TEST > 0).astype(int)
    model = fit_classifier(metrics.make_scorer(compute_cost, greater_is_better=False), y)
    cost = compute_cost(y_test, model.predict(X_TEST))
    model.threshold_ = false_positive_cost / (false_negative_cost + false_positive_cost)
    assert cost < 1.25 * compute_cost(y_test, model.predict(X_TEST))


def test_multiclass_cost_is_tuned_per_class():
    def compute_cost(y_true, y_pred):
        return np.mean((y_true != y_pred) * np.where(y_true == 1, 10, 1))

    y, y_test = (np.digitize(latent, [-0.6, 0.6]) for latent in (LATENT, LATENT_TEST))
    model = fit_classifier(metrics.make_scorer(compute_cost, greater_is_better=False), y)
    assert compute_cost(y_test, model.predict(X_TEST)) < 0.7


def test_scorer_without_sample_weight_respects_weights():
    weights = np.where(Y == "fraud", 10, 1)
    unweighted_scorer = metrics.make_scorer(lambda y_true, y_pred: np.mean(y_true == y_pred))
    actual, expected = (
        make_classifier(metric=metric, learners=["linear"], threshold=0.5).fit(X, Y, weights)
        for metric in (unweighted_scorer, "accuracy")
    )
    assert actual.validation_score_ == pytest.approx(expected.validation_score_, abs=0.02)


def test_recall_does_not_predict_one_class():
    model = fit_classifier("recall")
    y_pred = model.predict(X_TEST)
    assert metrics.recall_score(Y_TEST, y_pred, pos_label="fraud") > 0.75
    assert np.mean(y_pred == "fraud") < 0.35


def test_precision_does_not_predict_one_class():
    y_pred = fit_classifier("precision").predict(X_TEST)
    assert metrics.precision_score(Y_TEST, y_pred, pos_label="fraud") > 0.45
    assert np.sum(y_pred == "fraud") >= 10


def test_tuning_on_noise_does_not_inflate_score():
    y = np.random.default_rng(1).random(len(X)) < 0.1
    model = fit_classifier("balanced_accuracy", y)
    assert model.validation_score_ < 0.53


@pytest.mark.parametrize("method", ["decision_function", "predict_proba", "predict_log_proba"])
def test_scorer_supports_response_method(method):
    scorer = metrics.make_scorer(metrics.average_precision_score, response_method=[method])
    model = fit_classifier(scorer)
    expected = fit_classifier("average_precision").validation_score_
    assert model.validation_score_ == pytest.approx(expected, abs=0.02)
    assert model.threshold_ == 0.5


def test_evaluation_uses_positive_class_and_threshold():
    model = fit_classifier("f1")
    model.threshold_ = 0.1
    scores = evaluate_model(model.model_, X_TEST, Y_TEST, None, "recall", 1)
    is_fraud, probabilities = Y_TEST == "fraud", model.predict_proba(X_TEST)[:, 0]
    expected = {
        "recall": metrics.recall_score(is_fraud, probabilities > 0.1),
        "f1": metrics.f1_score(is_fraud, probabilities > 0.1),
        "average_precision": metrics.average_precision_score(is_fraud, probabilities),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_pinball_scorer_predicts_quantile():
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    model = make_regressor(metric=scorer, learners=["linear"]).fit(X, LATENT)
    assert np.mean(model.predict(X_TEST) > LATENT_TEST) == pytest.approx(0.9, abs=0.025)
    assert model.validation_score_ == pytest.approx(scorer(model, X_TEST, LATENT_TEST), rel=0.1)


@pytest.mark.parametrize("learner", ["kernel", "forest", "neighbours", "linear"])
@pytest.mark.parametrize(("noise_scale", "max_ratio"), [(0, 1.03), (3, 0.97)])
def test_mae_is_no_worse_than_rmse(learner, noise_scale, max_ratio):
    noise = noise_scale * np.random.default_rng(1).lognormal(size=len(X))
    y = np.exp(X).sum(axis=1) + noise
    errors = {}
    for metric in ("mae", "rmse"):
        model = make_regressor(metric=metric, learners=[learner], max_trials=1, split="holdout")
        errors[metric] = np.abs(model.fit(X[:800], y[:800]).predict(X[800:]) - y[800:]).mean()
    assert errors["mae"] < max_ratio * errors["rmse"]


def test_scorer_undefined_for_constant_predictions_is_accepted():
    scorer = metrics.make_scorer(lambda y_true, y_pred: spearmanr(y_true, y_pred).statistic)
    assert make_regressor(metric=scorer, learners=["linear"]).fit(X, LATENT).validation_score_ > 0.6


def test_model_with_nan_score_is_not_in_ensemble():
    def compute_score_or_nan(y_true, y_pred):
        has_ties = 1 < len(np.unique(y_pred.round(9))) < len(y_pred) / 2
        return np.nan if has_ties else -metrics.mean_squared_error(y_true, y_pred)

    column = X[:300, :1]
    model = make_regressor(metric=metrics.make_scorer(compute_score_or_nan), split="holdout")
    model.set_params(learners=["linear", "forest"], max_trials=4)
    with pytest.warns(ForetasteWarning, match="'forest' failed.*undefined"):
        model.fit(column, np.sign(column[:, 0]))
    assert model.leaderboard_.query("learner == 'forest'").weight.sum() == 0
    assert np.isfinite(model.validation_score_)


def test_undefined_validation_score_is_rejected():
    validation = X_TEST[:50], ["legit"] * 50
    with pytest.raises(DataError, match="'roc_auc' is nan on the 50 validation rows"):
        make_classifier(metric="roc_auc").fit(X, Y, validation=validation)
