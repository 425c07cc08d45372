"""Inference of the task, classification or regression, from the values of a target column."""

from typing import Any

import numpy as np
import polars as pl

from foretaste.columns.dataframes import Frame, as_frame
from foretaste.columns.number_parsing import parse_numbers
from foretaste.columns.type_inference import infer_types
from foretaste.data.dataset import Dataset
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.targets import as_vector, fit_target_transformer, read_numeric_column
from foretaste.exceptions import DataError
from foretaste.objectives import Target, TargetTransformer

_MAX_UNBALANCED_CLASS_COUNT, _MAX_INFERRED_CLASS_COUNT = 10, 50


def is_regression_target(target: pl.Series, column_kind: str | None = None) -> bool:
    """Return whether `target` holds continuous values rather than class labels.

    Numbers are class labels if they are a few integers, or consecutive and balanced integers.

    >>> is_regression_target(pl.Series([0, 1, 2, 1]))
    False
    >>> is_regression_target(pl.Series(["0.5", "1", "2", "1"]))
    True
    >>> is_regression_target(pl.Series(["1.1", "1.10", "1.2", "1.1"]))
    False
    """
    frame = as_frame(target.to_frame())
    [column_type] = infer_types(frame, {target.name: column_kind} if column_kind else {}).types
    if frame.physical_types[0] == "number" and column_kind != "category":
        numbers = frame.get_numbers([0])[:, 0]
    else:
        distinct_strings = frame.get_text(0).drop_nulls().str.strip_chars().unique()
        parsed = parse_numbers(distinct_strings)
        has_number = ~np.isnan(parsed.values)
        is_low_cardinality = len(distinct_strings) <= _MAX_INFERRED_CLASS_COUNT
        if column_type != "number":
            if not (column_kind or is_low_cardinality) and (
                column_type == "date" or has_number.mean() > 0.5
            ):
                raise DataError(
                    f"The target {target.name!r} has {len(distinct_strings):,} distinct values "
                    f"such as {distinct_strings.min()!r}, which may be class labels or regression "
                    "values. Set --task."
                )
            return False
        # Distinct strings that parse to equal numbers, and times of day, are class labels.
        is_merged = len(np.unique(parsed.values[has_number])) < np.count_nonzero(has_number)
        if (
            not is_low_cardinality
            or is_merged
            or distinct_strings.str.contains(":", literal=True).any()
        ):
            return not is_low_cardinality
        numbers = parse_numbers(frame.get_text(0)).values
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if (values % 1).any() or len(values) > _MAX_INFERRED_CLASS_COUNT:
        return True
    if len(values) <= _MAX_UNBALANCED_CLASS_COUNT:
        return bool(len(values) > 2 and counts.max() == 1)
    is_balanced = counts.min() >= max(counts.max() / 2, 5)
    return not (is_balanced and np.ptp(values) == len(values) - 1)


def to_labels(target: pl.Series) -> pl.Series:
    """Convert `target` to class labels that round-trip through a file unchanged.

    Strings become numbers if that is lossless, so that CSV and Parquet yield equal labels.

    >>> [to_labels(pl.Series(labels)).to_list() for labels in (["1", "2"], ["+1", "2"], [0.5, 1.0])]
    [[1, 2], ['+1', '2'], ['0.5', '1.0']]
    """
    if target.dtype.is_float():
        target = target.fill_nan(None)
        return target.cast(pl.String) if (target % 1 != 0).any() else target
    if target.dtype.is_integer() or target.dtype == pl.Boolean:
        return target
    if target.dtype.is_decimal():
        target = target.cast(pl.String)
    text = as_frame(target.to_frame()).get_text(0).str.strip_chars().alias(target.name)
    for dtype in (pl.Int64, pl.Float64):
        numbers = text.cast(dtype, strict=False)
        if numbers.cast(pl.String).eq_missing(text).all() and (numbers % 1 == 0).all():
            return numbers
    return text


def convert_target(target: pl.Series, is_regression: bool | None = None) -> pl.Series:
    """Return `target` as floats or as labels. The task is inferred if `is_regression` is None."""
    if is_regression_target(target) if is_regression is None else is_regression:
        return pl.Series(target.name, read_numeric_column(target, "The target")[0])
    return to_labels(target)


def infer_target(
    y: Any, n_rows: int, is_regression: bool | None = None
) -> tuple[Target, TargetTransformer]:
    """Encode `y` with unit weights. The task is inferred if `is_regression` is None."""
    values, weights = as_vector(y, "y", n_rows), np.ones(n_rows, dtype=np.float32)
    if n_rows < 2:
        raise DataError(f"The table has {n_rows} rows. At least 2 are required.")
    if is_regression is None:
        is_regression = values.dtype.kind in "iuf" and is_regression_target(pl.Series(values))
    target_transformer, encoded_values = fit_target_transformer(
        values, weights, "squared_error" if is_regression else "log_loss"
    )
    return Target(target_transformer.task, encoded_values, weights), target_transformer


def build_dataset(frame: Frame, target: Target) -> Dataset:
    schema, X = fit_schema(frame, {})
    if not schema.source_names:
        raise DataError("The table has no usable column. Add a numeric or categorical one.")
    return Dataset(X, schema.cardinalities, target)
