"""Successive halving determines which candidate is trained on all rows first."""

import pytest

from tests.search.helpers import FakeLearner, FakeWarmStart, run_fake_search


def run_trials(clock, coefficients, learning_curve_slopes):
    learners = [FakeLearner(name, clock, value, 5e-5) for name, value in coefficients.items()]
    warm_start = FakeWarmStart(list(coefficients), learning_curve_slopes=learning_curve_slopes)
    return run_fake_search(learners, 50_000, warm_start, time_budget=10).trials


def get_first_full_fidelity_trial(trials):
    full_fidelity_trials = (record for record in trials if record.stage == "final")
    return min(full_fidelity_trials, key=lambda record: record.trial)


def test_best_candidate_on_subsets_runs_first(clock):
    coefficients = {"a": 0.2, "b": 0.4, "c": 0.1, "best": 0.95}
    trials = run_trials(clock, coefficients, {})
    subset_trials = [record for record in trials if record.stage == "race"]
    assert {record.learner for record in subset_trials} == set(coefficients)
    assert max(record.rows for record in subset_trials) < trials[0].rows / 4
    first_trial = get_first_full_fidelity_trial(trials)
    assert (first_trial.learner, first_trial.weight) == ("best", 1)


@pytest.mark.parametrize(("slopes", "expected"), [({}, "best"), ({"second": -0.4}, "second")])
def test_learning_curve_slope_changes_priority(clock, slopes, expected):
    trials = run_trials(clock, {"a": 0.1, "best": 0.6, "second": 0.55, "b": 0.1}, slopes)
    assert get_first_full_fidelity_trial(trials).learner == expected
