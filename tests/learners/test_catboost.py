"""CatBoost's early stopping, with and without a deadline."""

import math

import numpy as np
import pytest

from foretaste.learners.base import FitContext
from foretaste.learners.catboost import CatBoostLearner, _StoppingCallback
from foretaste.learners.search_space import get_default_params
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.pipeline import build_fold_data
from tests.helpers.datasets import make_dataset

ROUNDS_PER_CHECKPOINT = 7  # at a learning rate of 0.05


def count_checkpoints(timeout_seconds, noise, n_estimators):
    X = np.random.default_rng(0).normal(size=(400, 3))
    dataset = make_dataset(X[:, :2], X[:, 0] + noise * X[:, 2])
    fold_data = build_fold_data(
        PreprocessingConfig(), dataset.take(slice(200)), dataset.take(slice(200, None)), None, 0
    )
    params = get_default_params(CatBoostLearner.search_space) | {
        "learning_rate": 0.05,
        "n_estimators": n_estimators,
    }
    return len(
        list(
            CatBoostLearner().train(
                FitContext(fold_data, params, seed=0, timeout_seconds=timeout_seconds)
            )
        )
    )


@pytest.fixture
def history_lengths(monkeypatch):
    """The number of validation losses that CatBoost copied for each call of the callback."""
    lengths, after_iteration = [], _StoppingCallback.after_iteration

    def record_length(self, info):
        lengths.append(len(info.metrics["validation"]["RMSE"]))
        return after_iteration(self, info)

    monkeypatch.setattr(_StoppingCallback, "after_iteration", record_length)
    return lengths


def test_no_callback_runs_without_deadline(history_lengths):
    assert count_checkpoints(math.inf, noise=0, n_estimators=35) == 140 / ROUNDS_PER_CHECKPOINT
    assert not history_lengths


def test_callback_gets_one_loss_per_period(history_lengths):
    count_checkpoints(1e6, noise=0, n_estimators=35)
    assert (len(history_lengths), max(history_lengths)) == (140, 5)


def test_early_stopping_is_similar_with_and_without_deadline():
    expected = count_checkpoints(math.inf, noise=1, n_estimators=1_000)
    assert expected < 40
    assert count_checkpoints(1e6, noise=1, n_estimators=1_000) == pytest.approx(expected, abs=5)


def test_expired_deadline_stops_after_first_round():
    assert count_checkpoints(0, noise=0, n_estimators=1_000) == 1
