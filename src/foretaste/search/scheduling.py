"""The ask-and-tell interface of a scheduler, and the resources that it is offered."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.learners.search_space import Params


@dataclass(eq=False, slots=True)
class TrialOption:
    """A candidate at one training set size and fidelity level, with its estimated cost.

    Hundreds are compared for each one that is run, so the `TrialSpec` is completed lazily.
    """

    sized_trial: TrialSpec  # without `params` and `n_threads`
    params: Params
    seconds: float  # in core-seconds: `n_threads` times the runtime
    expected_utility: float
    n_threads: int = 1

    @property
    def trial(self) -> TrialSpec:
        return replace(self.sized_trial, params=self.params, n_threads=self.n_threads)

    @property
    def wall_seconds(self) -> float:
        return self.seconds / self.n_threads

    def with_timeout(self, timeout_seconds: float) -> TrialOption:
        return replace(self, sized_trial=replace(self.sized_trial, timeout_seconds=timeout_seconds))


class Resources(NamedTuple):
    """What the next trial, and those after it, can use."""

    wall_seconds: float  # for any one trial
    core_seconds: float  # for all trials that are not yet scheduled
    min_threads: int = 1
    max_threads: int = 1


ONE_CORE = Resources(math.inf, math.inf)


@dataclass(frozen=True)
class Capacity:
    """The executor's load when a scheduler is asked.

    Under the simulated clock it is always one core, so that no decision depends on `n_jobs`.
    """

    n_cores: int = 1
    min_threads: int = 1
    n_free_cores: int = 1
    # The threads and the estimated remaining seconds of each trial whose result is outstanding.
    pending: tuple[tuple[int, float], ...] = ()
    running_learners: frozenset[str] = frozenset()

    def get_resources(self, seconds: float) -> Resources:
        """Return the resources that the pending trials leave within `seconds` from now."""
        reserved = sum(n_threads * min(remaining, seconds) for n_threads, remaining in self.pending)
        core_seconds = self.n_cores * seconds - (reserved if seconds > 0 else 0)
        return Resources(
            min(seconds, core_seconds), core_seconds, self.min_threads, self.n_free_cores
        )


class Scheduler(ABC):
    """Decides which trials to run. It neither runs them nor waits."""

    is_interruptible = True
    uses_all_cores = False

    @abstractmethod
    def ask(self, capacity: Capacity) -> TrialOption | None:
        """Return the next trial, or None if there is none now. It is asked again after a result."""

    def tell(self, option: TrialOption, result: TrialResult) -> None:  # noqa: B027 (optional)
        """Receive the result of an `option` that `ask` returned."""

    def is_obsolete(self, option: TrialOption) -> bool:
        """Return whether to discard the pending `option`, in view of the results since `ask`."""
        return False
