"""The commands' options, output and errors, end to end."""

import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import foretaste

FIT_COMMAND = "fit train.csv --target y --trials 2"


def read_training_data():
    return pd.read_csv("train.csv", dtype={"id": str}, float_precision="round_trip")


def test_fit_predict_and_evaluate_match_python_api(run_cli):
    fit_result = run_cli(FIT_COMMAND)
    assert fit_result.exit_code == 0
    assert re.fullmatch(r"Warning: .*'id'.*\n", fit_result.stderr)
    assert "binary classification; target 'y'; classes 'no', 'yes'" in fit_result.stdout

    predict_result = run_cli("predict model.foretaste train.csv --proba --keep id")
    output = pd.read_csv(io.StringIO(predict_result.stdout), dtype={"id": str})
    assert list(output.columns) == ["id", "prediction", "probability_no", "probability_yes"]
    assert output.id.equals(read_training_data().id)
    expected_probabilities = foretaste.load("model.foretaste").predict_proba(read_training_data())
    np.testing.assert_allclose(output.probability_yes, expected_probabilities[:, 1])

    scores = json.loads(run_cli("evaluate model.foretaste train.csv --json").stdout)["scores"]
    assert scores["accuracy"] == pytest.approx(np.mean(output.prediction == read_training_data().y))
    assert scores["accuracy"] > 0.9


@pytest.mark.parametrize(
    "name", ["t.parquet", "t.tsv", "t.csv.gz", "t.xlsx", "t.jsonl", "parts", "-"]
)
def test_input_format_does_not_change_predictions(run_cli, tmp_path, name):
    table = read_training_data().round(6)
    table.to_csv("train.csv", index=False)
    table.to_parquet("t.parquet")
    table.to_csv("t.tsv", sep="\t", index=False)
    table.to_csv("t.csv.gz", index=False)
    table.to_excel("t.xlsx", index=False)
    table.to_json("t.jsonl", orient="records", lines=True)
    (tmp_path / "parts").mkdir()
    table[:100].to_parquet("parts/1.parquet")
    table[100:].iloc[:, ::-1].to_csv("parts/2.csv", index=False)
    stdin = (tmp_path / "train.csv").read_bytes()
    run_cli(FIT_COMMAND)
    assert run_cli(f"fit {name} --target y --trials 2 --out other", stdin).exit_code == 0
    predictions = (
        pd.read_csv(io.StringIO(run_cli(f"predict {arguments} --proba", stdin).stdout))
        for arguments in ("model.foretaste train.csv", f"other {name}")
    )
    pd.testing.assert_frame_equal(*predictions, rtol=1e-9, atol=1e-12)


def test_fit_json_contains_columns_score_and_leaderboard(run_cli):
    result = json.loads(
        run_cli(f"{FIT_COMMAND} --json --drop c --kind b=ignore --metric roc_auc").stdout
    )
    assert result["columns"] == {"a": "number", "b": "ignore", "city": "category", "id": "ignore"}
    assert (result["task"], result["metric"], result["rows"]) == ("binary", "roc_auc", 300)
    assert result["score"] > 0.95
    assert len(result["leaderboard"]) == 2


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ("--target a", "regression"),
        ("--target rating", "multiclass"),
        ("--target rating --metric rmse", "regression"),
        ("--target rating --task regression", "regression"),
        ("--target stars --task classification", "multiclass"),
    ],
)
def test_task_is_inferred_from_option_metric_or_target(run_cli, options, task):
    rating = 1.0 + np.arange(300) % 5
    read_training_data().assign(rating=rating, stars=rating / 2).to_csv("train.csv", index=False)
    assert json.loads(run_cli(f"fit train.csv --trials 1 --json {options}").stdout)["task"] == task
    assert run_cli("evaluate model.foretaste train.csv").exit_code == 0


@pytest.mark.parametrize(
    ("option", "split", "is_feature"),
    [
        ("--group extra", "by group", False),
        ("--weight extra", "cross-validation", False),
        ("--time-column extra", "the latest 60 rows", True),
        ("--validation train.csv", "the 300 validation rows given", True),
    ],
)
def test_column_role_options_set_split_and_features(run_cli, option, split, is_feature):
    read_training_data().assign(extra=1 + np.arange(300) % 30).to_csv("train.csv", index=False)
    result = json.loads(run_cli(f"{FIT_COMMAND} --json {option}").stdout)
    assert split in result["split"]
    assert ("extra" in result["columns"]) == is_feature


def test_time_column_sorts_rows(run_cli):
    days = pd.date_range("2024-01-01", periods=300)
    table = read_training_data().assign(
        day=days, y=np.where(days >= days[240], 10.5, 0.5) + read_training_data().a
    )
    table.sample(frac=1, random_state=0).to_csv("train.csv", index=False)
    assert json.loads(run_cli(f"{FIT_COMMAND} --json --time-column day").stdout)["score"] > 6


@pytest.mark.parametrize("command", [FIT_COMMAND, "predict model.foretaste train.csv"])
def test_overwriting_output_requires_force(run_cli, tmp_path, command):
    run_cli(FIT_COMMAND)
    (tmp_path / "out.csv").write_text("existing")
    result = run_cli(f"{command} --out out.csv")
    assert result.exit_code == 1
    assert "--force" in result.stderr
    assert (tmp_path / "out.csv").read_text() == "existing"
    assert run_cli(f"{command} --out out.csv --force").exit_code == 0
    assert (tmp_path / "out.csv").read_bytes() != b"existing"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv", "Missing option '--target'"),
        ("fit nonexistent.csv --target y", "nonexistent.csv does not exist"),
        ("fit train.csv --target yy", "Did you mean 'y'"),
        ("fit broken.parquet --target y", "cannot be read as Parquet"),
        ("fit empty.csv --target y", "empty"),
        ("fit blank.csv --target y", "blank.csv: The file has no columns"),
        ("fit header.csv --target y", "too few rows"),
        ("fit duplicate.csv --target y", "named 'a'"),
        (f"{FIT_COMMAND} --time -1", "--time must be"),
        (f"{FIT_COMMAND} --kind city", "COLUMN=KIND"),
        (f"{FIT_COMMAND} --drop town", "no column 'town' (--drop)"),
        ("fit train.csv --target city --task regression", "must be numbers, but contains"),
        (f"{FIT_COMMAND} --out missing/m", "does not exist"),
        (f"{FIT_COMMAND} --out train.csv --force", "also an input"),
        ("predict train.csv train.csv", "not a foretaste model"),
        ("predict nonexistent train.csv", "does not exist"),
    ],
)
def test_invalid_command_prints_cause_and_fails(run_cli, tmp_path, command, message):
    files = {"broken.parquet": "PAR1", "empty.csv": "", "header.csv": "a,y\n"}
    for name, text in (files | {"duplicate.csv": "a,a,y\n1,2,3\n", "blank.csv": "\n\n"}).items():
        (tmp_path / name).write_text(text)
    result = run_cli(command)
    assert result.exit_code != 0
    assert message in result.stderr
    assert result.stdout == ""


def test_demo_test_loss_is_below_baseline(run_cli):
    result = json.loads(run_cli("demo --json").stdout)
    assert result["test_scores"]["log_loss"] < 0.85 * result["baseline_score"]


def test_help_imports_no_numerical_library():
    script = "import sys, foretaste.cli; print({'numpy', 'polars', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_is_written_to_terminal_and_not_to_stdout(run_cli):
    master_fd, terminal_fd = os.openpty()
    command = [sys.executable, "-m", "foretaste", *FIT_COMMAND.split(), "--json"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    output = subprocess.check_output(command, stderr=terminal_fd, env=environment)
    assert json.loads(output)["task"] == "binary"
    assert b"trial 2" in os.read(master_fd, 100_000)
