"""A multilayer perceptron in NumPy, trained with a linear warmup and decay of the learning rate."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.mlp import MLPPredictor
from foretaste.learners.base import Checkpoint, Fidelity, FitContext, FittedCostMixin
from foretaste.learners.optimizers import Adam, Muon
from foretaste.learners.search_space import Interval, Params, SearchSpace
from foretaste.objectives import Target
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.utils.arrays import Array, Matrix, compute_squared_norms, take_rows, to_dense
from foretaste.utils.costs import CostTerms

_N_CHECKPOINTS = 12
_EPOCH_COUNTS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90)
_MIN_UPDATES, _MAX_UPDATES = 60, 20_000


class MLPLearner(FittedCostMixin):
    name = "mlp"
    search_space: SearchSpace = {
        "width": Interval(64, 24, 256, log=True),
        "depth": Interval(3, 1, 4),
        "learning_rate": Interval(0.012, 0.002, 0.03, log=True),
        "weight_decay": Interval(0.2, 0.01, 2.0, log=True),  # per epoch
    }
    preprocessing_configs: Sequence[PreprocessingConfig] = (
        PreprocessingConfig("robust"),
        PreprocessingConfig("bins"),
        PreprocessingConfig("robust", 24),
    )
    n_iter_no_change: float = 4
    is_calibrated = True
    reads_in_batches = True
    parallel_fraction = 0.0
    is_gil_bound = True

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        updates_per_epoch = shape.n_rows / _get_batch_size(shape.n_rows)
        unclipped_counts = (int(n_epochs * updates_per_epoch) for n_epochs in _EPOCH_COUNTS)
        counts = sorted({min(max(count, _MIN_UPDATES), _MAX_UPDATES) for count in unclipped_counts})
        half_saturation = 80 + 2 * updates_per_epoch
        return [
            Fidelity({"n_updates": count}, count / (count + half_saturation)) for count in counts
        ]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        width, depth, n_updates = params["width"], params["depth"], params["n_updates"]
        n_hidden_weights = width * (width * (depth - 1) + shape.n_outputs)
        n_products = n_hidden_weights + width * shape.n_columns * min(1, 8 * shape.density)
        n_weights = n_hidden_weights + width * shape.n_columns
        # A validation row needs only the forward pass, about a quarter of the work.
        n_rows = n_updates * _get_batch_size(shape.n_rows) + _N_CHECKPOINTS * shape.n_validation / 4
        return {
            "fits": 1,
            "layer_updates": n_updates * depth,
            "weight_updates": n_updates * n_weights,
            "orthogonalization_products": n_updates * width * n_weights,
            "inputs": n_rows * shape.n_columns * shape.density,
            "products": n_rows * n_products,
            "activations": n_rows * width * depth,
            "outputs": n_rows * shape.n_outputs,
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        fold_data, params = context.fold_data, context.params
        X, target, n_updates = fold_data.X, fold_data.target, params["n_updates"]
        rng = np.random.default_rng(context.seed)
        layer_sizes = [X.shape[1], *[params["width"]] * params["depth"], target.task.n_outputs]
        parameters = _initialize_parameters(layer_sizes, X, target, rng)
        gradient, averaged_parameters = np.zeros_like(parameters), parameters.copy()
        network = _build_network(parameters, layer_sizes)
        layer_gradients = _build_network(gradient, layer_sizes)
        *hidden_layers, _ = zip(network.weights, layer_gradients.weights, strict=True)
        n_hidden_weights = sum(weight.size for weight, _ in hidden_layers)
        optimizers: list[Muon | Adam] = [Muon(*layer) for layer in hidden_layers]
        optimizers.append(Adam(parameters[n_hidden_weights:], gradient[n_hidden_weights:]))
        weights = parameters[: n_hidden_weights + network.weights[-1].size]  # without the biases
        decay = min(params["weight_decay"] * _get_batch_size(len(target)) / len(target), 0.1)
        batches = _iterate_batches(len(target), rng)
        checkpoint_interval = math.ceil(n_updates / _N_CHECKPOINTS)
        for step, rows in zip(range(1, n_updates + 1), batches, strict=False):
            context.check_deadline()
            _compute_gradients(network, take_rows(X, rows), target.take(rows), layer_gradients)
            learning_rate_factor = min(10 * step / n_updates, 1.1 * (1 - step / n_updates) + 0.01)
            weights *= 1 - learning_rate_factor * decay
            for optimizer in optimizers:
                optimizer.step(learning_rate_factor * params["learning_rate"])
            # Predictions use a moving average of the parameters, which reduces minibatch noise.
            if step % 4 == 0 or step == n_updates:
                averaging_rate = min(1.0, 4 * 25 / n_updates + 4 / step)
                averaged_parameters += (parameters - averaged_parameters) * averaging_rate
            if step % checkpoint_interval == 0 or step == n_updates:
                build_predictor = partial(_build_network, averaged_parameters.copy(), layer_sizes)
                raw_predictions = build_predictor().predict_raw(fold_data.X_validation)
                yield Checkpoint(raw_predictions, step / n_updates, build_predictor)


def _get_batch_size(n_rows: int) -> int:
    return min(n_rows, max(n_rows // 8, 64), 512)


def _iterate_batches(n_rows: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield shuffled row indices indefinitely, dropping each epoch's incomplete batch."""
    batch_size = _get_batch_size(n_rows)
    while True:
        yield from rng.permutation(n_rows)[: n_rows - n_rows % batch_size].reshape(-1, batch_size)


def _build_network(parameters: Array, layer_sizes: Sequence[int]) -> MLPPredictor:
    """Return a network that shares memory with the vector `parameters`: weights, then biases."""
    shapes = [*pairwise(layer_sizes), *((size,) for size in layer_sizes[1:])]
    segments = np.split(parameters, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    arrays = [segment.reshape(shape) for segment, shape in zip(segments, shapes, strict=True)]
    n_layers = len(layer_sizes) - 1
    return MLPPredictor(tuple(arrays[:n_layers]), tuple(arrays[n_layers:]))


def _initialize_parameters(
    layer_sizes: Sequence[int], X: Matrix, target: Target, rng: np.random.Generator
) -> Array:
    """Return a parameter vector with random hidden layers that predicts the baseline."""
    n_parameters = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(layer_sizes))
    parameters = np.zeros(n_parameters, dtype=np.float32)
    network = _build_network(parameters, layer_sizes)
    # The input layer uses the mean squared row norm, because X may be sparse or one-hot.
    fan_ins = [float(compute_squared_norms(X[:1_000]).mean()) + 1e-3, *layer_sizes[1:-2]]
    for weight, fan_in in zip(network.weights[:-1], fan_ins, strict=True):
        rng.standard_normal(dtype=np.float32, out=weight)
        weight *= math.sqrt(0.5 / fan_in)
    network.biases[0][:] = 0.3 * rng.standard_normal(layer_sizes[1])
    network.biases[-1][:] = target.baseline_prediction
    return parameters


def _compute_gradients(network: MLPPredictor, X: Matrix, target: Target, out: MLPPredictor) -> None:
    """Backpropagate the loss, and write the gradients to the weights and biases of `out`."""
    *inputs, raw_predictions = network.compute_activations(X)
    gradients = target.compute_gradient(raw_predictions)
    ones = np.ones(len(gradients), dtype=gradients.dtype)
    for layer in reversed(range(len(inputs))):
        out.weights[layer][:] = to_dense(inputs[layer].T @ gradients)
        np.dot(ones, gradients, out=out.biases[layer])
        if layer:
            gradients = np.dot(network.weights[layer], gradients.T).T
            gradients *= inputs[layer] > 0
