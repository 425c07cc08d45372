"""The measures, compared with reference implementations."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from foretaste.subsets import Entropy, dataset_entropy, find_subset
from foretaste.subsets.measures import MEASURES
from tests.subsets.helpers import FLIGHTS, compute_reference_entropy


def compute_reference_correlation(table):
    pairs = combinations(table.T, 2)
    return np.mean([np.corrcoef(a, b)[0, 1] if np.ptp(a) and np.ptp(b) else 0 for a, b in pairs])


REFERENCE_MEASURES = {
    "entropy": compute_reference_entropy,
    "p-norm": lambda table: np.sqrt(np.mean(table**2)),
    "mean-correlation": compute_reference_correlation,
    "variation": lambda table: np.mean(
        [column.std() / (column.mean() if column.mean() > 0 else 1) for column in table.T]
    ),
}


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (range(10), range(5), 1.39483),
        ([0, 1, 2, 5, 7], [0, 3, 4], 1.42128),
        ([3, 4, 6, 8, 9], [1, 2, 4], 0.88794),
    ],
    ids=["dataset", "representative subset", "unrepresentative subset"],
)
def test_entropy_matches_paper_example(rows, columns, expected):
    assert dataset_entropy(FLIGHTS[np.ix_(rows, columns)]) == pytest.approx(expected, abs=1e-5)


@given(arrays(float, (4, 3, 6), elements=st.sampled_from([-2.0, -0.0, 0.0, 0.5, 1.0, 7.0])))
@pytest.mark.parametrize("name", MEASURES)
def test_batched_measure_matches_reference(name, matrices):
    measure = MEASURES[name]
    expected = [REFERENCE_MEASURES[name](table.T) for table in matrices]
    np.testing.assert_allclose(measure(measure.prepare(matrices)), expected, atol=1e-9)


def test_entropy_counts_exact_and_missing_values():
    table = pd.DataFrame(
        {
            "identifier": 2**60 + np.arange(4),
            "close": [1.0, 1 + 1e-12, np.nan, -np.float64("nan")],
            "text": ["a", None, "a", None],
            "day": pd.to_datetime(["2024-01-01"] * 4),
        }
    )
    expected = (2 + 1.5 + 1 + 0) / 4
    assert dataset_entropy(table) == dataset_entropy(pl.DataFrame(table)) == expected
    assert dataset_entropy(sparse.csr_array(np.eye(2))) == 1


def test_binning_lowers_entropy_loss_on_continuous_data():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4_000, 3)), rng.normal(size=4_000)
    exact_subset, binned_subset = (
        find_subset(X, y, 250, 3, "stratified", measure) for measure in ("entropy", Entropy(4))
    )
    assert exact_subset.loss == pytest.approx(4)
    assert binned_subset.loss < 0.03
