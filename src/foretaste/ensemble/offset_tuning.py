"""Tunes a constant offset of the raw predictions to optimize the metric.

For a classifier the offset moves the decision threshold. For a regressor it shifts the prediction,
as an asymmetric loss requires.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from foretaste.metrics import Metric
from foretaste.objectives import Target, TargetTransformer
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.budget import Clock

_N_QUANTILES = 129  # candidate offsets, from each class's margins or from the residuals
_N_GRID_INTERVALS = 8
_N_FOLDS = 3
_N_PRIOR_FRACTIONS = 6
_MAX_TUNED_CLASSES = 10
_MIN_PREDICTED_FRACTION = 0.1  # of a class's rows, for a one-sided metric


@dataclass(frozen=True)
class OffsetTuner:
    metric: Metric
    target_transformer: TargetTransformer
    baseline_prediction: Array  # the constant model's raw prediction
    clock: Clock

    @property
    def is_needed(self) -> bool:
        if not self.target_transformer.task.is_classification:
            return self.metric.is_scorer  # the built-in metrics match their objectives
        # The most probable class already maximizes accuracy.
        is_tunable = self.metric.uses_labels and self.metric.name != "accuracy"
        return is_tunable and self.target_transformer.fixed_threshold is None

    def tune(
        self, raw_predictions: RawPredictions, target: Target, timeout: float = math.inf
    ) -> Array:
        """Return the offset, of shape (n_outputs,). Refinement stops after `timeout` seconds."""
        offset, end_time = (
            np.zeros(len(self.baseline_prediction)),
            self.clock.get_elapsed_seconds() + timeout,
        )
        if not self.is_needed:
            return offset

        def has_time() -> bool:
            return self.clock.get_elapsed_seconds() < end_time

        def tune_column(column: int, candidates: Array) -> None:
            direction = np.eye(len(offset))[column]

            def compute_loss(step: float) -> float:
                shifted = raw_predictions + (offset + step * direction)
                return self.metric.compute_loss(self.target_transformer, target, shifted)

            offset[column] += _find_minimizer(compute_loss, candidates, has_time)

        n_classes = self.target_transformer.task.n_classes
        if n_classes == 0:
            tune_column(0, _compute_quantiles(target.values - raw_predictions[:, 0]))
        elif n_classes == 2 and not self._is_one_sided:
            tune_column(0, _list_class_offsets(raw_predictions[:, 0], target.values == 1))
        else:
            offset = self._tune_prior_fraction(raw_predictions, target)
            # Built-in metrics are symmetric in the classes, so more parameters would overfit.
            if self.metric.is_scorer and n_classes <= _MAX_TUNED_CLASSES and not self._is_one_sided:
                for code in range(n_classes):
                    if has_time():
                        shifted = raw_predictions + offset
                        margins = shifted[:, code] - np.delete(shifted, code, axis=1).max(axis=1)
                        tune_column(code, _list_class_offsets(margins, target.values == code))
        return offset

    def cross_fit(
        self, raw_predictions: RawPredictions, target: Target, timeout: float
    ) -> tuple[Array, RawPredictions]:
        """Return the mean offset of three folds, and the predictions plus out-of-fold offsets."""
        fold_ids = np.random.default_rng(0).permutation(len(target)) % _N_FOLDS
        offsets = np.array(
            [
                self.tune(raw_predictions[is_train], target.take(is_train), timeout / _N_FOLDS)
                for is_train in fold_ids != np.arange(_N_FOLDS)[:, None]
            ]
        )
        return offsets.mean(axis=0), raw_predictions + offsets[fold_ids]

    def _tune_prior_fraction(self, raw_predictions: RawPredictions, target: Target) -> Array:
        """Search between the observed class prior (no offset) and a uniform one."""
        offsets = [
            -fraction * self.baseline_prediction
            for fraction in np.linspace(0, 1, _N_PRIOR_FRACTIONS)
        ]
        if self.target_transformer.task.n_classes == 2 and self._is_one_sided:
            min_counts = _MIN_PREDICTED_FRACTION * np.bincount(target.values, minlength=2)

            def predicts_both_classes(offset: Array) -> bool:
                counts = np.bincount(
                    self.target_transformer.predict_codes(raw_predictions + offset), minlength=2
                )
                return bool(np.all(counts >= min_counts))

            offsets = [*filter(predicts_both_classes, offsets)] or offsets[:1]
        losses = [
            self.metric.compute_loss(self.target_transformer, target, raw_predictions + offset)
            for offset in offsets
        ]
        return offsets[np.argmin(losses)]

    @cached_property
    def _is_one_sided(self) -> bool:
        """Whether the metric ignores some class's errors, as recall and precision do.

        Its unconstrained optimum would predict one class for nearly every row.
        """
        if not self.metric.is_scorer:
            return False
        task = self.target_transformer.task
        y_true = np.repeat(np.arange(task.n_classes), 4)
        target = Target(task, y_true, np.ones(len(y_true), dtype=np.float32))

        def compute_loss(y_pred: Array) -> float:
            return self.metric.compute_loss(
                self.target_transformer, target, build_raw_predictions(target, y_pred)
            )

        perfect_loss, is_odd = compute_loss(y_true), np.arange(len(y_true)) % 2 == 1
        return any(
            compute_loss(np.where(is_odd & (y_true == code), (code + 1) % task.n_classes, y_true))
            == perfect_loss
            for code in range(task.n_classes)
        )


def build_raw_predictions(target: Target, y_pred: Array) -> RawPredictions:
    """Return raw predictions that decode to `y_pred`: class codes or standardized values."""
    one_hot = Target(target.task, y_pred, target.weights).one_hot
    return target.task.means_to_raw_predictions(one_hot, epsilon=1e-6)


def _compute_quantiles(values: Array) -> Array:
    return np.unique(np.quantile(values, np.linspace(0, 1, _N_QUANTILES), method="nearest"))


def _list_class_offsets(margins: Array, is_class: Array) -> Array:
    """Return sorted candidate offsets for a class that is predicted where `margins` is positive.

    Each puts the threshold midway between two rows. Quantiles are taken per class, so that a rare
    class is resolved as finely as a common one.
    """
    unique_margins = np.unique(margins).astype(np.float64)
    thresholds = np.concatenate(
        [
            unique_margins[:1] - 1,
            (unique_margins[1:] + unique_margins[:-1]) / 2,
            unique_margins[-1:] + 1,
        ]
    )
    indices = [
        np.searchsorted(unique_margins, _compute_quantiles(margins[rows])) + is_above
        for rows, is_above in ((is_class, 0), (~is_class, 1))
        if rows.any()
    ]
    return np.unique(-thresholds[np.concatenate(indices)])


def _find_minimizer(
    compute_loss: Callable[[float], float], candidates: Array, has_time: Callable[[], bool]
) -> float:
    """Scan a coarse grid of the sorted `candidates`, then bisect around the best.

    0 is always tried, and ties go to the smallest absolute value.
    """

    @cache
    def get_sort_key(value: float) -> tuple[float, float]:
        return compute_loss(value), abs(value)

    def find_best_index(*indices: int) -> int:
        valid_indices = (min(max(index, 0), last_index) for index in indices)
        return min(valid_indices, key=lambda index: get_sort_key(float(candidates[index])))

    last_index = len(candidates) - 1
    stride = max(math.ceil(last_index / _N_GRID_INTERVALS), 1)
    best_index = find_best_index(*range(0, last_index + stride, stride))
    while stride > 1 and has_time():
        stride = math.ceil(stride / 2)
        best_index = find_best_index(best_index - stride, best_index, best_index + stride)
    return min(0.0, float(candidates[best_index]), key=get_sort_key)
