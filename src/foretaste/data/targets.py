"""Validation and encoding of the target, the sample weights and the groups."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.utils import column_or_1d

from foretaste.columns.column_reader import ColumnReader, read_number_tokens
from foretaste.columns.dataframes import Frame, as_frame
from foretaste.columns.labels import (
    LabelMatcher,
    compute_category_keys,
    normalize_text,
    to_canonical_string,
)
from foretaste.columns.number_formats import DECIMAL_MARKS, NumberFormats
from foretaste.columns.type_inference import infer_types
from foretaste.exceptions import DataError, ForetasteWarning, format_names
from foretaste.objectives import Objective, TargetTransformer, Task
from foretaste.utils.arrays import Array, to_int32
from foretaste.utils.limits import CLASS_LIMIT

_INFINITIES = (np.inf, -np.inf)


def as_vector(values: Any, name: str, row_count: int) -> Array:
    """Return `values` as a 1-D array of length `row_count`, with None or NaN if missing."""
    if values is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    if isinstance(values, list | tuple) and pd.isna(np.array(values, dtype=object)).any():
        values = np.array(values, dtype=object)  # NumPy would convert a NaN among strings to "nan"
    elif np.ma.is_masked(values):
        values = np.where(values.mask, None, values.data.astype(object))
    try:
        vector = np.asarray(values)
        # scikit-learn's check also converts, which would cast nullable integers to floats.
        vector = vector if vector.ndim == 1 else column_or_1d(vector, warn=True)
    except ValueError as error:
        raise DataError(f"{name} must be one column. {error}") from error
    if len(vector) != row_count:
        raise DataError(f"X has {row_count} rows but {name} has {len(vector)}. They must match.")
    if vector.dtype.kind == "c":
        raise DataError(f"Complex data not supported. Convert {name} to real numbers.")
    return vector.astype(object) if vector.dtype.kind == "T" else vector


def _check_no_missing(is_missing: Array, subject: str) -> None:
    if count := np.count_nonzero(is_missing):
        raise DataError(
            f"{subject} is missing (NaN) or infinite in {count} of {len(is_missing)} rows, first "
            f"in row {np.argmax(is_missing) + 1}. Remove those rows, or impute the values."
        )


def to_single_column_frame(values: Array | pl.Series, name: str) -> Frame:
    if isinstance(values, pl.Series):
        return as_frame(values.to_frame(name))
    return as_frame(pd.DataFrame({name: values}, copy=False).infer_objects())


def read_numeric_column(
    values: Array | pl.Series,
    subject: str,
    formats: NumberFormats | None = None,
    *,
    name: str = "y",
    kind: str | None = None,
    get_decimal_mark: Callable[[], str | None] | None = None,
) -> tuple[Array, NumberFormats]:
    """Parse `values` like a numeric feature, and return finite float64 values and their format.

    If `formats` is None, `infer_types` infers it from `kind` and `get_decimal_mark`. Error
    messages call the column `subject`.
    """
    frame = to_single_column_frame(values, name)
    inferred_types = None
    if formats is None:
        inferred_types = infer_types(
            frame, {name: kind if kind in DECIMAL_MARKS else "number"}, get_decimal_mark
        )
        formats = inferred_types.number_formats
    if frame.physical_types[0] != "number":
        # Non-numeric tokens become a categorical feature elsewhere, but a target cannot have one.
        tokens = read_number_tokens(frame, 0, formats)[1]
        if tokens is not None and len(rows := np.flatnonzero(tokens != "")):
            example = frame.get_text(0)[int(rows[0])][:60]
            raise DataError(
                f"{subject} must be numbers, but contains {example!r} in row {rows[0] + 1}, and "
                f"non-numeric values in {len(rows)} of {len(tokens)} rows. Correct or remove those "
                "rows, and use one unit. To predict labels, use classification."
            )
    if inferred_types is not None:
        inferred_types.check_formats()
    numbers = ColumnReader().read_numbers(frame, [0], formats)[:, 0]
    _check_no_missing(~np.isfinite(numbers), subject)
    return numbers, formats


def _factorize_labels(y: Array) -> tuple[Array, Array]:
    codes, labels = pd.factorize(y)
    infinite_codes = [code for code, label in enumerate(labels.tolist()) if label in _INFINITIES]
    codes[np.isin(codes, infinite_codes)] = -1
    _check_no_missing(codes < 0, "The target")
    return codes, labels


def _merge_label_variants(codes: Array, labels: Array) -> tuple[Array, Array]:
    """Merge labels that differ only in case or whitespace into their most frequent variant."""
    counts = np.bincount(codes)
    keys = np.array(compute_category_keys(labels.tolist(), counts)[0], dtype=object)
    if (is_missing := keys == "").any():
        subject = f"The target (missing-value strings: {format_names(labels[is_missing].tolist())})"
        _check_no_missing(is_missing[codes], subject)
    order = np.argsort(-counts, kind="stable")
    _, first_indices, merged_codes = np.unique(keys[order], return_index=True, return_inverse=True)
    canonical_labels, new_codes = labels[order][first_indices], merged_codes[np.argsort(order)]
    changes = [
        f"{old!r} as {new!r}"
        for old, new in zip(labels.tolist(), canonical_labels[new_codes].tolist(), strict=True)
        if to_canonical_string(old) != to_canonical_string(new)
    ]
    if changes:
        message = (
            "Merged target labels that differ only in case or whitespace: read "
            f"{', '.join(changes[:5])}. If they are distinct classes, rename them."
        )
        warnings.warn(message, ForetasteWarning, stacklevel=6)
    return new_codes[codes], canonical_labels


def fit_target_transformer(
    y: Array, weights: Array, objective: Objective
) -> tuple[TargetTransformer, Array]:
    """Return the fitted transformer, and `y` as class codes or standardized values."""
    if objective != "log_loss":
        values = read_numeric_column(y, "A regression target")[0]
        weighted_values = values if weights.all() else values[weights > 0]
        mean, scale = float(weighted_values.mean()), float(weighted_values.std()) or 1.0
        return TargetTransformer(Task(objective), np.empty(0), mean, scale), (values - mean) / scale
    codes, labels = _factorize_labels(y)
    if labels.dtype == object:
        labels = _unify_label_types(labels)
    if labels.dtype.kind in "OU" and len(labels) <= 2 * CLASS_LIMIT.maximum:
        codes, labels = _merge_label_variants(codes, labels)
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise DataError(
            "Unknown label type: the target is continuous. Use regression, or convert the values "
            "to strings if they are classes."
        )
    if len(labels) < 2:
        raise DataError(
            f"The target has only one class, {format_names(labels.tolist())}. "
            "At least 2 are required."
        )
    CLASS_LIMIT.check(len(labels), "The target")
    order = np.argsort(labels)
    target_transformer = TargetTransformer(
        Task(objective, len(labels)), labels[order].astype(labels.dtype)
    )
    return target_transformer, to_int32(np.argsort(order))[codes]


def _unify_label_types(labels: Array) -> Array:
    """Return an object array of labels as strings, numbers or booleans of one type."""
    inferred_type = pd.api.types.infer_dtype(labels)
    if inferred_type == "string":
        return labels
    if inferred_type in ("integer", "boolean", "floating", "mixed-integer-float"):
        return np.array(labels.tolist())
    raise DataError(
        f"Unknown label type: the classes {format_names(labels.tolist())} are not all strings, "
        "all numbers or all booleans. Convert them to strings."
    )


def transform_target(
    y: Array, target_transformer: TargetTransformer, formats: NumberFormats | None = None
) -> Array:
    """Encode new target values. `formats` is the schema's `target_format`."""
    if not target_transformer.task.is_classification:
        values = read_numeric_column(y, "A regression target", formats)[0]
        return (values - target_transformer.mean) / target_transformer.scale
    codes, labels = _factorize_labels(y)
    classes = [to_canonical_string(label) for label in target_transformer.classes.tolist()]
    normalized_classes, matcher = [*map(normalize_text, classes)], LabelMatcher(classes)
    lookups = [
        {key: code for code, key in enumerate(keys)} for keys in (classes, normalized_classes)
    ]

    def find_code(label: object) -> int:
        string = to_canonical_string(label)
        matches = matcher.find_indices(string)
        fallback = lookups[1].get(normalize_text(string), matches[0] if len(matches) == 1 else -1)
        return lookups[0].get(string, fallback)

    label_codes = np.array([*map(find_code, labels.tolist())], dtype=np.intp)
    if (label_codes < 0).any():
        raise DataError(
            f"The target contains {format_names(labels[label_codes < 0].tolist())}, absent from "
            "the training data. Remove those rows, or fit on data that has every class."
        )
    return label_codes[codes]


def read_weights(sample_weight: Any, row_count: int, formats: NumberFormats | None = None) -> Array:
    """Return float32 weights, scaled so that the positive ones average 1."""
    if sample_weight is None:
        return np.ones(row_count, dtype=np.float32)
    weights = read_raw_weights(sample_weight, row_count, formats)
    return (weights / compute_mean_weight(weights)).astype(np.float32)


def read_raw_weights(
    sample_weight: Any, row_count: int, formats: NumberFormats | None = None
) -> Array:
    vector = as_vector(sample_weight, "sample_weight", row_count)
    weights = read_numeric_column(vector, "sample_weight", formats, name="sample_weight")[0]
    if (weights < 0).any():
        raise DataError(f"sample_weight must not be negative, but its minimum is {weights.min()}.")
    return weights


def compute_mean_weight(weights: Array) -> float:
    if not weights.any():
        raise DataError("The sample weights cannot all be zero. Pass at least one positive weight.")
    return float(weights[weights > 0].mean())


def encode_groups(groups: Array) -> Array:
    codes = pd.factorize(groups)[0]
    _check_no_missing(codes < 0, "groups")
    return codes
