"""Writes the ONNX graph of a whole model: inputs, preprocessing, ensemble and outputs."""

from pathlib import Path

import numpy as np

from foretaste.exceptions import ExportError, format_names
from foretaste.export.graph import Graph, Tensor
from foretaste.export.predictors import convert_predictor
from foretaste.export.schema import encode_inputs
from foretaste.export.transforms import convert_step
from foretaste.inference.model import Model
from foretaste.utils.files import write_atomically


def write_onnx(model: Model, path: Path) -> None:
    if text_names := [text.name for text in model.schema.texts]:
        raise ExportError(
            f"Cannot export text columns to ONNX: {format_names(text_names)}. "
            "Set each to 'ignore' or 'category' in column_kinds, and fit again."
        )
    if not model.schema.source_names:
        raise ExportError(
            "Cannot export a model that uses no feature, because the ONNX graph would have no "
            "input. Fit on a table with at least one usable feature column."
        )
    graph = Graph()
    X = encode_inputs(graph, model.schema)
    # A column of zeros broadcasts the offset to the number of rows.
    zeros = X.take_columns([0]).apply_predicate("IsNaN").astype(np.float64) * 0
    raw_predictions = zeros + model.offset
    for group in model.member_groups:
        features = X
        for step in group.preprocessor.steps:
            features = convert_step(step, features)
        for member in group.members:
            raw_predictions += convert_predictor(member.predictor, features) * member.weight
    if model.target_transformer.task.is_classification:
        _add_classification_outputs(graph, raw_predictions, model)
    else:
        _add_regression_output(graph, raw_predictions, model)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(graph.build_model().SerializeToString())


def _add_regression_output(graph: Graph, raw_predictions: Tensor, model: Model) -> None:
    target_transformer = model.target_transformer
    predictions = raw_predictions * target_transformer.scale + target_transformer.mean
    predictions = predictions.apply_op("Max", target_transformer.min_prediction)
    graph.add_output("prediction", predictions.take_columns(0))


def _add_classification_outputs(graph: Graph, raw_predictions: Tensor, model: Model) -> None:
    target_transformer = model.target_transformer
    task, classes = target_transformer.task, target_transformer.classes
    logits = raw_predictions * [0, 1] if task.n_outputs == 1 else raw_predictions
    probabilities = logits.apply_op("Softmax", axis=1)
    if (threshold := model.probability_threshold) is None:
        decision_values = logits + model.decision_offset
        class_indices = decision_values.apply_op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    else:
        positive_index = target_transformer.positive_index
        positive_probabilities = probabilities.take_columns(positive_index)
        is_positive = positive_probabilities.apply_predicate("Greater", threshold)
        is_second_class = is_positive if positive_index else is_positive.apply_predicate("Not")
        class_indices = is_second_class.astype(np.int64)
    labels = graph.add_constant(classes, object if classes.dtype.kind in "OUT" else classes.dtype)
    graph.add_output("prediction", labels.apply_op("Gather", class_indices))
    graph.add_output("probabilities", probabilities, row_shape=[task.n_classes])
