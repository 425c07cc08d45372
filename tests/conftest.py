"""Pytest configuration and the fixtures that all test packages share."""

import io
import os
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from foretaste.cli import main
from tests.helpers.datasets import make_base_table

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
# Ray reads these when it is imported. The second binds it to the loopback interface.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


def pytest_addoption(parser):
    parser.addoption(
        "--tools", help="a directory with one environment per AutoML tool, named after the tool"
    )


@pytest.fixture
def table():
    return make_base_table()


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """Return a function that runs the CLI in a temporary directory containing train.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    data = make_base_table(300)
    ids = [f"{index:04}" for index in range(300)]
    data.X.assign(id=ids, y=np.where(data.label, "yes", "no")).to_csv("train.csv", index=False)

    def run_command(command, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["foretaste", *command.split()])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capfd.readouterr())

    return run_command
