"""Schedules the out-of-core trial (stage "stream") for a table that exceeds memory.

It trains the best LightGBM candidate on the in-memory sample plus rows streamed from disk.
"""

from foretaste.data.subsampling import get_geometric_sizes
from foretaste.execution.fold_planning import OutOfCoreSource
from foretaste.search.full_fidelity import select_best_affordable
from foretaste.search.scheduling import Capacity, Resources, Scheduler, TrialOption
from foretaste.search.state import SearchState
from foretaste.utils.budget import Budget

OUT_OF_CORE_LEARNER = "lightgbm"  # it bins rows in batches, and stores one byte per value


class OutOfCoreScheduler(Scheduler):
    """Requests one trial, with the rows and boosting rounds of highest expected utility."""

    uses_all_cores = True

    def __init__(self, state: SearchState, budget: Budget, source: OutOfCoreSource) -> None:
        self._state, self._budget, self._source = state, budget, source
        self.has_requested_trial = False

    def ask(self, capacity: Capacity) -> TrialOption | None:
        if self.has_requested_trial or not (
            resources := self._state.get_resources(self._budget, capacity)
        ):
            return None
        option = self._select_option(resources._replace(min_threads=resources.max_threads))
        self.has_requested_trial = option is not None
        return option and self._state.add_timeout(option, resources, is_first=False)

    def _select_option(self, resources: Resources) -> TrialOption | None:
        state, source, config = self._state, self._source, self._state.config.out_of_core
        results = [
            result
            for result in state.history
            if result.trial.candidate.learner == OUT_OF_CORE_LEARNER and result.estimated_seconds
        ]
        if not results:
            return None
        best_trial = min(
            results, key=lambda result: (result.trial.stage == "race", result.loss)
        ).trial
        shape, _ = state.fold_planner.estimate_preparation(best_trial)
        n_sampled_rows = state.cost_model.n_rows
        n_total_rows = n_sampled_rows + source.n_rows
        min_rows = min(int(config.min_row_ratio * n_sampled_rows), n_total_rows)
        max_rows = min(n_total_rows, source.get_max_rows(shape.n_columns))
        if max_rows < min_rows:
            return None
        wall_seconds = min(resources.wall_seconds, self._budget.max_trial_seconds)
        seconds = config.time_fraction * wall_seconds * resources.max_threads
        options = [
            option
            for n_rows in get_geometric_sizes(max_rows, min_rows, config.row_count_factor)
            for option in state.cost_model.list_full_options(
                "stream", best_trial.candidate, n_rows, resources, config.row_exponent
            )
        ]
        return select_best_affordable(options, seconds)
