"""Parity between a model and its ONNX graph in onnxruntime, and other deployment options."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse

from foretaste import ExportError, FitError
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import Candidate, get_default_params
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.search import prediction_latency
from foretaste.warmstart.base import CandidatePrior, WarmStartResult
from foretaste.warmstart.portfolio import Portfolio
from tests.formats.examples import make_encoder_table
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor
from tests.helpers.text import make_reviews


@pytest.fixture
def onnx_path(tmp_path):
    return tmp_path / "model.onnx"


def predict_with_onnx(model, X, path):
    """Export `model` to `path`, and return the graph's outputs for the frame `X`."""
    model.to_onnx(path)
    onnx.checker.check_model(path)
    session, inputs = onnxruntime.InferenceSession(path), {}
    for graph_input in session.get_inputs():
        column = X[graph_input.name]
        if column.dtype.kind == "M":
            column = to_epoch_seconds(column)
        is_string = graph_input.type == "tensor(string)"
        column = column.fillna("").astype(str) if is_string else column.astype(float)
        inputs[graph_input.name] = column.to_numpy()[:, None]
    return session.run(None, inputs)


def assert_regression_parity(model, X, path):
    [predictions] = predict_with_onnx(model, X, path)
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-4)


def to_epoch_seconds(column):
    return (column - pd.Timestamp(0)).dt.total_seconds()


def restrict_search(monkeypatch, learner_name, preprocessing, params):
    """Make the warm start suggest only one candidate, with `params` over its defaults."""
    default_params = get_default_params(LEARNERS[learner_name].search_space)
    candidate = Candidate(learner_name, preprocessing, default_params | params)
    result = WarmStartResult({candidate: CandidatePrior(1.0)})
    monkeypatch.setattr(Portfolio, "suggest_candidates", lambda *_: result)


def make_mixed_type_table(seed):
    """Return `X` and `y`. Seed 1 adds infinities, and categories that seed 0 lacks."""
    table, rng = make_base_table(500, seed), np.random.default_rng(seed)
    shop_ids, days = rng.integers(40 + seed, size=500), rng.integers(-9_000, 20_000, size=500)
    X = table.X.assign(
        b=table.X.b.where(table.X.b < 1, np.inf if seed else np.nan),
        shop=[f"Shop {shop_id}" if shop_id else None for shop_id in shop_ids],
        day=pd.Series(pd.to_datetime(days * 1_447, unit="m")).where(days % 9 > 0),
        floor=rng.integers(4 + seed, size=500),
        large_offset=1e12 + rng.normal(size=500),
    )
    is_weekend = X.day.dt.day_of_week > 4
    interaction = (X.floor % 2 == 1) ^ (X.city == "west")
    return X, table.value + shop_ids % 3 + is_weekend + X.b.isna() + 2 * interaction


def test_tokens_vectors_and_derived_columns_are_exported(onnx_path):
    X, y = make_encoder_table()
    model = make_regressor(max_trials=4).fit(X, y)
    assert len(model.model_.schema.derived) == 2
    model.to_onnx(onnx_path)
    session = onnxruntime.InferenceSession(onnx_path)
    columns = {
        "dose": X.dose.str.extract(r"(\d+)")[0],
        "start": to_epoch_seconds(X.start),
        "end": to_epoch_seconds(X.end),
        "reading": X.reading,
    }
    inputs = {name: values.to_numpy(float)[:, None] for name, values in columns.items()}
    inputs["embedding"] = np.stack(X.embedding)
    tokens = X.dose.str.extract("(<|unknown)").fillna("").to_numpy(object)
    [with_tokens] = session.run(None, inputs | {"dose (token)": tokens})
    np.testing.assert_allclose(with_tokens, model.predict(X), rtol=1e-4, atol=1e-4)
    [without_tokens], has_no_token = session.run(None, inputs), tokens[:, 0] == ""
    np.testing.assert_array_equal(without_tokens[has_no_token], with_tokens[has_no_token])


@pytest.mark.parametrize(
    ("learner_name", "preprocessing", "params"),
    [
        ("lightgbm", PreprocessingConfig("codes"), {"log_link": True}),
        (
            "lightgbm",
            PreprocessingConfig("target", max_features=6, add_interactions=True),
            {"extra_trees": True},
        ),
        ("forest", PreprocessingConfig("target"), {}),
        ("linear", PreprocessingConfig("bins", add_interactions=True), {}),
        ("mlp", PreprocessingConfig("standard"), {}),
        (
            "kernel",
            PreprocessingConfig("robust", max_features=8, scale_by_importance=True),
            {"shape": "laplace"},
        ),
        ("kernel", PreprocessingConfig("bins"), {"shape": "gaussian"}),
    ],
)
def test_default_learners_match_onnx(onnx_path, monkeypatch, learner_name, preprocessing, params):
    restrict_search(monkeypatch, learner_name, preprocessing, params)
    (X, y), (X_test, _) = make_mixed_type_table(0), make_mixed_type_table(1)
    options = {"max_trials": 1, "split": "holdout"}
    model = make_regressor(**options).fit(X, y)
    assert model.model_.member_groups
    assert_regression_parity(model, X_test, onnx_path)
    for labels in (y > 3, np.array(["low", "mid", "high"])[np.digitize(y, [2, 4])]):
        model = make_classifier(metric="balanced_accuracy", **options).fit(X, labels)
        predictions, probabilities = predict_with_onnx(model, X_test, onnx_path)
        np.testing.assert_allclose(probabilities, model.predict_proba(X_test), atol=1e-4)
        np.testing.assert_array_equal(predictions, model.predict(X_test))


def test_ensemble_fitted_on_sparse_matrix_matches_onnx(onnx_path):
    X = sparse.random_array((300, 30), density=0.2, format="csr", rng=np.random.default_rng(0))
    model = make_regressor(max_trials=5).fit(X, X @ np.arange(30))
    frame = pd.DataFrame(X.toarray()).rename(columns=str)
    [predictions] = predict_with_onnx(model, frame, onnx_path)
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-3)


def test_input_name_may_equal_output_name(table, onnx_path):
    X = table.X.rename(columns={"a": "prediction", "b": "цена, <b>"})
    assert_regression_parity(make_regressor().fit(X, table.value), X, onnx_path)


def test_arithmetic_features_are_exported_and_explained(onnx_path, monkeypatch):
    preprocessing = PreprocessingConfig("target", add_interactions=True)
    restrict_search(monkeypatch, "lightgbm", preprocessing, {})
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(4_000, 4)), columns=[*"abcd"])
    y = np.sin(3 * (X.a - X.b)) + np.tanh(X.a / X.c)
    model = make_regressor(max_trials=1, split="holdout").fit(X, y)
    features = model.model_.member_groups[0].preprocessor.arithmetic_features
    assert {"-", "/"} <= {feature.operator for feature in features}
    X_test = X[:200].round().mask(X[:200] > 1.5)  # has missing values and zero divisors
    assert_regression_parity(model, X_test, onnx_path)
    assert model.feature_importances_[3] < 0.05


def test_text_column_raises_with_column_name(onnx_path):
    with pytest.raises(ExportError, match=r"'review'.*'ignore'"):
        make_classifier().fit(*make_reviews(200, 0)).to_onnx(onnx_path)
    assert not list(onnx_path.parent.iterdir())


@pytest.mark.parametrize("learner_name", ["neighbours", "xgboost", "catboost"])
def test_learner_without_converter_raises_with_learner_name(table, onnx_path, learner_name):
    model = make_classifier(learners=[learner_name], max_trials=1).fit(table.X, table.label)
    with pytest.raises(ExportError, match=f"'{learner_name}'.*without that learner"):
        model.to_onnx(onnx_path)
    assert not list(onnx_path.parent.iterdir())


def test_best_params_reproduce_model_in_lightgbm(table):
    X = table.X.astype({"city": "category"})
    X_test = make_base_table(seed=1).X.astype({"city": "category"})
    model = make_regressor(learners=["lightgbm"]).fit(X, table.value)
    native_model = LGBMRegressor(**model.best_params_, verbose=-1).fit(X, table.value)
    assert model.best_learner_ == "lightgbm"
    assert np.corrcoef(native_model.predict(X_test), model.predict(X_test))[0, 1] > 0.98


def test_predict_time_limits_ensemble_size(table, monkeypatch):
    def count_members(predict_time):
        model = make_regressor(max_trials=4, predict_time=predict_time).fit(table.X, table.value)
        return sum(len(group.members) for group in model.model_.member_groups)

    monkeypatch.setattr(prediction_latency, "_measure_seconds_per_row", lambda *_: 1e-6)
    assert count_members(1.5e-6) == 1 < count_members(5e-6) <= 3 < count_members(None)
    with pytest.raises(FitError, match="predict_time"):
        count_members(1e-9)
