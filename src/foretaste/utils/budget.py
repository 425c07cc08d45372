"""Time budgets and deadlines, measured by a wall clock or a deterministic simulated clock."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class Clock(Protocol):
    """Measures seconds since the start of the fit."""

    def get_elapsed_seconds(self) -> float: ...

    def advance_time(self, seconds: float) -> None:
        """Advance by `seconds`, such as the duration of a trial replayed from the journal."""


class WallClock:
    def __init__(self) -> None:
        self._start_time = time.perf_counter()

    def get_elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    def advance_time(self, seconds: float) -> None:
        self._start_time -= seconds


class SimulatedClock:
    """Advances only by cost estimates, so scheduling is identical on every machine."""

    def __init__(self) -> None:
        self._elapsed_seconds = 0.0

    def get_elapsed_seconds(self) -> float:
        return self._elapsed_seconds

    def advance_time(self, seconds: float) -> None:
        self._elapsed_seconds += seconds


@dataclass(frozen=True)
class Budget:
    clock: Clock
    seconds: float
    max_trials: float = math.inf
    max_trial_seconds: float = math.inf  # upper bound on the estimated duration of a trial
    stops_at_plateau: bool = False
    max_seconds_per_row: float | None = None  # upper bound on prediction latency

    @property
    def is_deterministic(self) -> bool:
        return isinstance(self.clock, SimulatedClock)

    def get_remaining_seconds(self) -> float:
        return self.seconds - self.clock.get_elapsed_seconds()


class TrialTimeoutError(Exception):
    """Raised inside a trial whose deadline has passed. The trial runner catches it."""


class Deadline:
    """A point in time on `clock`, `seconds` from now. It expires early if `is_cancelled()`."""

    def __init__(self, clock: Clock, seconds: float, is_cancelled: Callable[[], bool]) -> None:
        self._clock, self._is_cancelled = clock, is_cancelled
        self._end_time = clock.get_elapsed_seconds() + seconds
        self.reserved_seconds = 0.0

    def get_remaining_seconds(self) -> float:
        if self._is_cancelled():
            return -math.inf
        return self._end_time - self.reserved_seconds - self._clock.get_elapsed_seconds()

    def raise_if_expired(self) -> None:
        if self.get_remaining_seconds() < 0:
            raise TrialTimeoutError
