"""Prediction with kernel ridge regression on a set of landmark rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foretaste.inference.predictors.attribution import (
    attribute_distances,
    compute_rescale_multiplier,
)
from foretaste.inference.predictors.distances import ReferencePoints
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import (
    Array,
    Matrix,
    RawPredictions,
    iterate_chunks,
    scale_columns,
    to_dense,
)

# Files without the corresponding fields load with these values, so they must not change.
DISTANCE_EPSILON = 1e-4  # the square root's infinite slope at 0 would amplify rounding errors
MAX_DISTANCE = 20  # smaller kernel values produce denormal products, which are slow

_ELEMENTS_PER_CHUNK = 200_000  # a chunk of the kernel matrix fits the CPU cache


def compute_kernel_matrix(
    points: ReferencePoints,
    X: Matrix,
    kernel: str,
    distance_epsilon: float = DISTANCE_EPSILON,
    max_distance: float = MAX_DISTANCE,
) -> Array:
    """Return `exp(-distance)`, of shape (n_rows, n_points).

    The distance is Euclidean for `kernel="laplace"`, and squared for `kernel="gaussian"`.
    """
    distances = points.compute_squared_distances(X)
    if kernel == "laplace":
        distances += distance_epsilon
        np.sqrt(distances, out=distances)
    np.minimum(distances, max_distance, out=distances)
    return np.exp(np.negative(distances, out=distances), out=distances)


@serializable("kernel", keys={"inverse_length_scales": "stretch", "kernel": "shape"})
@dataclass(frozen=True, eq=False)
class KernelPredictor:
    inverse_length_scales: Array  # (n_features,)
    landmarks: Matrix  # (n_landmarks, n_features), already multiplied by `inverse_length_scales`
    kernel: str  # "laplace" or "gaussian"
    coefficients: Array  # (n_landmarks, n_outputs)
    offset: Array  # (n_outputs,)
    distance_epsilon: float = DISTANCE_EPSILON
    max_distance: float = MAX_DISTANCE

    @cached_property
    def _points(self) -> ReferencePoints:
        return ReferencePoints(self.landmarks.astype(np.float64))

    def predict_raw(self, X: Matrix) -> RawPredictions:
        raw_predictions = np.empty((X.shape[0], len(self.offset)), dtype=X.dtype)
        for rows in iterate_chunks(X.shape[0], _ELEMENTS_PER_CHUNK // len(self.coefficients)):
            X_scaled = scale_columns(X[rows], self.inverse_length_scales)
            kernel_matrix = self._compute_kernel_matrix(X_scaled)
            raw_predictions[rows] = kernel_matrix @ self.coefficients + self.offset
        return raw_predictions

    def compute_contributions(self, X: Matrix) -> Array:
        """Apply the rescale rule to the squared distances, with a row of zeros as the reference."""
        X_scaled = scale_columns(X, self.inverse_length_scales)
        reference = np.zeros((1, X.shape[1]))
        compute_distances = self._points.compute_squared_distances
        multipliers = compute_rescale_multiplier(
            self._compute_kernel_matrix(X_scaled) - self._compute_kernel_matrix(reference),
            compute_distances(X_scaled) - compute_distances(reference),
        )
        contributions = [
            attribute_distances(to_dense(X_scaled), self.landmarks, multipliers * coefficients)
            for coefficients in self.coefficients.T
        ]
        return np.stack(contributions, axis=1)

    def _compute_kernel_matrix(self, X_scaled: Matrix) -> Array:
        return compute_kernel_matrix(
            self._points, X_scaled, self.kernel, self.distance_epsilon, self.max_distance
        )
