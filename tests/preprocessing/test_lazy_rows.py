"""Training on rows that are scaled one batch at a time."""

import numpy as np
import pytest

from foretaste.data.dataset import DataShape
from foretaste.learners.base import FitContext
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import get_default_params
from foretaste.preprocessing import lazy_rows
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.pipeline import build_fold_data
from tests.helpers.datasets import make_dataset


@pytest.mark.parametrize("learner_name", ["mlp", "kernel", "linear", "neighbours"])
def test_lazy_rows_give_same_predictions_as_materialized_rows(learner_name, monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 4))
    dataset, learner = make_dataset(X, np.abs(X[:, 0]) + X[:, 1]), LEARNERS[learner_name]
    train, validation = dataset.take(slice(800)), dataset.take(slice(800, None))

    def train_first_checkpoint():
        fold_data = build_fold_data(PreprocessingConfig("bins"), train, validation, None, seed=0)
        params = get_default_params(learner.search_space)
        params |= learner.get_fidelity_levels(params, DataShape(*fold_data.X.shape, 1), 1)[0].params
        checkpoint = next(learner.train(FitContext(fold_data, params, 0)))
        return fold_data.X, checkpoint.raw_predictions

    _, expected = train_first_checkpoint()
    monkeypatch.setattr(lazy_rows, "_MIN_ELEMENT_LIMIT", 0)
    X_scaled, raw_predictions = train_first_checkpoint()
    assert isinstance(X_scaled, lazy_rows.LazyRows)
    np.testing.assert_allclose(raw_predictions, expected, atol=1e-3)
