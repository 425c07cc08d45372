"""Runs a trial: its folds train in lockstep, with early stopping on their combined loss.

A common stopping point has lower variance than one per fold, and biases the validation score less.
It also ensures that a trial that times out has a model for every fold.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foretaste.data.dataset import DataShape
from foretaste.ensemble.calibration import Calibration, fit_calibration
from foretaste.execution.fold_cache import FoldDataCache
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.trial import FoldModels, TrialResult, TrialSpec
from foretaste.learners.base import Checkpoint, FitContext, Learner
from foretaste.objectives import Target
from foretaste.utils.arrays import RawPredictions
from foretaste.utils.budget import Clock, Deadline, SimulatedClock, TrialTimeoutError, WallClock
from foretaste.utils.threads import create_thread_pool, limit_threads, map_elastic

# Early stopping waits max(n_iter_no_change, 0.15 * last_improved_step) checkpoints.
_NO_CHANGE_FRACTION = 0.15
_TOLERANCE = 2e-5  # relative; a smaller improvement is kept, but does not reset early stopping
_CALIBRATION_PRIOR_STD = 1.5
_MIN_ELEMENTS_PER_THREAD = 20_000  # below this, synchronization costs more than a thread saves
_FOLD_THREAD_EFFICIENCY = 0.85  # of each additional thread, as folds wait for each other
_MAX_POOL_THREADS = 512  # started on demand; nested maps must never wait for a free one


@dataclass(frozen=True)
class _Step:
    """One checkpoint of every fold. `_score_step` sets the fields that have defaults."""

    number: int
    checkpoints: list[Checkpoint]
    loss: float = np.inf
    raw_predictions: RawPredictions | None = None  # calibrated, and concatenated over the folds
    calibration: Calibration = Calibration()  # noqa: RUF009 (frozen)

    @property
    def progress(self) -> float:
        return float(np.mean([checkpoint.progress for checkpoint in self.checkpoints]))

    @property
    def serialization_seconds(self) -> float:
        return sum(checkpoint.serialization_seconds for checkpoint in self.checkpoints)


def count_threads_per_fold(n_threads: int, n_folds: int, shape: DataShape) -> int:
    """Return a learner's threads. Folds run in parallel first, as that is more efficient."""
    return max(1, min(n_threads // n_folds, int(shape.n_elements / _MIN_ELEMENTS_PER_THREAD)))


def estimate_speedups(
    learner: Learner, n_folds: int, shape: DataShape, n_threads: int
) -> tuple[float, float]:
    """Return a trial's speedup from parallel folds, and that from the learner's own threads."""
    n_parallel_folds = n_folds / math.ceil(n_folds / n_threads)
    fraction, n_fold_threads = (
        learner.parallel_fraction,
        count_threads_per_fold(n_threads, n_folds, shape),
    )
    fold_speedup = 1 + _FOLD_THREAD_EFFICIENCY * (n_parallel_folds - 1)
    return fold_speedup, 1 / (1 - fraction + fraction / n_fold_threads)


class TrialRunner:
    """Runs trials on one dataset, from any number of threads. It has no search state.

    If `clock` is a `SimulatedClock`, each trial is timed by its cost estimate, on a new one.
    """

    def __init__(
        self, fold_planner: FoldPlanner, learners: Mapping[str, Learner], clock: Clock
    ) -> None:
        self._fold_planner, self._learners, self._clock = fold_planner, learners, clock
        self._cache = FoldDataCache(fold_planner)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Omit the cache and the out-of-core source, which another process does not need."""
        planner = self._fold_planner
        planner = FoldPlanner(planner.dataset, planner.split, planner.seed)
        return TrialRunner, (planner, self._learners, self._clock)

    def prepare_folds(self, trial: TrialSpec) -> None:
        """Cache the fold data of `trial`, so that its training can be timed alone."""
        for key in self._fold_planner.get_fold_keys(trial):
            self._cache.get_fold_data(key, 1, Deadline(WallClock(), math.inf, lambda: False))

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool] = lambda: False,
        count_idle_cores: Callable[[], int] = lambda: 0,
    ) -> TrialResult:
        """Train `trial`. A timeout or an exception sets the result's `status`.

        While `count_idle_cores()` is positive, the trial may use that many additional threads.
        """
        clock = SimulatedClock() if isinstance(self._clock, SimulatedClock) else self._clock
        start_time, wall_clock = clock.get_elapsed_seconds(), WallClock()
        deadline = Deadline(clock, trial.timeout_seconds, is_cancelled)
        try:
            with ExitStack() as resources:
                result = self._train_trial(trial, clock, deadline, count_idle_cores, resources)
        except TrialTimeoutError:
            result = TrialResult(trial, "unfinished")
        except Exception as error:  # the search continues with the other candidates
            result = TrialResult.from_error(trial, error)
        seconds = clock.get_elapsed_seconds() - start_time
        return replace(result, seconds=seconds, wall_seconds=wall_clock.get_elapsed_seconds())

    def _train_trial(
        self,
        trial: TrialSpec,
        clock: Clock,
        deadline: Deadline,
        count_idle_cores: Callable[[], int],
        resources: ExitStack,
    ) -> TrialResult:
        planner, learner = self._fold_planner, self._learners[trial.candidate.learner]
        is_deterministic, keys = isinstance(clock, SimulatedClock), planner.get_fold_keys(trial)
        shape, preparation_seconds = planner.estimate_preparation(trial)
        training_seconds = trial.n_folds * learner.estimate_seconds(trial.params, shape)
        add_simulated_seconds = clock.advance_time if is_deterministic else lambda seconds: None

        def count_trial_threads() -> int:
            return trial.n_threads + count_idle_cores()

        def count_fold_threads() -> int:
            return count_threads_per_fold(count_trial_threads(), len(keys), shape)

        n_threads = count_threads_per_fold(trial.n_threads, len(keys), shape)
        resources.enter_context(limit_threads(n_threads))
        pool = resources.enter_context(create_thread_pool(_MAX_POOL_THREADS, n_threads))

        def map_folds[Item, Result](
            function: Callable[[Item], Result], items: Iterable[Item]
        ) -> list[Result]:
            if len(keys) == 1:
                return [*map(function, items)]
            return [*map_elastic(pool, count_trial_threads, function, items)]

        self._cache.reserve_capacity(keys, shape.n_elements)
        folds = map_folds(lambda key: self._cache.get_fold_data(key, n_threads, deadline), keys)
        add_simulated_seconds(preparation_seconds)
        if trial.stage == "stream":
            folds = [self._cache.append_streamed_rows(folds[0], trial, deadline)]
        sequence = np.random.SeedSequence([planner.seed, trial.seed, trial.n_folds, trial.n_rows])
        fold_seconds = deadline.get_remaining_seconds() / math.ceil(len(keys) / trial.n_threads)
        iterators = [
            learner.train(
                FitContext(
                    fold_data,
                    trial.params,
                    seed,
                    n_threads,
                    count_fold_threads,
                    partial(map_elastic, pool, count_fold_threads),
                    check_deadline=deadline.raise_if_expired,
                    is_deterministic=is_deterministic,
                    timeout_seconds=math.inf if is_deterministic else fold_seconds,
                    n_steps=trial.n_steps,
                )
            )
            for fold_data, seed in zip(
                folds, (sequence.generate_state(len(keys)) >> 2).tolist(), strict=True
            )
        ]

        def iterate_steps() -> Iterator[_Step]:
            step, progress = _Step(1, map_folds(next, iterators)), 0.0
            while True:
                add_simulated_seconds(training_seconds * (step.progress - progress))
                yield step
                yielded = map_folds(lambda iterator: next(iterator, None), iterators)
                if not any(yielded):
                    return
                # A fold that has finished training repeats its last checkpoint.
                latest = [new or old for new, old in zip(yielded, step.checkpoints, strict=True)]
                step, progress = _Step(step.number + 1, latest), step.progress

        best_step, last_step, timed_out = self._select_step(iterate_steps(), trial, deadline)
        fold_models: FoldModels = ()
        if trial.stage != "race":
            predictors = map_folds(lambda best: best.build_predictor(), best_step.checkpoints)
            preprocessors = (fold_data.preprocessor for fold_data in folds)
            fold_models = tuple(zip(preprocessors, predictors, strict=True))
        return TrialResult(
            trial,
            "stopped" if timed_out else "finished",
            loss=best_step.loss,
            raw_predictions=best_step.raw_predictions,
            calibration=best_step.calibration,
            fold_models=fold_models,
            n_steps=best_step.number,
            progress=best_step.progress,
            relative_training_length=last_step.checkpoints[0].relative_training_length,
            estimated_seconds=preparation_seconds + training_seconds * last_step.progress,
        )

    def _select_step(
        self, steps: Iterator[_Step], trial: TrialSpec, deadline: Deadline
    ) -> tuple[_Step, _Step, bool]:
        """Train with early stopping. Return the best step, the last, and whether it timed out."""
        step = next(steps)
        if trial.n_steps is not None:
            while step.number < trial.n_steps and (next_step := next(steps, None)):
                step, deadline.reserved_seconds = next_step, next_step.serialization_seconds
            return step, step, False

        learner = self._learners[trial.candidate.learner]
        target = self._fold_planner.get_validation_target(trial.n_folds, trial.n_validation)
        best_step, last_improved_step = self._score_step(step, target, learner), 1
        try:
            for next_step in steps:
                step = self._score_step(next_step, target, learner)
                if step.loss < best_step.loss * (1 - _TOLERANCE):
                    last_improved_step = step.number
                if step.loss < best_step.loss:
                    best_step, deadline.reserved_seconds = step, step.serialization_seconds
                if step.number - last_improved_step >= max(
                    learner.n_iter_no_change, _NO_CHANGE_FRACTION * last_improved_step
                ):
                    break
        except TrialTimeoutError:
            return best_step, step, True
        return best_step, step, False

    def _score_step(self, step: _Step, target: Target, learner: Learner) -> _Step:
        raw_predictions = np.concatenate(
            [checkpoint.raw_predictions for checkpoint in step.checkpoints]
        )
        if not np.isfinite(raw_predictions).all():
            raise FloatingPointError("the model's validation predictions contain NaN or infinity")
        calibration = Calibration()
        if not learner.is_calibrated:
            baseline = self._fold_planner.baseline_prediction
            calibration = fit_calibration(raw_predictions, target, baseline, _CALIBRATION_PRIOR_STD)
        calibrated = calibration(raw_predictions)
        loss = target.compute_loss(calibrated)
        return replace(step, loss=loss, raw_predictions=calibrated, calibration=calibration)
