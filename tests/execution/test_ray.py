"""Fits on a loopback Ray cluster: a head node without CPUs, and two nodes with one CPU each."""

import os
import signal
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

from foretaste import FitError, SettingError
from foretaste.execution.ray import RayExecutor
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs
from foretaste.fitting.pipeline import fit_model
from foretaste.learners.linear import LinearLearner
from foretaste.utils.budget import WallClock
from foretaste.warmstart import MetaBase
from foretaste.warmstart.portfolio import Portfolio
from tests.execution.helpers import EndlessLearner, make_fold_planner, make_trial
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor
from tests.helpers.out_of_core import make_lightgbm_estimator, make_wave_table, write_file_dataset
from tests.helpers.processes import create_ray_environment

NODE_OPTIONS = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}


@pytest.fixture(scope="module")
def cluster():
    with create_ray_environment() as environment, pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in (environment | {"PYTHONPATH": os.pathsep.join(sys.path)}).items():
            monkeypatch.setenv(name, value)
        cluster = Cluster(
            True, head_node_args={**NODE_OPTIONS, "num_cpus": 0, "include_dashboard": False}
        )
        for _ in range(2):
            cluster.add_node(**NODE_OPTIONS, num_cpus=1)
        ray.init(cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


def test_unknown_executor_is_rejected(table):
    with pytest.raises(SettingError, match="Did you mean 'ray'"):
        make_regressor(executor="rey").fit(table.X, table.value)


def test_predictions_match_local_executor(cluster):
    table = make_base_table(600)
    local, remote = (
        make_classifier(max_trials=4, executor=executor, n_jobs=2).fit(table.X, table.tercile)
        for executor in ("local", "ray")
    )
    assert remote.leaderboard_.status.eq("finished").all()
    np.testing.assert_allclose(remote.predict_proba(table.X), local.predict_proba(table.X))


def test_worker_traceback_is_logged(cluster, table, caplog):
    class FailingLearner(LinearLearner):  # local, so that Ray pickles it by value
        def train(self, context):
            raise RuntimeError("no license")

    config = FitConfig.from_params(make_regressor(executor="ray").get_params(), True)
    config = replace(config, learners={"linear": FailingLearner()})
    inputs, portfolio = FitInputs(table.X, table.value), Portfolio(MetaBase.bundled())
    with pytest.raises(FitError, match="no license"):
        fit_model(inputs, config, portfolio, WallClock(), lambda record: None)
    assert ", in train" in caplog.text


def test_metabase_builds_on_cluster(cluster, run_cli, tmp_path):
    (tmp_path / "datasets").mkdir()
    for seed in range(3):
        make_wave_table(200, seed).write_csv(tmp_path / "datasets" / f"{seed}.csv")
    assert run_cli("metabase build datasets --learner linear --executor ray").exit_code == 0
    assert sorted(MetaBase.load(tmp_path / "my.metabase").tasks) == ["0", "1", "2"]


def test_out_of_core_trial_trains_on_both_nodes(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("foretaste.fitting.planning._MAX_STREAMING_SECONDS", 5.0)
    model = make_lightgbm_estimator(executor="ray", n_jobs=-1).fit(
        write_file_dataset(make_wave_table(), tmp_path), "y"
    )
    streamed, sampled = model.leaderboard_.itertuples()
    assert (streamed.stage, streamed.error) == ("stream", None)
    assert streamed.rows > 2 * sampled.rows
    assert streamed.score < sampled.score
    predictors = [
        member.predictor for group in model.model_.member_groups for member in group.members
    ]
    [distributed] = [
        predictor for predictor in predictors if b"[num_machines: 2]" in predictor.model
    ]
    # For the squared error, the root's weight is the number of bagged rows, each counted once.
    root = distributed.booster.dump_model(1)["tree_info"][0]["tree_structure"]
    n_bagged_rows = streamed.rows * streamed.params["bagging_fraction"]
    assert root["internal_weight"] == pytest.approx(n_bagged_rows, rel=0.015)
    test_table = make_wave_table(5_000, seed=1)
    residuals = model.predict(test_table) - test_table["y"].to_numpy()
    assert np.std(residuals) == pytest.approx(streamed.score, rel=0.1)


def test_cancellation_stops_trials_on_both_nodes(cluster):
    planner, clock = make_fold_planner(), WallClock()
    learners, cancellation = {"endless": EndlessLearner()}, threading.Event()
    with closing(RayExecutor(planner, learners, clock, max_cores=2)) as executor:
        assert (executor.n_cores, executor.max_threads) == (2, 1)
        futures = [executor.submit(make_trial("endless"), cancellation.is_set) for _ in range(2)]
        assert executor.count_free_cores() == 0
        time.sleep(2)
        cancellation.set()
        assert [executor.wait([future]).result().status for future in futures] == ["stopped"] * 2


def test_trial_is_retried_after_node_failure(cluster):
    table, node = make_base_table(600), next(iter(cluster.worker_nodes))
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)

    def kill_node_after_first_trial(record):
        if record.trial == 1:
            for process in (*raylet.children(recursive=True), raylet):
                os.kill(process.pid, signal.SIGKILL)

    def run_fit(executor, on_trial):
        params = make_regressor(max_trials=4, executor=executor, n_jobs=2).get_params()
        arguments = FitConfig.from_params(params, True), Portfolio(MetaBase.bundled())
        return fit_model(FitInputs(table.X, table.value), *arguments, WallClock(), on_trial)[1]

    local, remote = run_fit("local", lambda _: None), run_fit("ray", kill_node_after_first_trial)
    assert [record.status for record in remote.trials] == ["finished"] * 4
    expected_scores = [record.score for record in local.trials]
    assert [record.score for record in remote.trials] == pytest.approx(expected_scores)
