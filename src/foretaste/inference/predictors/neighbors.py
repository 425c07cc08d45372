"""Prediction by the distance-weighted mean of the k nearest neighbors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from foretaste.inference.predictors.attribution import attribute_distances
from foretaste.inference.predictors.distances import CHUNK_ELEMENT_COUNT, ReferencePoints
from foretaste.objectives import Task
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, iterate_chunks, to_dense


@serializable(
    "neighbours", keys={"X_train": "rows", "y_train": "indicators", "n_neighbors": "n_neighbours"}
)
@dataclass(frozen=True, eq=False)
class NeighborsPredictor:
    task: Task
    X_train: Matrix
    y_train: Array  # (n_train, n_outputs), one-hot for a multiclass task
    weights: Array  # the sample weight of each training row
    n_neighbors: int
    power: float  # a neighbor's weight is proportional to 1 / distance**power
    # Files without the following fields load with their defaults, which must not change.
    max_neighbors: int = 100  # the number that `find_neighbors` returns
    distance_decimals: int = 6  # squared distances are rounded to this precision
    max_tie_breaker: float = 1e-7  # added to the squared distance to the last training row
    radius_epsilon: float = 1e-6  # added to the squared distance to the farthest neighbor
    distance_epsilon: float = 1e-2  # added to relative squared distances, to bound the weights
    pseudocount: float = 0.5  # additive smoothing of class probabilities

    def predict_raw(self, X: Matrix) -> RawPredictions:
        return self.average_neighbors(*self.find_neighbors(X))

    def compute_contributions(self, X: Matrix) -> Array:
        """Attribute by each feature's effect on the distances to the neighbors.

        The reference is a row of zeros. The unexplained remainder of the prediction is distributed
        in proportion to the absolute attributions.
        """
        indices, squared_distances = self.find_neighbors(X)
        reference = self.predict_raw(np.zeros((1, X.shape[1])))
        delta_output = self.average_neighbors(indices, squared_distances) - reference
        indices = indices[:, : self.n_neighbors]
        n_rows, n_neighbors = indices.shape
        indptr = np.arange(n_rows + 1) * n_neighbors
        output_attributions = []
        for y_centered in (self.y_train - self.y_train.mean(axis=0)).T:
            weights = sparse.csr_array(
                (-y_centered[indices].ravel(), indices.ravel(), indptr), (n_rows, len(y_centered))
            )
            output_attributions.append(attribute_distances(to_dense(X), self.X_train, weights))
        attributions = np.stack(output_attributions, axis=1)
        magnitudes = np.abs(attributions) + 1e-12
        remainder = delta_output - attributions.sum(axis=2) / n_neighbors
        corrections = remainder[..., None] * magnitudes / magnitudes.sum(axis=2, keepdims=True)
        return attributions / n_neighbors + corrections

    def find_neighbors(
        self, X: Matrix, check_deadline: Callable[[], None] = lambda: None
    ) -> tuple[Array, Array]:
        """Return the neighbors' indices in `X_train` and their squared distances, nearest first."""
        points = ReferencePoints(self.X_train.astype(np.float64))
        n_train = self.X_train.shape[0]
        n_neighbors = min(self.max_neighbors, n_train)
        indices = np.empty((X.shape[0], n_neighbors), dtype=np.intp)
        squared_distances = np.empty((X.shape[0], n_neighbors))
        # Rounding, then breaking ties by index, makes the result independent of the batch size.
        tie_breakers = np.linspace(0, self.max_tie_breaker, n_train)
        for rows in iterate_chunks(X.shape[0], CHUNK_ELEMENT_COUNT // n_train):
            check_deadline()
            pairwise = points.compute_squared_distances(X[rows].astype(np.float64))
            pairwise = pairwise.round(self.distance_decimals) + tie_breakers
            neighbor_indices = np.argpartition(pairwise, n_neighbors - 1, axis=1)[:, :n_neighbors]
            order = np.take_along_axis(pairwise, neighbor_indices, axis=1).argsort(axis=1)
            indices[rows] = np.take_along_axis(neighbor_indices, order, axis=1)
            squared_distances[rows] = np.take_along_axis(pairwise, indices[rows], axis=1)
        return indices, squared_distances

    def average_neighbors(self, indices: Array, squared_distances: Array) -> RawPredictions:
        """Predict from the first `n_neighbors` columns of the result of `find_neighbors`."""
        indices = indices[:, : self.n_neighbors]
        squared_distances = squared_distances[:, : self.n_neighbors]
        squared_radii = squared_distances[:, -1:] + self.radius_epsilon
        relative_distances = squared_distances / squared_radii + self.distance_epsilon
        weights = self.weights[indices] * relative_distances ** (-self.power / 2)
        means = np.zeros((len(indices), self.task.n_outputs))
        for neighbors, fractions in zip(indices.T, weights.T / weights.sum(axis=1), strict=True):
            means += fractions[:, None] * self.y_train[neighbors]
        epsilon = self.pseudocount / self.n_neighbors / max(self.task.n_classes, 1)
        return self.task.means_to_raw_predictions(means, epsilon)
