"""An executor that simulates any number of cores, by advancing a clock from event to event."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from foretaste.execution.executors import TrialFuture
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.utils.budget import Clock


@dataclass
class SimulatedExecutor:
    """`simulate_trial` returns a result at once, and its `seconds` decide when it is reported."""

    n_cores: int
    clock: Clock
    simulate_trial: Callable[[TrialSpec], TrialResult]
    timeline: list[tuple[float, TrialResult]] = field(default_factory=list)  # with start times
    _running: dict[TrialFuture, tuple[float, TrialResult]] = field(default_factory=dict)

    @property
    def max_threads(self) -> int:
        return self.n_cores

    def count_free_cores(self) -> int:
        self._finish_due_trials()
        return self.n_cores - sum(result.trial.n_threads for _, result in self._running.values())

    def submit(self, trial: TrialSpec, is_cancelled: Callable[[], bool]) -> TrialFuture:
        if trial.n_threads > (n_free_cores := self.count_free_cores()):
            raise ValueError(f"n_threads={trial.n_threads} exceeds the {n_free_cores} free cores")
        start_time, result = self.clock.get_elapsed_seconds(), self.simulate_trial(trial)
        future: TrialFuture = Future()
        self._running[future] = start_time + result.seconds, result
        self.timeline.append((start_time, result))
        return future

    def wait(self, pending: Sequence[TrialFuture]) -> TrialFuture:
        future = min(pending, key=lambda future: self._running[future][0])
        seconds = self._running[future][0] - self.clock.get_elapsed_seconds()
        self.clock.advance_time(max(seconds, 0) + 1e-9)
        self._finish_due_trials()
        return future

    def close(self) -> None:
        pass

    def _finish_due_trials(self) -> None:
        for future, (end_time, result) in list(self._running.items()):
            if end_time <= self.clock.get_elapsed_seconds():
                del self._running[future]
                future.set_result(result)
