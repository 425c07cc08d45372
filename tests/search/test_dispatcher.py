"""The dispatcher, with scripted schedulers on a simulated executor."""

import math
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import pytest

from benchmarks.scale.simulated_executor import SimulatedExecutor
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult
from foretaste.fitting import pipeline
from foretaste.search.dispatcher import Dispatcher
from foretaste.search.scheduling import Capacity, Scheduler, TrialOption
from foretaste.utils.budget import Budget, SimulatedClock
from tests.execution.helpers import make_trial
from tests.search.helpers import FakeLearner, ManualClock, run_fake_search


@dataclass
class ScriptedScheduler(Scheduler):
    """Requests one trial per runtime, and records the order of events."""

    runtimes: list
    obsolete_runtime: float | None = None
    events: list = field(default_factory=list)

    def ask(self, capacity):
        if not self.runtimes:
            return None
        self.events.append(f"ask {(seconds := self.runtimes.pop(0))}")
        return TrialOption(make_trial("linear"), {"seconds": seconds}, seconds, 1.0)

    def tell(self, option, result):
        self.events.append(f"tell {option.seconds}")

    def is_obsolete(self, option):
        return option.seconds == self.obsolete_runtime


def run_schedulers(schedulers, n_cores, is_deterministic=False, **options):
    """Return the results in the order of their reports, and the elapsed wall seconds."""
    clock, results = ManualClock(), []
    executor = SimulatedExecutor(
        n_cores,
        clock,
        lambda trial: TrialResult(trial, "finished", seconds=trial.params["seconds"]),
    )
    budget = Budget(SimulatedClock() if is_deterministic else clock, math.inf)
    cost_model = SimpleNamespace(reserve_shared_work=lambda trial: 0)
    Dispatcher(
        executor,
        budget,
        cost_model,
        lambda result: result,
        [results.append],
        window_size=2,
        **options,
    ).run(*schedulers)
    return results, clock.seconds


def test_wall_clock_reports_results_as_they_finish():
    results, seconds = run_schedulers([ScriptedScheduler([9, 2, 3, 1])], n_cores=2)
    assert [(result.trial_id, result.seconds) for result in results] == [
        (1, 2),
        (2, 3),
        (3, 1),
        (4, 9),
    ]
    assert seconds == pytest.approx(9)


@pytest.mark.parametrize("n_cores", [2, 16])
def test_simulated_clock_keeps_window_and_order_for_any_core_count(n_cores):
    scheduler = ScriptedScheduler([9, 2, 3])
    results, _ = run_schedulers([scheduler], n_cores, is_deterministic=True)
    assert scheduler.events == ["ask 9", "ask 2", "tell 9", "ask 3", "tell 2", "tell 3"]
    assert {result.trial.n_threads for result in results} == {n_cores // 2}


def test_later_scheduler_fills_idle_cores():
    _, seconds = run_schedulers([ScriptedScheduler([6]), ScriptedScheduler([2, 2, 2])], n_cores=2)
    assert seconds == pytest.approx(6)


def test_memory_limit_trades_concurrent_trials_for_threads():
    results, seconds = run_schedulers([ScriptedScheduler([1] * 4)], n_cores=8, max_node_trials=2)
    assert {result.trial.n_threads for result in results} == {4}
    assert seconds == pytest.approx(2)


def test_obsolete_trial_is_not_reported():
    results, seconds = run_schedulers([ScriptedScheduler([1, 9], obsolete_runtime=9)], n_cores=2)
    assert ([result.seconds for result in results], seconds) == ([1], pytest.approx(1))


def test_resources_exclude_time_of_pending_trials():
    capacity = Capacity(n_cores=4, n_free_cores=1, pending=((2, 3.0), (1, 50.0)))
    assert capacity.get_resources(10) == (10, 4 * 10 - 2 * 3 - 10, 1, 1)


@pytest.mark.parametrize("runtime_ratio", [0.5, 1, 3])
@pytest.mark.parametrize("n_cores", [2, 16])
def test_search_on_many_cores_meets_deadline_and_uses_them(
    monkeypatch, clock, n_cores, runtime_ratio
):
    trial_clock, executors = ManualClock(), []

    def create_executor(config, plan):
        runner = TrialRunner(plan.fold_planner, config.learners, trial_clock)
        simulate_trial = lambda trial: replace(runner.run(replace(trial, n_threads=1)), trial=trial)  # noqa: E731
        executors.append(SimulatedExecutor(n_cores, clock, simulate_trial))
        return executors[0]

    monkeypatch.setattr(pipeline, "create_executor", create_executor)
    learners = [FakeLearner(name, trial_clock, 0.9, 2e-4, runtime_ratio) for name in "abcd"]
    run_fake_search(learners, 2_000, clock=clock, time_budget=10, split="holdout")
    busy_seconds = sum(result.seconds for _, result in executors[0].timeline)
    assert clock.seconds <= 10.5
    assert busy_seconds > 0.5 * n_cores * 10
