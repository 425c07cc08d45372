"""Detection and grouping of duplicate rows."""

import numpy as np
import pytest
from scipy import sparse

from foretaste.data.duplicates import count_duplicate_rows, group_duplicate_rows
from tests.helpers.datasets import make_classifier, make_dataset


@pytest.mark.parametrize("split", ["cv", "holdout"])
def test_duplicate_rows_do_not_inflate_validation_score(table, split):
    rng = np.random.default_rng(0)
    rows, random_labels = rng.permutation(np.repeat(np.arange(600), 3)), rng.integers(2, size=600)
    X = table.X.iloc[rows].assign(id=range(1_800))
    model = make_classifier(max_trials=4, split=split).fit(X, random_labels[rows])
    assert model.summary_.traps.n_copied_rows == 1_200
    assert model.validation_score_ > 0.97 * model.baseline_score_


def test_random_repeats_are_not_duplicates():
    rng = np.random.default_rng(0)
    dataset = make_dataset(rng.integers(4, size=(3_000, 5)), rng.integers(2, size=3_000), 2)
    assert group_duplicate_rows(dataset) is None


def test_duplicates_are_detected_in_sparse_matrix():
    X = sparse.random_array((100, 500), density=0.05, format="csr", rng=np.random.default_rng(0))
    rows = np.arange(150) % 100
    assert count_duplicate_rows(group_duplicate_rows(make_dataset(X[rows], rows % 2, 2))) == 50


def test_point_mass_is_not_grouped():
    values = np.maximum(np.random.default_rng(0).uniform(size=600), 0.1)
    assert group_duplicate_rows(make_dataset(values[:, None], 2 * values)) is None


def test_oversampled_minority_rows_are_grouped():
    rows = np.concatenate([np.arange(10, 500), np.repeat(np.arange(10), 50)])
    X = np.random.default_rng(0).normal(size=(500, 3))[rows]
    assert count_duplicate_rows(group_duplicate_rows(make_dataset(X, rows < 10, 2))) == 490
