"""Evaluation of scikit-learn scorers on precomputed predictions."""

import copy
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from foretaste.exceptions import SettingError, get_first_line
from foretaste.objectives import Target, TargetTransformer, Task
from foretaste.utils.arrays import Array, RawPredictions

type Scorer = Callable[..., float]

_SCIKIT_LEARN_POS_LABELS = (1, None)  # the defaults of its metric functions


class _PrecomputedEstimator(BaseEstimator):
    """A stub estimator that ignores `X` and predicts from precomputed `raw_predictions`."""

    def __init__(
        self, target_transformer: TargetTransformer, raw_predictions: RawPredictions
    ) -> None:
        self.target_transformer = target_transformer
        self.raw_predictions = raw_predictions

    def predict(self, X: object) -> Array:
        return self.target_transformer.to_predictions(self.raw_predictions)


class _PrecomputedRegressor(RegressorMixin, _PrecomputedEstimator):
    pass


class _PrecomputedClassifier(ClassifierMixin, _PrecomputedEstimator):
    were_raw_predictions_read = False

    @property
    def classes_(self) -> Array:
        return self.target_transformer.classes

    def decision_function(self, X: object) -> Array:
        raw_predictions = self._read_raw_predictions()
        return raw_predictions[:, 0] if raw_predictions.shape[1] == 1 else raw_predictions

    def predict_proba(self, X: object) -> Array:
        return self.target_transformer.task.to_probabilities(self._read_raw_predictions())

    def predict_log_proba(self, X: object) -> Array:
        return np.log(self.predict_proba(X))

    def _read_raw_predictions(self) -> RawPredictions:
        self.were_raw_predictions_read = True
        return self.raw_predictions.astype(np.float64)


def call_scorer(
    scorer: Scorer,
    target_transformer: TargetTransformer,
    target: Target,
    raw_predictions: RawPredictions,
) -> float:
    estimator_class = (
        _PrecomputedClassifier
        if target_transformer.task.is_classification
        else _PrecomputedRegressor
    )
    scorer_kwargs = {}
    if target.nonuniform_weights is not None:
        if _accepts_sample_weight(scorer):
            scorer_kwargs = {"sample_weight": target.weights}
        else:  # `fit` itself weights the rows when it samples an imbalanced table
            rows = _resample_rows(target.weights)
            target, raw_predictions = target.take(rows), raw_predictions[rows]
    # scikit-learn's metrics sort the labels, which is much slower in an array of Python objects.
    target_transformer = replace(
        target_transformer, classes=np.array(target_transformer.classes.tolist())
    )
    y_true = target_transformer.inverse_transform(target.values)
    scorer = _bind_pos_label(scorer, target_transformer.positive_label)
    try:
        with warnings.catch_warnings(action="ignore"):  # they would repeat for every trial
            return float(
                scorer(
                    estimator_class(target_transformer, raw_predictions),
                    None,
                    y_true,
                    **scorer_kwargs,
                )
            )
    except Exception as error:
        raise SettingError(
            f"metric={scorer!r} failed: {get_first_line(error).rstrip('.')}. Choose a metric that "
            "is valid for the target and does not read X. Wrap a function of (y_true, y_pred) with "
            "sklearn.metrics.make_scorer."
        ) from error


def _resample_rows(weights: Array) -> Array:
    """Return `len(weights)` row indices in proportion to `weights`, by systematic resampling.

    >>> _resample_rows(np.array([3, 0, 0, 1]))
    array([0, 0, 0, 3])
    """
    cumulative_weights = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(
        cumulative_weights, (np.arange(len(weights)) + 0.5) * cumulative_weights[-1] / len(weights)
    )


def uses_only_labels(scorer: Scorer) -> bool:
    """Return whether a classification scorer reads neither probabilities nor decision values.

    >>> from sklearn.metrics import get_scorer
    >>> uses_only_labels(get_scorer("f1")), uses_only_labels(get_scorer("roc_auc"))
    (True, False)
    """
    # With three classes, scikit-learn predicts before it validates any pos_label.
    estimator = _PrecomputedClassifier(
        TargetTransformer(Task("log_loss", 3), np.arange(3)), np.eye(3)
    )
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        scorer(estimator, None, np.arange(3))
    return not estimator.were_raw_predictions_read


# `make_scorer` has no public access to its function and keyword arguments.


def get_function_name(scorer: Scorer) -> str:
    return getattr(_get_function(scorer), "__name__", "")


def _get_function(scorer: Scorer) -> Scorer:
    return getattr(scorer, "_score_func", scorer)


def _accepts_sample_weight(scorer: Scorer) -> bool:
    parameters = inspect.signature(_get_function(scorer)).parameters.values()
    return any(
        parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in parameters
    )


def get_explicit_pos_label(scorer: Scorer) -> object:
    """Return the `pos_label` given to `make_scorer` or bound in its function, or None."""
    if (parameter := _find_pos_label_parameter(scorer)) is None:
        return None
    arguments = getattr(scorer._score_func, "keywords", {}) | scorer._kwargs  # type: ignore[attr-defined]
    has_custom_default = parameter.default not in (*_SCIKIT_LEARN_POS_LABELS, parameter.empty)
    return arguments.get("pos_label", parameter.default if has_custom_default else None)


def _bind_pos_label(scorer: Scorer, pos_label: object) -> Scorer:
    """Pass `pos_label` to a scorer whose function takes one and has not been given one."""
    takes_pos_label = pos_label is not None and _find_pos_label_parameter(scorer) is not None
    if not takes_pos_label or get_explicit_pos_label(scorer) is not None:
        return scorer
    scorer = copy.copy(scorer)
    scorer._kwargs = scorer._kwargs | {"pos_label": pos_label}  # type: ignore[attr-defined]
    return scorer


def _find_pos_label_parameter(scorer: Scorer) -> inspect.Parameter | None:
    function = getattr(scorer, "_score_func", None)
    return None if function is None else inspect.signature(function).parameters.get("pos_label")
