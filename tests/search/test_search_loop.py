"""The search respects its budget, always produces a model, and stops at a plateau."""

import pytest

from foretaste import ForetasteWarning
from tests.search.helpers import OPTIMAL_POWER, FakeLearner, run_fake_search


@pytest.mark.parametrize("runtime_ratio", [0.3, 1, 5])
@pytest.mark.parametrize("time_budget", [0.5, 5, 50])
def test_runtime_matches_budget_despite_wrong_estimates(clock, time_budget, runtime_ratio):
    learners = [FakeLearner(name, clock, 0.9, 1e-4, runtime_ratio, n_steps=100) for name in "abc"]
    summary = run_fake_search(learners, n_rows=20_000, time_budget=time_budget)
    assert 0.25 * time_budget < clock.get_elapsed_seconds() <= 1.05 * time_budget + 0.3
    assert summary.score < summary.baseline_score


@pytest.mark.filterwarnings("error::foretaste.ForetasteWarning")
@pytest.mark.parametrize("elapsed_seconds", [0.02, 5])
def test_exhausted_budget_runs_one_fallback_trial(clock, elapsed_seconds):
    clock.seconds = elapsed_seconds
    summary = run_fake_search([FakeLearner("a", clock), FakeLearner("b", clock)], time_budget=0.01)
    assert [(record.status, record.learner) for record in summary.trials] == [("finished", "a")]
    assert summary.score < 0.2 * summary.baseline_score
    assert clock.get_elapsed_seconds() < elapsed_seconds + 0.1


@pytest.mark.parametrize("n_steps", [1, 1_000])
def test_first_trial_timeout_triggers_fallback_trial(clock, n_steps):
    learner = FakeLearner("a", clock, runtime_ratio=100, n_steps=n_steps)
    summary = run_fake_search([learner], n_rows=2_000, time_budget=1)
    assert summary.trials[0].status == "finished"
    assert summary.score < 0.2 * summary.baseline_score


def test_fallback_trial_skips_failing_learner(clock):
    clock.seconds = 5
    learners = [FakeLearner("failing", clock, error="no license"), FakeLearner("working", clock)]
    with pytest.warns(ForetasteWarning, match="'failing' failed in every trial"):
        assert run_fake_search(learners, time_budget=1).trials[0].learner == "working"


@pytest.mark.parametrize(("time_budget", "expected_folds"), [(0.1, 1), (3, 6)])
def test_fold_count_depends_on_time_budget(clock, time_budget, expected_folds):
    trials = run_fake_search([FakeLearner("a", clock)], time_budget=time_budget).trials
    assert trials[0].folds == expected_folds


def test_hyperparameter_tuning_improves_initial_candidate(clock):
    trials = run_fake_search([FakeLearner("a", clock)], max_trials=15).trials
    assert len(trials) == 15
    assert trials[0].stage == "refine"
    assert trials[0].params["power"] == pytest.approx(OPTIMAL_POWER, abs=0.1)


def test_search_without_budget_stops_at_plateau(clock):
    learners = [FakeLearner(str(index), clock, seconds_per_row=1e-9) for index in range(20)]
    assert len(run_fake_search(learners).trials) == 6
