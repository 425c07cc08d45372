"""Adds this release's saved files, keeping those that exist: python -m tests.formats.write"""

import json
import tempfile
from pathlib import Path

import numpy as np
import optuna

import foretaste
from foretaste.embeddings import embed, load_encoder, save_encoder
from foretaste.integrations.optuna import WarmStartSampler
from foretaste.learners.registry import LEARNERS
from foretaste.warmstart import MetaBase
from tests.formats.examples import (
    MESSY_COLUMNS,
    make_mixed_table,
    make_ratio_table,
    make_sparse_table,
)
from tests.helpers.datasets import make_classifier, make_regressor


def write_learner_models(directory):
    X, y, labels = make_mixed_table()
    models = {
        name: make_regressor(learners=[name], max_trials=1, split="holdout") for name in LEARNERS
    }
    for name in ("lightgbm", "xgboost"):  # limits the tree count, and so the file size
        models[name].set_params(time_budget=0.25)
    expected = {}
    for name, model in models.items():
        model.fit(X, y).save(directory / f"{name}.foretaste")
        expected[name] = model.predict(X[:5]).tolist()
    paths = {"run_dir": directory / "run", "history": directory / "history"}
    model = make_classifier(learners=["linear"], split="holdout", **paths).fit(X, labels)
    model.save(directory / "classifier.foretaste")
    expected["classifier"] = model.predict_proba(X[:5]).tolist()
    return expected


def write_special_models(directory):
    """Write the models whose tags need a specific table, or a wrapped tool."""
    tool_options = {"max_iter": 2, "estimator_list": ["lgbm"]}
    cases = {
        "formula": (make_regressor(learners=["linear"], max_trials=6), make_ratio_table()),
        "sparse": (make_regressor(learners=["linear"], max_trials=1), make_sparse_table()),
        "tool": (
            foretaste.SubStratRegressor(subset=None, tool_options=tool_options, n_jobs=1),
            make_mixed_table()[:2],
        ),
    }
    expected = {}
    for name, (model, (X, y)) in cases.items():
        model.fit(X, y).save(directory / f"{name}.foretaste")
        expected[name] = model.predict(X[:5]).tolist()
    return expected


def write_messy_models(directory):
    """Write a model for each messy column, with its predictions from a frame and from a file."""
    expected = {}
    for name, column in MESSY_COLUMNS.items():
        kinds = column.kind and {column.name: column.kind}
        model = make_regressor(
            learners=["linear"], max_trials=1, split="holdout", column_kinds=kinds
        )
        model.fit(column.make_frame(), column.make_target())
        model.save(directory / f"messy_{name}.foretaste")
        predictions = model.predict(column.make_frame())
        assert np.corrcoef(predictions, column.signal)[0, 1] > 0.8, f"{name} was misread"
        expected[name] = {"frame": predictions.round(5).tolist(), "same_from_csv": False}
        with tempfile.TemporaryDirectory() as temporary_directory:
            column.write_csv(path := Path(temporary_directory) / "rows.csv")
            try:
                expected[name]["same_from_csv"] = np.allclose(model.predict(path), predictions)
            except foretaste.DataError:
                continue
    return expected


def write_warm_start_files(directory):
    X, _, labels = make_mixed_table()
    sampler = WarmStartSampler(X, labels, "LogisticRegression", history=directory / "history")
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda trial: trial.suggest_float("C", 0.1, 10), n_trials=2)
    metabase = MetaBase.bundled()
    metabase.without(set(metabase.families) - set(metabase.families[:2])).save(
        directory / "two.metabase"
    )


def write_encoders(directory):
    X, y = make_ratio_table()
    expected = {}
    for name in ("transfer", "liltab", "dataset2vec"):
        if not (path := directory / f"{name}.encoder").exists():
            save_encoder(load_encoder(name), path)
        expected[name] = embed(X, y, path).tolist()
    return expected


def main():
    directory = Path(__file__).with_name(foretaste.__version__)
    directory.mkdir(exist_ok=True)
    writers = {
        "predictions.json": write_learner_models,
        "special_predictions.json": write_special_models,
        "messy_predictions.json": write_messy_models,
        "embeddings.json": write_encoders,
    }
    for name, write_files in writers.items():
        if not (directory / name).exists():
            (directory / name).write_text(json.dumps(write_files(directory)))
    if not (directory / "two.metabase").exists():
        write_warm_start_files(directory)


if __name__ == "__main__":
    main()
