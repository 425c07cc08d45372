"""Tests of the warm-start study's statistics and task construction."""

import numpy as np
import pandas as pd
import pytest

from studies.warm_start import analysis
from studies.warm_start.mini_tasks import generate_disjoint_tasks
from studies.warm_start.tasks import binarize_labels


def test_distances_are_scaled_by_task_range_and_constant_tasks_are_dropped():
    best_scores = {
        ("varying", "a"): [0.5, 0.9],
        ("varying", "b"): [0.6, 0.7],
        ("constant", "a"): [1, 1],
        ("constant", "b"): [1, 1],
    }
    rows = [
        (task, method, trial, score)
        for (task, method), scores in best_scores.items()
        for trial, score in enumerate(scores, start=1)
    ]
    trajectories = pd.DataFrame(rows, columns=["task", "method", "trial", "best_score"])
    distances = analysis.get_trial_distances(analysis.add_normalized_distances(trajectories), 2)
    assert distances.to_dict("index") == {"varying": {"a": 0, "b": pytest.approx(0.5)}}


def test_holm_correction_is_monotonic_and_preserves_order():
    adjusted_p_values = analysis.apply_holm_correction(pd.Series([0.04, 0.01, 0.03]))
    assert adjusted_p_values.tolist() == pytest.approx([0.06, 0.03, 0.06])


def test_find_significant_pairs_returns_only_pairs_with_shifted_method():
    distances = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=list("abc"))
    assert analysis.find_significant_pairs(distances) == set()
    distances["c"] += 1
    assert analysis.find_significant_pairs(distances) == {frozenset("ac"), frozenset("bc")}


def test_binarize_labels_balances_group_sizes():
    groups = binarize_labels(np.repeat(list("abcd"), [5, 4, 3, 2]))
    assert groups.tolist() == [0] * 5 + [1] * 7 + [0] * 2


def test_mini_tasks_are_balanced_and_limited_by_minority_class():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), (np.arange(500) < 50).astype(int)
    tasks = list(generate_disjoint_tasks("label", X, y, rng))
    assert len(tasks) == 3
    for task in tasks:
        assert np.bincount(task.y_train).tolist() == [2, 2]
        assert np.bincount(task.y_test).tolist() == [15, 14]
        np.testing.assert_allclose(task.X_train.std(axis=0), 1)
