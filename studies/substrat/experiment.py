"""Execution of the study's runs. Each result is one line of a JSON Lines file."""

import json
import sys
import time
import warnings
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import accuracy_score, balanced_accuracy_score

from benchmarks import corpus
from benchmarks.runs import get_processor_name, prepare_substrat_interpreter
from foretaste import SubStratClassifier, ToolError
from foretaste.warmstart import MetaBase
from studies.substrat.arms import ARMS, get_reference_seconds, get_time_limit_options

# An arm without a subset times out after TIMEOUT_FACTOR * budget + STARTUP_SECONDS.
TIMEOUT_FACTOR = 3
STARTUP_SECONDS = 60
# An arm with a subset that produces no model is retried with a larger budget.
MAX_ATTEMPTS = 4
RETRY_BUDGET_FACTOR = 1.6

_load_cached_dataset = lru_cache(maxsize=1)(corpus.load_dataset)


class Run(NamedTuple):
    """The key of a result record."""

    tool: str
    dataset: str
    arm: str


def read_results(path: Path) -> dict[Run, dict]:
    """Return the most recent record of each run in the file at `path`."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {Run(*map(record.get, Run._fields)): record for record in map(json.loads, lines)}


def ensure_result(run: Run, data_directory: Path, results_path: Path) -> dict:
    """Return the stored record of `run`, or execute `run` and append its record.

    The run of the arm's `budget_arm` is executed first if it has no record either.
    """
    if stored_record := read_results(results_path).get(run):
        return stored_record
    arm = ARMS[run.arm]
    budget: float = get_reference_seconds(run.tool)
    if arm.budget_arm is not None:
        base_record = ensure_result(run._replace(arm=arm.budget_arm), data_directory, results_path)
        budget = arm.budget_fraction * (
            budget if "error" in base_record else base_record["seconds"]
        )
    dataset = _load_cached_dataset(data_directory, run.dataset)
    for attempt in range(1 if arm.subset is None else MAX_ATTEMPTS):
        result = _fit_and_score(run, dataset, budget * RETRY_BUDGET_FACTOR**attempt)
        if "error" not in result:
            break
    record = run._asdict() | result | {"attempts": attempt + 1, "processor": get_processor_name()}
    with results_path.open("a") as results_file:
        print(json.dumps(record), file=results_file)
    print(json.dumps(record), file=sys.stderr)
    return record


def _fit_and_score(run: Run, dataset: corpus.SplitDataset, budget: float) -> dict:
    """Fit for `budget` seconds. Return the fit time, and the test scores or the error message."""
    arm = ARMS[run.arm]
    model = SubStratClassifier(
        run.tool,
        budget,
        arm.subset,
        arm.fine_tune,
        python=prepare_substrat_interpreter(run.tool),
        metabase=MetaBase.bundled().without([dataset.family]),
        n_jobs=1,
        verbose=False,
    )
    if arm.subset is None:
        model.set_params(
            time_budget=TIMEOUT_FACTOR * budget + STARTUP_SECONDS,
            tool_options=get_time_limit_options(run.tool, budget),
        )
    start_time = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            model.fit(dataset.X_train, dataset.y_train)
    except ToolError as error:
        error_message = str(error).splitlines()[0][:200]
        return {"seconds": round(time.perf_counter() - start_time, 2), "error": error_message}
    fit_seconds = time.perf_counter() - start_time
    probabilities = model.predict_proba(dataset.X_test)
    y_pred = probabilities.argmax(axis=1)
    [selected_stage] = model.stages_.query("kept").itertuples()
    return {
        "budget": round(budget, 2),
        "seconds": round(fit_seconds, 2),
        "accuracy": accuracy_score(dataset.y_test, y_pred),
        "balanced_accuracy": balanced_accuracy_score(dataset.y_test, y_pred),
        "loss": dataset.compute_test_loss(probabilities),
        "kept": f"{selected_stage.stage}: {selected_stage.family}",
    }
