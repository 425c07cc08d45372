"""Validation of the `device` parameter, and training on a GPU."""

import shutil
import sys

import numpy as np
import pytest
import xgboost

from foretaste import MissingExtraError, SettingError
from foretaste.learners import registry
from foretaste.learners.registry import DEFAULT_LEARNERS, LEARNERS, resolve_learners
from tests.helpers.datasets import make_base_table, make_classifier

HAS_GPU = shutil.which("nvidia-smi") is not None and xgboost.build_info()["USE_CUDA"]
requires_gpu = pytest.mark.skipif(not HAS_GPU, reason="requires a GPU and the gpu extra")
requires_no_gpu = pytest.mark.skipif(
    shutil.which("nvidia-smi") is not None, reason="requires a machine without a GPU"
)


@pytest.fixture
def mock_cuda_build(monkeypatch):
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": True, "CUDA_VERSION": [13, 0]})


@pytest.mark.parametrize(
    ("names", "expected_names"),
    [(None, [*DEFAULT_LEARNERS, "xgboost"]), (["xgboost", "linear"], ["xgboost", "linear"])],
)
def test_cuda_selects_xgboost_on_gpu(monkeypatch, names, expected_names):
    monkeypatch.setattr(registry, "check_cuda_support", lambda: None)
    learners = resolve_learners(names, "cuda")
    assert list(learners) == expected_names
    assert learners["xgboost"].device == "cuda"
    assert LEARNERS["xgboost"].device == "cpu"


def test_missing_xgboost_suggests_gpu_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(MissingExtraError, match=r'pip install "foretaste\[gpu\]"'):
        resolve_learners(None, "cuda")


def test_cpu_only_build_suggests_reinstallation(monkeypatch):
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": False})
    with pytest.raises(SettingError, match=r"pip uninstall xgboost-cpu .*foretaste\[gpu\]"):
        resolve_learners(None, "cuda")


@requires_no_gpu
@pytest.mark.usefixtures("mock_cuda_build")
def test_missing_gpu_raises_before_reading_data():
    with pytest.raises(SettingError, match=r"XGBoost found none.*CUDA 13"):
        make_classifier(device="cuda").fit("no/such/file.csv", "y")


@pytest.mark.usefixtures("mock_cuda_build")
def test_cuda_error_raises_setting_error(monkeypatch):
    def raise_cuda_error(*args):
        raise xgboost.core.XGBoostError("cudaErrorMemoryAllocation\nStack trace:")

    monkeypatch.setattr(xgboost, "train", raise_cuda_error)
    with pytest.raises(SettingError, match=r"cudaErrorMemoryAllocation\. Check the GPU"):
        resolve_learners(None, "cuda")


@requires_no_gpu
@pytest.mark.parametrize(
    "command", ["fit absent.csv --target y", "metabase train liltab . --out e"]
)
def test_missing_gpu_fails_command_and_suggests_cpu(run_cli, command):
    result = run_cli(f"{command} --device cuda")
    assert result.exit_code == 1
    assert "'cpu'" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cude"}, "Did you mean 'cuda'"),
        ({"device": "cuda", "learners": ["lightgbm"]}, "Add 'xgboost' to learners"),
        ({"device": "cuda", "executor": "ray"}, "trains on its CPUs"),
    ],
)
def test_invalid_device_options_raise(table, options, message):
    with pytest.raises(SettingError, match=message):
        make_classifier(**options).fit(table.X, table.label)


@requires_gpu
def test_gpu_score_is_close_to_cpu_score(table):
    test_table = make_base_table(seed=1)
    scores = {}
    for device in ("cpu", "cuda"):
        model = make_classifier(device=device, learners=["xgboost"]).fit(table.X, table.tercile)
        scores[device] = model.score(test_table.X, test_table.tercile)
    assert scores["cuda"] > scores["cpu"] - 0.03


@requires_gpu
def test_gpu_fit_does_not_depend_on_thread_count(table):
    serial_proba, concurrent_proba = (
        make_classifier(device="cuda", learners=["xgboost"], max_trials=4, n_jobs=n_jobs)
        .fit(table.X, table.tercile)
        .predict_proba(table.X)
        for n_jobs in (1, 4)
    )
    np.testing.assert_array_equal(serial_proba, concurrent_proba)
