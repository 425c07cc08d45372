"""Properties of validation splits, and of stratified subsamples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretaste.data.splitting import create_cross_validation_split, create_holdout_split
from foretaste.data.subsampling import compute_stratified_order, subsample_rows
from tests.helpers.datasets import make_dataset

class_counts = st.lists(st.integers(1, 60), min_size=2, max_size=6).filter(
    lambda counts: max(counts) > 1
)


rngs = st.integers(0, 1_000).map(np.random.default_rng)


def make_labeled_dataset(counts, rng, groups=None):
    y = rng.permutation(np.repeat(range(len(counts)), counts))
    return make_dataset(np.zeros((len(y), 1)), y, len(counts), groups=groups)


@given(class_counts, st.integers(2, 8), rngs)
def test_every_fold_trains_on_every_class(counts, n_folds, rng):
    dataset = make_labeled_dataset(counts, rng)
    folds = create_cross_validation_split(dataset, n_folds, rng).folds
    for fold in (*folds, *create_holdout_split(dataset, rng).folds):
        assert set(dataset.target.values[fold.train]) == set(range(len(counts)))
        assert sorted([*fold.train, *fold.validation]) == list(range(len(dataset)))
    validation_rows = np.concatenate([fold.validation for fold in folds])
    assert (
        len(set(validation_rows))
        == len(validation_rows)
        == sum(count for count in counts if count > 1)
    )


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(2, 8), st.integers(0, 99))
def test_every_grouped_fold_trains_on_every_class(rare_counts, n_folds, seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(rare_counts) + 1), [300, *rare_counts])
    groups = np.where(y == 1, 0, rng.integers(100, size=len(y)))
    dataset = make_dataset(np.zeros((len(y), 1)), y, y.max() + 1, groups=groups)
    for fold in create_cross_validation_split(dataset, n_folds, rng).folds:
        assert set(y[fold.train]) == set(y)
        assert set(groups[fold.train]).isdisjoint(groups[fold.validation])


@given(class_counts, st.integers(2, 20), rngs)
def test_train_and_validation_groups_are_disjoint(counts, n_groups, rng):
    groups = np.arange(sum(counts)) % n_groups
    dataset = make_labeled_dataset(counts, rng, groups)
    for fold in (
        *create_cross_validation_split(dataset, 4, rng).folds,
        *create_holdout_split(dataset, rng).folds,
    ):
        assert len(fold.train) > 0 < len(fold.validation)
        assert not set(groups[fold.train]) & set(groups[fold.validation])


@given(rngs)
def test_dominant_group_is_not_holdout(rng):
    groups = np.concatenate([np.zeros(800, dtype=int), 1 + np.arange(200) // 10])
    for n_groups in (6, 21):
        dataset = make_labeled_dataset([500, 500], rng, groups.clip(max=n_groups - 1))
        assert len(create_holdout_split(dataset, rng).folds[0].validation) <= 200


@given(class_counts, rngs)
def test_stratified_order_has_stratified_prefixes(counts, rng):
    target = make_labeled_dataset(counts, rng).target
    order = compute_stratified_order(target, rng)
    assert sorted(order) == list(range(len(target)))
    for size in range(len(counts), len(target)):
        prefix_counts = np.bincount(target.values[order[:size]], minlength=len(counts))
        assert prefix_counts.min() >= 1
        assert np.abs(prefix_counts - np.multiply(counts, size / len(target))).max() <= 2 * len(
            counts
        )


def test_subsample_keeps_all_rare_class_rows_and_reweights_them():
    rng = np.random.default_rng(0)
    target = make_labeled_dataset([50_000, 7], rng).target
    rows, subsample = subsample_rows(target, 1_000, rng)
    common_count, rare_count = np.bincount(target.values[rows])
    assert 900 < common_count < 1_100
    assert rare_count == 7
    assert np.average(subsample.values, weights=subsample.weights) == pytest.approx(
        7 / 50_007, rel=0.1
    )
