"""Connecting from the command line to a Ray cluster started with the commands in docs/scale.md."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tests.helpers.datasets import make_base_table
from tests.helpers.processes import create_ray_environment, is_loopback

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="the commands are for a POSIX shell"
)
FIT_ARGUMENTS = "fit train.csv --target y --trials 1 --learner linear --executor ray --json"


class StartedCluster(NamedTuple):
    environment: dict  # of the shell, after the documented commands
    session_id: int

    def get_processes(self):
        processes = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.getsid(process.pid) == self.session_id:
                    processes.append(process)
        return processes

    def run_fit(self, directory, **variables):
        table = make_base_table(100)
        table.X.assign(y=table.value).to_csv(directory / "train.csv", index=False)
        command = [sys.executable, "-m", "foretaste", *FIT_ARGUMENTS.split()]
        environment = self.environment | variables
        return subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )


@pytest.fixture(scope="module")
def cluster(request):
    documentation = (request.config.rootpath / "docs/scale.md").read_text(encoding="utf-8")
    [commands] = [
        code for code in re.findall(r"```sh\n([^`]*)", documentation) if "ray start" in code
    ]
    print_environment = "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    with create_ray_environment() as variables:
        environment = {name: value for name, value in os.environ.items() if "RAY_" not in name}
        environment |= variables
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        log_path = Path(variables["HOME"], "start.log")
        with log_path.open("w") as log:
            shell = subprocess.Popen(
                ["sh", "-ec", commands + print_environment],
                env=environment,
                stdout=log,
                start_new_session=True,
            )
        try:
            assert shell.wait() == 0
            yield StartedCluster(json.loads(log_path.read_text().splitlines()[-1]), shell.pid)
        finally:
            # `ray stop` would also stop unrelated clusters on this machine.
            for process in StartedCluster({}, shell.pid).get_processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_fit_runs_on_cluster(cluster, tmp_path):
    result = cluster.run_fit(tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["score"] < 0.5


def test_cluster_uses_only_loopback_addresses(cluster):
    addresses = set()
    for process in cluster.get_processes():
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                endpoints = connection.laddr, connection.raddr
                addresses.update(endpoint.ip for endpoint in endpoints if endpoint)
    assert addresses
    assert all(map(is_loopback, addresses)), addresses


def test_usage_statistics_are_disabled(cluster):
    script = "from ray._common.usage import usage_lib; print(usage_lib.usage_stats_enabled())"
    output = subprocess.check_output([sys.executable, "-c", script], env=cluster.environment)
    assert output.strip() == b"False"


@pytest.mark.parametrize("client", ["wrong token", "no token", "authentication disabled"])
def test_authentication_failure_is_reported(cluster, tmp_path, client):
    variables = {
        "wrong token": {"RAY_AUTH_TOKEN": "0" * 64},
        "no token": {"HOME": str(tmp_path)},
        "authentication disabled": {"RAY_AUTH_MODE": "disabled"},
    }
    result = cluster.run_fit(tmp_path, **variables[client])
    assert result.returncode == 1
    assert "Authentication with the Ray cluster failed" in result.stderr
