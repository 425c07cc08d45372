"""Execution of benchmark runs in subprocesses, and their JSON Lines results file.

Each result is appended as soon as it is available, so an interrupted benchmark can resume.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.corpus import add_data_directory_argument
from benchmarks.tools import ENVIRONMENT_REQUIREMENTS, TOOLS
from foretaste.substrat.environments import (
    TOOL_REQUIREMENTS,
    Requirements,
    create_environment,
    get_interpreter_path,
)

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
RESULTS_DIRECTORY = REPOSITORY_ROOT / "benchmarks/results"
# For runs without a budget. CatBoost with default parameters can take an hour on one thread.
DEFAULT_TIMEOUT_SECONDS = 60
# Timeout as a multiple of the budget. FLAML exceeds its budget when there are many classes.
TIMEOUT_FACTOR = 10
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


class Run(NamedTuple):
    """The key of a result record. `budget` is in seconds."""

    dataset: str
    tool: str
    budget: float | None
    threads: int = 1


# A record has "loss" after success, "gave_up" after a timeout and "error" after a failure.
type Results = Mapping[Run, dict]


def create_parser(
    description: str, default_suite: str, results_file_name: str
) -> argparse.ArgumentParser:
    """Return a parser with the options of `execute_pending_runs`."""
    parser = argparse.ArgumentParser(description=description)
    add_data_directory_argument(parser)
    parser.add_argument("--suite", default=default_suite, help="a suite, a collection, or all")
    parser.add_argument("--results", type=Path, default=RESULTS_DIRECTORY / results_file_name)
    parser.add_argument("--jobs", type=int, default=1, help="number of parallel runs")
    parser.add_argument("--redo", action="store_true", help="repeat the stored foretaste runs")
    return parser


def prepare_interpreter(environment: str | None) -> str:
    """Return the interpreter path of a `Tool.environment`, creating the environment if needed."""
    if environment is None:
        # Keeps bytecode compilation out of the measured time.
        source_directory = REPOSITORY_ROOT / "src"
        subprocess.run([sys.executable, "-m", "compileall", "-q", source_directory], check=True)
        return sys.executable
    requirements = Requirements(ENVIRONMENT_REQUIREMENTS[environment])
    return _ensure_environment(REPOSITORY_ROOT / "build/environments" / environment, requirements)


def prepare_substrat_interpreter(tool: str) -> str:
    """Return the interpreter path for a SubStrat `tool`, in the `make test-tools` environment."""
    return _ensure_environment(REPOSITORY_ROOT / "build/tools" / tool, TOOL_REQUIREMENTS[tool])


def _ensure_environment(directory: Path, requirements: Requirements) -> str:
    """Create a virtual environment unless it exists, and return its interpreter path."""
    marker_path = directory / "ready"
    if not marker_path.exists():
        create_environment(directory, requirements)
        marker_path.touch()
    return str(get_interpreter_path(directory))


@cache
def get_processor_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    match = re.search(r"model name\s*: (.*)", cpuinfo)
    return match[1] if match else platform.processor()


def read_results(path: Path) -> Results:
    """Return the most recent record of each run in the file at `path`."""
    lines = path.read_text().splitlines() if path.exists() else []
    records = map(json.loads, lines)
    return {
        Run(**{field: record[field] for field in Run._fields if field in record}): record
        for record in records
    }


def read_successful_results(path: Path, runs: Iterable[Run]) -> pd.DataFrame:
    """Return one row per successful member of `runs`, and print the errors of the others."""
    results = read_results(path)
    successful_results = []
    for run in runs:
        result = results.get(run, {"error": "not run"})
        if "loss" in result:
            successful_results.append(result)
        else:
            print(format_failure(run, result))
    return pd.DataFrame(successful_results)


def format_failure(run: Run, result: dict) -> str:
    return f"{run.tool} on {run.dataset}: {result.get('gave_up') or result['error']}"


def execute_run(run: Run, data_directory: Path, interpreter: str) -> dict:
    """Run `benchmarks.measure` with `interpreter` and return the result record."""
    timeout = TIMEOUT_FACTOR * max(run.budget, 30) if run.budget else DEFAULT_TIMEOUT_SECONDS
    record = run._asdict()
    # AutoGluon writes its models to the working directory.
    with tempfile.TemporaryDirectory() as working_directory:
        output_path = Path(working_directory) / "result.json"
        arguments = [str(data_directory), json.dumps(record), str(output_path)]
        try:
            process = subprocess.run(
                [interpreter, "-m", "benchmarks.measure", *arguments],
                cwd=working_directory,
                env={
                    **os.environ,
                    **dict.fromkeys(THREAD_VARIABLES, str(run.threads)),
                    "PYTHONPATH": str(REPOSITORY_ROOT),
                },
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            return record | {"gave_up": f"timed out after {timeout:g} s"}
        if process.returncode == 0:
            measurements = json.loads(output_path.read_text())
            return record | measurements | {"processor": get_processor_name()}
    stderr_lines = process.stderr.strip().splitlines()
    return record | {"error": stderr_lines[-1] if stderr_lines else f"exit {process.returncode}"}


def execute_pending_runs(
    runs: Iterable[Run], data_directory: Path, results_path: Path, n_jobs: int, redo: bool
) -> None:
    """Execute the `runs` that have no record or an error record, and append their results.

    If `redo` is true, also repeat every foretaste run.
    """
    completed_runs = {
        run for run, result in read_results(results_path).items() if "error" not in result
    }
    pending_runs = [
        run for run in runs if run not in completed_runs or (redo and run.tool == "foretaste")
    ]
    environments = {TOOLS[run.tool].environment for run in pending_runs}
    interpreters = {environment: prepare_interpreter(environment) for environment in environments}
    data_directory = data_directory.resolve()
    results_path.parent.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(n_jobs) as pool, results_path.open("a", buffering=1) as results_file:
        futures = [
            pool.submit(execute_run, run, data_directory, interpreters[TOOLS[run.tool].environment])
            for run in pending_runs
        ]
        try:
            for future in as_completed(futures):
                line = json.dumps(future.result())
                print(line, file=results_file)
                print(line, file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
