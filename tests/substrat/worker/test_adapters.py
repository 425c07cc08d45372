"""Contract tests for every adapter. `make test` runs FLAML only, and `make test-tools` all."""

import pickle
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from sklearn.metrics import accuracy_score, r2_score

from foretaste import SubStratClassifier, SubStratRegressor, load
from foretaste.substrat.environments import TOOL_REQUIREMENTS
from tests.helpers.datasets import make_base_table
from tests.helpers.processes import filter_running_processes, is_loopback

# FLAML's stages end by `max_iter` and early stopping, so its results do not depend on its budget.
TIME_BUDGETS = {"flaml": 600, "autogluon": 30, "tpot": 45, "h2o": 50, "auto-sklearn": 70}
TOOL_OPTIONS = {
    "flaml": {"max_iter": 6, "estimator_list": ["lgbm", "xgboost"]},
    "tpot": {"search_space": "linear-light"},
}
LABELS = np.array(["low", "mid", "high"], dtype=object)


class MonitoredFit(NamedTuple):
    model: object
    processes: set
    addresses: set


def make_table_with_missing_values(n_rows, seed):
    X, value = table = make_base_table(n_rows, seed)
    X = X.assign(b=X.b.where(X.c > -1)).rename(columns={"a": 'a: {"odd", name}'})
    return X, value * 100 + 1_000, LABELS[table.tercile]


def fit_and_monitor(model, X, y):
    processes, addresses = set(), set()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(model.fit, X, y)
        while wait([future], 0.1).not_done:
            for child in filter_running_processes(psutil.Process().children(recursive=True)):
                processes.add(child)
                try:
                    addresses |= {
                        address.ip
                        for connection in child.net_connections()
                        for address in (connection.laddr, connection.raddr)
                        if address
                    }
                except psutil.Error:
                    continue
    return MonitoredFit(future.result(), processes, addresses)


@pytest.fixture(scope="module", params=TOOL_REQUIREMENTS)
def estimator_params(request):
    tool, directory = request.param, request.config.getoption("--tools")
    if directory is None and tool != "flaml":
        pytest.skip("run by `make test-tools`")
    python = directory and Path(directory) / tool
    options = {"tool_options": TOOL_OPTIONS.get(tool), "python": python, "n_jobs": 1}
    return {"tool": tool, "time_budget": TIME_BUDGETS[tool], **options}


@pytest.fixture(scope="module")
def monitored_fit(estimator_params):
    X, _, labels = make_table_with_missing_values(3_200, seed=0)
    return fit_and_monitor(SubStratClassifier(**estimator_params), X, labels)


def test_fine_tuning_keeps_family_selected_on_subset(monitored_fit):
    stages = monitored_fit.model.stages_
    subset, search, first_step = stages[:3].itertuples()
    assert (subset.stage, search.stage, first_step.stage) == ("subset", "search", "fine-tune")
    assert subset.rows == search.rows < first_step.rows / 2
    assert first_step.status == "finished"
    assert "failed" not in set(stages.status)
    assert set(stages.family.dropna()) == {search.family}
    assert (
        stages.score[stages.kept].item()
        == stages.score.min()
        == monitored_fit.model.validation_score_
    )


def test_saved_classifier_predicts_new_rows(monitored_fit, tmp_path):
    X, _, labels = make_table_with_missing_values(400, seed=1)
    X.loc[0, "city"] = "east"
    monitored_fit.model.save(tmp_path / "m")
    probabilities = load(tmp_path / "m", trusted=True).predict_proba(X.iloc[:, ::-1])
    assert accuracy_score(labels, monitored_fit.model.classes_[probabilities.argmax(axis=1)]) > 0.72
    unpickled = pickle.loads(pickle.dumps(monitored_fit.model))
    np.testing.assert_allclose(unpickled.predict_proba(X[:1]), probabilities[:1], atol=1e-5)


def test_fit_uses_only_loopback_and_terminates_all_processes(monitored_fit):
    assert monitored_fit.processes
    assert not filter_running_processes(monitored_fit.processes)
    assert all(map(is_loopback, monitored_fit.addresses))


def test_paper_mode_fits_regressor(estimator_params):
    X, value, _ = make_table_with_missing_values(2_000, seed=0)
    subset = {"method": "gen-dst", "n_rows": 200, "n_columns": 4}
    model = SubStratRegressor(subset=subset, **estimator_params).fit(X, value)
    X, value, _ = make_table_with_missing_values(400, seed=1)
    assert r2_score(value, model.predict(X)) > 0.8
    assert list(model.stages_.status[:3]) == ["finished"] * 3
    assert "failed" not in set(model.stages_.status)
