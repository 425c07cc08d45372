"""The baseline subset methods."""

import numpy as np
import pytest

from foretaste import SettingError
from foretaste.subsets import Bandit, MonteCarlo, find_subset


@pytest.mark.parametrize(
    "method", ["gen-dst", "monte-carlo", "bandit", "greedy-seq", "greedy-mult"]
)
def test_search_method_outperforms_single_random_subset(method):
    table = np.random.default_rng(0).integers(0, np.r_[2:22, 2], (400, 21))

    def compute_mean_loss(method):
        subsets = (
            find_subset(table[:, :-1], table[:, -1], 150, 4, method, random_state=seed)
            for seed in range(3)
        )
        return np.mean([subset.loss for subset in subsets])

    assert compute_mean_loss(method) < 0.6 * compute_mean_loss(MonteCarlo(1))


def test_k_means_selects_one_row_per_cluster():
    centers = np.repeat([0, 50], [90, 10])
    X = centers[:, None] + np.random.default_rng(0).normal(size=(100, 3))
    assert set(centers[find_subset(X, centers, 2, 1, "k-means").rows]) == {0, 50}


def test_out_of_range_parameter_raises_setting_error():
    with pytest.raises(SettingError, match="epsilon must be a number from 0 to 1"):
        Bandit(epsilon=2)
