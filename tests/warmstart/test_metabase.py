"""Construction, filtering, serialization and input validation of `MetaBase`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from foretaste import MetaBaseError, SettingError
from foretaste.embeddings import ENCODER_NAMES
from foretaste.warmstart import MetaBase
from tests.helpers.datasets import make_classifier
from tests.warmstart.helpers import SCORES, make_metabase, make_score_table


def test_suggestions_are_independent_of_score_direction_and_dataframe_library():
    losses = pl.from_pandas(make_score_table(-np.array(SCORES)))
    metabase = MetaBase.from_scores(losses, higher_is_better=False)
    assert metabase.suggest(3) == make_metabase(SCORES).suggest(3)


def test_without_removes_family_and_encoders_trained_on_it(table):
    metabase = MetaBase.bundled()
    filtered_metabase = metabase.without([metabase.families[0]])
    assert set(metabase.families) - set(filtered_metabase.families) == {metabase.families[0]}
    assert (
        len(filtered_metabase.tasks)
        == len(filtered_metabase.scores)
        == len(filtered_metabase.measurements.sketches)
    )
    assert set(metabase.embeddings) == set(ENCODER_NAMES)
    with pytest.raises(MetaBaseError, match="trained on an excluded family"):
        filtered_metabase.suggest(1, table.X, table.label, strategy="transfer")
    assert len(filtered_metabase.suggest(4, table.X, table.label, strategy="statistics")) == 4


def test_save_and_load_preserve_suggestions(tmp_path):
    path = tmp_path / "scores.metabase"
    make_metabase(SCORES).save(path)
    assert MetaBase.load(path).suggest(3, strategy="greedy") == list("bca")


def test_load_rejects_other_file_format(tmp_path):
    path = tmp_path / "scores.metabase"
    path.write_text("task,config,score")
    with pytest.raises(MetaBaseError, match="not a foretaste meta-base"):
        MetaBase.load(path)


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda frame: frame.drop(columns="score"), "no column 'score'"),
        (lambda frame: frame[:0], "no rows"),
        (lambda frame: pd.concat([frame, frame[4:5]]), "'t1' has several scores for config 'b'"),
        (
            lambda frame: frame.assign(score=["high", *frame.score[1:]]),
            "'score' must be numeric.*'high'",
        ),
        (lambda frame: frame.assign(score=np.inf), "infinity"),
        (
            lambda frame: frame.assign(score=frame.score.where(frame.task != "t2")),
            "no score for task 't2'",
        ),
        (
            lambda frame: frame.assign(task=[None, *frame.task[1:]]),
            "'task' has a missing value in row 1",
        ),
        (lambda frame: frame.assign(seconds=-2), "'seconds' has the negative value -2"),
        (lambda frame: "scores.csv", "must be a DataFrame"),
    ],
)
def test_from_scores_rejects_malformed_table(corrupt_table, message):
    with pytest.raises(MetaBaseError, match=message):
        MetaBase.from_scores(corrupt_table(make_score_table(SCORES)), higher_is_better=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "gready"}, "Did you mean 'greedy'"),
        ({"strategy": "liltab"}, "Pass X and y"),
        ({"observed": {"z": 1}}, "observed has the unknown id 'z'"),
        ({"observed": {"a": "good"}}, "to numbers"),
        ({"X": [[1]]}, "both X and y"),
        ({"n": -1}, "non-negative integer"),
    ],
)
def test_suggest_rejects_invalid_arguments(arguments, message):
    with pytest.raises(SettingError, match=message):
        make_metabase(SCORES).suggest(**{"n": 2} | arguments)


def test_estimator_rejects_metabase_without_measurements(table):
    with pytest.raises(MetaBaseError, match="other search spaces"):
        make_classifier(metabase=make_metabase(SCORES)).fit(table.X, table.label)
