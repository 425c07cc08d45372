"""Executors decide where and when a trial runs. They never affect its result."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.utils.budget import Clock, WallClock

type TrialFuture = Future[TrialResult]

POLL_SECONDS = 0.05  # between checks for cancellation, while waiting for another process
NO_WORKER_TIMEOUT_SECONDS = 300
_MAX_RETRIES = 3  # limited, because the trial itself may be crashing the workers


class Executor(Protocol):
    @property
    def n_cores(self) -> int: ...

    @property
    def max_threads(self) -> int:
        """The most cores that one trial can have: those of the largest node."""

    def count_free_cores(self) -> int:
        """Return the most cores with which one trial could start now."""

    def submit(self, trial: TrialSpec, is_cancelled: Callable[[], bool]) -> TrialFuture:
        """Queue `trial`. Once `is_cancelled()` is true, it stops as it would at its timeout."""

    def wait(self, pending: Sequence[TrialFuture]) -> TrialFuture:
        """Block until one of `pending` is done, and return it."""

    def close(self) -> None: ...


class SerialExecutor:
    """Runs a trial on the calling thread when it is waited for. A discarded one never runs."""

    n_cores = max_threads = 1

    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._calls: dict[TrialFuture, Callable[[], TrialResult]] = {}

    def count_free_cores(self) -> int:
        return int(not self._calls)

    def submit(self, trial: TrialSpec, is_cancelled: Callable[[], bool]) -> TrialFuture:
        future: TrialFuture = Future()
        self._calls[future] = partial(self._runner.run, trial, is_cancelled)
        future.add_done_callback(self._calls.pop)
        return future

    def wait(self, pending: Sequence[TrialFuture]) -> TrialFuture:
        pending[0].set_result(self._calls[pending[0]]())
        return pending[0]

    def close(self) -> None:
        pass


class WorkerLostError(Exception):
    """A worker's process died, or could not start."""


class Worker(Protocol):
    """Runs one trial at a time, in this process or another. Methods may raise `WorkerLostError`."""

    def connect(self) -> Hashable:
        """Block until the worker is ready, and return the ID of its node. Idempotent."""

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool],
        count_idle_cores: Callable[[], int],
    ) -> TrialResult: ...

    def close(self) -> None:
        """Release the worker's process, so that any blocked call raises `WorkerLostError`."""


def call_cancellable[Result](
    function: Callable[[], Result], is_cancelled: Callable[[], bool], cancel: Callable[[], object]
) -> Result:
    """Return `function()`, a blocking remote call. Call `cancel` while `is_cancelled()`."""
    with ThreadPoolExecutor(1) as thread_pool:
        future = thread_pool.submit(function)
        while not futures.wait([future], POLL_SECONDS).done:
            if is_cancelled():
                cancel()
    return future.result()


@dataclass(eq=False)
class _Slot:
    """A worker, and the thread that calls it."""

    create_worker: Callable[[], Worker]
    worker: Worker
    n_cores: int  # added to its node's capacity
    priority: int  # idle workers with a lower value are used first
    thread_pool: ThreadPoolExecutor = field(
        default_factory=lambda: ThreadPoolExecutor(1, "foretaste")
    )


@dataclass(eq=False)
class _Node:
    n_cores: int = 0
    n_free_cores: int = 0
    n_trials: int = 0
    idle_slots: list[_Slot] = field(default_factory=list)


@dataclass(eq=False)
class _Task:
    trial: TrialSpec
    is_cancelled: Callable[[], bool]
    submit_time: float
    future: TrialFuture = field(default_factory=Future)
    n_retries: int = 0


class PoolExecutor:
    """Runs concurrent trials on workers, in order of submission, as cores become free.

    A trial reserves `n_threads` cores of one node. If its worker is lost, it is queued again and
    the worker is replaced. Time in the queue counts against a timeout on the wall clock.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock if isinstance(clock, WallClock) else None
        self._lock = threading.Condition()
        self._nodes: dict[Hashable, _Node] = {}
        self._slots: list[_Slot] = []
        self._queue: deque[_Task] = deque()
        self._is_waiting = self._is_closed = False
        self._outage_clock = WallClock()  # since a worker was last available

    @property
    def n_cores(self) -> int:
        with self._lock:
            return sum(node.n_cores for node in self._nodes.values())

    @property
    def max_threads(self) -> int:
        with self._lock:
            return max((node.n_cores for node in self._nodes.values()), default=0)

    def count_free_cores(self) -> int:
        with self._lock:
            free_counts = (node.n_free_cores for node in self._nodes.values())
            return 0 if self._queue else max(free_counts, default=0)

    def start_worker(
        self, create_worker: Callable[[], Worker], n_cores: int, priority: int = 0
    ) -> None:
        """Start a worker in the background. Once ready, it adds `n_cores` to its node."""
        with self._lock:
            if not self._is_closed:
                self._slots.append(slot := _Slot(create_worker, create_worker(), n_cores, priority))
                slot.thread_pool.submit(self._connect_slot, slot)

    def wait_for_cores(self, n_cores: int, timeout_seconds: float | None = None) -> bool:
        with self._lock:
            return self._lock.wait_for(lambda: self.n_cores >= n_cores, timeout_seconds)

    def submit(self, trial: TrialSpec, is_cancelled: Callable[[], bool]) -> TrialFuture:
        task = _Task(trial, lambda: self._is_closed or is_cancelled(), self._get_time())
        with self._lock:
            self._queue.append(task)
            self._dispatch_tasks()
        return task.future

    def wait(self, pending: Sequence[TrialFuture]) -> TrialFuture:
        self._is_waiting = True
        try:
            while not futures.wait(pending, POLL_SECONDS, futures.FIRST_COMPLETED).done:
                with self._lock:
                    self._dispatch_tasks()  # expires queued tasks
        finally:
            self._is_waiting = False
        return next(future for future in pending if future.done())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._queue.clear()
        for slot in self._slots:
            slot.worker.close()
        for slot in self._slots:
            slot.thread_pool.shutdown()

    def _get_time(self) -> float:
        return self._clock.get_elapsed_seconds() if self._clock else 0.0

    def _connect_slot(self, slot: _Slot) -> None:
        node_id = slot.worker.connect()  # a worker that cannot start never joins
        with self._lock:
            node = self._nodes.setdefault(node_id, _Node())
            node.n_cores += slot.n_cores
            node.n_free_cores += slot.n_cores
            node.idle_slots.append(slot)
            self._dispatch_tasks()
            self._lock.notify_all()

    def _dispatch_tasks(self) -> None:
        """Start queued tasks until one does not fit. The caller holds the lock."""
        if self.n_cores:
            self._outage_clock = WallClock()
        while self._queue:
            task = self._queue[0]
            timeout = task.trial.timeout_seconds - (self._get_time() - task.submit_time)
            n_threads = max(min(task.trial.n_threads, self.max_threads), 1)
            nodes = [node for node in self._nodes.values() if node.n_free_cores >= n_threads]
            if task.future.cancelled():
                pass
            elif nodes:
                node = max(nodes, key=lambda node: node.n_free_cores)
                # The most recently used worker has a warm cache, and the others stay small.
                slot = min(reversed(node.idle_slots), key=lambda slot: slot.priority)
                node.idle_slots.remove(slot)
                node.n_free_cores -= n_threads
                node.n_trials += 1
                trial = replace(task.trial, n_threads=n_threads, timeout_seconds=timeout)
                slot.thread_pool.submit(self._run_task, task, trial, node, slot)
            elif task.is_cancelled() or (self._clock and timeout < 0):
                _resolve_future(task.future, TrialResult(task.trial, "unfinished"))
            elif self._outage_clock.get_elapsed_seconds() > NO_WORKER_TIMEOUT_SECONDS:
                error = WorkerLostError(
                    f"no worker was available for {NO_WORKER_TIMEOUT_SECONDS} s"
                )
                _resolve_future(task.future, TrialResult.from_error(task.trial, error))
            else:
                return
            self._queue.popleft()

    def _count_idle_cores(self, node: _Node) -> int:
        """Return one trial's fraction of the cores for which the scheduler has no trial."""
        is_idle = self._is_waiting and not self._queue
        return max(node.n_free_cores, 0) // node.n_trials if is_idle else 0

    def _run_task(self, task: _Task, trial: TrialSpec, node: _Node, slot: _Slot) -> None:
        result: TrialResult | BaseException
        is_started = False
        try:
            if task.n_retries:  # a lost node's idle workers must not use up the retries
                slot.worker.connect()
            is_started = True
            result = slot.worker.run(
                trial, task.is_cancelled, partial(self._count_idle_cores, node)
            )
        except BaseException as error:
            result = error
        with self._lock:
            node.n_free_cores += trial.n_threads
            node.n_trials -= 1
            if isinstance(result, WorkerLostError):
                self._replace_slot(slot, node)
                task.n_retries += is_started
                self._retry_task(task, result)
            else:
                node.idle_slots.append(slot)
                _resolve_future(task.future, result)
            self._dispatch_tasks()

    def _replace_slot(self, slot: _Slot, node: _Node) -> None:
        self._outage_clock = WallClock()
        node.n_cores -= slot.n_cores
        node.n_free_cores -= slot.n_cores
        with suppress(Exception):  # such as a lack of memory; the other workers continue
            slot.worker.close()
            self.start_worker(slot.create_worker, slot.n_cores, slot.priority)

    def _retry_task(self, task: _Task, error: WorkerLostError) -> None:
        if task.n_retries <= _MAX_RETRIES and not self._is_closed:
            self._queue.appendleft(task)
        else:
            _resolve_future(task.future, TrialResult.from_error(task.trial, error))


def _resolve_future(future: TrialFuture, result: TrialResult | BaseException) -> None:
    if future.set_running_or_notify_cancel():
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)
