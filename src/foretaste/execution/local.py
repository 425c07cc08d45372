"""Executors on this machine: threads of this process and, for long fits, worker processes.

Threads start at once and share the fold cache, but contend for the GIL. A process needs a second or
two for its imports, so it joins a fit that is already running. It maps the table from a file.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import joblib

from foretaste.execution.executors import (
    Executor,
    PoolExecutor,
    SerialExecutor,
    WorkerLostError,
    call_cancellable,
)
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.utils.budget import Clock

_NODE_ID = "local"
_RUNNER_FILE_NAME = "runner.joblib"
# Unlike multiprocessing, this does not import the caller's script, which may have no main guard.
_WORKER_SCRIPT = "from foretaste.execution.local import serve_trials; serve_trials()"


def create_local_executor(
    runner: TrialRunner, clock: Clock, n_cores: int, n_processes: int = 0
) -> Executor:
    """Return an executor for `n_cores`, of which `n_processes` run trials in worker processes."""
    if getattr(sys, "frozen", False) or not sys.executable:  # there is no interpreter to start
        n_processes = 0
    if n_cores == 1:
        return SerialExecutor(runner)
    executor = (
        _ProcessPoolExecutor(runner, clock, n_processes) if n_processes else PoolExecutor(clock)
    )
    for index in range(n_cores):
        priority = 0 if index < n_cores - n_processes else 2  # the processes have priority 1
        executor.start_worker(partial(_ThreadWorker, runner), n_cores=1, priority=priority)
    executor.wait_for_cores(n_cores)
    return executor


class _ThreadWorker:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner

    def connect(self) -> Hashable:
        return _NODE_ID

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool],
        count_idle_cores: Callable[[], int],
    ) -> TrialResult:
        return self._runner.run(trial, is_cancelled, count_idle_cores)

    def close(self) -> None:
        pass


class _ProcessPoolExecutor(PoolExecutor):
    """A pool with worker processes, and the private temporary directory of their table."""

    def __init__(self, runner: TrialRunner, clock: Clock, n_processes: int) -> None:
        super().__init__(clock)
        self._directory: tempfile.TemporaryDirectory[str] | None = None
        with suppress(OSError):  # without disk space or process IDs, the threads run every trial
            self._directory = tempfile.TemporaryDirectory(prefix="foretaste-")
            joblib.dump(runner, Path(self._directory.name, _RUNNER_FILE_NAME))
            for _ in range(n_processes):
                self.start_worker(
                    partial(_ProcessWorker, self._directory.name), n_cores=0, priority=1
                )

    def close(self) -> None:
        super().close()
        if self._directory:
            self._directory.cleanup()


class _ProcessWorker:
    """Exchanges pickles with `serve_trials`: a `TrialSpec` starts a trial, and None cancels it."""

    def __init__(self, directory: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_SCRIPT, directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # In its own process group, it does not receive the terminal's Ctrl-C.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._node_id: Hashable = None
        self._input: Any = self._process.stdin
        self._output: Any = self._process.stdout

    def connect(self) -> Hashable:
        self._node_id = self._node_id or self._receive_message()
        if self._process.poll() is not None:
            raise WorkerLostError(
                f"the worker process exited with status {self._process.returncode}"
            )
        return self._node_id

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool],
        count_idle_cores: Callable[[], int],
    ) -> TrialResult:
        self._send_message(trial)
        return call_cancellable(
            self._receive_message, is_cancelled, lambda: self._send_message(None)
        )

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits for the exit
            pass

    def _send_message(self, message: TrialSpec | None) -> None:
        with suppress(OSError, ValueError):  # `_receive_message` reports a lost process
            pickle.dump(message, self._input)
            self._input.flush()

    def _receive_message(self) -> Any:
        try:
            return pickle.load(self._output)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            message = f"the worker process exited with status {self._process.wait()}"
            raise WorkerLostError(message) from error


def serve_trials() -> None:
    """Run the trials on standard input, in a worker process, until the parent exits."""
    directory = sys.argv[1]
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # A library's output must not corrupt a pickle.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send_response(compute_response: Callable[[], object]) -> None:
        try:
            pickle.dump(compute_response(), output, pickle.HIGHEST_PROTOCOL)
            output.flush()
        except BaseException:  # the parent retries the trial elsewhere
            os._exit(1)

    cancellation, thread_pool = Event(), ThreadPoolExecutor(1)
    with suppress(EOFError, OSError):
        runner = joblib.load(Path(directory, _RUNNER_FILE_NAME), mmap_mode="c")
        with suppress(BrokenPipeError):
            output.write(pickle.dumps(_NODE_ID))
            output.flush()
        while True:
            if (trial := pickle.load(sys.stdin.buffer)) is None:
                cancellation.set()
            else:
                cancellation = Event()
                thread_pool.submit(send_response, partial(runner.run, trial, cancellation.is_set))
    shutil.rmtree(directory, ignore_errors=True)  # the parent was killed before it could do so
    os._exit(0)
