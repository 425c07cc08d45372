"""Allocation of the budget to full-fidelity trials."""

from foretaste.search.full_fidelity import allocate_budget
from foretaste.search.scheduling import TrialOption
from tests.search.helpers import OPTIMAL_POWER, FakeLearner, FakeWarmStart, run_fake_search


def make_options(*runtimes):
    return [
        TrialOption(None, {}, seconds, 1 - 0.5**level) for level, seconds in enumerate(runtimes, 1)
    ]


def test_time_unused_by_fast_candidate_is_reallocated():
    options = {
        "slow": make_options(1, 2, 4, 8),
        "fast": make_options(0.1, 0.2),
        "low_priority": make_options(3),
    }
    priorities = {"slow": 1, "fast": 1, "low_priority": 0.001}
    selected = allocate_budget(options, priorities, budget_seconds=8.5, utility_exponent=2)
    assert {name: option.seconds for name, option in selected.items()} == {"slow": 8, "fast": 0.2}


def test_learner_with_higher_loss_gets_lower_priority(clock):
    learners = [FakeLearner("worse", clock, 0.3), FakeLearner("better", clock)]
    warm_start = FakeWarmStart(["worse", "better", "worse", "better"], OPTIMAL_POWER)
    trials = run_fake_search(learners, warm_start=warm_start, window_size=1, max_trials=3).trials
    assert sorted(record.learner for record in trials) == ["better", "better", "worse"]
