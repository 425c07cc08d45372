"""Schedules the trials that train ensemble members on all folds (stage "final").

The remaining budget is allocated to the candidates by priority, and reallocated after each trial.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from foretaste.execution.trial import TrialResult, find_failed_learners
from foretaste.learners.search_space import Candidate
from foretaste.search.scheduling import Capacity, Resources, Scheduler, TrialOption
from foretaste.search.state import SearchState
from foretaste.utils.budget import Budget
from foretaste.warmstart.base import compute_regret_scale

_N_BISECTION_STEPS = 16


class FullFidelityScheduler(Scheduler):
    """Requests at most one trial per candidate with a positive priority, within `budget`."""

    def __init__(
        self, state: SearchState, budget: Budget, priorities: Mapping[Candidate, float]
    ) -> None:
        self._state, self._budget, self._config = state, budget, state.config.full_fidelity
        self._priorities = {
            candidate: max(priority, self._config.min_priority)
            for candidate, priority in priorities.items()
            if priority > 0
        }
        self._candidates = list(self._priorities)  # not yet requested
        self._options: list[TrialOption] = []  # pending, or with a model

    def ask(self, capacity: Capacity) -> TrialOption | None:
        resources = self._state.get_resources(self._budget, capacity)
        priorities = self._adjust_priorities(self._candidates)
        option, is_first = None, not (self._options or self._state.pool)
        if resources and priorities and not self._is_below_plateau(max(priorities.values())):
            is_contended = partial(self._state.cost_model.is_contended, capacity=capacity)
            priorities = {
                candidate: priorities[candidate]
                for candidate in sorted(priorities, key=is_contended)
            }
            option = self._select_option(priorities, resources, is_first)
        if resources is None or option is None:
            if not capacity.pending:  # no result can free more time
                self._candidates.clear()
            return None
        self._candidates.remove(option.trial.candidate)
        self._options.append(self._state.add_timeout(option, resources, is_first))
        return self._options[-1]

    def tell(self, option: TrialOption, result: TrialResult) -> None:
        if not result.fold_models:
            self._options.remove(option)

    def is_obsolete(self, option: TrialOption) -> bool:
        [priority] = self._adjust_priorities([option.trial.candidate]).values()
        return self._is_below_plateau(priority)

    def _is_below_plateau(self, priority: float) -> bool:
        min_priority = self._config.plateau_priority_ratio * max(self._priorities.values())
        return priority < min_priority and self._state.is_at_plateau()

    def _adjust_priorities(self, candidates: Sequence[Candidate]) -> dict[Candidate, float]:
        """Return the priorities in descending order, each multiplied by a factor for its learner.

        The factor is 1 for the learner with the lowest loss, and decreases with normalized regret.
        """
        results = sorted(self._state.get_full_fidelity_results(), key=lambda result: -result.loss)
        min_losses = {result.trial.candidate.learner: result.loss for result in results}
        best_loss = min(min_losses.values(), default=0)
        regret_scale = compute_regret_scale(best_loss, self._state.baseline_loss)
        factors = {
            name: 1 / (1 + (loss - best_loss) / regret_scale / self._config.half_priority_regret)
            for name, loss in min_losses.items()
        }
        priorities = {
            candidate: self._priorities[candidate]
            * factors.get(candidate.learner, self._config.unevaluated_learner_factor)
            for candidate in candidates
        }
        return dict(sorted(priorities.items(), key=lambda item: -item[1]))

    def _select_option(
        self, priorities: Mapping[Candidate, float], resources: Resources, is_first: bool
    ) -> TrialOption | None:
        """Allocate the budget and return the first option in the order of `priorities`."""
        config, cost_model = self._config, self._state.cost_model
        max_seconds = min(resources.core_seconds, self._budget.max_trial_seconds)
        best_utility = max((option.expected_utility for option in self._options), default=0)
        options = {
            candidate: [
                option
                for option in cost_model.list_affordable_options(
                    "final", candidate, max_seconds, resources
                )
                if option.expected_utility >= config.min_utility_ratio * best_utility
            ]
            for candidate in priorities
        }
        selected = allocate_budget(
            options, priorities, resources.core_seconds, config.utility_exponent
        )
        top_candidate, first_option = next(iter(priorities)), next(iter(selected.values()), None)
        top_option = selected.get(top_candidate)
        if not is_first or (top_option and top_option.expected_utility >= config.min_first_utility):
            return first_option
        # Under a small budget, one adequately trained model is better than several weak ones.
        first_seconds = config.first_trial_fraction * max_seconds
        return select_best_affordable(options[top_candidate], first_seconds) or first_option


class FallbackScheduler(Scheduler):
    """If no trial produced a usable model, requests a small one without a timeout.

    Exceeding the budget slightly is better than returning the constant model.
    """

    is_interruptible = False

    def __init__(
        self, state: SearchState, budget: Budget, priorities: Mapping[Candidate, float]
    ) -> None:
        self._state = state
        self._candidates = iter(sorted(priorities, key=lambda candidate: -priorities[candidate]))
        resources = state.get_resources(budget, Capacity())
        seconds = resources.wall_seconds if resources else 0
        self._seconds = float(np.clip(seconds, *state.config.full_fidelity.fallback_seconds))

    def ask(self, capacity: Capacity) -> TrialOption | None:
        if capacity.pending or self._state.has_usable_model:
            return None
        cost_model, failed_learners = (
            self._state.cost_model,
            find_failed_learners(self._state.history),
        )
        for candidate in self._candidates:
            if candidate.learner not in failed_learners:
                options = cost_model.list_affordable_options("final", candidate, self._seconds)
                option = select_best_affordable(options, self._seconds)
                return (option or cost_model.get_cheapest_option(candidate)).with_timeout(math.inf)
        return None


def allocate_budget(
    options: Mapping[Candidate, Sequence[TrialOption]],
    priorities: Mapping[Candidate, float],
    budget_seconds: float,
    utility_exponent: float,
) -> dict[Candidate, TrialOption]:
    """Select at most one option per candidate to maximize `sum(priority * utility**exponent)`.

    Approximates the multiple-choice knapsack by bisection on the Lagrange multiplier of
    `budget_seconds`. Unused time upgrades the first selected candidate.
    """

    def select_options(lagrange_multiplier: float) -> dict[Candidate, TrialOption]:
        selected = {}
        for candidate, candidate_options in options.items():
            gains = [
                priorities[candidate] * option.expected_utility**utility_exponent
                - lagrange_multiplier * option.seconds
                for option in candidate_options
            ]
            if gains and max(gains) > 0:
                selected[candidate] = candidate_options[gains.index(max(gains))]
        return selected

    def sum_seconds(selected: Mapping[Candidate, TrialOption]) -> float:
        return sum(option.seconds for option in selected.values())

    low, high = 1e-12, 1e6
    for _ in range(_N_BISECTION_STEPS):
        middle = (low * high) ** 0.5
        is_feasible = sum_seconds(select_options(middle)) <= budget_seconds
        low, high = (low, middle) if is_feasible else (middle, high)
    selected = select_options(high) or select_options(low)
    for candidate in selected:
        others = {other: option for other, option in selected.items() if other is not candidate}
        max_seconds = budget_seconds - sum_seconds(others)
        if upgrade := select_best_affordable(options[candidate], max_seconds):
            return {candidate: upgrade, **others}
    return selected


def select_best_affordable(
    options: Sequence[TrialOption], max_seconds: float
) -> TrialOption | None:
    """Return the option with the highest expected utility within `max_seconds`, if any."""
    affordable = (option for option in options if option.seconds <= max_seconds)
    return max(affordable, key=lambda option: option.expected_utility, default=None)
