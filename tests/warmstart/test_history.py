"""Warm starts from a history directory."""

import subprocess
import sys

import pandas as pd
import pytest

from foretaste import ForetasteWarning, SettingError
from tests.helpers.datasets import make_base_table, make_regressor


def fit_regressor(history, seed=0, X=None, y=None, **params):
    table = make_base_table(300, seed)
    model = make_regressor(history=history, **params)
    return model.fit(table.X if X is None else X, table.value if y is None else y)


def get_pipelines(leaderboard):
    return set(zip(leaderboard.learner, leaderboard.features, strict=True))


def test_fit_on_same_dataset_trains_only_previous_ensemble_members(tmp_path):
    directory = tmp_path / "new" / "history"
    first_trials = fit_regressor(directory, max_trials=None).leaderboard_
    model = fit_regressor(directory, seed=1, max_trials=None)
    assert get_pipelines(model.leaderboard_) <= get_pipelines(first_trials[first_trials.weight > 0])
    assert len(model.leaderboard_) <= len(first_trials) / 2
    test_data = make_base_table(seed=2)
    assert model.score(test_data.X, test_data.value) > 0.93
    assert len(list(directory.glob("*.fit"))) == 2


def test_search_continues_when_previous_best_has_higher_loss(tmp_path):
    fit_regressor(tmp_path, learners=["linear"], max_trials=1)
    X = make_base_table(300).X
    assert fit_regressor(tmp_path, y=X.a * X.b, max_trials=None).validation_score_ < 0.5


def test_previous_best_requires_matching_columns_and_target(tmp_path):
    table = make_base_table(300)
    y = pd.Series(table.value, name="price")
    fit_regressor(tmp_path, y=y, learners=["neighbours"], max_trials=1)
    params = {"learners": ["neighbours", "linear", "lightgbm"], "max_trials": 1}
    for X, target_name, is_same_dataset in [
        (table.X.add_prefix("other "), "price", False),
        (table.X, "weight", False),
        (table.X.assign(new=table.X.b**2).iloc[:, ::-1], "price", True),
    ]:
        model = fit_regressor(tmp_path, X=X, y=y.rename(target_name), **params)
        [learner] = model.leaderboard_.learner
        assert (learner == "neighbours") == is_same_dataset
        max(tmp_path.iterdir()).unlink()  # the record of this fit


def test_corrupt_record_is_skipped_with_warning_and_not_modified(tmp_path):
    fit_regressor(tmp_path)
    [path] = tmp_path.iterdir()
    path.write_bytes(truncated := path.read_bytes()[:200])
    with pytest.warns(ForetasteWarning, match=f"{path.name} is not a foretaste history-entry"):
        model = fit_regressor(tmp_path)
    assert path.read_bytes() == truncated
    assert model.validation_score_ == fit_regressor(history=None).validation_score_


def test_history_rejects_regular_file(tmp_path):
    (tmp_path / "notes").write_text("text")
    with pytest.raises(SettingError, match="cannot be used as a directory"):
        fit_regressor(tmp_path / "notes")


def test_concurrent_processes_write_separate_records(tmp_path, request):
    script = (
        "import sys; from tests.warmstart.test_history import fit_regressor\n"
        "for _ in range(3): fit_regressor(sys.argv[1])"
    )
    command = [sys.executable, "-W", "error::UserWarning", "-c", script, tmp_path]
    processes = [subprocess.Popen(command, cwd=request.config.rootpath) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(tmp_path.iterdir())) == 6
