"""Each command preserves the rows of its input, and never overwrites an input."""

import json
import os
import shutil
import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from foretaste import AutoRegressor, SettingError, load
from foretaste.cli.output_paths import check_output
from tests.io.table_formats import WRITERS, generate_table

FIT_COMMAND = "fit --trials 1 --learner linear --jobs 1"


@pytest.fixture(scope="module")
def identity_model(tmp_path_factory):
    """Return the path of a model that predicts its only feature, `amount`."""
    amounts = np.linspace(-10, 10, 200)
    model = AutoRegressor(max_trials=1, learners=["linear"], n_jobs=1)
    path = tmp_path_factory.mktemp("model") / "m.foretaste"
    model.fit(pl.DataFrame({"amount": amounts}), amounts).save(path)
    return path


@pytest.mark.parametrize(("seed", "name"), [*enumerate(WRITERS)])
def test_predict_preserves_row_order_and_copied_values(run_cli, identity_model, seed, name):
    table = generate_table(seed)
    WRITERS[name](table, Path(name))
    result = run_cli(f"predict {identity_model} {name} --keep id --keep note --keep code")
    output = pl.read_csv(result.stdout.encode(), infer_schema=False).fill_null("")
    assert output.drop("prediction").equals(table.drop("amount").fill_null(""))
    expected = load(identity_model).predict(table.select("amount"))
    np.testing.assert_allclose(output["prediction"].cast(float), expected, atol=1e-5)


@pytest.mark.parametrize(
    "rows",
    [["1,a"] * 5 + [last_row] for last_row in (",", "# 3,", "5,Total")]
    + [["unknown,"] + ["1,a"] * 5],
)
def test_predict_includes_annotation_rows(run_cli, identity_model, rows):
    Path("new.csv").write_text("\n".join(["amount,note", *rows]))
    assert len(json.loads(run_cli(f"predict {identity_model} new.csv --json").stdout)) == 6


def test_predict_keeps_workbook_ids_dates_and_blank_rows(run_cli, identity_model):
    columns = {"id": [1001, None, 1002], "day": [date(2024, 1, 2), None, date(2024, 1, 3)]}
    pl.DataFrame({**columns, "amount": [1.5, None, 2]}).write_excel("new.xlsx")
    lines = run_cli(f"predict {identity_model} new.xlsx --keep id --keep day").stdout.splitlines()
    expected = ["id,day", "1001,2024-01-02", ",", "1002,2024-01-03"]
    assert [line.rpartition(",")[0] for line in lines] == expected


def test_workbook_labels_are_integers(run_cli):
    pl.DataFrame({"x": np.linspace(0, 1, 60), "y": [0] * 30 + [1] * 30}).write_excel("t.xlsx")
    assert run_cli(f"{FIT_COMMAND} t.xlsx --target y").exit_code == 0
    assert set(run_cli("predict model.foretaste t.xlsx").stdout.split()) == {"prediction", "0", "1"}


def test_fit_and_evaluate_count_skipped_rows(run_cli):
    text = Path("train.csv").read_text()
    Path("joined.csv").write_text(f"{text},,,,,\n{text}")
    for command in (f"{FIT_COMMAND} joined.csv --target y", "evaluate model.foretaste joined.csv"):
        result = json.loads(run_cli(f"{command} --json").stdout)
        assert (result["rows"], result["skipped_rows"]) == (600, {"repeated header": 1, "blank": 1})
    assert "1 (blank)" in run_cli("evaluate model.foretaste joined.csv").stdout


def test_no_header_works_in_every_command(run_cli):
    X = np.random.default_rng(0).normal(size=(80, 2)).round(3)
    table = pl.DataFrame({"y": (X[:, 0] > 0).astype(int), "a": X[:, 0], "b": X[:, 1]})
    table.write_csv("t.csv", include_header=False)
    table.drop("y").write_csv("features.csv", include_header=False)
    result = run_cli(f"{FIT_COMMAND} t.csv --target 1")
    assert (result.exit_code, "--no-header" in result.stderr) == (1, True)
    fit_summary = json.loads(run_cli(f"{FIT_COMMAND} t.csv --target 1 --no-header --json").stdout)
    assert (fit_summary["rows"], fit_summary["target"]) == (80, "column_1")
    outputs = [
        run_cli(f"predict model.foretaste {name}.csv --no-header").stdout
        for name in ("t", "features")
    ]
    assert outputs[0] == outputs[1]
    assert np.mean(np.array(outputs[0].split()[1:], dtype=int) == table["y"].to_numpy()) > 0.9
    assert (
        json.loads(run_cli("evaluate model.foretaste t.csv --no-header --json").stdout)["rows"]
        == 80
    )
    assert run_cli("subset t.csv --target 1 --no-header --rows 20").stdout.count("\n") == 21
    assert run_cli("report model.foretaste t.csv --no-header").exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        "fit in --target y --out in/deep/a.csv",
        "fit in --target y --report in/deep/a.csv",
        "fit train.csv --target y --validation in --out link.csv",
        "fit train.csv --target y --run-dir in --out in/deep/a.csv",
        "predict m in --out in/deep/a.csv",
        "predict m in --out hard-link.csv",
        "predict m link.csv --out in/deep/a.csv",
        "predict m train.csv --out m",
        "report m in --out link.csv",
        "subset in --target y --out in/deep/a.csv",
        "export m --out m",
        "metabase train liltab in --out in/deep/a.csv",
        "metabase build in --out in/deep/a.csv",
    ],
)
def test_output_never_overwrites_input(run_cli, identity_model, command):
    Path("in/deep").mkdir(parents=True)
    path = Path(shutil.copy("train.csv", "in/deep/a.csv"))
    shutil.copy(identity_model, "m")
    Path("link.csv").symlink_to(path)
    os.link(path, "hard-link.csv")
    result = run_cli(command + " --force" * ("build" not in command))
    assert (result.exit_code, "is also an input" in result.stderr) == (1, True)
    assert path.read_bytes() == Path("train.csv").read_bytes()


def test_output_never_overwrites_file_on_standard_input(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("a\n1\n")
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(SettingError, match="also an input"):
            check_output(path, True, [Path("-")])


def test_positive_class_and_threshold_are_applied_and_printed(run_cli):
    assert (
        run_cli(f"{FIT_COMMAND} train.csv --target y --pos-label no --threshold 0.2").exit_code == 0
    )
    result = run_cli("predict model.foretaste train.csv --proba")
    assert result.stderr == "Positive class: 'no'. Decision threshold: 0.2.\n"
    output = pl.read_csv(result.stdout.encode())
    assert ((output["prediction"] == "no") == (output["probability_no"] > 0.2)).all()
    scores = json.loads(run_cli("evaluate model.foretaste train.csv --json").stdout)
    assert (scores["pos_label"], scores["threshold"]) == ("no", 0.2)
    assert (
        "needs a binary target"
        in run_cli(f"{FIT_COMMAND} train.csv --target a --threshold 0 --force").stderr
    )
