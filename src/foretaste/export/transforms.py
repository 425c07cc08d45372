"""The ONNX converter of each preprocessing step in `foretaste.inference.transforms`."""

from functools import singledispatch

import numpy as np

from foretaste.exceptions import ExportError
from foretaste.export.graph import Tensor, concatenate_columns
from foretaste.inference.transforms import (
    ArithmeticExpander,
    DiscreteFeature,
    FeatureSelector,
    FeatureWeighter,
    PreprocessingStep,
    Scaler,
    SparseScaler,
    TargetEncoder,
)

_ONNX_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}


@singledispatch
def convert_step(step: PreprocessingStep, X: Tensor) -> Tensor:
    """Add the nodes of `step.transform(X)` to the graph, and return the float32 result."""
    raise ExportError(f"The preprocessing step {type(step).__name__} has no ONNX converter.")


@convert_step.register
def _convert_feature_selector(selector: FeatureSelector, X: Tensor) -> Tensor:
    return X.take_columns(selector.columns)


@convert_step.register
def _convert_arithmetic_expander(expander: ArithmeticExpander, X: Tensor) -> Tensor:
    blocks = [X]
    for feature in expander.features:
        left, right = X.take_columns([feature.left]), X.take_columns([feature.right])
        values = left.apply_op(_ONNX_OPERATORS[feature.operator], right)
        is_too_large = values.apply_op("Abs").apply_predicate("Greater", expander.max_magnitude)
        blocks.append(values.fill_masked(is_too_large, np.nan))
    return concatenate_columns(blocks)


@convert_step.register
def _convert_target_encoder(encoder: TargetEncoder, X: Tensor) -> Tensor:
    blocks = [X]
    for cross, means in zip(encoder.crosses, encoder.means, strict=True):
        indices = _compute_codes(cross.features[0], X)
        for feature in cross.features[1:]:
            indices = indices * feature.cardinality + _compute_codes(feature, X)
        blocks.append(X.graph.add_constant(means, X.dtype).apply_op("Gather", indices))
    return concatenate_columns(blocks)


def _compute_codes(feature: DiscreteFeature, X: Tensor) -> Tensor:
    if feature.values is None:
        return X.take_columns(feature.column).astype(np.int64)
    is_equal = X.take_columns([feature.column]).apply_predicate("Equal", feature.values)
    # At most one value matches, so this is its index, or n_values if none does.
    n_values = len(feature.values)
    shifted_codes = is_equal.astype(np.int64) * (np.arange(n_values) - n_values)
    return shifted_codes.compute_row_sums(keepdims=False) + n_values


@convert_step.register
def _convert_scaler(scaler: Scaler, X: Tensor) -> Tensor:
    blocks, piecewise_encoder = [], scaler.piecewise_encoder
    if len(scaler.numeric_columns):
        numbers = _standardize_columns(scaler, X.take_columns(scaler.numeric_columns))
        blocks.append(numbers)
        if len(piecewise_encoder.columns):
            offsets = numbers.take_columns(piecewise_encoder.columns) - piecewise_encoder.starts
            blocks.append((offsets / piecewise_encoder.widths).apply_op("Clip", 0, 1))
    if len(scaler.missing_indicator_columns):
        is_missing = X.take_columns(scaler.missing_indicator_columns).apply_predicate("IsNaN")
        blocks.append(is_missing.astype(np.float32))
    if len(scaler.one_hot_columns):
        codes = X.take_columns(scaler.one_hot_columns)
        blocks.append(codes.apply_predicate("Equal", scaler.one_hot_codes).astype(np.float32))
    return concatenate_columns(blocks) - scaler.means


def _standardize_columns(scaler: Scaler, numbers: Tensor) -> Tensor:
    scaled = (numbers - scaler.centers) / scaler.scales
    scaled = scaled.fill_masked(scaled.apply_predicate("IsNaN"), 0)
    if scaler.applies_asinh:
        ratios = scaled.clip_magnitude(scaler.max_asinh_input) / scaler.asinh_scale
        scaled = ratios.apply_op("Asinh") * scaler.asinh_scale
    return scaled.clip_magnitude(scaler.max_magnitude)


@convert_step.register
def _convert_sparse_scaler(scaler: SparseScaler, X: Tensor) -> Tensor:
    X = (X / scaler.scales).clip_magnitude(scaler.max_magnitude)
    if scaler.idf is None:
        return X
    X = (X * scaler.asinh_factor).apply_op("Asinh") * scaler.idf
    squared_norms = (X * X).compute_row_sums().apply_op("Max", scaler.min_squared_norm)
    return X / squared_norms.apply_op("Sqrt")


@convert_step.register
def _convert_feature_weighter(weighter: FeatureWeighter, X: Tensor) -> Tensor:
    return X * weighter.weights
