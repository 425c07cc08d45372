"""Files saved by every release load in this one."""

import json
import re
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import foretaste
from foretaste.embeddings import embed
from foretaste.search.journal import Journal
from foretaste.serialization.registry import TAGS_BY_MODULE
from foretaste.warmstart import MetaBase
from foretaste.warmstart.history import History
from tests.formats.examples import (
    MESSY_COLUMNS,
    make_encoder_table,
    make_mixed_table,
    make_ratio_table,
    make_sparse_table,
)
from tests.helpers.datasets import make_classifier

FORMATS_DIRECTORY = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("error::foretaste.ForetasteWarning")


@pytest.fixture(params=sorted(FORMATS_DIRECTORY.glob("[0-9]*")), ids=lambda path: path.name)
def release_directory(request):
    return request.param


def read_json(path):
    return json.loads(path.read_text())


def test_every_stored_tag_has_fixture():
    tags = set()
    for path in filter(zipfile.is_zipfile, FORMATS_DIRECTORY.rglob("*.*")):
        manifest = zipfile.Path(path, "manifest.json").read_text()
        tags.update(re.findall(r'"type": "(\w+)", "fields"', manifest))
    assert tags >= set().union(*TAGS_BY_MODULE.values())


def test_version_2_encoders_reproduce_predictions():
    directory = FORMATS_DIRECTORY / "model_version_2"
    predictions = foretaste.load(directory / "encoders.foretaste").predict(make_encoder_table()[0])
    np.testing.assert_allclose(predictions, read_json(directory / "predictions.json"), rtol=1e-5)


def test_models_reproduce_predictions(release_directory):
    for name, expected in read_json(release_directory / "predictions.json").items():
        model = foretaste.load(release_directory / f"{name}.foretaste")
        predict = getattr(model, "predict_proba", model.predict)
        np.testing.assert_allclose(predict(make_mixed_table()[0][:5]), expected, rtol=1e-5)
        assert model.leaderboard_.score.notna().all()


@pytest.mark.parametrize(
    ("name", "make_table"),
    [("formula", make_ratio_table), ("sparse", make_sparse_table), ("tool", make_mixed_table)],
)
def test_special_models_reproduce_predictions(release_directory, name, make_table):
    expected = read_json(release_directory / "special_predictions.json")[name]
    model = foretaste.load(release_directory / f"{name}.foretaste", trusted=name == "tool")
    np.testing.assert_allclose(model.predict(make_table()[0][:5]), expected, rtol=1e-5)


@pytest.mark.parametrize("name", MESSY_COLUMNS)
def test_models_of_messy_columns_reproduce_predictions(release_directory, name, tmp_path):
    expected = read_json(release_directory / "messy_predictions.json")[name]
    model = foretaste.load(release_directory / f"messy_{name}.foretaste")
    inputs = [MESSY_COLUMNS[name].make_frame()]
    if expected["same_from_csv"]:
        inputs.append(tmp_path / "rows.csv")
        MESSY_COLUMNS[name].write_csv(inputs[-1])
    for X in inputs:
        with warnings.catch_warnings(action="ignore" if name == "stray_words" else None):
            np.testing.assert_allclose(model.predict(X), expected["frame"], atol=1e-4)


def test_journal_restores_trials(release_directory, tmp_path):
    shutil.copytree(release_directory / "run", tmp_path / "run")
    results = Journal(tmp_path / "run", run={}, start={}).pop_unmatched_results()
    leaderboard = foretaste.load(release_directory / "classifier.foretaste").leaderboard_
    expected = leaderboard.sort_values("trial").score.tolist()
    assert [result.score for result in results] == expected
    assert all(result.fold_models for result in results)


def test_history_warm_starts_fit(release_directory, tmp_path):
    shutil.copytree(release_directory / "history", tmp_path / "history")
    X, _, labels = make_mixed_table()
    model = make_classifier(history=tmp_path / "history", max_trials=1).fit(X, labels)
    assert model.leaderboard_.learner.tolist() == ["linear"]
    [study] = History(release_directory / "history", None, np.inf).read_records("study")
    assert list(study.best_params[0]) == ["C"]


def test_meta_base_suggests_candidates(release_directory):
    X, y, _ = make_mixed_table()
    metabase = MetaBase.load(release_directory / "two.metabase")
    assert len(metabase.suggest(3, X, y, "statistics")) == 3


def test_encoders_reproduce_embeddings(release_directory):
    for name, expected in read_json(release_directory / "embeddings.json").items():
        embedding = embed(*make_ratio_table(), release_directory / f"{name}.encoder")
        np.testing.assert_allclose(embedding, expected, rtol=1e-3, atol=1e-4)
