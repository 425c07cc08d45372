"""The pool's allocation of cores, and its handling of lost workers."""

import queue
from contextlib import closing
from dataclasses import dataclass, field, replace

import pytest

from foretaste.execution.executors import PoolExecutor, WorkerLostError
from foretaste.execution.trial import TrialResult
from tests.execution.helpers import make_trial
from tests.helpers.processes import wait_until
from tests.search.helpers import ManualClock


@dataclass
class ControlledWorker:
    """Each trial waits for an item of `outcomes`: a status to return, or an exception to raise."""

    outcomes: queue.Queue
    node_id: str = "a"
    started_trials: list = field(default_factory=list)

    def connect(self):
        return self.node_id

    def run(self, trial, is_cancelled, count_idle_cores):
        self.started_trials.append(trial)
        if isinstance(outcome := self.outcomes.get(timeout=60), Exception):
            raise outcome
        return TrialResult(trial, outcome)

    def close(self):
        pass


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def worker():
    return ControlledWorker(queue.Queue())


@pytest.fixture
def executor(clock, worker):
    """A pool with one node of two cores."""
    with closing(PoolExecutor(clock)) as executor:
        for _ in range(2):
            executor.start_worker(lambda: worker, n_cores=1)
        executor.wait_for_cores(2)
        yield executor


def submit_trial(executor, n_threads=1, **fields):
    return executor.submit(replace(make_trial("linear", n_threads), **fields), lambda: False)


def test_queue_time_is_subtracted_from_trial_timeout(executor, worker, clock):
    first, second = submit_trial(executor), submit_trial(executor, 2, timeout_seconds=10)
    wait_until(lambda: worker.started_trials)
    assert (len(worker.started_trials), executor.count_free_cores()) == (1, 0)
    clock.advance_time(3)
    worker.outcomes.put("finished")
    assert executor.wait([first, second]) is first
    worker.outcomes.put("finished")
    assert executor.wait([second]).result().trial.timeout_seconds == 7
    assert executor.count_free_cores() == 2


def test_queued_trial_expires_without_running(executor, worker, clock):
    submit_trial(executor, 2)
    queued = submit_trial(executor, timeout_seconds=1)
    clock.advance_time(2)
    assert executor.wait([queued]).result().status == "unfinished"
    worker.outcomes.put("finished")
    assert len(wait_until(lambda: worker.started_trials)) == 1


def test_threads_of_one_trial_are_limited_to_one_node(executor, worker):
    executor.start_worker(lambda: replace(worker, node_id="b"), n_cores=1)
    executor.wait_for_cores(3)
    worker.outcomes.put("finished")
    assert executor.wait([submit_trial(executor, 3)]).result().trial.n_threads == 2


def test_lost_worker_is_replaced_and_trial_is_retried(executor, worker):
    for outcome in (WorkerLostError("killed"), "finished"):
        worker.outcomes.put(outcome)
    assert executor.wait([submit_trial(executor)]).result().status == "finished"
    assert executor.wait_for_cores(2, timeout_seconds=60)
    assert len(worker.started_trials) == 2


def test_trial_fails_after_repeated_worker_crashes(executor, worker):
    for _ in range(4):
        worker.outcomes.put(WorkerLostError("segmentation fault"))
    result = executor.wait([submit_trial(executor)]).result()
    assert (result.status, result.error) == ("failed", "WorkerLostError: segmentation fault")


def test_trial_is_retried_if_replacement_worker_cannot_be_created(clock, worker):
    with closing(PoolExecutor(clock)) as executor:
        for _ in range(2):
            executor.start_worker([worker].pop, n_cores=1)  # a second call raises IndexError
        executor.wait_for_cores(2)
        for outcome in (WorkerLostError("killed"), "finished"):
            worker.outcomes.put(outcome)
        assert executor.wait([submit_trial(executor)]).result().status == "finished"
        assert executor.n_cores == 1


def test_idle_workers_of_lost_node_do_not_exhaust_retries(executor, worker):
    class DeadNodeWorker(ControlledWorker):
        is_dead = False

        def connect(self):
            if DeadNodeWorker.is_dead:
                raise WorkerLostError("node died")
            return "b"

        def run(self, *arguments):
            DeadNodeWorker.is_dead = True
            raise WorkerLostError("node died")

    for _ in range(8):
        executor.start_worker(lambda: DeadNodeWorker(None), n_cores=1)
    executor.wait_for_cores(10)
    worker.outcomes.put("finished")
    assert executor.wait([submit_trial(executor)]).result().status == "finished"
