"""foretaste restores the process-wide settings of other libraries."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import lightgbm
import numpy as np
import pytest
import xgboost
from lightgbm.libpath import _LIB
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import foretaste
from foretaste.preprocessing.feature_selection import rank_features
from foretaste.utils.threads import limit_threads
from tests.helpers.datasets import make_base_table, make_dataset, make_regressor

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="LightGBM exports no thread count")


def get_settings():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    return _LIB.OMP_NUM_THREADS(), pools, xgboost.get_config()


def set_lightgbm_thread_count(count):
    lightgbm.Dataset(np.eye(8), params={"num_threads": count, "verbosity": -1}).construct()


@pytest.fixture
def expected_settings():
    """Set thread counts as a user would, to values that foretaste does not choose."""
    set_lightgbm_thread_count(7)
    with threadpool_limits(3), xgboost.config_context(verbosity=1):
        OpenBLASController.clear_controlling_thread()  # as if set by OPENBLAS_NUM_THREADS
        assert _LIB.OMP_NUM_THREADS() == 7
        yield get_settings()
    set_lightgbm_thread_count(0)


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "catboost"])
def test_estimator_methods_preserve_settings(expected_settings, learner, tmp_path):
    X, y = make_base_table(120)
    model = make_regressor(learners=[learner], max_trials=1, split="holdout", n_jobs=2).fit(X, y)
    assert get_settings() == expected_settings
    model.save(tmp_path / "model")
    model = foretaste.load(tmp_path / "model")
    for method in (model.predict, model.explain):
        for rows in (X[:1], X):
            method(rows)
            assert get_settings() == expected_settings


def test_rank_features_preserves_settings(expected_settings):
    X = np.random.default_rng(0).normal(size=(100, 3))
    rank_features(make_dataset(X, X[:, 0]), seed=0, n_threads=1)
    assert get_settings() == expected_settings


def test_overlapping_calls_restore_settings_on_last_exit(expected_settings):
    first, second = ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as other_thread:
        first.enter_context(limit_threads(1))
        other_thread.submit(second.enter_context, limit_threads(1)).result()
        first.close()
        blas_pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        other_thread.submit(second.close).result()
    assert {pool["num_threads"] for pool in blas_pools} == {1}
    assert get_settings() == expected_settings


def test_limit_applies_to_libraries_imported_after_first_use():
    script = """
from threadpoolctl import threadpool_info
from foretaste.utils.threads import limit_threads
with limit_threads(1):
    pass
import lightgbm
with limit_threads(5):
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "{5}"
