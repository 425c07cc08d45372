"""The fit pipeline of a wrapped tool: holdout split, subset selection, stages and summary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foretaste.columns.dataframes import as_frame
from foretaste.data.dataset import Dataset
from foretaste.data.splitting import create_holdout_split
from foretaste.data.subsampling import compute_stratified_order
from foretaste.ensemble.offset_tuning import OffsetTuner
from foretaste.exceptions import DataError
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs, PreparedDataset, prepare_dataset
from foretaste.fitting.summary import count_skipped_rows, describe_split
from foretaste.inference.summary import FitSummary
from foretaste.objectives import TargetTransformer
from foretaste.subsets import Auto
from foretaste.subsets.matrix import MAX_ELEMENT_COUNT
from foretaste.subsets.selection import SubsetConfig
from foretaste.substrat.initial_config import WARM_START_TOOLS, InitialConfig
from foretaste.substrat.model import StepRecord, ToolModel
from foretaste.substrat.procedure import DataSlice, SubStratProcedure
from foretaste.substrat.process import start_worker
from foretaste.substrat.worker.base import AdapterConfig
from foretaste.utils.arrays import Array
from foretaste.utils.budget import WallClock
from foretaste.utils.threads import limit_threads
from foretaste.warmstart import MetaBase

_MIN_ROWS_PER_CLASS = 5  # the tools' internal validation fails with fewer
# subset="auto" searches on all rows of a dataset that is below both limits.
_SMALL_DATASET_ROWS, _SMALL_DATASET_ELEMENTS = 3_000, 300_000


@dataclass(frozen=True)
class SubStratConfig:
    """The validated parameters that are specific to the SubStrat estimators."""

    tool: str
    python: str | None
    time_budget: float
    subset: SubsetConfig | None  # None runs the tool's search on all rows
    fine_tune: bool
    tool_options: dict[str, Any]
    metabase: Any

    @property
    def is_auto(self) -> bool:
        return self.subset is not None and isinstance(self.subset.method, Auto)


def fit_tool_model(
    inputs: FitInputs,
    config: FitConfig,
    substrat_config: SubStratConfig,
    clock: WallClock,
    on_step: Callable[[StepRecord], None],
) -> tuple[ToolModel, FitSummary]:
    """Run the stages in a new worker, and return the model with the best validation score."""
    rng, metric = np.random.default_rng(config.seed), config.metric
    tool, python, is_auto = substrat_config.tool, substrat_config.python, substrat_config.is_auto
    with start_worker(tool, python, config.n_threads) as worker, limit_threads(1):
        prepared = prepare_dataset(inputs, config, rng)
        dataset, transformer = prepared.dataset.group_by_key(), prepared.target_transformer
        _check_shape(dataset.X.shape)
        offset_tuner = OffsetTuner(metric, transformer, dataset.target.baseline_prediction, clock)
        worker.send_request(
            "create_adapter", config=_build_adapter_config(config, substrat_config, transformer)
        )

        subset_config = None if is_auto and _is_small(dataset) else substrat_config.subset
        train_rows, validation_rows = np.arange(len(dataset)), np.empty(0, np.intp)
        split_description = ""
        if subset_config is not None or (is_auto and offset_tuner.is_needed):
            split = create_holdout_split(dataset, rng)
            train_rows, validation_rows = split.folds[0].train, split.folds[0].validation
            split_description = describe_split(split, dataset, prepared)
        train_rows = train_rows[compute_stratified_order(dataset.target.take(train_rows), rng)]
        train, initial_config = DataSlice(train_rows, np.arange(dataset.X.shape[1])), None
        if is_auto and tool in WARM_START_TOOLS:
            metabase = MetaBase.of(substrat_config.metabase)
            initial_config = InitialConfig.from_metabase(metabase, dataset, train_rows, transformer)

        procedure = SubStratProcedure(
            worker,
            prepared,
            validation_rows,
            offset_tuner,
            clock,
            substrat_config.time_budget,
            is_paper_mode=not is_auto,
            initial_config=initial_config,
            on_step=on_step,
        )
        if subset_config is None:
            procedure.run_search(train, is_last_stage=True)
        else:
            subset = _select_subset(subset_config, prepared, train_rows, rng)
            procedure.record_step("subset", subset)
            procedure.run_search(subset, is_last_stage=not substrat_config.fine_tune)
            if substrat_config.fine_tune:
                # "auto" drops only unimportant features, so fine-tuning omits them too.
                procedure.fine_tune(DataSlice(train_rows, subset.columns) if is_auto else train)
        best_step, files = procedure.select_best_step()

    steps, baseline_score = tuple(procedure.steps), np.nan
    if len(validation_rows):
        baseline_prediction = dataset.target.take(train_rows).baseline_prediction
        baseline = np.tile(baseline_prediction, (len(validation_rows), 1))
        target = dataset.target.take(validation_rows)
        baseline_score = metric.compute_score(
            transformer, target, baseline + offset_tuner.tune(baseline, target)
        )
    best_score, key = steps[best_step.step_index].score, dataset.grouping_key
    score = np.nan if best_score is None else best_score
    is_scored = split_description and best_score is not None
    split_names = ["new_groups" if key else "random"] if is_scored else []
    summary = FitSummary(
        metric.name,
        metric.higher_is_better,
        score,
        baseline_score,
        split_description,
        len(dataset),
        clock.get_elapsed_seconds(),
        (),
        inputs.target_name,
        prepared.leakage,
        n_unused_rows=len(prepared.y) + inputs.n_unread_rows - len(dataset),
        skipped_rows=count_skipped_rows(inputs, prepared, len(dataset)),
        ignored_columns=dict(prepared.schema.ignored_columns),
        scores=dict.fromkeys(split_names, score),
        splits=dict.fromkeys(split_names, split_description),
        key_columns=key.names if key else (),
    )
    model = ToolModel(
        tool,
        python,
        prepared.schema,
        transformer,
        best_step.columns,
        files,
        steps,
        best_step.decision_offset,
    )
    return model, summary


def _check_shape(shape: tuple[int, int]) -> None:
    if shape[1] == 0:
        raise DataError("No column is usable: each is ignored, empty, or text with unique values.")
    if shape[0] * shape[1] > MAX_ELEMENT_COUNT:
        raise DataError(
            f"The encoded X has shape {shape}, but the tools require a dense matrix of at most "
            f"{MAX_ELEMENT_COUNT:,} elements. Pass fewer columns, or use AutoClassifier or "
            "AutoRegressor."
        )


def _is_small(dataset: Dataset) -> bool:
    n_rows, n_columns = dataset.X.shape
    return n_rows < _SMALL_DATASET_ROWS and n_rows * n_columns < _SMALL_DATASET_ELEMENTS


def _build_adapter_config(
    config: FitConfig, substrat_config: SubStratConfig, target_transformer: TargetTransformer
) -> AdapterConfig:
    metric_name = config.metric.name
    if metric_name == "f1" and not target_transformer.positive_index:
        metric_name = "f1_macro"  # the tools' binary F1 always treats class 1 as positive
    return AdapterConfig(
        target_transformer.task.n_classes,
        metric_name,
        config.n_threads,
        config.seed,
        substrat_config.tool_options,
        substrat_config.time_budget,
    )


def _select_subset(
    config: SubsetConfig, prepared: PreparedDataset, train_rows: Array, rng: np.random.Generator
) -> DataSlice:
    """Select a shuffled subset of `train_rows`, with rows added for underrepresented classes."""
    train = prepared.dataset.take(train_rows)
    problem = config.create_problem(
        as_frame(train.X), train.target, prepared.target_transformer, rng
    )
    rows, columns = config.method.select_indices(problem)
    if train.target.task.is_classification:
        y = train.target.values
        class_counts = np.bincount(y[rows], minlength=train.target.task.n_classes)
        for class_index in np.flatnonzero(class_counts < _MIN_ROWS_PER_CLASS):
            rows = np.union1d(rows, np.flatnonzero(y == class_index)[:_MIN_ROWS_PER_CLASS])
    return DataSlice(train_rows[rng.permutation(rows)], np.sort(columns))
