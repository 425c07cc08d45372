"""Schedules hyperparameter tuning in the remaining budget (stage "refine")."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from foretaste.execution.trial import TrialResult
from foretaste.learners.base import Learner
from foretaste.search.full_fidelity import select_best_affordable
from foretaste.search.scheduling import Capacity, Scheduler, TrialOption
from foretaste.search.state import SearchState
from foretaste.utils.budget import Budget

if TYPE_CHECKING:
    from foretaste.search.tpe import LearnerStudy


class TuningScheduler(Scheduler):
    """Requests TPE trials, allocated to the learners in proportion to their ensemble weights."""

    def __init__(self, state: SearchState, budget: Budget, learners: Mapping[str, Learner]) -> None:
        self._state, self._budget, self._learners = state, budget, learners
        self._config = state.config.tuning
        self._studies: dict[str, LearnerStudy] = {}
        self._weights, self._trial_counts = Counter[str](), Counter[str]()
        self._n_known_results = self._n_skips = 0

    def ask(self, capacity: Capacity) -> TrialOption | None:
        state, budget, n_discarded = self._state, self._budget, 0
        while self._n_skips < self._config.max_consecutive_skips:
            resources = state.get_resources(budget, capacity)
            if resources is None or not state.has_usable_model or state.is_at_plateau():
                return None
            if not self._studies and resources.wall_seconds <= self._config.min_seconds:
                return None
            if self._update_studies():
                continue  # recomputes `resources`, as updating the studies takes time
            name = max(self._studies, key=self._compute_priority)
            self._trial_counts[name] += 1
            candidate, seconds = self._studies[name].ask(), resources.core_seconds
            options = state.cost_model.list_full_options("refine", candidate, resources=resources)
            max_seconds = min(
                max(seconds / 3, budget.seconds / 10), seconds, budget.max_trial_seconds
            )
            option = select_best_affordable(options[len(options) // 3 :], max_seconds)
            if option or math.isinf(seconds):  # without a time limit, exactly max_trials must run
                self._n_skips = 0
                return state.add_timeout(option or options[0], resources, is_first=False)
            if capacity.pending:  # they may end early, so the shortage may be temporary
                self._studies[name].discard(candidate)
                if (n_discarded := n_discarded + 1) == self._config.max_discards:
                    return None
            else:
                self._n_skips += 1
                self._studies[name].tell(candidate, math.inf)
        return None

    def tell(self, option: TrialOption, result: TrialResult) -> None:
        candidate = option.trial.candidate
        self._studies[candidate.learner].tell(candidate, result.loss)

    def is_obsolete(self, option: TrialOption) -> bool:
        return self._state.is_at_plateau()

    def _compute_priority(self, name: str) -> float:
        return (self._weights[name] + self._config.weight_smoothing) / (
            self._trial_counts[name] + 1
        )

    def _update_studies(self) -> bool:
        """Add the new full-fidelity results to the studies, and return whether there were any."""
        from foretaste.search.tpe import LearnerStudy  # Optuna is slow to import

        results = self._state.get_full_fidelity_results()[self._n_known_results :]
        if self._studies and not results:
            return False
        if self._studies:
            for result in results:
                self._studies[result.trial.candidate.learner].add_result(result)
        else:
            seed = self._state.fold_planner.seed
            self._studies = {
                name: LearnerStudy(learner, results, seed)
                for name, learner in self._learners.items()
            }
        self._n_known_results += len(results)
        self._weights = self._state.compute_learner_weights()
        return True
