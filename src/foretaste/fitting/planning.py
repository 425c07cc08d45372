"""Search planning: the budget, and a validation strategy that fits in it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from foretaste.data.dataset import Dataset, TimeColumn, get_data_shape
from foretaste.data.splitting import (
    Split,
    create_cross_validation_split,
    create_custom_split,
    create_holdout_split,
    create_predefined_split,
    create_time_split,
)
from foretaste.data.time_order import find_time_column
from foretaste.exceptions import DataError, SettingError
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.fitting.config import FitConfig
from foretaste.fitting.generalization import BUDGET_FRACTION, plan_extra_splits
from foretaste.fitting.input_validation import FitInputs, PreparedDataset
from foretaste.fitting.out_of_core import StreamedRows
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import get_default_params
from foretaste.utils.budget import Budget, SimulatedClock, WallClock
from foretaste.utils.memory import count_concurrent_trials, estimate_search_bytes_per_row
from foretaste.warmstart.base import WarmStartQuery

_MAX_COLUMNS, _SECONDS_PER_ELEMENT = 100, 1e-7
_SMALL_TABLE_ROWS = 3_000  # below it a holdout is noisy, so it is used only under a short budget
_RANDOM_SPLITS = ("auto", "cv", "holdout")
_MAX_FOLDS = 8
_SAMPLE_FRACTION = 0.2  # of `time_budget`, for the search that precedes out-of-core training
# Without `time_budget`, out-of-core training gets at most this many simulated seconds for this many
# rows. The limit grows slowly with the rows, so that more rows still give a better model.
_MAX_STREAMING_SECONDS, _STREAMING_ROWS, _STREAMING_EXPONENT = 270, 10_000_000, 0.17
_FITS_PER_FOLD = 8  # a search takes about this many reference fits per fold
_MIN_PROCESS_SECONDS = 8  # a worker process takes about 2 s to start
_MAX_THREAD_TRIALS = 2  # more concurrent trials in one process contend for the GIL
_CORE_EFFICIENCY = 0.9  # of each additional core


@dataclass(frozen=True)
class SearchPlan:
    fold_planner: FoldPlanner
    budget: Budget
    sample_budget: Budget  # the part of `budget` that precedes out-of-core training
    warm_start_query: WarmStartQuery | None  # None if there is no usable feature
    extra_splits: tuple[Split, ...]  # scored after the search; see `generalization`
    max_node_trials: int  # the concurrent trials that fit in one machine's memory
    n_processes: int  # local worker processes

    @classmethod
    def create(
        cls,
        inputs: FitInputs,
        prepared: PreparedDataset,
        config: FitConfig,
        clock: WallClock,
        core_seconds: float | None,
        rng: np.random.Generator,
    ) -> SearchPlan:
        """Plan the search. `core_seconds` comes from `compute_core_seconds`."""
        dataset = prepared.dataset
        if config.split in _RANDOM_SPLITS:
            dataset = dataset.group_by_key()
        split = _choose_split(config, inputs, replace(prepared, dataset=dataset), core_seconds, rng)
        is_grouped = prepared.groups is not None or dataset.grouping_key is not None
        if is_grouped and config.split in _RANDOM_SPLITS and split.kind == "random":
            split = replace(split, kind="new_groups")
        extra_splits = plan_extra_splits(prepared.schema, dataset, split)
        dataset = replace(dataset, times=split.times)
        budget = _choose_budget(config, dataset, split, clock)
        if core_seconds is not None:
            fraction = BUDGET_FRACTION * len(extra_splits)
            budget = replace(budget, seconds=budget.seconds * (1 - fraction))
            core_seconds *= 1 - fraction
        budget = sample_budget = replace(budget, max_seconds_per_row=config.predict_time)
        if streamed_rows := StreamedRows.create(
            inputs.file_dataset, replace(prepared, dataset=dataset), split, config
        ):
            budget, sample_budget = _divide_streaming_budget(
                budget, dataset, len(dataset) + streamed_rows.n_rows
            )
            core_seconds = core_seconds and _SAMPLE_FRACTION * core_seconds
        query = None
        if len(dataset.cardinalities):
            query = _build_warm_start_query(config, dataset, split, sample_budget, core_seconds)
        fold_planner = FoldPlanner(dataset, split, config.seed, streamed_rows)
        max_node_trials = count_concurrent_trials(
            prepared.memory_budget, _estimate_trial_bytes(dataset, split)
        )
        n_processes = 0 if streamed_rows else _count_processes(config, budget, max_node_trials)
        return cls(
            fold_planner, budget, sample_budget, query, extra_splits, max_node_trials, n_processes
        )


def _estimate_trial_bytes(dataset: Dataset, split: Split) -> float:
    shape = get_data_shape(dataset, len(dataset))
    row_bytes = estimate_search_bytes_per_row(shape.n_columns * shape.density, shape.n_outputs)
    return row_bytes * sum(len(fold.train) + len(fold.validation) for fold in split.folds)


def _count_processes(config: FitConfig, budget: Budget, max_node_trials: int) -> int:
    """Return the worker processes to start: none unless the fit amortizes their startup time."""
    n_trials = min(config.n_threads, budget.max_trials, max_node_trials // 2)
    seconds = min(budget.get_remaining_seconds(), budget.max_trials * budget.max_trial_seconds)
    if budget.is_deterministic:
        n_trials, seconds = min(n_trials, config.search.window_size), seconds / config.n_threads
    if seconds < _MIN_PROCESS_SECONDS or config.device != "cpu":
        return 0
    return max(int(n_trials) - _MAX_THREAD_TRIALS, 0)


def _estimate_reference_seconds(dataset: Dataset) -> float:
    """Estimate the seconds of one default LightGBM fit, as a measure of dataset size."""
    lightgbm, shape = LEARNERS["lightgbm"], get_data_shape(dataset, len(dataset))
    # A wider table goes through feature selection first, which is much cheaper per column.
    max_columns = int(_MAX_COLUMNS / max(shape.density, 0.1))
    selected_shape = replace(shape, n_columns=min(shape.n_columns, max_columns))
    params = get_default_params(lightgbm.search_space)
    fidelity_levels = lightgbm.get_fidelity_levels(params, selected_shape, 1.0)
    fit_seconds = lightgbm.estimate_seconds(
        {**params, **fidelity_levels[len(fidelity_levels) // 2].params}, selected_shape
    )
    return fit_seconds + _SECONDS_PER_ELEMENT * shape.n_elements


def _estimate_default_search_seconds(dataset: Dataset) -> float:
    reference_seconds = _estimate_reference_seconds(dataset)
    return 2 + max(8 * reference_seconds**0.6, 2 * reference_seconds)


def _choose_budget(config: FitConfig, dataset: Dataset, split: Split, clock: WallClock) -> Budget:
    max_trials = config.max_trials or math.inf
    if config.time_budget is not None:
        return Budget(clock, config.time_budget, max_trials)
    fold_factor = max(1, len(split.folds) / _MAX_FOLDS)  # a custom splitter may exceed _MAX_FOLDS
    seconds = _estimate_default_search_seconds(dataset) * fold_factor
    if config.max_trials is not None:
        return Budget(SimulatedClock(), math.inf, max_trials, max_trial_seconds=seconds / 4)
    return Budget(SimulatedClock(), seconds, stops_at_plateau=True)


def _divide_streaming_budget(
    budget: Budget, dataset: Dataset, n_rows: int
) -> tuple[Budget, Budget]:
    """Return the total budget, and the part of it for the search on the in-memory sample.

    `dataset` is the sample, and `n_rows` is the row count of the full table.
    """
    if not budget.is_deterministic:
        seconds = budget.seconds - (1 - _SAMPLE_FRACTION) * budget.get_remaining_seconds()
        total_budget, sample_budget = budget, replace(budget, seconds=seconds)
    else:
        seconds = _estimate_default_search_seconds(dataset) * n_rows / len(dataset)
        growth = (n_rows / _STREAMING_ROWS) ** _STREAMING_EXPONENT
        seconds = min(seconds, _MAX_STREAMING_SECONDS * growth)
        total_budget = replace(budget, seconds=budget.seconds + seconds, max_trial_seconds=seconds)
        sample_budget = budget
    return total_budget, replace(sample_budget, max_trials=max(budget.max_trials - 1, 1))


def compute_core_seconds(config: FitConfig, clock: WallClock) -> float | None:
    """Return the remaining `time_budget` in single-core seconds."""
    if config.time_budget is None:
        return None
    speedup = 1 + _CORE_EFFICIENCY * (config.n_threads - 1)
    return float(config.time_budget - clock.get_elapsed_seconds()) * speedup


def _choose_split(
    config: FitConfig,
    inputs: FitInputs,
    prepared: PreparedDataset,
    seconds: float | None,
    rng: np.random.Generator,
) -> Split:
    dataset, strategy = prepared.dataset, config.split
    if len(dataset) > len(prepared.kept_rows):
        if strategy != "auto":
            raise SettingError(
                f"split={strategy!r} cannot be combined with validation data. Pass only one."
            )
        return create_predefined_split(
            len(prepared.kept_rows), len(dataset) - len(prepared.kept_rows)
        )
    if not isinstance(strategy, str):
        return create_custom_split(strategy, prepared.y, prepared.groups, prepared.kept_rows)
    if strategy == "time":
        return create_time_split(dataset, _get_time_column(inputs, prepared))
    if seconds is None:
        seconds = _estimate_default_search_seconds(dataset)
    max_fold_count = seconds / (_FITS_PER_FOLD * _estimate_reference_seconds(dataset))
    if len(dataset) > _SMALL_TABLE_ROWS:
        is_expensive = max_fold_count < 3
    else:
        min_fold_count = min(len(dataset) / 1_500, 1)
        is_expensive = config.time_budget is not None and max_fold_count < min_fold_count
    prefers_holdout = is_expensive or prepared.is_memory_constrained
    if strategy == "holdout" or (strategy == "auto" and prefers_holdout):
        return create_holdout_split(dataset, rng)
    # Even fold counts divide equally between two threads.
    n_folds = _MAX_FOLDS if max_fold_count > 24 else 6 if max_fold_count > 10 else 4
    return create_cross_validation_split(dataset, n_folds, rng)


def _get_time_column(inputs: FitInputs, prepared: PreparedDataset) -> TimeColumn | None:
    """Return the column that the caller named, which need not be a feature, or else detect one."""
    if (file_dataset := inputs.file_dataset) is not None and file_dataset.roles.time is not None:
        times = file_dataset.roles.read_times(file_dataset.sample.rows)[prepared.kept_rows]
        if not np.ptp(times):
            raise DataError(
                f"The time column {file_dataset.roles.time!r} is constant, so it cannot order "
                "the rows. Specify another column, or omit the option."
            )
        return TimeColumn(file_dataset.roles.time, times)
    return find_time_column(prepared.schema, prepared.dataset.X)


def _build_warm_start_query(
    config: FitConfig, dataset: Dataset, split: Split, budget: Budget, seconds: float | None
) -> WarmStartQuery:
    if seconds is None:
        seconds = min(budget.seconds, min(budget.max_trials, 20) * budget.max_trial_seconds)
    seconds *= (1 - split.refit_time_fraction) / len(split.folds)
    n_rows = max(len(fold.train) for fold in split.folds)
    return WarmStartQuery(dataset, n_rows, config.learners, config.metric.name, seconds)
