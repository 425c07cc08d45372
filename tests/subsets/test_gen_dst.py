"""The genetic algorithm's convergence, early stopping and selection."""

from itertools import combinations

import numpy as np
import pytest

from foretaste.subsets import GenDST, MonteCarlo, find_subset
from foretaste.subsets.gen_dst import select_survivors
from tests.subsets.helpers import FLIGHTS, compute_reference_loss


@pytest.mark.parametrize("seed", range(4))
def test_gen_dst_reaches_exhaustive_optimum(seed):
    table = np.random.default_rng(seed).integers(0, [2, 3, 5, 9, 2], (10, 5)) if seed else FLIGHTS
    optimal_loss = min(
        compute_reference_loss(table, rows, columns)
        for rows in combinations(range(10), 5)
        for columns in combinations(range(4), 2)
    )
    subset = find_subset(table[:, :-1], table[:, -1], 5, 2, GenDST(patience=None))
    assert subset.loss == pytest.approx(optimal_loss, abs=1e-12)


def test_gen_dst_outperforms_monte_carlo_with_equal_evaluations():
    rng = np.random.default_rng(0)
    probabilities = np.where(np.arange(60) < 12, 0.5, 0.02)
    X, y = (rng.random((40, 60)) < probabilities).astype(int), np.arange(40) % 2

    def compute_mean(table):  # the optimum needs columns that a random subset rarely combines
        return table.mean() if len(table) < 40 else 1.0

    gen_dst_subset = find_subset(X, y, 6, 8, GenDST(60, 30, patience=None), compute_mean)
    assert gen_dst_subset.loss < find_subset(X, y, 6, 8, MonteCarlo(60 * 31), compute_mean).loss


@pytest.mark.parametrize(("patience", "n_generations"), [(3, 3), (None, 8)])
def test_gen_dst_stops_after_patience_generations_without_improvement(patience, n_generations):
    evaluated_tables = []
    method = GenDST(population=5, generations=8, patience=patience)
    find_subset(
        FLIGHTS[:, :4],
        FLIGHTS[:, 4],
        5,
        2,
        method,
        lambda table: evaluated_tables.append(table) or 0.0,
    )
    assert len(evaluated_tables) == 5 * (1 + n_generations) + 2  # plus the dataset and the result


def test_selection_keeps_elite_and_samples_by_fitness():
    losses = np.tile([3.0, 0.0, 2.0, 1.0], 500)
    selected_losses = losses[select_survivors(losses, 0.25, np.random.default_rng(0))]
    assert not selected_losses[:500].any()
    fractions = np.bincount(selected_losses[500:].astype(int), minlength=4) / 1_500
    np.testing.assert_allclose(fractions, [3 / 6, 2 / 6, 1 / 6, 0], atol=0.04)
