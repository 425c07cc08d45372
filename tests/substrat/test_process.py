"""The startup and termination of worker processes."""

import subprocess
import sys
import venv

import pytest

from foretaste import SubStratClassifier, ToolError
from tests.helpers.processes import filter_running_processes, wait_until
from tests.substrat.helpers import find_worker_processes


def test_worker_exits_when_parent_is_killed():
    script = (
        "from foretaste import SubStratRegressor\n"
        "from tests.helpers.datasets import make_base_table\n"
        "SubStratRegressor(time_budget=1_000, subset=None).fit(*make_base_table())"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            workers = wait_until(lambda: find_worker_processes(parent.pid))
        finally:
            parent.kill()
    wait_until(lambda: not filter_running_processes(workers))


def test_missing_tool_error_shows_install_command(table, tmp_path):
    venv.create(tmp_path / "empty_environment", symlinks=sys.platform != "win32")
    with pytest.raises(ToolError, match="foretaste environment h2o DIRECTORY"):
        SubStratClassifier("h2o", python=tmp_path / "empty_environment").fit(table.X, table.label)
