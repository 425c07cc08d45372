"""Estimates the runtime of trials, and corrects the estimates with the measured runtimes."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from foretaste.data.dataset import DataShape
from foretaste.data.subsampling import get_geometric_sizes
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import estimate_speedups
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.inference.summary import Stage
from foretaste.learners.base import Learner
from foretaste.learners.search_space import Candidate
from foretaste.preprocessing.lazy_rows import get_max_materialized_elements
from foretaste.search.scheduling import ONE_CORE, Capacity, Resources, TrialOption
from foretaste.warmstart.base import CandidatePrior

_FOLD_OVERHEAD_SECONDS = 1e-3  # spent outside the learner
_MIN_ROWS = 200
_ROW_COUNT_FACTOR = 1.7  # between successive training set sizes
_ROW_FRACTION_EXPONENT = 0.7  # expected utility is proportional to row_fraction**0.7
_DEFAULT_PRIOR = CandidatePrior(priority=0.0)
_PRIOR_WEIGHT_SECONDS = 0.12  # the prior runtime ratio counts as a trial of this duration
_DECAY = 0.7  # per trial, of the runtime totals
# Clips a trial's runtime relative to its corrected estimate, as a load spike may have caused it.
_MAX_RUNTIME_RATIO = 4
_TIMEOUT_EXTRAPOLATION = 1.5  # a trial that timed out is assumed to need this much longer
_LENGTH_SHRINKAGE_EXPONENT = 0.8  # a single trial's training length is noisy
_TARGET_WALL_FRACTION = 0.8  # a trial gets more threads until it needs this fraction of the time


class CostModel:
    """Multiplies the learners' runtime formulas by the observed ratio of measured to estimated.

    `n_rows` and `n_validation` are the largest training and validation row counts of any fold.
    """

    def __init__(
        self,
        fold_planner: FoldPlanner,
        learners: Mapping[str, Learner],
        priors: Mapping[Candidate, CandidatePrior],
        is_deterministic: bool = False,
    ) -> None:
        self._is_deterministic = is_deterministic
        if is_deterministic:  # the simulated clock advances by the uncorrected estimates
            priors = {
                candidate: replace(prior, runtime_ratio=1.0) for candidate, prior in priors.items()
            }
        self._fold_planner, self._learners, self._priors = fold_planner, learners, priors
        folds = fold_planner.split.folds
        self.n_folds, self.n_columns = len(folds), fold_planner.dataset.X.shape[1]
        self.n_rows = max(len(fold.train) for fold in folds)
        self.n_validation = max(len(fold.validation) for fold in folds)
        self._max_elements = get_max_materialized_elements(fold_planner.dataset.X.size)
        # Decayed sums of (measured, estimated) seconds by learner name. None covers all learners.
        self._runtime_totals: dict[str | None, tuple[float, float]] = {}
        # Observed / prior training length in the latest trial, by candidate and by learner name.
        self._length_ratios: dict[Candidate | str, float] = {}
        self._reserved_work: set[Hashable] = set()

    def reserve_shared_work(self, trial: TrialSpec) -> float:
        """Return the seconds of the shared work that `trial` is the first to need.

        Later estimates exclude that work. This depends on the order of requests alone, and not on
        any worker's cache, so estimates are the same for every executor.
        """
        work = self._estimate_unreserved_work(trial)
        self._reserved_work.update(work)
        return sum(work.values())

    def record_result(self, result: TrialResult) -> None:
        """Update the runtime and training length ratios from `result`."""
        if result.status == "failed":
            return
        trial, learner_name = result.trial, result.trial.candidate.learner
        prior = self._get_prior(trial.candidate)
        # The result may be from a split with more folds.
        planned_trial = replace(trial, n_folds=min(trial.n_folds, self.n_folds))
        shape, preparation_seconds = self._fold_planner.estimate_preparation(planned_trial)
        seconds = result.seconds
        if not self._is_deterministic:
            seconds *= math.prod(
                estimate_speedups(
                    self._learners[learner_name], trial.n_folds, shape, trial.n_threads
                )
            )
        # An unfinished trial has no `estimated_seconds`, and its runtime is only a lower bound.
        training_seconds = trial.n_folds * self._learners[learner_name].estimate_seconds(
            trial.params, shape
        )
        estimated = result.estimated_seconds * prior.runtime_ratio or min(
            (preparation_seconds + training_seconds) * prior.runtime_ratio,
            seconds / _TIMEOUT_EXTRAPOLATION,
        )
        max_seconds = _MAX_RUNTIME_RATIO * self._compute_runtime_ratio(learner_name) * estimated
        measured = min(seconds, max_seconds)
        for key in (learner_name, None):
            total_measured, total_estimated = self._runtime_totals.get(key, (0.0, 0.0))
            self._runtime_totals[key] = (
                _DECAY * total_measured + measured,
                _DECAY * total_estimated + estimated,
            )
        if result.estimated_seconds:
            length_ratio = result.relative_training_length / prior.relative_training_length
            if result.status == "stopped":
                length_ratio *= _TIMEOUT_EXTRAPOLATION
            self._length_ratios[trial.candidate] = length_ratio**_LENGTH_SHRINKAGE_EXPONENT
            if trial.stage != "race":
                self._length_ratios[learner_name] = length_ratio

    def estimate_option(
        self, trial: TrialSpec, progress: float, resources: Resources
    ) -> TrialOption:
        """Return the cost of `trial` up to the fraction `progress` of its training."""
        shape, preparation_seconds = self._fold_planner.estimate_preparation(trial)
        fold_seconds = self._learners[trial.candidate.learner].estimate_seconds(trial.params, shape)
        assign_threads = self._plan_threads(trial, shape, preparation_seconds, resources)
        n_threads, seconds = assign_threads(fold_seconds * progress)
        return TrialOption(trial, trial.params, seconds, 1.0, n_threads)

    def list_options(
        self,
        trial: TrialSpec,
        resources: Resources = ONE_CORE,
        row_exponent: float = _ROW_FRACTION_EXPONENT,
    ) -> list[TrialOption]:
        """Return `trial` at each fidelity level, in ascending order of cost.

        `trial.n_rows` is reduced if the preprocessed rows would exceed the memory limit.
        """
        candidate = trial.candidate
        learner = self._learners[candidate.learner]
        shape, preparation_seconds = self._fold_planner.estimate_preparation(trial)
        if shape.n_elements > self._max_elements and trial.stage != "stream":
            in_memory = self._estimate_unscaled_shape(trial) if learner.reads_in_batches else shape
            max_rows = int(in_memory.n_rows * self._max_elements / in_memory.n_elements)
            trial = replace(trial, n_rows=min(trial.n_rows, max_rows))
            shape, preparation_seconds = self._fold_planner.estimate_preparation(trial)
        shape = replace(shape, row_fraction=trial.n_rows / self.n_rows)
        assign_threads = self._plan_threads(trial, shape, preparation_seconds, resources)
        training_length = self._estimate_training_length(candidate)
        options = []
        for fidelity in learner.get_fidelity_levels(candidate.params, shape, training_length):
            params = {**candidate.params, **fidelity.params}
            n_threads, seconds = assign_threads(learner.estimate_seconds(params, shape))
            utility = fidelity.expected_utility * shape.row_fraction**row_exponent
            options.append(TrialOption(trial, params, seconds, utility, n_threads))
        return options

    def list_full_options(
        self,
        stage: Stage,
        candidate: Candidate,
        n_rows: int = 0,
        resources: Resources = ONE_CORE,
        row_exponent: float = _ROW_FRACTION_EXPONENT,
    ) -> list[TrialOption]:
        """Return the options that use all folds, with `n_rows` training rows each (0: all)."""
        sizes = n_rows or self.n_rows, self.n_folds, self.n_validation
        return self.list_options(TrialSpec(stage, candidate, {}, *sizes), resources, row_exponent)

    def list_affordable_options(
        self,
        stage: Stage,
        candidate: Candidate,
        max_seconds: float,
        resources: Resources = ONE_CORE,
    ) -> list[TrialOption]:
        """Return the options that use all folds and take at most `max_seconds` core-seconds.

        Smaller training sets are added until a low fidelity level takes under `max_seconds / 4`.
        """
        affordable: list[TrialOption] = []
        for n_rows in reversed(get_geometric_sizes(self.n_rows, _MIN_ROWS, _ROW_COUNT_FACTOR)):
            options = self.list_full_options(stage, candidate, n_rows, resources)
            affordable += [option for option in options if option.seconds <= max_seconds]
            if options[len(options) // 4].seconds < max_seconds / 4:
                break
        return affordable

    def is_contended(self, candidate: Candidate, capacity: Capacity) -> bool:
        """Return whether `candidate` would contend for the GIL with a running trial."""
        name = candidate.learner
        return name in capacity.running_learners and self._learners[name].is_gil_bound

    def get_cheapest_option(self, candidate: Candidate) -> TrialOption:
        return self.list_full_options("final", candidate, min(self.n_rows, _MIN_ROWS))[0]

    def _get_prior(self, candidate: Candidate) -> CandidatePrior:
        return self._priors.get(candidate, _DEFAULT_PRIOR)

    def _estimate_unscaled_shape(self, trial: TrialSpec) -> DataShape:
        """Estimate the shape in memory of fold data that is scaled lazily, batch by batch."""
        preprocessing = replace(trial.candidate.preprocessing, encoding="target")
        candidate = replace(trial.candidate, preprocessing=preprocessing)
        return self._fold_planner.estimate_preparation(replace(trial, candidate=candidate))[0]

    def _estimate_training_length(self, candidate: Candidate) -> float:
        """Multiply the prior relative training length by the observed ratios' geometric mean."""
        keys = candidate, candidate.learner
        ratios = [self._length_ratios[key] for key in keys if key in self._length_ratios]
        geometric_mean = math.prod(ratios) ** (1 / max(len(ratios), 1))
        return self._get_prior(candidate).relative_training_length * geometric_mean

    def _estimate_unreserved_work(self, trial: TrialSpec) -> dict[Hashable, float]:
        work = self._fold_planner.estimate_shared_work(trial)
        return {key: seconds for key, seconds in work.items() if key not in self._reserved_work}

    def _plan_threads(
        self, trial: TrialSpec, shape: DataShape, preparation_seconds: float, resources: Resources
    ) -> Callable[[float], tuple[int, float]]:
        """Return a function from one fold's training seconds to the threads and core-seconds.

        Threads are less efficient than concurrent trials, so it selects the fewest that finish in
        time. If none do, the core-seconds are infinite.
        """
        learner = self._learners[trial.candidate.learner]
        runtime_ratio = self._compute_runtime_ratio(learner.name)
        runtime_ratio *= self._get_prior(trial.candidate).runtime_ratio
        preparation_seconds += sum(self._estimate_unreserved_work(trial).values())
        preparation_seconds += trial.n_folds * _FOLD_OVERHEAD_SECONDS
        thread_counts: dict[tuple[float, float], int] = {}  # the fewest for each pair of speedups
        for n_threads in range(resources.min_threads, resources.max_threads + 1):
            speedups = estimate_speedups(learner, trial.n_folds, shape, n_threads)
            thread_counts.setdefault(speedups, n_threads)

        def assign_threads(fold_seconds: float) -> tuple[int, float]:
            for (fold_speedup, learner_speedup), n_threads in thread_counts.items():  # noqa: B007
                seconds = preparation_seconds + trial.n_folds * fold_seconds / learner_speedup
                seconds *= runtime_ratio / fold_speedup
                if seconds <= _TARGET_WALL_FRACTION * resources.wall_seconds:
                    break
            return n_threads, n_threads * seconds if seconds <= resources.wall_seconds else math.inf

        return assign_threads

    def _compute_runtime_ratio(self, learner_name: str) -> float:
        """Return the learner's measured / estimated runtime, shrunk toward that of all learners."""
        ratio = 1.0
        for key in (None, learner_name):
            measured, estimated = self._runtime_totals.get(key, (0.0, 0.0))
            ratio = (measured + _PRIOR_WEIGHT_SECONDS * ratio) / (estimated + _PRIOR_WEIGHT_SECONDS)
        return ratio
