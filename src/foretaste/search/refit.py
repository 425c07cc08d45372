"""Schedules the refits of the ensemble's members on all rows."""

import math
from collections import deque
from collections.abc import Mapping

from foretaste.execution.trial import TrialResult
from foretaste.search.scheduling import Capacity, Scheduler, TrialOption
from foretaste.search.state import SearchState
from foretaste.utils.budget import Budget


class RefitScheduler(Scheduler):
    """Refits the members with a positive weight, by descending weight, within `budget`."""

    def __init__(
        self, state: SearchState, budget: Budget, weights: Mapping[TrialResult, float]
    ) -> None:
        self.refits: dict[int, TrialResult] = {}  # by the member's `trial_id`
        self._cost_model, self._budget = state.cost_model, budget
        self._refit_rows = state.fold_planner.split.refit_rows
        self._trial_ids: dict[TrialOption, int] = {}
        min_rows = state.config.min_refit_fraction * state.cost_model.n_rows
        members = [
            member
            for member, weight in weights.items()
            if weight and member.trial.n_rows >= min_rows and member.trial.stage != "stream"
        ]
        if math.isfinite(budget.seconds):
            members.sort(key=lambda member: -weights[member])
        else:  # every refit runs, and the longest first balances the cores best
            members.sort(key=lambda member: -member.estimated_seconds)
        self._members = deque(members)

    def ask(self, capacity: Capacity) -> TrialOption | None:
        resources = capacity.get_resources(self._budget.get_remaining_seconds())
        while self._members and self._refit_rows is not None:
            member = self._members.popleft()
            n_rows = member.trial.n_rows * len(self._refit_rows) // self._cost_model.n_rows
            trial = member.trial.to_refit(n_rows, member.n_steps)
            option = self._cost_model.estimate_option(trial, member.progress, resources)
            if option.wall_seconds < resources.wall_seconds:
                option = option.with_timeout(resources.wall_seconds)
                self._trial_ids[option] = member.trial_id
                return option
        return None

    def tell(self, option: TrialOption, result: TrialResult) -> None:
        if result.fold_models:
            self.refits[self._trial_ids[option]] = result
