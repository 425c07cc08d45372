"""Optimizers for the MLP.

Each updates `parameters` in place from `gradient`, which the caller overwrites before every step.
"""

import math

import numpy as np

from foretaste.utils.arrays import Array

_BETA_1, _BETA_2 = 0.9, 0.98
_DENORMAL_GUARD = 1e-12  # a dead unit's momentum would decay into denormals, which are slow


class Adam:
    """Adam (Kingma and Ba, 2015)."""

    def __init__(self, parameters: Array, gradient: Array) -> None:
        self._parameters, self._gradient = parameters, gradient
        self._first_moment = np.zeros_like(parameters)
        self._second_moment = np.zeros_like(parameters)
        self._n_steps = 0

    def step(self, learning_rate: float) -> None:
        self._n_steps += 1
        gradient = self._gradient + _DENORMAL_GUARD
        self._first_moment += (1 - _BETA_1) * (gradient - self._first_moment)
        self._second_moment += (1 - _BETA_2) * (gradient**2 - self._second_moment)
        bias_correction = math.sqrt(1 - _BETA_2**self._n_steps) / (1 - _BETA_1**self._n_steps)
        denominator = np.sqrt(self._second_moment) + 1e-8
        self._parameters -= learning_rate * bias_correction * self._first_moment / denominator


class Muon:
    """Orthogonalized momentum for the weight matrix of a hidden layer (Jordan et al., 2024).

    It reaches the same loss as Adam in far fewer epochs.
    """

    def __init__(self, parameters: Array, gradient: Array) -> None:
        is_tall = parameters.shape[0] > parameters.shape[1]
        self._parameters = parameters.T if is_tall else parameters
        self._gradient = gradient.T if is_tall else gradient
        self._momentum = np.zeros_like(self._parameters)
        identity = np.eye(len(self._parameters), dtype=parameters.dtype)
        self._linear_term, self._constant_term = 4.775 * identity, 3.4445 * identity
        self._scale = 0.65 * math.sqrt(max(parameters.shape))

    def step(self, learning_rate: float) -> None:
        self._momentum *= _BETA_1
        self._momentum += self._gradient + _DENORMAL_GUARD
        direction = self._gradient + _BETA_1 * self._momentum
        direction /= math.sqrt(np.einsum("ij,ij->", direction, direction)) + 1e-12
        for _ in range(3):  # each Newton-Schulz iteration moves the singular values toward 1
            gram = direction @ direction.T
            polynomial = gram @ (2.0315 * gram - self._linear_term) + self._constant_term
            direction = polynomial @ direction
        self._parameters -= learning_rate * self._scale * direction
