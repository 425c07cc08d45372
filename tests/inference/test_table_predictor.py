"""`load_model`: parity with the estimator, records as input, and the modules that it imports."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import foretaste
from foretaste import DataError, ModelFileError, SettingError
from foretaste.inference import load_model
from tests.formats.examples import make_encoder_table, make_mixed_table, make_sparse_table
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
RECORD = {"a": 0.5, "b": -1, "c": 2.0, "city": "south"}
INFERENCE_PACKAGES = {
    *("inference", "columns", "serialization", "utils", "objectives", "exceptions", "version"),
}
SLOW_LIBRARIES = {
    *("sklearn", "pandas", "polars", "pyarrow", "joblib", "optuna"),
    *("lightgbm", "xgboost", "catboost"),
}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory, table = tmp_path_factory.mktemp("models"), make_base_table()
    labels = np.where(table.label, "yes", "no")
    make_classifier(learners=["linear"]).fit(table.X, labels).save(directory / "classifier")
    make_regressor(learners=["linear"]).fit(table.X, table.value).save(directory / "regressor")
    return directory


@pytest.fixture(params=[load_model, foretaste.load])
def regressor(request, model_directory):
    return request.param(model_directory / "regressor")


def test_classifier_matches_estimator(model_directory, table):
    path = model_directory / "classifier"
    predictor, estimator = load_model(path), foretaste.load(path)
    assert predictor.classes_.tolist() == ["no", "yes"]
    assert (predictor.pos_label_, predictor.threshold_) == ("yes", 0.5)
    assert_array_equal(predictor.predict_proba(table.X), estimator.predict_proba(table.X))
    assert_array_equal(predictor.predict(table.X), estimator.predict(table.X))
    predictor.threshold_ = 0.9
    is_positive = estimator.predict_proba(table.X)[:, 1] > 0.9
    assert_array_equal(predictor.predict(table.X) == "yes", is_positive)


def test_regressor_matches_estimator_for_every_input_type(model_directory, table, tmp_path):
    path, X = model_directory / "regressor", table.X
    predictor, estimator = load_model(path), foretaste.load(path)
    X.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (X, pl.from_pandas(X), X.to_numpy(), X.to_dict("records"), tmp_path / "rows.csv"):
        assert_array_equal(predictor.predict(rows), estimator.predict(X))
    assert_array_equal(predictor.predict_interval(X, 0.8), estimator.predict_interval(X, 0.8))
    assert predictor.predict([]).shape == (0,)


def test_method_of_other_task_raises(model_directory):
    with pytest.raises(SettingError, match="predict_interval needs a regressor"):
        load_model(model_directory / "classifier").predict_interval(RECORD)
    predictor = load_model(model_directory / "regressor")
    with pytest.raises(SettingError, match="predict_proba needs a classifier"):
        predictor.predict_proba(RECORD)
    assert not hasattr(predictor, "classes_")
    assert predictor.threshold_ is None


def test_wrapped_tool_model_raises():
    with pytest.raises(ModelFileError, match=r"foretaste\.load\(path, trusted=True\)"):
        load_model(FORMATS_DIRECTORY / "0.1.0/tool.foretaste")


def test_record_equals_one_row_frame(regressor):
    expected = regressor.predict(pd.DataFrame([RECORD]))
    assert expected.shape == (1,)
    assert_array_equal(regressor.predict(RECORD), expected, strict=True)
    assert_array_equal(regressor.predict({"extra": [1]} | dict(reversed(RECORD.items()))), expected)


@pytest.mark.parametrize("key", ["a", "city"])
def test_key_absent_from_some_records_is_missing_value(regressor, key):
    incomplete_record = {name: value for name, value in RECORD.items() if name != key}
    expected = regressor.predict(pd.DataFrame([incomplete_record, RECORD]))
    assert_array_equal(regressor.predict([incomplete_record, RECORD]), expected)
    assert_allclose(regressor.predict(RECORD | {key: None}), expected[:1])
    for X in (incomplete_record, [incomplete_record] * 2):
        with pytest.raises(DataError, match=f"lacks '{key}'"):
            regressor.predict(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({}, "lacks 'a'"),
        ([RECORD, None], r"X\[1\] is None"),
        ({name: [value] * 2 for name, value in RECORD.items()}, r"Pass \[X\] for a record"),
    ],
)
def test_invalid_records_raise(regressor, X, message):
    with pytest.raises(DataError, match=message):
        regressor.predict(X)


@pytest.mark.parametrize(
    ("name", "X"),
    [
        ("0.1.0/linear", make_mixed_table()[0]),
        ("0.1.0/sparse", pd.DataFrame(make_sparse_table()[0].toarray())),
        ("model_version_2/encoders", make_encoder_table()[0]),
    ],
)
def test_records_equal_frame_for_every_encoder(name, X):
    predictor = load_model(FORMATS_DIRECTORY / f"{name}.foretaste")
    records, expected = X.to_dict("records"), predictor.predict(X)
    assert_array_equal(predictor.predict(records), expected)
    assert_allclose([predictor.predict(record)[0] for record in records[:9]], expected[:9])


def test_fit_on_records_equals_fit_on_frame():
    X, y, _ = make_mixed_table()
    records, options = X.to_dict("records"), {"learners": ["linear"], "max_trials": 1}
    expected = make_regressor(**options).fit(X, y).predict(X)
    assert_array_equal(make_regressor(**options).fit(records, y).predict(records), expected)


def list_imported_modules(path, record):
    """Return the modules that a new process has imported after predicting `record`."""
    script = (
        "import json, sys; from foretaste.inference import load_model\n"
        "load_model(sys.argv[1]).predict(json.loads(sys.argv[2])); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, path, json.dumps(record)]
    return set(subprocess.check_output(command, text=True).split())


def get_foretaste_packages(modules):
    return {module.split(".")[1] for module in modules if module.startswith("foretaste.")}


def test_numbers_and_categories_import_no_dataframe_library(model_directory):
    modules = list_imported_modules(model_directory / "classifier", RECORD)
    assert get_foretaste_packages(modules) <= INFERENCE_PACKAGES
    assert not modules & SLOW_LIBRARIES


@pytest.mark.parametrize("learner", ["linear", "forest", "kernel", "mlp", "neighbours"])
def test_dates_and_text_import_only_polars(learner):
    record = make_mixed_table()[0].to_dict("records")[1]
    modules = list_imported_modules(FORMATS_DIRECTORY / f"0.1.0/{learner}.foretaste", record)
    assert get_foretaste_packages(modules) <= INFERENCE_PACKAGES
    assert modules & SLOW_LIBRARIES == {"polars"}
