"""The public interface of the SubStrat estimators, with FLAML."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score, log_loss

from foretaste import ModelFileError, SettingError, SubStratClassifier, SubStratRegressor, load
from foretaste.data.column_roles import ColumnRoles
from foretaste.data.file_dataset import FileDataset
from foretaste.io.readers import ReadOptions
from foretaste.subsets import GenDST
from tests.helpers.datasets import make_base_table
from tests.substrat.helpers import FAST_PARAMS


@pytest.fixture(scope="module")
def subset_model():
    table = make_base_table(2_500)
    labels = table.label.copy()
    labels[:2] = 2
    subset = {"method": GenDST(population=10), "n_columns": 2}
    return SubStratClassifier(subset=subset, fine_tune=False, **FAST_PARAMS).fit(table.X, labels)


def test_fine_tune_false_keeps_subset_model_with_all_classes(subset_model, table):
    stages = subset_model.stages_
    assert list(stages.stage[stages.kept]) == ["search"] == list(stages.stage[1:])
    assert 45 <= stages.rows[1] <= 55
    assert subset_model.tool_input(table.X).shape == (600, 2)
    assert subset_model.predict_proba(table.X)[:, 2].max() > 1e-4
    assert stages.seconds.sum() <= subset_model.summary_.seconds


def test_native_model_is_accessible_and_exportable(subset_model, table, tmp_path):
    native_probabilities = subset_model.tool_model_.predict_proba(subset_model.tool_input(table.X))
    np.testing.assert_allclose(native_probabilities, subset_model.predict_proba(table.X), atol=1e-6)
    subset_model.export_tool_model(tmp_path / "flaml")
    assert pd.read_pickle(tmp_path / "flaml/model.pkl").best_estimator == "lgbm"
    assert subset_model.predict(table.X[:0]).shape == (0,)


def test_loading_tool_model_requires_trusted(subset_model, table, tmp_path):
    subset_model.save(tmp_path / "m")
    with pytest.raises(ModelFileError, match=r"can run any code.*trusted=True"):
        load(tmp_path / "m")
    loaded = load(tmp_path / "m", trusted=True, python=sys.prefix)
    np.testing.assert_allclose(loaded.predict_proba(table.X), subset_model.predict_proba(table.X))
    assert loaded.stages_.equals(subset_model.stages_)


def test_summary_counts_unsampled_rows(tmp_path):
    n_rows, path = 60_000, tmp_path / "train.parquet"
    X, y = make_base_table(n_rows)
    pl.DataFrame(X.assign(y=y).to_dict("list")).write_parquet(path)
    read_options, memory_budget = ReadOptions(batch_bytes=100_000), 8_000_000
    file_dataset = FileDataset.read(path, ColumnRoles("y"), read_options, memory_budget, 0, False)
    summary = SubStratRegressor(subset=None, **FAST_PARAMS).fit(file_dataset, "y").summary_
    assert summary.n_rows <= file_dataset.sample.rows.height < n_rows
    assert summary.n_rows + summary.n_unused_rows == n_rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tool": "autosklearn"}, "Did you mean 'auto-sklearn'"),
        ({"python": "no/such/python"}, "neither a Python interpreter nor"),
        ({"time_budget": None}, "requires a time_budget"),
        ({"subset": {"rows": 10}}, "Did you mean 'n_rows'"),
        ({"subset": "gendst"}, "Did you mean 'gen-dst'"),
        ({"tool_options": {"metric": log_loss}}, "JSON-serializable"),
    ],
)
def test_invalid_parameter_raises_setting_error(table, options, message):
    model = clone(SubStratClassifier(**options))
    assert is_classifier(model)
    with pytest.raises(SettingError, match=message):
        model.fit(table.X, table.label)


def test_threshold_is_tuned_for_rare_positive_class(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4_000, 2))
    y = np.where(X[:, 0] + rng.normal(size=4_000) > 2.2, "fraud", "legit")
    model = SubStratClassifier(metric="f1", **FAST_PARAMS).fit(X[:2_000], y[:2_000])
    assert model.pos_label_ == "fraud"
    assert f1_score(y[2_000:], model.predict(X[2_000:]), pos_label="fraud") > 0.3
    model.save(tmp_path / "m")
    assert load(tmp_path / "m", trusted=True).threshold_ == model.threshold_ < 0.4


def test_non_negative_target_is_clipped(table):
    model = SubStratRegressor(**FAST_PARAMS).fit(table.X, np.maximum(table.value - 1, 0))
    assert model.predict(table.X).min() >= 0
