"""SIGINT (Ctrl-C) during `fit`."""

import os
import signal
import threading
import time

import pytest

from foretaste import AutoClassifier, ForetasteWarning
from foretaste.execution.runner import TrialRunner


@pytest.fixture
def schedule_sigint(monkeypatch):
    original_run = TrialRunner.run
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)

    def schedule_sigint(interrupted_trial_id, n_signals=1):
        def run_after_signals(self, trial, *callbacks):
            if trial.seed == interrupted_trial_id:
                for _ in range(n_signals):
                    os.kill(os.getpid(), signal.SIGINT)
                    time.sleep(0.2)  # so that the main thread handles each signal
            return original_run(self, trial, *callbacks)

        monkeypatch.setattr(TrialRunner, "run", run_after_signals)

    yield schedule_sigint
    assert signal.signal(signal.SIGINT, original_handler) is signal.default_int_handler


@pytest.mark.parametrize("trial_id", [1, 3])
def test_sigint_stops_search_and_returns_model(table, schedule_sigint, trial_id):
    schedule_sigint(trial_id)
    with pytest.warns(ForetasteWarning, match="Interrupted"):
        model = AutoClassifier(600, n_jobs=2).fit(table.X, table.label)
    assert len(model.leaderboard_) <= trial_id + 3  # the trials in flight, and a fallback
    assert model.score(table.X, table.label) > 0.9


def test_second_sigint_raises_keyboard_interrupt(table, schedule_sigint):
    schedule_sigint(2, n_signals=2)
    with pytest.raises(KeyboardInterrupt):
        AutoClassifier(600, n_jobs=2).fit(table.X, table.label)
    assert not [thread for thread in threading.enumerate() if "foretaste" in thread.name]
