"""Squared Euclidean distances to a fixed set of dense or sparse points."""

import numpy as np

from foretaste.utils.arrays import Array, Matrix, compute_squared_norms, to_dense

CHUNK_ELEMENT_COUNT = 1_000_000  # limits the memory of one chunk of a distance matrix


class ReferencePoints:
    """Caches the terms of `|x - p|**2 = |x|**2 - 2 x.p + |p|**2` that depend only on `points`."""

    def __init__(self, points: Matrix) -> None:
        self._cross_term_factors = (-2 * points).T
        self._squared_norms = compute_squared_norms(points)

    def compute_squared_distances(self, X: Matrix) -> Array:
        """Return an array of shape (n_rows, n_points)."""
        squared_distances = to_dense(X @ self._cross_term_factors)
        squared_distances += self._squared_norms
        squared_distances += compute_squared_norms(X)[:, None]
        return np.maximum(squared_distances, 0, out=squared_distances)
