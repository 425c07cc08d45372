"""Runs the stages of the search in order.

They are successive halving, full-fidelity trials, the out-of-core trial, hyperparameter tuning,
ensemble selection, and refitting the ensemble's members on all rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from threading import Event

from foretaste.ensemble.selection import EnsembleWeights
from foretaste.execution.executors import Executor
from foretaste.execution.trial import TrialResult
from foretaste.inference.summary import TrialRecord
from foretaste.learners.base import Learner
from foretaste.objectives import Target
from foretaste.search.config import SearchConfig
from foretaste.search.cost_model import CostModel
from foretaste.search.dispatcher import Dispatcher
from foretaste.search.full_fidelity import FallbackScheduler, FullFidelityScheduler
from foretaste.search.journal import Journal
from foretaste.search.out_of_core import OutOfCoreScheduler
from foretaste.search.prediction_latency import select_within_latency_limit
from foretaste.search.refit import RefitScheduler
from foretaste.search.scoring import TrialScorer
from foretaste.search.state import SearchState
from foretaste.search.successive_halving import SuccessiveHalvingScheduler
from foretaste.search.tuning import TuningScheduler
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.budget import Budget
from foretaste.warmstart.base import WarmStartResult, compute_regret_scale


@dataclass(frozen=True)
class SearchResult:
    history: list[TrialResult]  # all trials, without their predictions and models
    pool: list[TrialResult]  # the ensemble's candidate members
    baseline_prediction: Array  # the constant model's raw prediction
    ensemble: EnsembleWeights  # index 0 is the constant model, followed by `pool`
    refits: dict[int, TrialResult]  # by the `trial_id` of the member that was refitted
    validation_predictions: RawPredictions  # out-of-fold, including the decision offset
    target: Target  # of the validation rows
    baseline_score: float
    relative_loss: float  # the ensemble's objective loss / the constant model's
    max_models_per_member: int | None  # the refitted model and the fold models together


def run_search(
    warm_start: WarmStartResult,
    executor: Executor,
    scorer: TrialScorer,
    learners: Mapping[str, Learner],
    budget: Budget,
    *,
    in_memory_budget: Budget,
    max_node_trials: float,
    on_trial: Callable[[TrialRecord], None],
    journal: Journal | None,
    interrupt: Event,
    config: SearchConfig,
) -> SearchResult:
    """Search the candidates of `warm_start` within `budget`, and build an ensemble of them.

    `in_memory_budget` is the part of `budget` that precedes the out-of-core trial.
    """
    priors = {**warm_start.candidates, **warm_start.previous_best}
    cost_model = CostModel(scorer.fold_planner, learners, priors, budget.is_deterministic)
    state = SearchState(scorer, cost_model, budget, config)
    listeners = state.add_result, scorer.log_result, lambda result: on_trial(result.to_record())
    if journal:
        journal.filter_results(scorer.matches_validation_rows)
    dispatcher = Dispatcher(
        executor,
        budget,
        cost_model,
        scorer.score_result,
        (cost_model.record_result, *listeners),
        window_size=config.window_size,
        max_node_trials=max_node_trials,
        journal=journal,
        interrupt=interrupt,
    )
    tuning = TuningScheduler(state, budget, learners)
    source = scorer.fold_planner.out_of_core_source
    is_complete = _run_previous_best(dispatcher, state, in_memory_budget, warm_start)
    if not is_complete:
        halving = SuccessiveHalvingScheduler(
            state, in_memory_budget, warm_start.candidates, dispatcher.get_capacity()
        )
        dispatcher.run(halving)
        full_fidelity = FullFidelityScheduler(state, in_memory_budget, halving.priorities)
        dispatcher.run(full_fidelity, *([] if source else [tuning]))
        dispatcher.run(FallbackScheduler(state, in_memory_budget, halving.priorities))
    if source:
        dispatcher.run(out_of_core := OutOfCoreScheduler(state, budget, source))
        is_complete = out_of_core.has_requested_trial or budget.stops_at_plateau
    if not is_complete:
        dispatcher.run(tuning)
    for result in map(scorer.score_result, journal.pop_unmatched_results() if journal else ()):
        for listener in listeners:
            listener(result)
    max_models_per_member = None
    if budget.max_seconds_per_row is not None:
        weights = state.selector.fit_surrogate_weights(state.get_member_predictions(), state.target)
        state.pool, max_models_per_member = select_within_latency_limit(
            state.pool,
            weights[1:].tolist(),
            state.fold_planner.dataset,
            budget.max_seconds_per_row,
        )
    ensemble, validation_predictions = state.selector.fit(
        state.get_member_predictions(), state.target, _get_group_ids(state)
    )
    state.check_score_is_defined(validation_predictions)
    baseline_score, relative_loss = state.score_baseline(), state.compute_relative_loss(ensemble)
    refit = RefitScheduler(state, budget, dict(zip(state.pool, ensemble.weights[1:], strict=True)))
    dispatcher.run(refit)
    return SearchResult(
        state.history,
        state.pool,
        state.baseline_prediction,
        ensemble,
        refit.refits,
        validation_predictions,
        state.target,
        baseline_score,
        relative_loss,
        max_models_per_member,
    )


def _run_previous_best(
    dispatcher: Dispatcher, state: SearchState, budget: Budget, warm_start: WarmStartResult
) -> bool:
    """Run the best candidates of a previous fit, and return whether the search can stop.

    It can if they reproduce the previous loss and `budget.stops_at_plateau` is set.
    """
    config = state.config.full_fidelity
    if budget.stops_at_plateau:
        budget = replace(budget, seconds=config.previous_best_budget_fraction * budget.seconds)
    priorities = {
        candidate: prior.priority for candidate, prior in warm_start.previous_best.items()
    }
    dispatcher.run(FullFidelityScheduler(state, budget, priorities))
    if not (budget.stops_at_plateau and state.pool):
        return False
    weights = state.selector.fit_surrogate_weights(state.get_member_predictions(), state.target)
    loss = state.compute_relative_loss(EnsembleWeights(weights))
    previous_loss = warm_start.previous_relative_loss
    regret = (loss - previous_loss) / compute_regret_scale(previous_loss, 1)
    return abs(regret) < config.max_previous_best_regret


def _get_group_ids(state: SearchState) -> Array:
    """Return the group of each validation row or, without groups, its index in the dataset.

    Repeated cross-validation validates a row several times, always with the same ID.
    """
    fold_planner, cost_model = state.fold_planner, state.cost_model
    rows = fold_planner.get_validation_rows(cost_model.n_folds, cost_model.n_validation)
    groups = fold_planner.dataset.groups
    return rows if groups is None else groups[rows]
