"""Timeouts, exceptions and logging of a single trial."""

import logging

import pytest

from foretaste import FitError, ForetasteWarning
from tests.search.helpers import FakeLearner, ManualClock, run_fake_search


def test_timeout_before_first_checkpoint_sets_status_unfinished():
    clock = ManualClock()
    fast = FakeLearner("fast", clock, coefficient=0.5)
    slow = FakeLearner("slow", clock, coefficient=1.0, runtime_ratio=100, n_steps=1)
    trials = run_fake_search([fast, slow], time_budget=1).trials
    [slow_trial] = [record for record in trials if record.learner == "slow"]
    assert (slow_trial.status, slow_trial.score, slow_trial.weight) == ("unfinished", None, 0)
    assert trials[0].learner == "fast"


def test_timeout_after_checkpoint_keeps_best_checkpoint():
    learner = FakeLearner("slow", ManualClock(), runtime_ratio=8, n_steps=50)
    record = run_fake_search([learner], time_budget=1).trials[-1]
    assert record.status == "stopped"
    assert 0 < record.score < 1


def test_failing_learner_warns_and_logs_traceback(caplog):
    clock = ManualClock()
    failing = FakeLearner("failing", clock, error="no license")
    with pytest.warns(ForetasteWarning, match="'failing' failed in every trial.*no license"):
        trials = run_fake_search([failing, FakeLearner("working", clock)], max_trials=2).trials
    assert caplog.records[0].name.startswith("foretaste.")
    assert "raise RuntimeError(self.error)" in caplog.text
    assert [(record.learner, record.status, record.error) for record in trials] == [
        ("working", "finished", None),
        ("failing", "failed", "RuntimeError: no license"),
    ]
    with pytest.raises(FitError, match="no license"):
        run_fake_search([failing], max_trials=2)


def test_trials_are_not_logged_by_default(caplog):
    run_fake_search([FakeLearner("a", ManualClock())], max_trials=1)
    assert not caplog.records


def test_each_trial_is_logged_at_info_level(caplog):
    caplog.set_level(logging.INFO, logger="foretaste")
    clock = ManualClock()
    learners = [FakeLearner("a", clock), FakeLearner("b", clock, coefficient=0.5)]
    trials = run_fake_search(learners, max_trials=2).trials
    assert {log_record.levelno for log_record in caplog.records} == {logging.INFO}
    for record, message in zip(trials, caplog.messages[:2], strict=True):
        assert message.startswith(
            f"Trial {record.trial} ({record.learner}): stage=final status=finished "
            f"rmse={record.score:.6g} rows={record.rows} folds={record.folds} seconds="
        )
        assert message.endswith(f"params={record.params}")
