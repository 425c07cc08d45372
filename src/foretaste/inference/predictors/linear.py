"""Prediction with a linear model."""

from dataclasses import dataclass

from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, to_dense


@serializable("linear")
@dataclass(frozen=True, eq=False)
class LinearPredictor:
    coefficients: Array  # (n_features, n_outputs)
    intercept: Array  # (n_outputs,)

    def predict_raw(self, X: Matrix) -> RawPredictions:
        return X @ self.coefficients.astype(X.dtype) + self.intercept.astype(X.dtype)

    def compute_contributions(self, X: Matrix) -> Array:
        return to_dense(X)[:, None] * self.coefficients.T
