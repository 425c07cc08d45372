"""Validation, subsampling and encoding of the arguments of `fit`."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from foretaste.columns.dataframes import Frame, as_frame
from foretaste.columns.number_formats import NumberFormats, infer_decimal_mark
from foretaste.columns.type_inference import infer_types, sample_rows
from foretaste.data.dataset import Dataset
from foretaste.data.file_dataset import FileDataset
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.subsampling import subsample_rows
from foretaste.data.targets import (
    as_vector,
    encode_groups,
    fit_target_transformer,
    read_numeric_column,
    read_weights,
    to_single_column_frame,
    transform_target,
)
from foretaste.data.task_inference import to_labels
from foretaste.exceptions import DataError, ForetasteWarning, format_names
from foretaste.fitting.config import FitConfig
from foretaste.fitting.leakage_control import control_leakage
from foretaste.fitting.target_options import apply_target_options
from foretaste.inference.schema import Schema
from foretaste.inference.summary import LeakageReport
from foretaste.objectives import Target, TargetTransformer
from foretaste.utils.arrays import Array, to_int32
from foretaste.utils.memory import estimate_search_bytes_per_row, get_data_memory_budget

_PREPARATION_BUDGET_FRACTION = 0.2  # of `time_budget`; a table that would take longer is subsampled
_MIN_SAMPLED_ROWS = 1_000
_CROSS_VALIDATION_MEMORY_FACTOR = 5  # memory for cross-validation, relative to a holdout
_SECONDS_PER_ROW, _SECONDS_PER_NUMBER, _SECONDS_PER_NON_NUMBER = 3.5e-7, 6e-9, 8e-8
_SECONDS_PER_CATEGORY, _SECONDS_PER_CHARACTER = 1.3e-6, 1e-7
_MIN_DISTINCT_FRACTION = 0.05  # below it, not even a mostly missing column is free text
_MAX_INSPECTED_COLUMNS = 300  # inspecting a sample of more columns would be too slow


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit`, before validation."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    validation: Any = None
    file_dataset: FileDataset | None = None  # set if the rows were read from files

    @classmethod
    def from_file_dataset(
        cls, file_dataset: FileDataset, validation: Any, is_regression: bool
    ) -> FitInputs:
        roles, sample = file_dataset.roles, file_dataset.sample
        y = roles.get_target(sample.rows)
        weights = file_dataset.combine_weights(roles.get_weights(sample.rows))
        X, y = roles.get_features(sample.rows), y if is_regression else to_labels(y)
        return cls(X, y, weights, roles.get_groups(sample.rows), validation, file_dataset)

    @property
    def n_unread_rows(self) -> int:
        unsampled = self.file_dataset and self.file_dataset.sample.unsampled
        return unsampled.n_rows if unsampled else 0

    @property
    def target_name(self) -> str | None:
        return _get_name(self.y)


def _get_name(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return name if isinstance(name, str) and name else None


@dataclass(frozen=True)
class PreparedDataset:
    """The encoded dataset, with the schema and the target transformer that produced it."""

    dataset: Dataset  # `kept_rows`, followed by any user-supplied validation rows
    schema: Schema
    target_transformer: TargetTransformer
    kept_rows: Array  # indices into the input rows
    y: Array  # for all input rows, like `groups`
    groups: Array | None
    leakage: LeakageReport
    # True if several folds do not fit in memory, or memory is reserved for out-of-core training.
    is_memory_constrained: bool
    memory_budget: int  # in bytes, for data


def prepare_dataset(
    inputs: FitInputs, config: FitConfig, rng: np.random.Generator
) -> PreparedDataset:
    """Validate and encode `inputs`, subsampling rows to meet the time and memory limits."""
    frame = as_frame(inputs.X)
    if not frame.names:
        raise DataError("X has no columns. Pass at least one feature column.")
    _check_row_count(frame.n_rows)
    row_inputs = _read_row_inputs(inputs, frame, config)
    y, column_kinds = row_inputs.y, row_inputs.column_kinds
    weights = read_weights(row_inputs.weights, frame.n_rows)
    target_transformer, values = fit_target_transformer(y, weights, config.metric.objective)
    groups = None if inputs.groups is None else as_vector(inputs.groups, "groups", len(y))
    target = Target(target_transformer.task, values, weights)
    target_transformer = apply_target_options(target_transformer, target, config)

    _check_row_count(int(np.count_nonzero(weights)))
    memory_budget = (
        inputs.file_dataset.memory_budget
        if inputs.file_dataset
        else get_data_memory_budget(config.memory_limit)
    )
    elements_per_row = len(frame.names) * frame.density
    row_bytes = estimate_search_bytes_per_row(elements_per_row, target.task.n_outputs)
    max_rows_in_memory = int(memory_budget / row_bytes)
    max_rows = min(
        _estimate_max_rows(frame, config.time_budget, column_kinds),
        max(max_rows_in_memory, _MIN_SAMPLED_ROWS),
    )
    kept_rows, target = _select_rows(target, max_rows, rng)
    rows = kept_rows if len(kept_rows) < len(y) else slice(None)
    frame = frame.take(rows)
    schema, X = fit_schema(frame, column_kinds, row_inputs.get_decimal_mark)
    schema = replace(
        schema, target_format=row_inputs.target_format, weight_format=row_inputs.weight_format
    )
    group_codes = None if groups is None else encode_groups(groups)[rows]
    schema, dataset, leakage = control_leakage(frame, schema, X, target, group_codes, config)
    _warn_of_ignored_columns(schema, leakage)
    if inputs.validation is not None:
        dataset = dataset.concatenate(
            _encode_validation_data(inputs.validation, schema, target_transformer, max_rows, rng)
        )
    is_memory_constrained = (
        bool(inputs.n_unread_rows)
        or _CROSS_VALIDATION_MEMORY_FACTOR * len(dataset) > max_rows_in_memory
    )
    return PreparedDataset(
        dataset,
        schema,
        target_transformer,
        kept_rows,
        y,
        groups,
        leakage,
        is_memory_constrained,
        memory_budget,
    )


class _RowInputs(NamedTuple):
    y: Array
    weights: Array | None
    target_format: NumberFormats | None
    weight_format: NumberFormats | None
    column_kinds: dict[str, str]  # features only
    get_decimal_mark: Callable[[], str | None]


def _read_row_inputs(inputs: FitInputs, frame: Frame, config: FitConfig) -> _RowInputs:
    """Read a regression target and the weights, with one decimal mark for them and `frame`."""
    y, weights = as_vector(inputs.y, "y", frame.n_rows), None
    if inputs.sample_weight is not None:
        weights = as_vector(inputs.sample_weight, "sample_weight", frame.n_rows)
    is_regression = config.metric.objective != "log_loss"
    numeric_inputs = [
        values for values in (y if is_regression else None, weights) if values is not None
    ]

    @cache
    def get_decimal_mark() -> str | None:
        numeric_frames = (to_single_column_frame(values, "") for values in numeric_inputs)
        return infer_decimal_mark([frame, *numeric_frames])

    column_kinds, target_format, weight_format = dict(config.column_kinds), None, None
    target_name = inputs.target_name or "y"
    weight_name = _get_name(inputs.sample_weight) or "sample_weight"
    target_kind, weight_kind = (
        None if name in frame.names else column_kinds.pop(name, None)
        for name in (target_name, weight_name)
    )
    read_column = partial(read_numeric_column, get_decimal_mark=get_decimal_mark)
    if is_regression:
        y, target_format = read_column(y, "A regression target", name=target_name, kind=target_kind)
    if weights is not None:
        weights, weight_format = read_column(
            weights, "sample_weight", name=weight_name, kind=weight_kind
        )
    return _RowInputs(y, weights, target_format, weight_format, column_kinds, get_decimal_mark)


def _warn_of_ignored_columns(schema: Schema, leakage: LeakageReport) -> None:
    names_by_reason = defaultdict(list)
    for name, reason in schema.ignored_columns.items():
        if name not in leakage.copies:  # `control_leakage` warns of these
            names_by_reason[reason].append(name)
    for reason, names in names_by_reason.items():
        message = f"Excluded {format_names(names, max_count=50)}: {reason}."
        warnings.warn(message, ForetasteWarning, stacklevel=5)


def _select_rows(target: Target, max_rows: int, rng: np.random.Generator) -> tuple[Array, Target]:
    """Return the indices and the target of rows with nonzero weight, subsampled to `max_rows`."""
    kept_rows = to_int32(np.flatnonzero(target.weights))
    if len(kept_rows) < len(target):
        target = target.take(kept_rows)
    if len(kept_rows) <= max_rows:
        return kept_rows, target
    rows, target = subsample_rows(target, max_rows, rng)
    return kept_rows[rows], target


def _check_row_count(n_rows: int) -> None:
    if n_rows < 2:
        raise DataError(f"X has too few rows (n_samples={n_rows}). Pass at least 2.")


def _estimate_max_rows(
    frame: Frame, time_budget: float | None, column_kinds: Mapping[str, str]
) -> int:
    """Return the row count that can be encoded within a fraction of `time_budget`."""
    if time_budget is None:
        return np.iinfo(np.int64).max
    n_numbers = frame.physical_types.count("number")
    seconds_per_row = _SECONDS_PER_ROW + _SECONDS_PER_NON_NUMBER * (len(frame.names) - n_numbers)
    seconds_per_row += _SECONDS_PER_NUMBER * n_numbers * frame.density
    seconds = _PREPARATION_BUDGET_FRACTION * time_budget
    if (
        frame.n_rows > _MIN_SAMPLED_ROWS
        and 0 < len(frame.names) - n_numbers < _MAX_INSPECTED_COLUMNS
    ):
        seconds_per_row += _estimate_string_encoding_seconds(frame, column_kinds)
    return max(int(seconds / seconds_per_row), _MIN_SAMPLED_ROWS)


def _estimate_string_encoding_seconds(frame: Frame, column_kinds: Mapping[str, str]) -> float:
    """Estimate the seconds per row to encode free text and high-cardinality columns."""
    sample, seconds = sample_rows(frame), 0.0
    distinct_fractions = {
        column: len(sample.factorize(column)[1]) / sample.n_rows
        for column, physical_type in enumerate(frame.physical_types)
        if physical_type in ("text", "category")
    }
    if max(distinct_fractions.values(), default=0) < _MIN_DISTINCT_FRACTION and not column_kinds:
        return seconds
    for column, column_type in enumerate(infer_types(sample, column_kinds).types):
        if column_type == "text":
            n_characters = sample.get_text(column).str.len_chars().fill_null(0).to_numpy().mean()
            seconds += _SECONDS_PER_CHARACTER * n_characters
        elif column_type in ("category", "date"):
            seconds += _SECONDS_PER_CATEGORY * distinct_fractions.get(column, 0) ** 30
    return seconds


def _encode_validation_data(
    validation: Any,
    schema: Schema,
    target_transformer: TargetTransformer,
    max_rows: int,
    rng: np.random.Generator,
) -> Dataset:
    if not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        raise DataError("validation must be a tuple (X, y) or (X, y, sample_weight).")
    frame = as_frame(validation[0])
    if frame.n_rows == 0:
        raise DataError("The validation table has no rows. Omit validation to split X instead.")
    y = as_vector(validation[1], "the validation target", frame.n_rows)
    weights = read_weights(
        validation[2] if len(validation) == 3 else None, len(y), schema.weight_format
    )
    values = transform_target(y, target_transformer, schema.target_format)
    target = Target(target_transformer.task, values, weights)
    kept_rows, target = _select_rows(target, max_rows // 4, rng)
    frame = frame.take(kept_rows)
    return Dataset(
        schema.encode(frame),
        schema.cardinalities,
        target,
        tfidf_matrices=schema.encode_texts(frame),
    )
