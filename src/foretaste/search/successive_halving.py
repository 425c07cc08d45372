"""Prioritizes candidates by successive halving on nested row subsets (stage "race").

Each rung trains the active candidates on more rows, and promotes the best third to the next.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from foretaste.data.subsampling import get_geometric_sizes
from foretaste.ensemble.selection import select_greedy_weights
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.learners.search_space import Candidate
from foretaste.search.scheduling import ONE_CORE, Capacity, Resources, Scheduler, TrialOption
from foretaste.search.state import SearchState
from foretaste.utils.arrays import Array
from foretaste.utils.budget import Budget
from foretaste.warmstart.base import CandidatePrior, compute_regret_scale
from foretaste.warmstart.performance_model import extrapolate_losses


class SuccessiveHalvingScheduler(Scheduler):
    """Computes `priorities` for the full-fidelity trials, in a fraction of `budget`.

    They remain the prior priorities if the budget covers all candidates at their median fidelity
    level, or is too small for additional trials.
    """

    def __init__(
        self,
        state: SearchState,
        budget: Budget,
        priors: Mapping[Candidate, CandidatePrior],
        capacity: Capacity,
    ) -> None:
        self._state, self._budget, self._config = state, budget, state.config.halving
        self._prior_priorities = {candidate: prior.priority for candidate, prior in priors.items()}
        self._learning_curve_slopes = {
            candidate: prior.learning_curve_slope for candidate, prior in priors.items()
        }
        self._updated_priorities: dict[Candidate, float] = {}
        self._rung_sizes: list[int] = []  # of this rung and the later ones
        self._active: list[Candidate] = []  # the candidates of this rung
        self._queue: list[Candidate] = []  # those that are not yet requested
        self._results: list[TrialResult] = []  # of this rung
        self._reference_losses = np.empty(0)  # of the rung with the most candidates
        resources = state.get_resources(budget, capacity)
        seconds = (
            min(resources.core_seconds, len(priors) * budget.max_trial_seconds) if resources else 0
        )
        if not self._has_sufficient_budget(seconds, capacity):
            return
        wall_seconds = self._config.budget_fraction * seconds / capacity.n_cores
        self._end_time = budget.clock.get_elapsed_seconds() + wall_seconds
        # More cores than top candidates cannot give those more rows.
        self._budget_seconds = wall_seconds * min(capacity.n_cores, self._config.n_top_candidates)
        self._plan_rungs(list(priors)[: self._config.n_top_candidates])
        self._target = state.fold_planner.get_validation_target(
            self._n_folds, self._config.max_fold_validation_rows
        )
        self._active = [self._select_variant(candidate) for candidate in priors]
        self._queue.extend(self._active)

    @property
    def priorities(self) -> dict[Candidate, float]:
        return self._updated_priorities or self._prior_priorities

    def ask(self, capacity: Capacity) -> TrialOption | None:
        while self._rung_sizes:
            resources = capacity.get_resources(
                self._end_time - self._budget.clock.get_elapsed_seconds()
            )
            while self._queue:
                is_contended = partial(self._state.cost_model.is_contended, capacity=capacity)
                self._queue.remove(candidate := min(self._queue, key=is_contended))
                if option := self._request_trial(candidate, capacity, resources):
                    return option
            if capacity.pending:
                break
            self._finish_rung(resources)
        return None

    def tell(self, option: TrialOption, result: TrialResult) -> None:
        self._results.append(result)

    def _has_sufficient_budget(self, seconds: float, capacity: Capacity) -> bool:
        cost_model, candidates = self._state.cost_model, self._prior_priorities
        is_large = cost_model.n_rows > self._config.large_dataset_rows
        min_seconds = (
            self._config.min_seconds_large_dataset if is_large else self._config.min_seconds
        )
        n_trials = self._state.count_remaining_trials(self._budget, capacity)
        if seconds < min_seconds or n_trials < 2 * len(candidates):
            return False
        all_options = [cost_model.list_full_options("final", candidate) for candidate in candidates]
        return sum(options[len(options) // 2].seconds for options in all_options) >= seconds

    def _plan_rungs(self, top_candidates: Sequence[Candidate]) -> None:
        """Set the number of folds and each rung's row count, so that `top_candidates` can run."""
        cost_model = self._state.cost_model
        self._rung_sizes = sizes = get_geometric_sizes(
            cost_model.n_rows, self._config.min_rows, self._config.row_count_factor
        )
        self._n_folds = min(
            cost_model.n_folds,
            math.ceil(self._config.min_total_validation_rows / cost_model.n_validation),
        )
        max_seconds = self._config.folds_time_fraction * self._budget_seconds
        while self._n_folds > 1 and self._estimate_seconds(top_candidates, sizes[0]) > max_seconds:
            self._n_folds -= 1
        # Small subsets rank candidates poorly, so start at the largest affordable size.
        max_seconds = self._config.rows_time_fraction * self._budget_seconds
        while len(sizes) > 1 and self._estimate_seconds(top_candidates, sizes[1]) < max_seconds:
            del sizes[0]

    def _finish_rung(self, resources: Resources) -> None:
        """Update the priorities, and queue the best candidates if another rung is affordable."""
        n_rows = self._rung_sizes.pop(0)
        self._updated_priorities.update(self._compute_rung_priorities(self._results, n_rows))
        self._updated_priorities = (
            self._compute_default_priorities(len(self._updated_priorities))
            | self._updated_priorities
        )
        n_promoted = max(
            len(self._active) // self._config.reduction_factor, self._config.min_active_candidates
        )
        self._active = sorted(self._active, key=self._updated_priorities.__getitem__, reverse=True)[
            :n_promoted
        ]
        self._queue, self._results = list(self._active), []
        next_rung_seconds = self._estimate_seconds(
            self._active, int(n_rows * self._config.row_count_factor)
        )
        if next_rung_seconds > min(resources.core_seconds, n_promoted * resources.wall_seconds):
            self._rung_sizes.clear()

    def _select_option(
        self, candidate: Candidate, n_rows: int, resources: Resources = ONE_CORE
    ) -> TrialOption:
        trial = TrialSpec(
            "race", candidate, {}, n_rows, self._n_folds, self._config.max_fold_validation_rows
        )
        options = self._state.cost_model.list_options(trial, resources)
        return options[len(options) // 3]

    def _estimate_seconds(self, candidates: Sequence[Candidate], n_rows: int) -> float:
        return sum(self._select_option(candidate, n_rows).seconds for candidate in candidates)

    def _get_max_trial_seconds(self, candidate: Candidate) -> float:
        prior = self._prior_priorities[candidate]
        return self._budget_seconds * (
            self._config.trial_fraction_slope * prior**2 + self._config.trial_fraction_base
        )

    def _select_variant(self, candidate: Candidate) -> Candidate:
        """Return `candidate`, or a variant with feature selection if all features cost too much.

        The variant inherits the prior priority, and that of `candidate` is halved.
        """
        preprocessing = candidate.preprocessing
        max_features = min(
            preprocessing.max_features or self._config.n_selected_features,
            self._config.n_selected_features,
        )
        variant = replace(
            candidate, preprocessing=replace(preprocessing, max_features=max_features)
        )
        seconds = self._estimate_seconds([candidate], self._rung_sizes[0])
        variant_seconds = self._estimate_seconds([variant], self._rung_sizes[0])
        is_wide = self._state.cost_model.n_columns > 2 * self._config.n_selected_features
        is_affordable = seconds < self._get_max_trial_seconds(candidate)
        if not is_wide or is_affordable or variant_seconds >= seconds:
            return candidate
        self._learning_curve_slopes[variant] = self._learning_curve_slopes[candidate]
        self._prior_priorities[variant] = self._prior_priorities[candidate]
        self._prior_priorities[candidate] /= 2
        return variant

    def _request_trial(
        self, candidate: Candidate, capacity: Capacity, resources: Resources
    ) -> TrialOption | None:
        """Return the trial of `candidate` in this rung, or None if the budget does not allow it."""
        # One full-fidelity trial per candidate is reserved.
        if self._state.count_remaining_trials(self._budget, capacity) <= len(
            self._prior_priorities
        ):
            return None
        option = self._select_option(candidate, self._rung_sizes[0], resources)
        if option.seconds >= min(resources.core_seconds, self._get_max_trial_seconds(candidate)):
            return None
        return option.with_timeout(
            self._config.timeout_factor * option.wall_seconds + self._config.timeout_margin_seconds
        )

    def _compute_default_priorities(self, n_evaluated: int) -> dict[Candidate, float]:
        """Return the priorities that apply to the candidates without a result."""
        factor = max(
            1 - self._config.prior_factor_decrement * n_evaluated, self._config.min_prior_factor
        )
        return {candidate: factor * prior for candidate, prior in self._prior_priorities.items()}

    def _compute_rung_priorities(
        self, results: Sequence[TrialResult], n_rows: int
    ) -> dict[Candidate, float]:
        """Compute priorities from the `results` of a rung that trained on `n_rows` rows.

        A priority is a weighted mean of two terms. `evidence` rewards a low loss and a high
        `weight` in a greedy ensemble of the rung. `fallback` depends mainly on the prior priority,
        and counts more the smaller the subset is:

            log_ratio  = log(all training rows / n_rows)
            proximity  = exp(-regret / (0.08 + 0.06 * log_ratio))
            confidence = 1 / (1 + 0.15 * log_ratio)
            evidence   = prior**0.5 * (0.5 * proximity + weight)
            fallback   = 0.4 * prior * proximity**0.3
            priority   = confidence * evidence + (1 - confidence) * fallback

        `regret` is the normalized difference from the lowest loss, after extrapolation to all
        rows. A failed trial gets priority 0. Fewer than two losses give no other priorities.
        """
        priorities = {
            result.trial.candidate: 0.0 for result in results if result.status == "failed"
        }
        scored = [result for result in results if result.raw_predictions is not None]
        if len(scored) < 2:
            return priorities
        row_ratio = self._state.cost_model.n_rows / n_rows
        losses, extrapolated = self._extrapolate_losses(scored, row_ratio)
        log_ratio = math.log(row_ratio)
        temperature = self._config.temperature_base + self._config.temperature_slope * log_ratio
        confidence = 1 / (1 + self._config.confidence_decay * log_ratio)
        proximities = np.exp((extrapolated.min() - extrapolated) / temperature)
        members = [
            result.raw_predictions for result in scored if result.raw_predictions is not None
        ]
        weights = select_greedy_weights(members, self._target.compute_loss)
        # The best candidate on the subset may not be the best on all rows. Transfer the fraction
        # `1 - proximity` of its weight to the candidate that is expected to be.
        best_index = losses.argmin()
        transferred_weight = weights[best_index] * (1 - proximities[best_index])
        weights[best_index] -= transferred_weight
        weights[extrapolated.argmin()] += transferred_weight
        for result, weight, proximity in zip(scored, weights, proximities, strict=True):
            candidate = result.trial.candidate
            prior = self._prior_priorities[candidate]
            performance = self._config.evidence_proximity_weight * proximity + weight
            evidence = prior**self._config.evidence_prior_exponent * performance
            fallback = (
                self._config.min_prior_factor
                * prior
                * proximity**self._config.fallback_proximity_exponent
            )
            priorities[candidate] = confidence * evidence + (1 - confidence) * fallback
        return priorities

    def _extrapolate_losses(
        self, results: Sequence[TrialResult], row_ratio: float
    ) -> tuple[Array, Array]:
        """Return the losses relative to the constant model's, and their extrapolations.

        These are for `row_ratio` times the rows, in units of the regret scale. They correct the
        bias of subsets toward small models with the meta-base's learning curve slopes.
        """
        baseline = np.tile(self._state.baseline_prediction, (len(self._target), 1))
        baseline_loss = self._target.compute_loss(baseline)
        slopes = self._learning_curve_slopes
        losses, result_slopes = np.array(
            [(result.loss, slopes[result.trial.candidate]) for result in results]
        ).T
        losses = losses / (baseline_loss or 1)
        self._reference_losses = max(self._reference_losses, losses, key=len)
        extrapolated = extrapolate_losses(losses, result_slopes, row_ratio, self._reference_losses)
        return losses, extrapolated / compute_regret_scale(losses.min(), 1)
