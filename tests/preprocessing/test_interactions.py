"""Selection of feature crosses and arithmetic features."""

import numpy as np

from foretaste.preprocessing.feature_selection import rank_features
from foretaste.preprocessing.interactions import find_arithmetic_features, find_feature_crosses
from tests.helpers.datasets import make_dataset


def make_ranked_dataset(X, y):
    dataset = make_dataset(X, y)
    return dataset, rank_features(dataset, seed=0, n_threads=1)


def test_true_cross_is_selected_first_and_noise_selects_none():
    rng = np.random.default_rng(0)
    X, noise = rng.integers(25, size=(10_000, 5)), rng.normal(size=10_000)
    y = rng.normal(size=(25, 25))[X[:, 1], X[:, 4]] + noise
    best_cross = find_feature_crosses(*make_ranked_dataset(X, y))[0]
    assert {feature.column for feature in best_cross.features} == {1, 4}
    assert find_feature_crosses(*make_ranked_dataset(X, noise)) == []


def test_true_arithmetic_feature_is_selected_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5_000, 12))
    y = np.sin(3 * (X[:, 2] - X[:, 9])) + 0.1 * rng.normal(size=5_000)
    best_feature = find_arithmetic_features(*make_ranked_dataset(X, y))[0]
    assert (best_feature.operator, {best_feature.left, best_feature.right}) == ("-", {2, 9})
