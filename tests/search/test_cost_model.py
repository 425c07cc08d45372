"""Runtime estimates, their correction by results, and the choice of thread counts."""

import math
from dataclasses import replace

import pytest

from foretaste.execution.trial import TrialResult
from foretaste.search.cost_model import CostModel
from foretaste.search.scheduling import Resources
from tests.execution.helpers import make_fold_planner, make_trial
from tests.search.helpers import FakeLearner

TRIAL = replace(make_trial("a", n_epochs=1), n_folds=2)  # 1 s per fold


@pytest.fixture
def cost_model(clock):
    return CostModel(make_fold_planner(), {"a": FakeLearner("a", clock, seconds_per_row=0.01)}, {})


@pytest.mark.parametrize(
    ("wall_seconds", "expected_threads", "expected_seconds"),
    [(10, 1, 2), (1.5, 2, 2.17), (0.5, 2, math.inf)],
)
def test_trial_gets_fewest_threads_that_finish_in_time(
    cost_model, wall_seconds, expected_threads, expected_seconds
):
    option = cost_model.estimate_option(TRIAL, 1, Resources(wall_seconds, 100, max_threads=8))
    assert (option.n_threads, option.seconds) == (
        expected_threads,
        pytest.approx(expected_seconds, rel=0.02),
    )


def test_result_from_split_with_more_folds_corrects_estimates(cost_model):
    trial = replace(TRIAL, n_folds=6)
    cost_model.record_result(TrialResult(trial, "finished", seconds=12, estimated_seconds=6))
    assert cost_model.estimate_option(TRIAL, 1, Resources(100, 100)).seconds == pytest.approx(
        4, rel=0.02
    )
