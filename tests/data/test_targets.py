"""The target and the weights are read by the rules for features, and labels are kept verbatim."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foretaste
from foretaste import DataError, ForetasteWarning
from foretaste.data.task_inference import is_regression_target
from tests.helpers.datasets import make_classifier, make_regressor


def write_csv(separator=",", **columns):
    pl.DataFrame(columns).write_csv("data.csv", separator=separator)


def run_fit(run_cli, options=""):
    result = run_cli(f"fit data.csv --target y --trials 2 --jobs 1 --json {options}")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def run_predict(run_cli):
    return run_cli("predict model.foretaste data.csv").stdout.splitlines()[1:]


@pytest.mark.parametrize(
    "labels",
    [
        ["1.1", "1.10", "1.2"],
        ["1E3", "2E3"],
        ["$10", "$20"],
        ["+1", "-1"],
        ["5%", "10%"],
        ["NA", "EMEA", "APAC"],
        ["007", "7"],
        ["0.0", "1.0"],
        ["TRUE", "FALSE"],
    ],
    ids=lambda labels: labels[0],
)
def test_labels_are_predicted_verbatim(run_cli, labels):
    indices = np.arange(45) % len(labels)
    write_csv(x=indices, y=np.take(labels, indices))
    assert run_fit(run_cli)["task"] != "regression"
    assert run_predict(run_cli) == np.take(labels, indices).tolist()
    scores = json.loads(run_cli("evaluate model.foretaste data.csv --json").stdout)["scores"]
    assert scores["accuracy"] == 1


def test_target_and_weights_follow_decimal_mark_of_file(run_cli):
    areas = np.arange(200, 400) / 2
    write_csv(
        ";",
        area=[f"{area:.1f}".replace(".", ",") for area in areas],
        y=[f"{3 * area:.3f}" for area in areas],
        weight=["0,76", "1,5"] * 100,
    )
    run_fit(run_cli, "--weight weight")
    assert float(run_predict(run_cli)[1]) == pytest.approx(301_500, rel=0.02)
    scores = json.loads(run_cli("evaluate model.foretaste data.csv --weight weight --json").stdout)
    assert scores["scores"]["r2"] > 0.99


def test_target_kind_is_stored_for_evaluation(run_cli):
    write_csv(x=range(100), y=[f"{1_000 + 10 * n:,}" for n in range(100)])
    assert "'decimal-comma' or 'decimal-point'" in run_cli("fit data.csv --target y").stderr
    run_fit(run_cli, "--kind y=decimal-point")
    assert float(run_predict(run_cli)[50]) == pytest.approx(1_500, rel=0.02)
    assert (
        json.loads(run_cli("evaluate model.foretaste data.csv --json").stdout)["scores"]["r2"]
        > 0.99
    )
    assert run_cli("report model.foretaste data.csv").exit_code == 0


def test_target_with_unit_is_regression(run_cli):
    write_csv(x=range(100), y=[f"{90 + n} min" for n in range(100)])
    assert run_fit(run_cli)["task"] == "regression"
    assert float(run_predict(run_cli)[52]) == pytest.approx(142, abs=2)


@pytest.mark.parametrize("token", ["unknown", "<5", "7 g"])
def test_mostly_numeric_target_with_tokens_raises(run_cli, token):
    write_csv(x=range(100), y=[f"{n} kg" if n % 5 else token for n in range(100)])
    result = run_cli("fit data.csv --target y")
    assert f"contains '{token}' in row 1, and non-numeric values in 20 of 100 rows" in result.stderr
    assert not Path("model.foretaste").exists()


def test_many_dates_or_padded_numbers_need_explicit_task():
    for cells in (
        pd.date_range("2024-01-01", periods=99).astype(str),
        [f"{n:05}" for n in range(99)],
    ):
        with pytest.raises(DataError, match="--task"):
            is_regression_target(pl.Series("y", list(cells)))


def test_string_dtype_labels_are_saved_and_loaded(table, tmp_path):
    y = np.array(["no", "yes"], dtype=np.dtypes.StringDType())[table.label]
    make_classifier().fit(table.X, y).save(tmp_path / "model")
    assert foretaste.load(tmp_path / "model").score(table.X, y.astype(object)) > 0.9


def test_score_reads_target_as_fit_does(table):
    y = [f"{value:.2f} min" for value in table.value]
    model = make_regressor().fit(table.X, y)
    assert model.score(table.X, y) == pytest.approx(model.score(table.X, table.value), abs=1e-3)


def test_duration_target_is_in_seconds(table):
    model = make_regressor().fit(table.X, pd.to_timedelta(table.value, unit="m"))
    assert model.score(table.X, 60 * table.value) > 0.9


def test_class_label_is_most_frequent_variant(table):
    y = np.where(table.label, "Yes", "No").astype(object)
    y[np.flatnonzero(table.label)[:3]] = ["yes", "Yes ", "YES"]
    with pytest.warns(ForetasteWarning, match="'yes' as 'Yes'"):
        assert make_classifier().fit(table.X, y).classes_.tolist() == ["No", "Yes"]


@pytest.mark.parametrize("na_string", ["n/a", "NA", "nan", "?", " "])
def test_na_string_is_not_class(table, na_string):
    y = np.where(table.label, "YES", "NO").astype(object)
    y[:4] = na_string
    with pytest.raises(DataError, match=r"missing.* in 4 of 600 rows"):
        make_classifier().fit(table.X, y)
