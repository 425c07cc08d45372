"""Prediction through LightGBM's C API, compared with its Python package."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from scipy import sparse

from foretaste.exceptions import ModelFileError
from foretaste.inference.predictors import lightgbm_c_api
from foretaste.inference.predictors.lightgbm import LightGBMPredictor
from foretaste.inference.predictors.lightgbm_c_api import load_native_booster
from foretaste.utils.arrays import to_booster_input

PREDICT_FROM_STDIN = """
import sys
import numpy as np
from foretaste.inference.predictors.lightgbm import LightGBMPredictor
LightGBMPredictor(sys.stdin.buffer.read(), np.zeros(1)).predict_raw(np.zeros((1, 4)))
print(*sys.modules)
"""
CONVERTERS = {
    "row_major": np.ascontiguousarray,
    "column_major": np.asfortranarray,
    "strided": lambda X: X[::3],
    "single_row": lambda X: X[:1],
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=(300, 4)), 0)
    X[:, 3] = rng.integers(5, size=300)
    X[::7, 0] = np.nan
    return X


@pytest.fixture(scope="module", params=[("l2", 1), ("multiclass", 3)], ids=str)
def booster(X, request):
    objective, n_outputs = request.param
    y = (X[:, 0] > 0.5).astype(int) + (X[:, 3] == 2)
    params = {"objective": objective, "num_class": n_outputs, "num_threads": 1, "verbosity": -1}
    return lightgbm.train(params, lightgbm.Dataset(X, y, categorical_feature=[3]), 10)


@pytest.fixture
def predictor(booster):
    return LightGBMPredictor(booster.model_to_string().encode(), np.zeros(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", CONVERTERS)
def test_predictions_equal_python_package(X, booster, predictor, layout, dtype):
    X = CONVERTERS[layout](X.astype(dtype))
    expected = booster.predict(to_booster_input(X), raw_score=True, num_threads=1)
    actual = load_native_booster(predictor.model).predict_raw(X)
    np.testing.assert_array_equal(actual, expected.reshape(X.shape[0], -1))


def test_prediction_does_not_import_python_package(predictor):
    command = [sys.executable, "-c", PREDICT_FROM_STDIN]
    modules = subprocess.check_output(command, input=predictor.model).decode().split()
    assert not {"lightgbm", "sklearn", "pandas"} & set(modules)


def test_predictor_is_picklable_after_predicting(X, predictor):
    expected = predictor.predict_raw(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict_raw(X), expected)


def test_unbundled_library_falls_back_to_python_package(X, predictor, monkeypatch):
    expected = load_native_booster(predictor.model).predict_raw(X)
    monkeypatch.setattr(lightgbm_c_api, "_load_library", lambda: None)
    np.testing.assert_array_equal(predictor.predict_raw(X), expected)


def test_invalid_model_raises():
    with pytest.raises(ModelFileError, match="LightGBM member is invalid"):
        load_native_booster(b"not a model")


def test_mismatched_feature_count_raises(X, predictor):
    with pytest.raises(ModelFileError, match="number of features"):
        predictor.predict_raw(X[:, :3])
