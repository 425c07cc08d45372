"""Feature ranking."""

import numpy as np

from foretaste.preprocessing.feature_selection import rank_features
from tests.helpers.datasets import make_dataset


def test_ranking_detects_interacting_features():
    X = np.random.default_rng(0).normal(size=(2_000, 60))
    y = (X[:, 7] * (X[:, 31] + 0.5) > 0).astype(int)
    ranking = rank_features(make_dataset(X, y, n_classes=2), seed=0, n_threads=1)
    assert set(np.argsort(-ranking.feature_importances)[:2]) == {7, 31}


def test_u_shaped_effect_ranks_first_in_wide_table():
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(400, 3_000))
        ranking = rank_features(
            make_dataset(X, X[:, 900] ** 2 > 1, n_classes=2), seed=0, n_threads=1
        )
        assert ranking.feature_importances.argmax() == 900
