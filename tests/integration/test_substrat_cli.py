"""The command line's `fit --tool` and `subset`, end to end."""

import json
import os

import pandas as pd
import pytest


def test_fit_with_tool_saves_model_that_requires_trust(run_cli):
    fit = run_cli("fit train.csv --target y --drop id --tool flaml --time 0.1 --subset auto --json")
    assert [step["stage"] for step in json.loads(fit.stdout)["stages"]] == ["search"]
    assert "--trust" in run_cli("predict model.foretaste train.csv").stderr
    assert set(run_cli("predict model.foretaste train.csv --trust").stdout.split()[1:]) == {
        "yes",
        "no",
    }
    scores = json.loads(run_cli("evaluate model.foretaste train.csv --trust --json").stdout)[
        "scores"
    ]
    assert scores["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [("--tool flaml --trials 3", "--trials does not work"), ("--subset auto", "needs --tool")],
)
def test_inapplicable_option_is_rejected(run_cli, options, message):
    result = run_cli(f"fit train.csv --target y {options}")
    assert result.exit_code == 1
    assert message in result.stderr


def test_subset_command_writes_rows_unchanged(run_cli):
    result = run_cli("subset train.csv --target y --rows 20 --columns 2 --out subset.csv --json")
    subset, train = (pd.read_csv(name, dtype=str) for name in ("subset.csv", "train.csv"))
    assert (list(subset), json.loads(result.stdout)["columns"]) == (
        ["a", "city", "y"],
        ["a", "city"],
    )
    assert len(subset.merge(train)) == 20
    assert (
        run_cli("subset train.csv --target y --method gen-dst --rows 0.1").stdout.count("\n") == 31
    )
    assert "already exists" in run_cli("subset train.csv --target y --out subset.csv").stderr


def test_worker_crash_prints_exit_status_and_output(run_cli, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/flaml.py").write_text("import os; os.write(2, b'bad build'); os._exit(3)")
    monkeypatch.setattr("os.environ", {**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    result = run_cli("fit train.csv --target y --tool flaml --time 600")
    assert result.exit_code == 1
    assert "exit status 3" in result.stderr
    assert "bad build" in result.stderr
