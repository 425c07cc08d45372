"""The loop that asks schedulers for trials, submits them, and reports their results.

On the wall clock, a trial is requested whenever a core is free, and results are reported as they
arrive. On the simulated clock, a fixed window of trials is pending, and results are reported in
order of submission. The decisions, and so the model, are then the same for any executor.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Event

from foretaste.execution.executors import Executor, TrialFuture, WorkerLostError
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.search.cost_model import CostModel
from foretaste.search.journal import Journal
from foretaste.search.scheduling import Capacity, Scheduler, TrialOption
from foretaste.utils.budget import Budget


@dataclass(frozen=True)
class _PendingTrial:
    scheduler: Scheduler
    option: TrialOption
    trial: TrialSpec
    start_time: float
    shared_seconds: float  # the estimate of the shared preprocessing that it is the first to need
    is_loaded: bool  # from the journal
    discarded: Event  # stops the trial if it is running


class Dispatcher:
    """Runs the trials of schedulers on `executor`.

    `max_node_trials` limits the concurrent trials per node; each then gets more threads.
    `listeners` are called with each scored result, except those of refits.
    """

    def __init__(
        self,
        executor: Executor,
        budget: Budget,
        cost_model: CostModel,
        score_result: Callable[[TrialResult], TrialResult],
        listeners: Sequence[Callable[[TrialResult], None]],
        *,
        window_size: int,
        max_node_trials: float = math.inf,
        journal: Journal | None = None,
        interrupt: Event | None = None,
    ) -> None:
        self.executor, self._budget, self._cost_model = executor, budget, cost_model
        self._score_result, self._listeners, self._journal = score_result, listeners, journal
        self._window_size, self._max_node_trials = window_size, max_node_trials
        self.interrupt = interrupt or Event()
        self._pending: dict[TrialFuture, _PendingTrial] = {}
        self._n_submitted, self._last_trial_id = 0, journal.last_trial_id if journal else 0

    def run(self, *schedulers: Scheduler) -> None:
        """Run trials until no scheduler has one. `schedulers` are in descending priority."""
        while True:
            while self._has_capacity() and self._submit_next_trial(schedulers):
                pass
            if not self._pending:
                return
            self._report_result(self._wait_for_result())
            for future, pending in list(self._pending.items()):
                if pending.scheduler.is_obsolete(pending.option):
                    del self._pending[future]
                    future.cancel()
                    pending.discarded.set()

    def get_capacity(self) -> Capacity:
        if self._budget.is_deterministic:
            return Capacity(
                pending=tuple((1, entry.option.seconds) for entry in self._pending.values())
            )
        current_time, min_threads = (
            self._budget.clock.get_elapsed_seconds(),
            self._get_min_threads(),
        )
        pending = tuple(
            (
                entry.trial.n_threads,
                max(entry.start_time + entry.option.wall_seconds - current_time, 0),
            )
            for entry in self._pending.values()
        )
        n_free_cores = max(self.executor.count_free_cores(), min_threads)
        learners = frozenset(entry.trial.candidate.learner for entry in self._pending.values())
        return Capacity(max(self.executor.n_cores, 1), min_threads, n_free_cores, pending, learners)

    def _get_min_threads(self) -> int:
        """Return the threads per trial that occupy all cores, if the trials are limited."""
        max_trials = self._budget.max_trials
        if self._budget.is_deterministic:
            max_trials = min(max_trials, self._window_size)
        executor = self.executor
        min_threads = min(int(executor.n_cores / max_trials), executor.max_threads)
        return max(min_threads, math.ceil(executor.max_threads / self._max_node_trials), 1)

    def _has_capacity(self) -> bool:
        if self._budget.is_deterministic:
            return len(self._pending) < self._window_size
        if any(future.done() for future in self._pending):  # its result informs the next decision
            return False
        return not self._pending or self.executor.count_free_cores() >= self._get_min_threads()

    def _submit_next_trial(self, schedulers: Sequence[Scheduler]) -> bool:
        for scheduler in schedulers:
            if scheduler.is_interruptible and self.interrupt.is_set():
                continue
            if option := scheduler.ask(self.get_capacity()):
                self._submit_trial(scheduler, option)
                return True
        return False

    def _submit_trial(self, scheduler: Scheduler, option: TrialOption) -> None:
        n_threads = self.executor.max_threads if scheduler.uses_all_cores else option.n_threads
        trial = replace(option.trial, n_threads=max(n_threads, self._get_min_threads()))
        shared_seconds, stored_result = self._cost_model.reserve_shared_work(trial), None
        if self._budget.is_deterministic:
            trial = replace(trial, timeout_seconds=trial.timeout_seconds - shared_seconds)
        if trial.stage != "refit":
            self._n_submitted += 1
            trial = replace(trial, seed=self._n_submitted)
            stored_result = self._journal.pop_result(trial) if self._journal else None

        discarded = Event()

        def is_cancelled() -> bool:
            is_interrupted = scheduler.is_interruptible and self.interrupt.is_set()
            return is_interrupted or discarded.is_set()

        if stored_result is None:
            future = self.executor.submit(trial, is_cancelled)
        else:
            future = Future[TrialResult]()
            future.set_result(stored_result)
        start_time = self._budget.clock.get_elapsed_seconds()
        self._pending[future] = _PendingTrial(
            scheduler,
            option,
            trial,
            start_time,
            shared_seconds,
            stored_result is not None,
            discarded,
        )

    def _wait_for_result(self) -> TrialFuture:
        futures = list(self._pending)[: 1 if self._budget.is_deterministic else None]
        return next(filter(Future.done, futures), None) or self.executor.wait(futures)

    def _report_result(self, future: TrialFuture) -> None:
        pending, result = self._pending.pop(future), future.result()
        # A result from another process or from the journal has a copy of the candidate.
        result = replace(result, trial=replace(result.trial, candidate=pending.trial.candidate))
        is_deterministic, clock = self._budget.is_deterministic, self._budget.clock
        if not pending.is_loaded:
            result = replace(
                result,
                seconds=result.seconds + is_deterministic * pending.shared_seconds,
                estimated_seconds=result.estimated_seconds
                and result.estimated_seconds + pending.shared_seconds,
            )
        if is_deterministic:
            clock.advance_time(result.seconds)
        elif pending.is_loaded:
            clock.advance_time(
                result.seconds * min(result.trial.n_threads / max(self.executor.n_cores, 1), 1)
            )
        was_interrupted = self.interrupt.is_set()
        if pending.trial.stage != "refit" and not (
            was_interrupted and result.status == "unfinished"
        ):
            result = self._record_result(result, pending.is_loaded, was_interrupted)
        pending.scheduler.tell(pending.option, result)

    def _record_result(
        self, result: TrialResult, is_loaded: bool, was_interrupted: bool
    ) -> TrialResult:
        if not is_loaded:
            self._last_trial_id += 1
            result = replace(result, trial_id=self._last_trial_id)
        # A loaded result is scored again, as a version 1 journal does not identify its scorer.
        result = self._score_result(result)
        # A resumed fit must repeat a trial that was interrupted or lost its worker.
        was_lost = (result.error or "").startswith(WorkerLostError.__name__)
        if self._journal and not (is_loaded or was_interrupted or was_lost):
            self._journal.append_result(result)
        for listener in self._listeners:
            listener(result)
        return result
