"""The ONNX converter of each predictor type."""

from functools import singledispatch

import numpy as np

from foretaste.exceptions import ExportError
from foretaste.export.graph import Tensor
from foretaste.export.trees import convert_forest_trees, convert_lightgbm_trees
from foretaste.inference.predictors.base import Predictor
from foretaste.inference.predictors.forest import ForestPredictor
from foretaste.inference.predictors.kernel import KernelPredictor
from foretaste.inference.predictors.lightgbm import LightGBMPredictor
from foretaste.inference.predictors.linear import LinearPredictor
from foretaste.inference.predictors.mlp import MLPPredictor
from foretaste.serialization.registry import CLASSES_BY_TAG
from foretaste.utils.arrays import compute_squared_norms, to_dense


@singledispatch
def convert_predictor(predictor: Predictor, X: Tensor) -> Tensor:
    """Add the nodes of `predictor.predict_raw(X)` to the graph, and return the float64 result."""
    # A predictor's serialization tag is the name of its learner.
    [learner_name] = [tag for tag, cls in CLASSES_BY_TAG.items() if cls is type(predictor)]
    raise ExportError(
        f"Cannot export the ensemble to ONNX: the learner {learner_name!r} has no converter. "
        "Fit again with `learners` set to a list without that learner."
    )


@convert_predictor.register
def _convert_lightgbm(predictor: LightGBMPredictor, X: Tensor) -> Tensor:
    leaf_sums = convert_lightgbm_trees(predictor.booster.dump_model(), X, len(predictor.offset))
    raw_predictions = leaf_sums + predictor.offset
    if predictor.link_offset is None:
        return raw_predictions
    return raw_predictions.apply_op("Exp") + predictor.link_offset


@convert_predictor.register
def _convert_forest(predictor: ForestPredictor, X: Tensor) -> Tensor:
    task = predictor.task
    means = convert_forest_trees(predictor.trees, X, task.n_outputs) / len(predictor.trees)
    if not task.is_classification:
        return means
    log_probabilities = (means + predictor.epsilon).apply_op("Log")
    if task.n_outputs > 1:
        return log_probabilities
    complements = (means * -1 + 1).apply_op("Max", 0)
    return log_probabilities - (complements + predictor.epsilon).apply_op("Log")


@convert_predictor.register
def _convert_linear(predictor: LinearPredictor, X: Tensor) -> Tensor:
    return X.astype(np.float64) @ predictor.coefficients + predictor.intercept


@convert_predictor.register
def _convert_mlp(predictor: MLPPredictor, X: Tensor) -> Tensor:
    outputs = X.astype(np.float64) @ predictor.weights[0] + predictor.biases[0]
    for weights, biases in zip(predictor.weights[1:], predictor.biases[1:], strict=True):
        outputs = outputs.apply_op("Max", 0) @ weights + biases
    return outputs


@convert_predictor.register
def _convert_kernel(predictor: KernelPredictor, X: Tensor) -> Tensor:
    X = X.astype(np.float64) * predictor.inverse_length_scales
    landmarks = to_dense(predictor.landmarks)
    # Storing the landmarks in their own dtype, float32, halves their size in the file.
    products = X @ X.graph.add_constant(landmarks.T, landmarks.dtype).astype(np.float64)
    squared_landmark_norms = compute_squared_norms(landmarks.astype(np.float64))
    squared_distances = products * -2 + squared_landmark_norms + (X * X).compute_row_sums()
    distances = squared_distances.apply_op("Max", 0)
    if predictor.kernel == "laplace":
        distances = (distances + predictor.distance_epsilon).apply_op("Sqrt")
    kernel_matrix = (distances.apply_op("Min", predictor.max_distance) * -1).apply_op("Exp")
    return kernel_matrix @ predictor.coefficients + predictor.offset
