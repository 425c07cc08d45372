"""Greedy ensemble selection."""

import numpy as np

from foretaste.ensemble.selection import select_greedy_weights


def test_greedy_selection_recovers_mixture_weights():
    members = list(np.random.default_rng(0).normal(size=(4, 500, 1)))
    y_true = 0.25 * members[1] + 0.75 * members[3]
    weights = select_greedy_weights(members, lambda y_pred: np.mean((y_pred - y_true) ** 2))
    assert weights.tolist() == [0, 0.25, 0, 0.75]
