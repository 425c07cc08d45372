"""The predictors' imports, and the constants that they store in model files."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from foretaste.inference.predictors.kernel import KernelPredictor
from foretaste.inference.predictors.neighbors import NeighborsPredictor
from foretaste.objectives import Task

IMPORT_ALL_PREDICTORS = """
import importlib, pkgutil, sys
from foretaste.inference import predictors
for module in pkgutil.iter_modules(predictors.__path__, f"{predictors.__name__}."):
    importlib.import_module(module.name)
print(*sys.modules)
"""


def test_importing_predictors_imports_no_booster_or_training_code():
    modules = subprocess.check_output([sys.executable, "-c", IMPORT_ALL_PREDICTORS], text=True)
    forbidden_modules = {
        "lightgbm",
        "xgboost",
        "catboost",
        "sklearn",
        "pandas",
        "foretaste.learners",
    }
    assert not forbidden_modules & set(modules.split())


def test_kernel_predictor_uses_stored_constants():
    predictor = KernelPredictor(
        inverse_length_scales=np.ones(1),
        landmarks=np.zeros((1, 1)),
        kernel="laplace",
        coefficients=np.ones((1, 1)),
        offset=np.zeros(1),
        distance_epsilon=9,
        max_distance=6,
    )
    raw_predictions = predictor.predict_raw(np.array([[0.0], [4.0], [100.0]]))
    np.testing.assert_allclose(raw_predictions[:, 0], np.exp([-3, -5, -6]))


@pytest.mark.parametrize(
    "overrides",
    [
        {"max_neighbors": 2},
        {"distance_decimals": 0},
        {"max_tie_breaker": 1},
        {"radius_epsilon": 1},
        {"distance_epsilon": 1},
        {"pseudocount": 2},
    ],
    ids=str,
)
def test_neighbors_predictor_uses_stored_constants(overrides):
    X_train, X = np.random.default_rng(0).normal(size=(2, 20, 2))
    y_train = (X_train[:, :1] > 0).astype(float)
    predictor = NeighborsPredictor(
        Task("log_loss", 2), X_train, y_train, np.ones(20), n_neighbors=5, power=2
    )
    assert not np.allclose(replace(predictor, **overrides).predict_raw(X), predictor.predict_raw(X))
