"""Built-in metrics and scikit-learn scorers as the search objective."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.metrics import brier_score_loss, make_scorer

from foretaste.metrics import list_applicable_metrics
from foretaste.reporting.evaluation import evaluate_model
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

SKLEARN_NAMES = {
    "log_loss": "neg_log_loss",
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
}


@pytest.mark.parametrize("target_name", ["label", "tercile", "value"])
def test_metrics_match_sklearn(table, target_name):
    model = (make_regressor if target_name == "value" else make_classifier)().fit(
        table.X, getattr(table, target_name)
    )
    test_data, weights = make_base_table(seed=1), np.linspace(1, 3, 600)
    y = getattr(test_data, target_name)
    scores = evaluate_model(model.model_, test_data.X, y, weights, model.summary_.metric, 1)
    assert set(scores) == set(list_applicable_metrics(model.model_.target_transformer.task))
    for name, score in scores.items():
        scorer_name = "roc_auc_ovr" if name == "roc_auc" else SKLEARN_NAMES.get(name, name)
        expected = metrics.get_scorer(scorer_name)(model, test_data.X, y, sample_weight=weights)
        assert score == pytest.approx(abs(expected), rel=1e-5), name


def test_mae_predicts_median():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2_000, 2)), rng.lognormal(0, 1.2, 2_000)
    assert make_regressor(metric="mae").fit(X, y).predict(X).mean() == pytest.approx(1, abs=0.2)
    assert make_regressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), abs=0.2)


def test_balanced_accuracy_tunes_threshold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3_000, 2))
    y = X[:, 0] + rng.normal(size=3_000) > 2.3
    model = make_classifier(metric="balanced_accuracy").fit(X, y)
    assert metrics.balanced_accuracy_score(y, model.predict(X)) > 0.75


def test_custom_scorer_selects_ensemble_weights(table):
    negative_std_scorer = metrics.make_scorer(
        lambda y_true, y_pred: np.std(y_pred), greater_is_better=False
    )
    model = make_regressor(metric=negative_std_scorer).fit(table.X, table.value)
    assert model.predict(table.X).std() < 1e-6


def test_scorer_receives_original_labels(table):
    y = np.array(["stay", "leave"])[table.label]
    recall = metrics.make_scorer(metrics.recall_score, pos_label="leave")
    assert 0.85 < make_classifier(metric=recall).fit(table.X, y).validation_score_ <= 1


@pytest.mark.parametrize("metric", ["neg_log_loss", "roc_auc_ovr", "roc_auc_ovo"])
def test_scorer_handles_rare_class(table, metric):
    y = np.concatenate([table.label[:-2], [2, 2]])
    assert make_classifier(metric=metric).fit(table.X, y).score(table.X, y) > 0.85


def test_custom_scorer_warm_starts_from_history(table, tmp_path):
    brier = make_scorer(brier_score_loss, greater_is_better=False, response_method="predict_proba")
    first_model = make_classifier(metric=brier, history=tmp_path, max_trials=5).fit(
        table.X, table.label
    )
    second_model = make_classifier(metric=brier, history=tmp_path, max_trials=1).fit(
        table.X, table.label
    )
    top_member = first_model.leaderboard_.sort_values("weight").iloc[-1]
    first_trial = second_model.leaderboard_.loc[0]
    assert (first_trial.learner, first_trial.features) == (top_member.learner, top_member.features)
