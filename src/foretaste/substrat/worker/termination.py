"""Termination of a process and its descendants."""

import contextlib
import os
import signal
import subprocess
import sys


def kill_process_tree(pid: int) -> None:
    """Kill `pid` and its descendants. `pid` must have been started in a new session."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        # macOS raises PermissionError if the group has only zombie processes.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
