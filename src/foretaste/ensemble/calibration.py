"""Fits an affine calibration of raw predictions.

It is temperature scaling with a bias for classifiers, and only a bias for the absolute error.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from foretaste.objectives import Target
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, RawPredictions, get_strided_slice

_MAX_ELEMENTS, _MIN_ROWS = 30_000, 1_000


@serializable("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    scale: float = 1.0
    shift: Array | float = 0.0

    def __call__(self, raw_predictions: RawPredictions) -> RawPredictions:
        return np.asfortranarray(self.scale * raw_predictions + self.shift, dtype=np.float32)


def fit_calibration(
    raw_predictions: RawPredictions, target: Target, baseline_prediction: Array, prior_std: float
) -> Calibration:
    """Fit a calibration that minimizes the loss of `raw_predictions` on `target`.

    Scaling is centered on `baseline_prediction`. A Gaussian prior with standard deviation
    `prior_std` shrinks the parameters toward the identity.
    """
    if target.task.objective == "squared_error":
        return Calibration()
    rows = get_strided_slice(len(target), max(_MAX_ELEMENTS // raw_predictions.shape[1], _MIN_ROWS))
    raw_predictions, target = raw_predictions[rows], target.take(rows)
    l2_penalty = 1 / (prior_std**2 * len(target))
    if target.task.objective == "absolute_error":
        # Forests, kernel ridge, nearest neighbors and ensembles estimate a mean, not a median.
        median_residual = replace(
            target, values=target.values - raw_predictions[:, 0]
        ).baseline_prediction
        return Calibration(shift=median_residual / (1 + l2_penalty))
    centered = np.asfortranarray(raw_predictions - baseline_prediction, dtype=np.float32)

    def compute_objective(deltas: Array) -> tuple[float, Array]:
        """`deltas[0]` is added to the scale, and `deltas[1:]` to the intercepts."""
        intercepts = (baseline_prediction + deltas[1:]).astype(np.float32)
        calibrated = centered * np.float32(1 + deltas[0]) + intercepts
        row_gradients = target.compute_gradient(calibrated)
        gradient = np.concatenate(
            [[np.einsum("ij,ij->", row_gradients, centered)], row_gradients.sum(axis=0)]
        )
        penalty = l2_penalty / 2 * float(deltas @ deltas)
        return target.compute_loss(calibrated) + penalty, gradient + l2_penalty * deltas

    # A negative scale would reverse the ranking.
    lower_bounds = np.concatenate([[-1.0], np.full(len(baseline_prediction), -np.inf)])
    deltas = optimize.minimize(
        compute_objective,
        np.zeros(len(lower_bounds)),
        method="L-BFGS-B",
        jac=True,
        bounds=optimize.Bounds(lower_bounds, np.inf),
        options={"maxiter": 12, "ftol": 1e-5, "maxls": 6},
    ).x
    return Calibration(1 + deltas[0], deltas[1:] - deltas[0] * baseline_prediction)
