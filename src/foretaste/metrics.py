"""Evaluation metrics: the built-in ones, and wrappers for scikit-learn scorers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from foretaste.exceptions import SettingError, suggest_names
from foretaste.objectives import Objective, Target, TargetTransformer, Task
from foretaste.scorers import (
    Scorer,
    call_scorer,
    get_explicit_pos_label,
    get_function_name,
    uses_only_labels,
)
from foretaste.utils.arrays import Array, RawPredictions

type ScoreFunction = Callable[[TargetTransformer, Target, RawPredictions], float]
SCORER_NAME = "scorer"  # the name of a metric that was given as an object


@dataclass(frozen=True)
class Metric:
    name: str
    compute_score: ScoreFunction
    objective: Objective  # the smooth loss that learners minimize for this metric
    higher_is_better: bool
    uses_labels: bool = False  # it scores predicted classes, so it depends on the threshold
    is_scorer: bool = False  # an arbitrary scorer, which `objective` may not approximate
    pos_label: object = None  # set explicitly in the scorer

    def compute_score_or_nan(
        self, target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
    ) -> float:
        """Return the score, or NaN if it is infinite or the scorer raises an error."""
        try:
            score = self.compute_score(target_transformer, target, raw_predictions)
        except SettingError:
            return math.nan
        return score if math.isfinite(score) else math.nan

    def compute_loss(
        self, target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
    ) -> float:
        return self.to_loss(self.compute_score_or_nan(target_transformer, target, raw_predictions))

    def to_loss(self, score: float) -> float:
        """Convert `score` so that lower is better. NaN becomes infinity."""
        if np.isnan(score):
            return np.inf
        return -score if self.higher_is_better else score


def _compute_log_loss(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> float:
    return target.compute_loss(raw_predictions.astype(np.float64))


def _wrap_ranking_metric(function: Callable[..., float]) -> ScoreFunction:
    """Score the positive class, or average one-vs-rest over the classes that are present."""

    def compute_score(
        target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
    ) -> float:
        y_true = target.one_hot
        if raw_predictions.shape[1] > 1:
            raw_predictions = target.task.to_probabilities(raw_predictions)
        elif target_transformer.positive_index == 0:
            y_true, raw_predictions = 1 - y_true, -raw_predictions
        values = [
            function(is_class, y_score, sample_weight=target.nonuniform_weights)
            for is_class, y_score in zip(y_true.T, raw_predictions.T, strict=True)
            if np.ptp(is_class) > 0
        ]
        return float(np.mean(values)) if values else np.nan

    return compute_score


def _count_labels(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> list[Array]:
    """Return each class's weighted counts of correct, true and predicted rows.

    Threshold tuning calls this often, and scikit-learn's input validation would dominate.
    """
    y_true, y_pred, weights = (
        target.values,
        target_transformer.predict_codes(raw_predictions),
        target.weights,
    )
    pairs = (y_true, weights * (y_true == y_pred)), (y_true, weights), (y_pred, weights)
    return [np.bincount(*pair, minlength=target.task.n_classes) for pair in pairs]


def _compute_accuracy(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> float:
    n_correct, n_true, _ = _count_labels(target_transformer, target, raw_predictions)
    return float(n_correct.sum() / n_true.sum())


def _compute_balanced_accuracy(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> float:
    n_correct, n_true, _ = _count_labels(target_transformer, target, raw_predictions)
    return float(np.mean(n_correct[n_true > 0] / n_true[n_true > 0]))


def _compute_f1(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> float:
    counts = _count_labels(target_transformer, target, raw_predictions)
    n_correct, n_true, n_predicted = (count[target_transformer.positive_index] for count in counts)
    return float(2 * n_correct / (n_true + n_predicted)) if n_correct else 0.0


def _compute_macro_f1(
    target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
) -> float:
    n_correct, n_true, n_predicted = _count_labels(target_transformer, target, raw_predictions)
    totals = n_true + n_predicted
    return float(np.mean(2 * n_correct[totals > 0] / totals[totals > 0]))


def _wrap_regression_metric(function: Callable[..., float]) -> ScoreFunction:
    def compute_score(
        target_transformer: TargetTransformer, target: Target, raw_predictions: RawPredictions
    ) -> float:
        y_true, y_pred = (
            target_transformer.inverse_transform(target.values),
            target_transformer.to_predictions(raw_predictions),
        )
        return float(function(y_true, y_pred, sample_weight=target.nonuniform_weights))

    return compute_score


def _compute_mae(y_true: Array, y_pred: Array, sample_weight: Array | None) -> float:
    # scikit-learn's input validation takes longer than a small trial does.
    return float(np.average(np.abs(y_true - y_pred), weights=sample_weight))


def _compute_mse(y_true: Array, y_pred: Array, sample_weight: Array | None) -> float:
    return float(np.average((y_true - y_pred) ** 2, weights=sample_weight))


def _compute_rmse(y_true: Array, y_pred: Array, sample_weight: Array | None) -> float:
    return math.sqrt(_compute_mse(y_true, y_pred, sample_weight))


_compute_roc_auc = _wrap_ranking_metric(metrics.roc_auc_score)
_compute_average_precision = _wrap_ranking_metric(metrics.average_precision_score)
METRICS = {
    metric.name: metric
    for metric in (
        Metric("log_loss", _compute_log_loss, "log_loss", False),
        Metric("roc_auc", _compute_roc_auc, "log_loss", True),
        Metric("average_precision", _compute_average_precision, "log_loss", True),
        Metric("accuracy", _compute_accuracy, "log_loss", True, True),
        Metric("balanced_accuracy", _compute_balanced_accuracy, "log_loss", True, True),
        Metric("f1", _compute_f1, "log_loss", True, True),
        Metric("f1_macro", _compute_macro_f1, "log_loss", True, True),
        Metric("rmse", _wrap_regression_metric(_compute_rmse), "squared_error", False),
        Metric("mse", _wrap_regression_metric(_compute_mse), "squared_error", False),
        Metric("r2", _wrap_regression_metric(metrics.r2_score), "squared_error", True),
        Metric("mae", _wrap_regression_metric(_compute_mae), "absolute_error", False),
    )
}

# scikit-learn's versions of these fail when the validation rows lack a rare class.
_ALIASES = {
    "neg_log_loss": Metric(
        "neg_log_loss", lambda *args: -_compute_log_loss(*args), "log_loss", True
    ),
    "roc_auc_ovr": replace(METRICS["roc_auc"], name="roc_auc_ovr"),
}


def is_regression_metric(name: str) -> bool:
    """Return whether the built-in or scikit-learn metric `name` is for regression."""
    if name in METRICS:
        return METRICS[name].objective != "log_loss"
    if name not in metrics.get_scorer_names():
        raise SettingError(f"There is no metric {name!r}. {suggest_names(name, METRICS)}")
    return name.endswith(("_error", "_deviance", "_variance", "_error_score"))


def list_applicable_metrics(task: Task) -> list[str]:
    names = [name for name in METRICS if is_regression_metric(name) != task.is_classification]
    return [name for name in names if name != "f1" or task.n_classes == 2]


def resolve_metric(metric: Any, is_regression: bool) -> Metric:
    """
    >>> resolve_metric("auto", is_regression=True).name
    'rmse'
    >>> resolve_metric("neg_mean_absolute_error", is_regression=True).objective
    'absolute_error'
    """
    if callable(metric):
        return _wrap_scorer(SCORER_NAME, metric, is_regression)
    if not isinstance(metric, str):
        raise SettingError(f"metric must be a name or a scikit-learn scorer, not {metric!r}.")
    if metric == "auto":
        return METRICS["rmse" if is_regression else "log_loss"]
    if is_regression_metric(metric) != is_regression:
        task = "regression" if is_regression else "classification"
        valid_names = [name for name in METRICS if is_regression_metric(name) == is_regression]
        raise SettingError(
            f"metric={metric!r} is not valid for {task}. Choose from {', '.join(valid_names)}."
        )
    built_in_metric = METRICS.get(metric) or _ALIASES.get(metric)
    return built_in_metric or _wrap_scorer(metric, metrics.get_scorer(metric), is_regression)


def _wrap_scorer(name: str, scorer: Scorer, is_regression: bool) -> Metric:
    objective: Objective = "log_loss"
    if is_regression:
        is_absolute = "absolute" in get_function_name(scorer)
        objective = "absolute_error" if is_absolute else "squared_error"
    return Metric(
        name,
        partial(call_scorer, scorer),
        objective,
        higher_is_better=True,
        uses_labels=not is_regression and uses_only_labels(scorer),
        is_scorer=True,
        pos_label=get_explicit_pos_label(scorer),
    )
