"""Trials on threads and in worker processes: equal results, cancellation, and no orphans."""

import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from foretaste.execution.local import create_local_executor
from foretaste.execution.runner import TrialRunner
from foretaste.fitting import pipeline
from foretaste.utils.budget import WallClock
from tests.execution.helpers import EndlessLearner, make_fold_planner, make_trial
from tests.helpers.datasets import make_base_table, make_classifier
from tests.helpers.processes import filter_running_processes, wait_until


def wait_for_processes(executor, n_processes):
    [node] = executor._nodes.values()
    wait_until(lambda: len(node.idle_slots) == node.n_cores + n_processes)
    return executor


def start_endless_trials(pid_directory, is_cancelled):
    """Run one trial on a thread and one in a process. Return the executor and their futures."""
    clock = WallClock()
    runner = TrialRunner(make_fold_planner(), {"endless": EndlessLearner()}, clock)
    executor = wait_for_processes(create_local_executor(runner, clock, 2, n_processes=1), 1)
    trial = make_trial("endless", pid_path=str(pid_directory))
    return executor, [executor.submit(trial, is_cancelled) for _ in range(2)]


def wait_for_worker_process(pid_directory, parent):
    wait_until(lambda: len(list(pid_directory.iterdir())) == 2)
    [pid] = {int(path.name) for path in pid_directory.iterdir()} - {parent.pid}
    return psutil.Process(pid)


@pytest.mark.parametrize(("n_rows", "split"), [(500, "cv"), (12_000, "holdout")])
def test_model_is_identical_on_every_local_executor(monkeypatch, n_rows, split):
    table = make_base_table(n_rows)

    def fit_and_predict(n_cores, n_processes):
        def create_executor(config, plan):
            runner = TrialRunner(plan.fold_planner, config.learners, plan.budget.clock)
            executor = create_local_executor(runner, plan.budget.clock, n_cores, n_processes)
            return wait_for_processes(executor, n_processes) if n_processes else executor

        monkeypatch.setattr(pipeline, "create_executor", create_executor)
        model = make_classifier(max_trials=5, split=split).fit(table.X, table.label)
        return model.predict_proba(table.X)

    expected = fit_and_predict(1, 0)
    np.testing.assert_array_equal(fit_and_predict(3, 0), expected)
    np.testing.assert_array_equal(fit_and_predict(2, 2), expected)


def test_cancelled_trials_keep_their_checkpoints_and_close_terminates_process(tmp_path):
    cancellation = threading.Event()
    executor, futures = start_endless_trials(tmp_path, cancellation.is_set)
    with closing(executor):
        process = wait_for_worker_process(tmp_path, psutil.Process())
        table_directory = Path(process.cmdline()[-1])
        cancellation.set()
        results = [executor.wait([future]).result() for future in futures]
    assert [(result.status, len(result.fold_models)) for result in results] == [("stopped", 1)] * 2
    assert not filter_running_processes([process])
    assert not table_directory.exists()


def test_killed_process_is_replaced_and_other_trial_continues(tmp_path):
    cancellation = threading.Event()
    executor, futures = start_endless_trials(tmp_path, cancellation.is_set)
    with closing(executor):
        wait_for_worker_process(tmp_path, psutil.Process()).kill()
        wait_until(lambda: len(executor._slots) == 4)  # its replacement
        assert not any(future.done() for future in futures)
        cancellation.set()
        assert executor.wait(futures[:1]).result().status == "stopped"
        assert executor.wait(futures[1:]).result().error is None


def test_worker_exits_and_removes_table_after_parent_is_killed(request, tmp_path):
    script = (
        "import sys, time\n"
        "from tests.execution.test_local import start_endless_trials\n"
        "executor = start_endless_trials(sys.argv[1], lambda: False)\n"
        "time.sleep(600)"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, cwd=request.config.rootpath) as parent:
        process = wait_for_worker_process(tmp_path, parent)
        table_directory = Path(process.cmdline()[-1])
        parent.kill()
    wait_until(lambda: not filter_running_processes([process]))
    assert not table_directory.exists()


@pytest.mark.parametrize(
    ("n_cores", "params", "expected_processes"),
    [
        (2, {"time_budget": 60}, 0),
        (4, {"time_budget": 2}, 0),
        (4, {"time_budget": 60}, 2),
        (4, {"time_budget": 60, "max_trials": 2}, 0),
    ],
)
def test_processes_start_only_for_long_fits_on_many_cores(
    monkeypatch, table, n_cores, params, expected_processes
):
    def report_plan(config, plan):
        raise InterruptedError(plan.n_processes)

    monkeypatch.setattr("foretaste.fitting.config.count_threads", lambda n_jobs: n_cores)
    monkeypatch.setattr(pipeline, "create_executor", report_plan)
    monkeypatch.setattr("foretaste.utils.memory.get_available_bytes", lambda: 16 * 10**9)
    with pytest.raises(InterruptedError, match=f"^{expected_processes}$"):
        make_classifier(**{"max_trials": None} | params).fit(table.X, table.label)
