"""Resuming a fit from `run_dir`, including truncated, corrupt and mismatched journals."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import make_scorer

from foretaste import AutoClassifier, ForetasteWarning, JournalError
from foretaste.execution.runner import TrialRunner
from tests.formats.examples import make_mixed_table
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

VERSION_1_RUN = Path(__file__).parents[1] / "formats" / "0.1.0" / "run"


@pytest.fixture
def executed_trials(monkeypatch):
    """The trials that are trained rather than loaded from the journal, except refits."""
    trials, original_run = [], TrialRunner.run

    def record_and_run(self, trial, *callbacks):
        if trial.stage != "refit":
            trials.append(trial)
        return original_run(self, trial, *callbacks)

    monkeypatch.setattr(TrialRunner, "run", record_and_run)
    return trials


def read_journal_lines(directory):
    return (directory / "journal.jsonl").read_bytes().splitlines(keepends=True)


@pytest.mark.parametrize(
    ("n_rows", "params"),
    [(600, {"max_trials": 6, "learners": ["linear"], "n_jobs": 2}), (6_000, {"max_trials": None})],
)
def test_truncated_journal_resumes_to_same_model(tmp_path, executed_trials, n_rows, params):
    table = make_base_table(n_rows)
    params = params | {"run_dir": tmp_path, "history": tmp_path / "history"}
    original = make_classifier(**params).fit(table.X, table.label)
    header, *trials = read_journal_lines(tmp_path)
    assert len(trials) == len(original.leaderboard_) > 4
    (tmp_path / "journal.jsonl").write_bytes(b"".join([header, *trials[:3], trials[3][:40]]))
    executed_trials.clear()
    with pytest.warns(ForetasteWarning, match="is truncated"):
        resumed = make_classifier(**params).fit(table.X, table.label)
    reloaded = make_classifier(**params).fit(table.X, table.label)
    assert len(executed_trials) == len(trials) - 3
    for model in (resumed, reloaded):
        np.testing.assert_allclose(model.predict_proba(table.X), original.predict_proba(table.X))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_killed_fit_with_time_budget_repeats_no_trial(
    request, tmp_path, table, executed_trials, n_jobs
):
    script = (
        "import sys\n"
        "from foretaste import AutoClassifier\n"
        "from tests.helpers.datasets import make_base_table\n"
        "table = make_base_table()\n"
        f"AutoClassifier(600, 8, n_jobs={n_jobs}, run_dir=sys.argv[1]).fit(table.X, table.label)"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, cwd=request.config.rootpath) as process:
        while process.poll() is None and len(list(tmp_path.glob("[0-9]*.trial"))) < 4:
            time.sleep(0.01)
        process.kill()
    n_finished = len(read_journal_lines(tmp_path)) - 1
    model = AutoClassifier(600, 8, n_jobs=n_jobs, run_dir=tmp_path).fit(table.X, table.label)
    assert n_finished >= 3
    assert len(executed_trials) == 8 - n_finished
    assert sorted(model.leaderboard_.trial) == [*range(1, 9)]
    assert model.score(table.X, table.label) > 0.9


def test_corrupt_trial_file_is_rerun(tmp_path, table, executed_trials):
    make_classifier(run_dir=tmp_path).fit(table.X, table.label)
    (tmp_path / json.loads(read_journal_lines(tmp_path)[2])["file"]).write_bytes(b"corrupt")
    with pytest.warns(ForetasteWarning, match="skipped"):
        assert len(make_classifier(run_dir=tmp_path).fit(table.X, table.label).leaderboard_) == 2
    assert len(executed_trials) == 3


def test_mismatched_journal_is_rejected_and_unchanged(tmp_path, table):
    make_classifier(run_dir=tmp_path).fit(table.X, table.label)
    original_lines = read_journal_lines(tmp_path)
    with pytest.raises(JournalError, match="different data"):
        make_classifier(run_dir=tmp_path).fit(table.X.assign(b=0.0), table.label)
    with pytest.raises(JournalError, match="max_trials=2, but this fit has max_trials=3"):
        make_classifier(run_dir=tmp_path, max_trials=3).fit(table.X, table.label)
    assert read_journal_lines(tmp_path) == original_lines


def build_cost_scorer(false_negative_cost):
    def compute_cost(y_true, y_pred):
        return np.mean(false_negative_cost * (y_true > y_pred) + (y_true < y_pred))

    return make_scorer(compute_cost, greater_is_better=False)


@pytest.mark.parametrize(
    ("original_params", "changed_params"),
    [
        ({"metric": build_cost_scorer(20)}, {"metric": build_cost_scorer(5)}),
        ({"metric": "f1"}, {"metric": "f1", "pos_label": 0}),
        ({"metric": "accuracy", "threshold": 0.3}, {"metric": "accuracy", "threshold": 0.4}),
    ],
)
def test_changed_metric_settings_are_rejected(tmp_path, table, original_params, changed_params):
    params = {"run_dir": tmp_path, "learners": ["linear"], "max_trials": 1}
    make_classifier(**params, **original_params).fit(table.X, table.label)
    with pytest.raises(JournalError, match="different scorer, pos_label or threshold"):
        make_classifier(**params, **changed_params).fit(table.X, table.label)


def test_equivalent_scorer_object_resumes(tmp_path, table, executed_trials):
    for _ in range(2):
        scorer = make_scorer(lambda y_true, y_pred: -np.mean(np.abs(y_true - y_pred) ** 1.5))
        make_regressor(run_dir=tmp_path, metric=scorer, max_trials=1).fit(table.X, table.value)
    assert len(executed_trials) == 1


def downgrade_to_version_1(directory):
    header, *trials = map(json.loads, read_journal_lines(directory))
    header["version"] = 1
    del header["run"]["metric_fingerprint"]
    text = "".join(json.dumps(line) + "\n" for line in (header, *trials))
    (directory / "journal.jsonl").write_text(text)


def test_version_1_trials_are_reused_and_rescored(tmp_path, table, executed_trials):
    params = {"learners": ["linear"], "metric": build_cost_scorer(5)}
    make_classifier(**params | {"metric": build_cost_scorer(20)}, run_dir=tmp_path).fit(
        table.X, table.label
    )
    downgrade_to_version_1(tmp_path)
    resumed = make_classifier(**params, run_dir=tmp_path).fit(table.X, table.label)
    assert len(executed_trials) == 2
    expected = make_classifier(**params).fit(table.X, table.label)
    assert resumed.leaderboard_.score.tolist() == expected.leaderboard_.score.tolist()


def test_trials_scored_on_other_validation_rows_are_rerun(tmp_path, table, executed_trials):
    make_classifier(run_dir=tmp_path, learners=["linear"], split="holdout").fit(
        table.X, table.label
    )
    path = tmp_path / "journal.jsonl"
    path.write_text(path.read_text().replace('"holdout"', '"time"'))
    make_classifier(run_dir=tmp_path, learners=["linear"], split="time").fit(table.X, table.label)
    assert len(executed_trials) == 4


@pytest.mark.filterwarnings("ignore:.*earlier release")
def test_version_1_journal_is_accepted_despite_encoding_changes(tmp_path, executed_trials):
    run_dir = shutil.copytree(VERSION_1_RUN, tmp_path / "run")
    X, _, y = make_mixed_table()
    model = make_classifier(learners=["linear"], split="holdout", run_dir=run_dir)
    assert model.fit(X, y).leaderboard_.score.notna().all()
    executed_trials.clear()
    model.fit(X, y)
    assert not executed_trials
    with pytest.raises(JournalError, match="max_trials=2, but this fit has max_trials=3"):
        model.set_params(max_trials=3).fit(X, y)


def test_version_1_journal_with_other_digest_is_kept(tmp_path, executed_trials):
    run_dir = shutil.copytree(VERSION_1_RUN, tmp_path / "run")
    X, _, y = make_mixed_table()
    model = make_classifier(learners=["linear"], split="holdout", run_dir=run_dir)
    for _ in range(2):
        with pytest.warns(ForetasteWarning, match="files are kept"):
            model.fit(X[1:], y[1:])
    assert len(executed_trials) == 2
    for path in VERSION_1_RUN.iterdir():
        assert (run_dir / path.name).read_bytes() == path.read_bytes()
    with pytest.warns(ForetasteWarning), pytest.raises(JournalError, match="different data"):
        model.fit(X[2:], y[2:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my notes", "not a foretaste journal"),
        ('{"format": "foretaste-journal", "version": 9}\n', "version 9"),
    ],
)
def test_unsupported_journal_is_rejected_and_unchanged(tmp_path, table, text, message):
    (tmp_path / "journal.jsonl").write_text(text)
    with pytest.raises(JournalError, match=message):
        make_classifier(run_dir=tmp_path).fit(table.X, table.label)
    assert (tmp_path / "journal.jsonl").read_text() == text


def test_journal_write_error_warns_and_fit_continues(tmp_path, table, monkeypatch):
    original_run = TrialRunner.run

    def break_journal_and_run(self, trial, *callbacks):
        if trial.seed == 2 and trial.stage != "refit":
            (tmp_path / "journal.jsonl").unlink()
            (tmp_path / "journal.jsonl").mkdir()
        return original_run(self, trial, *callbacks)

    monkeypatch.setattr(TrialRunner, "run", break_journal_and_run)
    with pytest.warns(ForetasteWarning, match="ends before trial 2"):
        model = make_classifier(run_dir=tmp_path, max_trials=3).fit(table.X, table.label)
    assert len(model.leaderboard_) == 3
