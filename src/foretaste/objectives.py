"""The task, the encoded target, and the differentiable loss that training minimizes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit

from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, RawPredictions

type Objective = Literal["log_loss", "squared_error", "absolute_error"]

# The absolute error is smoothed within this many standard deviations of 0, to be differentiable.
_SMOOTHING_WIDTH = 1e-3


@serializable("task")
@dataclass(frozen=True)
class Task:
    objective: Objective
    n_classes: int = 0

    @property
    def is_classification(self) -> bool:
        return self.objective == "log_loss"

    @property
    def name(self) -> str:
        if not self.is_classification:
            return "regression"
        return "binary" if self.n_classes == 2 else "multiclass"

    @property
    def n_outputs(self) -> int:
        """The number of raw predictions per row. A binary task has one: the logit of class 1."""
        return self.n_classes if self.n_classes > 2 else 1

    def to_probabilities(self, raw_predictions: RawPredictions) -> Array:
        if self.n_outputs == 1:
            return expit(np.hstack([-raw_predictions, raw_predictions]))
        exponentials = np.exp(raw_predictions - raw_predictions.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def to_class_codes(self, raw_predictions: RawPredictions) -> Array:
        return (
            (raw_predictions[:, 0] > 0).astype(np.intp)
            if self.n_outputs == 1
            else raw_predictions.argmax(axis=1)
        )

    def means_to_raw_predictions(self, means: Array, epsilon: float) -> RawPredictions:
        """Convert means of `Target.one_hot` to raw predictions; `epsilon` avoids log(0)."""
        if not self.is_classification:
            return means
        log_probabilities = np.log(means + epsilon)
        return (
            log_probabilities - np.log(np.maximum(1 - means, 0) + epsilon)
            if self.n_outputs == 1
            else log_probabilities
        )


@dataclass(frozen=True, eq=False)
class Target:
    """Class codes or standardized values, with sample weights whose mean is about 1."""

    task: Task
    values: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> Target:
        return Target(self.task, self.values[rows], self.weights[rows])

    @property
    def nonuniform_weights(self) -> Array | None:
        """`weights`, or None if all are equal, which is faster in the boosting libraries."""
        return self.weights if np.ptp(self.weights) > 0 else None

    @cached_property
    def one_hot(self) -> Array:
        """The target with shape (n_rows, n_outputs), one-hot encoded if multiclass."""
        if self.task.n_outputs == 1:
            return self.values.astype(np.float32)[:, None]
        return (self.values[:, None] == np.arange(self.task.n_classes)).astype(np.float32)

    @cached_property
    def baseline_prediction(self) -> Array:
        """The constant raw prediction that minimizes the loss."""
        if self.task.objective == "squared_error":
            return np.average(self.values, weights=self.weights, keepdims=True)
        if self.task.objective == "absolute_error":
            return np.quantile(self.values, [0.5], weights=self.weights, method="inverted_cdf")
        # Additive smoothing keeps the logit of an absent class finite.
        counts = np.bincount(self.values, self.weights, self.task.n_classes) + 0.5
        log_probabilities = np.log(counts / counts.sum())
        return np.diff(log_probabilities) if self.task.n_outputs == 1 else log_probabilities

    def compute_loss(self, raw_predictions: RawPredictions) -> float:
        return float(self.compute_row_losses(raw_predictions) @ self._normalized_weights)

    def compute_gradient(self, raw_predictions: RawPredictions) -> Array:
        """Return the gradient of `compute_loss` with respect to `raw_predictions`."""
        if self.task.n_outputs > 1:
            gradients = self.task.to_probabilities(raw_predictions)
            gradients[np.arange(len(self)), self.values] -= 1
        elif self.task.is_classification:
            gradients = expit(raw_predictions) - self.one_hot
        elif self.task.objective == "squared_error":
            gradients = raw_predictions - self.one_hot
        else:
            residuals = raw_predictions - self.one_hot
            gradients = residuals / np.sqrt(residuals**2 + _SMOOTHING_WIDTH**2)
        return gradients * self._normalized_weights[:, None].astype(gradients.dtype)

    @cached_property
    def _normalized_weights(self) -> Array:
        return self.weights / self.weights.sum(dtype=np.float64)

    def compute_row_losses(self, raw_predictions: RawPredictions) -> Array:
        if self.task.n_outputs > 1:
            # NumPy reduces a short axis several times faster when it is the outer one in memory.
            shifted = np.array(raw_predictions, order="F")
            shifted -= shifted.max(axis=1, keepdims=True)
            true_class_logits = shifted[np.arange(len(self)), self.values]
            return np.log(np.exp(shifted, out=shifted).sum(axis=1)) - true_class_logits
        prediction, y_true = raw_predictions[:, 0], self.one_hot[:, 0]
        if self.task.is_classification:
            return (
                np.maximum(prediction, 0)
                - prediction * y_true
                + np.log1p(np.exp(-np.abs(prediction)))
            )
        if self.task.objective == "squared_error":
            return (prediction - y_true) ** 2 / 2
        return np.sqrt((prediction - y_true) ** 2 + _SMOOTHING_WIDTH**2)


@serializable("target_coding", keys={"scale": "spread"})
@dataclass(frozen=True, eq=False)
class TargetTransformer:
    """Converts class codes and standardized values back to the original labels and units."""

    task: Task
    classes: Array  # the original labels, indexed by code; empty for regression
    mean: float = 0.0
    scale: float = 1.0
    positive_index: int = 1  # in `classes`, for a binary target
    fixed_threshold: float | None = None  # on the positive class's probability, set by the user
    min_prediction: float = -math.inf  # lower bound for regression, in the target's units

    @property
    def positive_label(self) -> object:
        """The label of the positive class, or None unless the target is binary."""
        return self.classes.tolist()[self.positive_index] if self.task.n_classes == 2 else None

    def inverse_transform(self, values: Array) -> Array:
        """Decode class codes or standardized values."""
        if self.task.is_classification:
            return self.classes[values]
        # Zero must round-trip exactly: it is the boundary of several metrics' domains.
        is_zero = values == -self.mean / self.scale
        return np.where(is_zero, 0.0, values.astype(np.float64) * self.scale + self.mean)

    def predict_codes(self, raw_predictions: RawPredictions) -> Array:
        if self.fixed_threshold is None:
            return self.task.to_class_codes(raw_predictions)
        probabilities = self.task.to_probabilities(raw_predictions)[:, self.positive_index]
        is_positive = probabilities > self.fixed_threshold
        return np.where(is_positive, self.positive_index, 1 - self.positive_index)

    def to_predictions(self, raw_predictions: RawPredictions) -> Array:
        if self.task.is_classification:
            return self.classes[self.predict_codes(raw_predictions)]
        return np.maximum(self.inverse_transform(raw_predictions[:, 0]), self.min_prediction)
