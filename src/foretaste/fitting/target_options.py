"""Parameters that depend on the target's values: positive class, threshold and lower bound."""

import math
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation

import numpy as np

from foretaste.exceptions import DataError, SettingError, format_names
from foretaste.fitting.config import FitConfig
from foretaste.inference.decision_rule import set_fixed_threshold
from foretaste.metrics import Metric
from foretaste.objectives import Target, TargetTransformer
from foretaste.utils.arrays import get_strided_slice

_N_CHECKED_ROWS = 200
_MIN_FRACTION_OF_MEAN = 0.01
_CONVENTIONAL_LABELS = (  # (negative, positive), as `_normalize_label` returns them
    *((0, 1), (-1, 1), ("no", "yes"), ("n", "y"), ("f", "t")),
    *(("negative", "positive"), ("neg", "pos")),
)


def apply_target_options(
    target_transformer: TargetTransformer, target: Target, config: FitConfig
) -> TargetTransformer:
    """Validate `pos_label`, `threshold` and `metric` for `target`, and update the transformer."""
    n_classes = target_transformer.task.n_classes
    if n_classes == 0:
        return _bound_predictions(target_transformer, target, config.metric)
    if config.metric.name == "f1" and n_classes > 2:
        raise DataError(
            f"metric='f1' needs a binary target, but this one has {n_classes} classes. "
            "Use 'f1_macro'."
        )
    if config.threshold is not None:
        target_transformer = set_fixed_threshold(target_transformer, config.threshold)
    if n_classes == 2:
        return replace(
            target_transformer,
            positive_index=_choose_positive_index(target_transformer, target, config),
        )
    if config.pos_label is not None:
        raise SettingError(
            f"pos_label={config.pos_label!r} needs a binary target, but this one has "
            f"{n_classes} classes. Omit pos_label, or merge the other classes into one."
        )
    return target_transformer


def _bound_predictions(
    target_transformer: TargetTransformer, target: Target, metric: Metric
) -> TargetTransformer:
    """Set `min_prediction` for a non-negative target, and check the metric's domain."""
    rows = np.flatnonzero(target.weights)
    values = target.values[rows]
    extreme_rows = rows[[values.argmin(), values.argmax()]]
    if (
        minimum := float(target_transformer.inverse_transform(target.values[extreme_rows])[0])
    ) >= 0:
        target_transformer = replace(target_transformer, min_prediction=0.0)
    if not metric.is_scorer:
        return target_transformer
    sample = target.take(
        np.concatenate([extreme_rows, rows[get_strided_slice(len(rows), _N_CHECKED_ROWS)]])
    )
    raw_predictions = np.linspace(0, 1, len(sample))[:, None]  # from the mean upwards
    # Raises if the target is outside the metric's domain.
    metric.compute_score(target_transformer, sample, raw_predictions)
    # Probe the metric with a negative prediction.
    raw_predictions[0] = -target_transformer.mean / target_transformer.scale - 1
    if minimum >= 0 and math.isnan(
        metric.compute_score_or_nan(target_transformer, sample, raw_predictions)
    ):
        # The Poisson, gamma and Tweedie deviances are undefined for a prediction of 0.
        return replace(
            target_transformer,
            min_prediction=minimum or _MIN_FRACTION_OF_MEAN * target_transformer.mean,
        )
    return target_transformer


def _choose_positive_index(
    target_transformer: TargetTransformer, target: Target, config: FitConfig
) -> int:
    """Return the index of `pos_label`, else of the conventional positive or minority class."""
    classes = target_transformer.classes.tolist()
    for pos_label in (config.pos_label, config.metric.pos_label):
        if pos_label is not None:
            return _find_class_index(pos_label, classes)
    labels = tuple(map(_normalize_label, classes))
    for pair in _CONVENTIONAL_LABELS:
        if set(labels) == set(pair):
            return labels.index(pair[1])
    counts = np.bincount(target.values[target.weights > 0], minlength=2)
    return int(counts[1] <= counts[0])


def _find_class_index(pos_label: object, classes: list[object]) -> int:
    """Match the label verbatim, or else in another type or letter case if that is unambiguous."""
    for convert in (str, _normalize_label):
        labels = [convert(label) for label in classes]
        if labels.count(convert(pos_label)) == 1:
            return labels.index(convert(pos_label))
    raise SettingError(
        f"pos_label={pos_label!r} is not a class of the target. "
        f"Choose from {format_names(classes)}."
    )


def _normalize_label(label: object) -> object:
    """
    >>> [_normalize_label(label) == 1 for label in (1, "1.0", True, "TRUE", "yes")]
    [True, True, True, True, False]
    """
    text = str(label).strip().casefold()
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    return {"false": 0, "true": 1}.get(text, text)
