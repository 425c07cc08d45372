"""The stages of a fit: data preparation, planning, warm start, search and model assembly."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from foretaste.execution.executors import Executor
from foretaste.execution.local import create_local_executor
from foretaste.execution.runner import TrialRunner
from foretaste.fitting.assembly import assemble_model
from foretaste.fitting.config import FitConfig
from foretaste.fitting.diagnostics import check_search_result
from foretaste.fitting.generalization import evaluate_search
from foretaste.fitting.history import compute_fingerprint, save_run_to_history
from foretaste.fitting.input_validation import FitInputs, prepare_dataset
from foretaste.fitting.journal import open_journal
from foretaste.fitting.key_lookup import add_key_lookup
from foretaste.fitting.planning import SearchPlan, compute_core_seconds
from foretaste.fitting.summary import build_fit_summary
from foretaste.inference.model import Model
from foretaste.inference.summary import FitSummary, TrialRecord
from foretaste.search.scoring import TrialScorer
from foretaste.search.search_loop import run_search
from foretaste.utils.budget import WallClock
from foretaste.utils.interrupts import defer_interrupt
from foretaste.utils.threads import limit_threads
from foretaste.warmstart.base import WarmStart, WarmStartResult
from foretaste.warmstart.history import History, HistoryWarmStart


def fit_model(
    inputs: FitInputs,
    config: FitConfig,
    warm_start: WarmStart,
    clock: WallClock,
    on_trial: Callable[[TrialRecord], None],
) -> tuple[Model, FitSummary]:
    """Fit a model to `inputs`, calling `on_trial` after each trial. `clock` times the budget."""
    rng = np.random.default_rng(config.seed)
    with limit_threads(1):
        prepared = prepare_dataset(inputs, config, rng)
        # A resumed run reuses these values, so that its plan and warm start are unchanged.
        initial_state: dict[str, Any] = {
            "core_seconds": compute_core_seconds(config, clock),
            "time_ns": time.time_ns(),
        }
        if journal := open_journal(config, prepared, initial_state):
            initial_state = journal.initial_state
        plan = SearchPlan.create(
            inputs, prepared, config, clock, initial_state["core_seconds"], rng
        )
        warm_start_result, history = WarmStartResult(), None
        if plan.warm_start_query is not None:
            if config.history is not None:
                history = History.open(
                    config.history, compute_fingerprint(inputs, prepared), initial_state["time_ns"]
                )
                warm_start = HistoryWarmStart(history, warm_start)
            warm_start_result = warm_start.suggest_candidates(plan.warm_start_query)
        scorer = TrialScorer(
            plan.fold_planner, config.metric, prepared.target_transformer, plan.budget.clock
        )
        with defer_interrupt() as interrupt:
            with closing(create_executor(config, plan)) as executor:
                search_result = run_search(
                    warm_start_result,
                    executor,
                    scorer,
                    config.learners,
                    plan.budget,
                    in_memory_budget=plan.sample_budget,
                    max_node_trials=plan.max_node_trials,
                    on_trial=on_trial,
                    journal=journal,
                    interrupt=interrupt,
                    config=config.search,
                )
            check_search_result(
                search_result, plan.warm_start_query is not None, interrupt.is_set()
            )
            evaluations = evaluate_search(
                search_result, scorer, plan.extra_splits, config, interrupt
            )
    if history is not None and not interrupt.is_set():
        save_run_to_history(history, search_result, warm_start_result.previous_search_seconds)
    # Prediction intervals are calibrated on the validation rows of the primary score.
    primary = evaluations[0]
    search_result = replace(
        search_result, validation_predictions=primary.predictions, target=primary.target
    )
    model = assemble_model(search_result, prepared, plan.fold_planner.split)
    model = add_key_lookup(model, plan.fold_planner.dataset, config.n_threads)
    summary = build_fit_summary(
        search_result, evaluations, model, inputs, prepared, plan.fold_planner, config.metric, clock
    )
    return model, replace(summary, was_interrupted=interrupt.is_set())


def create_executor(config: FitConfig, plan: SearchPlan) -> Executor:
    clock = plan.budget.clock
    if config.executor == "ray":
        from foretaste.execution.ray import RayExecutor

        return RayExecutor(plan.fold_planner, config.learners, clock, config.n_threads)
    runner = TrialRunner(plan.fold_planner, config.learners, clock)
    return create_local_executor(runner, clock, config.n_threads, plan.n_processes)
