"""Ensemble losses and candidate order computed from residual sketches."""

import numpy as np
import pytest

from foretaste.warmstart.ensemble_sketches import compute_sketches, iterate_complementary_candidates


def test_sketches_reproduce_ensemble_loss():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=300) + 0.3 * rng.normal(size=(10, 300))
    weights, sketches = rng.dirichlet(np.ones(10)), compute_sketches(residuals)
    variance = weights @ np.square(sketches - weights @ sketches).sum(axis=1)
    predicted_loss = weights @ np.square(residuals).mean(axis=1) - variance
    assert predicted_loss == pytest.approx(np.square(weights @ residuals).mean())


def test_diverse_candidate_ranks_above_correlated_candidate_with_lower_loss():
    noise, error, other_error = np.random.default_rng(0).normal(size=(3, 2_000))
    residuals = 0.3 * np.array([noise + error, noise + 1.01 * error, noise + 1.3 * other_error])
    losses, sketches = np.square(residuals).mean(axis=1), compute_sketches(residuals)
    ranking = iterate_complementary_candidates(
        losses[None], sketches[None], np.ones(1), costs=np.ones(3), initial_indices=[0]
    )
    assert list(ranking) == [0, 2, 1]
