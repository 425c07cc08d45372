"""Prediction with a multilayer perceptron that has ReLU activations."""

from dataclasses import dataclass

import numpy as np

from foretaste.inference.predictors.attribution import compute_rescale_multiplier
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, iterate_chunks, to_dense

_ROWS_PER_CHUNK = 1_024


@serializable("mlp")
@dataclass(frozen=True, eq=False)
class MLPPredictor:
    weights: tuple[Array, ...]  # (fan_in, fan_out) for each layer
    biases: tuple[Array, ...]

    def compute_activations(self, X: Matrix) -> list[Matrix]:
        """Return `X`, the output of each hidden layer, and the raw predictions."""
        activations = [X]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            output = (weight.T @ activations[-1].T).T  # column-major, which is faster here
            output += bias
            is_last_layer = weight is self.weights[-1]
            activations.append(output if is_last_layer else np.maximum(output, 0, out=output))
        return activations

    def predict_raw(self, X: Matrix) -> RawPredictions:
        raw_predictions = np.empty((X.shape[0], len(self.biases[-1])), dtype=X.dtype)
        for rows in iterate_chunks(X.shape[0], _ROWS_PER_CHUNK):
            raw_predictions[rows] = self.compute_activations(X[rows])[-1]
        return raw_predictions

    def compute_contributions(self, X: Matrix) -> Array:
        """Apply DeepLIFT. The reference is a row of zeros, the center of the scaled features."""
        activations = self.compute_activations(X)
        reference = self.compute_activations(np.zeros((1, X.shape[1])))
        multipliers = self.weights[-1].T[None]
        for layer in reversed(range(len(self.weights) - 1)):
            delta_input = (to_dense(activations[layer]) - reference[layer]) @ self.weights[layer]
            delta_output = activations[layer + 1] - reference[layer + 1]
            relu_multipliers = compute_rescale_multiplier(delta_output, delta_input)
            multipliers = (multipliers * relu_multipliers[:, None]) @ self.weights[layer].T
        return to_dense(X)[:, None] * multipliers
