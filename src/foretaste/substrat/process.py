"""The parent's side of a worker process: startup, JSON requests and termination."""

import json
import math
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from foretaste.exceptions import ToolError
from foretaste.substrat.worker.termination import kill_process_tree
from foretaste.utils.arrays import Array
from foretaste.utils.budget import TrialTimeoutError

_MAX_LOG_LINES = 40
_THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class WorkerProcess:
    """A subprocess that runs `tool`, with its temporary files in `directory`."""

    def __init__(self, tool: str, python: str | None, n_threads: int, directory: Path) -> None:
        self._tool, self._python, self.directory = tool, python, directory
        self._log_path = directory / "tool.log"
        self._responses: queue.Queue[str] = queue.Queue()
        # Copied, so that the worker can import this package and no other part of foretaste.
        shutil.copytree(Path(__file__).with_name("worker"), directory / "worker")
        environment = {
            **os.environ,
            **dict.fromkeys(_THREAD_LIMIT_VARIABLES, str(n_threads)),
            "TMPDIR": str(directory),
            "DO_NOT_TRACK": "1",
            "PYTHONSAFEPATH": "",
        }
        if python is not None:
            environment.pop("PYTHONPATH", None)  # it belongs to the parent's interpreter
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [python or sys.executable, "-m", "worker", tool],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=directory,
                env=environment,
                text=True,
                bufsize=1,
                start_new_session=True,
            )
        threading.Thread(target=self._read_responses, daemon=True).start()

    def send_request(self, method_name: str, **arguments: Any) -> None:
        """Call a method of the worker's `RequestHandler`, without waiting for the response."""
        with suppress(OSError):  # the worker has exited, which `receive_response` reports
            print(json.dumps([method_name, arguments]), file=self._process.stdin)

    def receive_response(self, timeout: float = math.inf) -> Any:
        """Return the next response, or raise `TrialTimeoutError` after `timeout` seconds."""
        try:
            line = self._responses.get(timeout=max(timeout, 0) if timeout < math.inf else None)
        except queue.Empty:
            raise TrialTimeoutError from None
        if not line:
            raise self._build_error(f"stopped with exit status {self._process.wait()}")
        response = json.loads(line)
        if response.get("is_import_error"):
            raise ToolError(
                f"{self._tool} cannot be imported by {self._python or sys.executable} "
                f"({response['error']}). Install it with `foretaste environment {self._tool} "
                "DIRECTORY`, and pass that directory as python= or --python."
            )
        if "error" in response:
            raise self._build_error(f"failed with {response['error']}")
        return response["result"]

    def write_data(self, X: Array, y: Array, columns: list[tuple[str, int]]) -> dict[str, Any]:
        """Write `X` and `y` to a file, and return the reference to pass in a request."""
        path = self.directory / f"{uuid.uuid4().hex}.npz"
        np.savez(path, X=X, y=y)
        return {"path": str(path), "columns": columns}

    def terminate(self) -> None:
        kill_process_tree(self._process.pid)
        with suppress(OSError), self._process:  # Popen.__exit__ closes the pipes and waits
            pass

    def _build_error(self, cause: str) -> ToolError:
        error = ToolError(f"{self._tool} {cause}")
        log_tail = self._log_path.read_text(errors="replace").splitlines()[-_MAX_LOG_LINES:]
        error.add_note("\n".join(["The tool's last output:", *log_tail]))
        return error

    def _read_responses(self) -> None:
        with suppress(ValueError):  # `terminate` has closed the pipe
            for line in self._process.stdout or ():
                self._responses.put(line)
        self._responses.put("")


@contextmanager
def start_worker(tool: str, python: str | None, n_threads: int) -> Iterator[WorkerProcess]:
    """Start a worker in a temporary directory. On exit, kill it and delete the directory."""
    with tempfile.TemporaryDirectory(prefix="foretaste-", ignore_cleanup_errors=True) as directory:
        worker = WorkerProcess(tool, python, n_threads, Path(directory))
        try:
            yield worker
        finally:
            worker.terminate()
