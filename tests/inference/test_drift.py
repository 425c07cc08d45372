"""A batch that differs strongly from the training data is still predicted, with a warning."""

import warnings

import numpy as np
import pytest

from foretaste import ForetasteWarning
from tests.helpers.datasets import make_base_table, make_regressor


@pytest.fixture(scope="module")
def model():
    return make_regressor().fit(*make_base_table())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": "east"}, "'city' has a rare or unseen category in 100% of the rows"),
        ({"a": np.nan}, r"'a' is missing in 100% of the rows \(0% at fit\)"),
        ({"a": lambda X: 100 * X.a}, r"'a' is far outside its range at fit in 9\d%"),
    ],
)
def test_warning_names_column_and_rate(model, change, message):
    X = make_base_table(1_000, seed=1).X.assign(**change)
    with pytest.warns(ForetasteWarning, match=message):
        predictions = model.predict(X)
    assert predictions[0] == pytest.approx(model.predict(X[:1])[0], rel=1e-9)


@pytest.mark.parametrize("row_count", [1, 20, 1_000])
def test_batch_from_same_distribution_gives_no_warning(model, row_count):
    with warnings.catch_warnings(action="error"):
        assert len(model.predict(make_base_table(row_count, seed=1).X)) == row_count
