"""The methods that sample rows by class."""

import numpy as np
import pytest
from scipy import sparse

from foretaste import DataError
from foretaste.subsets import Auto, find_subset


def test_auto_keeps_all_classes_and_informative_columns():
    X = np.random.default_rng(0).normal(size=(12_000, 120)).astype(np.float32)
    y = (X[:, :5].sum(axis=1) > 0).astype(int)
    y[17] = 2
    subset = find_subset(X, y)
    assert (len(subset.rows), set(y[subset.rows])) == (1_800, {0, 1, 2})
    assert set(range(5)) <= set(subset.columns)
    assert len(subset.columns) < 80
    assert len(find_subset(X, y, method=Auto(seconds=1)).rows) == 1_000


def test_large_sparse_matrix_is_sampled_without_densifying():
    X, y = sparse.eye_array(30_000, format="csr"), np.arange(30_000) % 2
    assert len(find_subset(X, y, method="stratified").rows) == 3_000
    with pytest.raises(DataError, match="900,000,000 elements"):
        find_subset(X, y, method="gen-dst")
