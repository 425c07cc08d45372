"""The contract of `find_subset`, for every method and measure."""

import numpy as np
import pytest

from foretaste import SettingError
from foretaste.subsets import METHODS, SIZE_GRID, GenDST, MonteCarlo, find_subset
from foretaste.subsets.measures import MEASURES
from tests.helpers.datasets import make_base_table
from tests.subsets.helpers import FLIGHTS, compute_reference_loss


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_rows", "n_columns"), [(20, 2), (1, 1), (118, 4), (120, 5)])
def test_method_returns_requested_shape_and_correct_loss(method, n_rows, n_columns):
    table = np.random.default_rng(0).integers(0, [2, 3, 5, 9, 40, 3], (120, 6))
    subset, repeated_subset = (
        find_subset(table[:, :5], table[:, 5], n_rows, n_columns, method) for _ in range(2)
    )
    assert (len(set(subset.rows)), len(set(subset.columns))) == (n_rows, n_columns)
    assert subset.loss == pytest.approx(compute_reference_loss(table, subset.rows, subset.columns))
    np.testing.assert_equal(subset, repeated_subset)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("measure", MEASURES)
def test_loss_is_finite_with_missing_constant_and_infinite_values(method, measure):
    X, value = make_base_table(60)
    X = X.assign(
        a=X.a.where(X.b > 0), empty=np.nan, constant=0.1, infinite=np.where(X.c > 1, np.inf, 0)
    )
    assert np.isfinite(find_subset(X, value, method=method, measure=measure).loss)


@pytest.mark.parametrize("method", ["auto", "ig-random", "ig-k-means"])
def test_supervised_method_selects_informative_columns(method):
    X = np.random.default_rng(0).normal(size=(1_500, 30))
    assert find_subset(X, X[:, 7] + X[:, 21] > 0, 50, 2, method).columns.tolist() == [7, 21]


def test_default_size_and_size_grid_resolve_to_expected_shapes():
    X, y = np.random.default_rng(0).normal(size=(400, 19)), np.arange(400) % 2
    subsets = [find_subset(X, y, size, size, MonteCarlo(1)) for size in (None, *SIZE_GRID)]
    sizes = [(len(subset.rows), len(subset.columns)) for subset in subsets]
    assert sizes[:4] == [(20, 4), (20, 3), (6, 2), (20, 1)]
    assert sizes[-1] == (380, 18)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_rows": 11}, "n_rows=11 is out of range: X has 10"),
        ({"n_columns": 0}, "n_columns=0 is out of range"),
        ({"n_rows": 1.5}, r"a fraction in \(0, 1\]"),
        ({"method": "gendst"}, "Did you mean 'gen-dst'"),
        ({"method": GenDST}, "Unknown subset method"),
        ({"measure": "entrpy"}, "Did you mean 'entropy'"),
        ({"measure": lambda table: table.mean(axis=0)}, "one finite number"),
    ],
)
def test_invalid_option_raises_setting_error(options, message):
    with pytest.raises(SettingError, match=message):
        find_subset(FLIGHTS[:, :4], FLIGHTS[:, 4], **options)
