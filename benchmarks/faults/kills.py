"""Send SIGKILL to `foretaste fit` at random times, and check that it resumes from its journal.

Usage: python -m benchmarks.faults.kills
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from foretaste import load
from foretaste.cli.demo_data import generate_customers

TRAIN_FILE_NAME = "train.parquet"
TRIAL_BUDGET_OPTION = "--trials=6"
# Pairs of a budget option and the tolerated mean absolute difference of predicted probabilities
# from an uninterrupted fit. Only a trial budget is deterministic.
BUDGET_CASES = ((TRIAL_BUDGET_OPTION, 1e-9), ("--time=2", 0.1))


def run_fit(run_directory: Path, budget_option: str, timeout: float | None = None) -> Path:
    """Run `foretaste fit`, kill it after `timeout` seconds, and return its model path."""
    model_path = run_directory.with_suffix(".foretaste")
    train_path = run_directory.with_name(TRAIN_FILE_NAME)
    command = [sys.executable, "-m", "foretaste", "fit", str(train_path), "--target=churned"]
    command += [f"--run-dir={run_directory}", f"--out={model_path}", "--force", "--jobs=1"]
    with suppress(subprocess.TimeoutExpired):  # subprocess.run sends SIGKILL on timeout
        subprocess.run([*command, budget_option], capture_output=True, check=True, timeout=timeout)
    return model_path


def read_journal_trials(run_directory: Path) -> list[dict]:
    """Return the trial records of the journal, without its header and any truncated last line."""
    path = run_directory / "journal.jsonl"
    lines = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="number of fits to kill and resume")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    table = generate_customers(3_000)
    trial_counts = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        table.write_parquet(directory / TRAIN_FILE_NAME)
        start_time = time.perf_counter()
        reference_path = run_fit(directory / "uninterrupted", TRIAL_BUDGET_OPTION)
        reference_seconds = time.perf_counter() - start_time
        expected = load(reference_path).predict_proba(table)
        for run_index in range(args.kills):
            run_directory = directory / str(run_index)
            budget_option, tolerance = BUDGET_CASES[run_index % len(BUDGET_CASES)]
            run_fit(run_directory, budget_option, timeout=rng.uniform(0.3, 1) * reference_seconds)
            journal_trials = read_journal_trials(run_directory)
            trial_counts.append(len(journal_trials))
            model = load(run_fit(run_directory, budget_option))

            # An identical duration shows that the trial was restored, not run again.
            journal_keys = {(record["trial"], record["seconds"]) for record in journal_trials}
            leaderboard = model.leaderboard_
            leaderboard_keys = set(zip(leaderboard.trial, leaderboard.seconds, strict=True))
            if missing_keys := journal_keys - leaderboard_keys:
                raise SystemExit(
                    f"Run {run_index}: the resumed leaderboard lacks the journal's "
                    f"(trial, seconds) pairs {sorted(missing_keys)}."
                )
            difference = np.abs(model.predict_proba(table) - expected).mean()
            if difference > tolerance:
                raise SystemExit(
                    f"Run {run_index}: probabilities differ from the uninterrupted fit by "
                    f"{difference:.2g} on average, above the tolerance {tolerance:g}."
                )
    print(f"{args.kills} fits resumed. Completed trials at the time of SIGKILL: {trial_counts}")


if __name__ == "__main__":
    main()
