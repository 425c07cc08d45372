"""The trained encoders and their forward passes.

A forward pass takes the array namespace `xp`: NumPy for embedding, `jax.numpy` for training. Its
pooling functions are parameters, so that training can concatenate samples of different shapes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from foretaste.embeddings.sample import DatasetSample
from foretaste.embeddings.statistics import StatisticsEncoder
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array

type Tensor = Any  # a NumPy or JAX array
type Layer = tuple[Tensor, Tensor]  # weight matrix and biases
type Weights = Mapping[str, Sequence[Layer]]  # by subnetwork name

MAX_NETWORK_ROWS = 256  # the largest sample that Dataset2Vec is trained on

_N_RESIDUAL_BLOCKS = 3
_LAYERS_PER_BLOCK = 4
_RESIDUAL_DEPTH = 1 + _N_RESIDUAL_BLOCKS * _LAYERS_PER_BLOCK

# Layer widths by subnetwork name, from input to output.
LILTAB_WIDTHS = {
    name: (n_inputs, *[32] * 5)
    for name, n_inputs in {"f1": 1, "g1": 32, "f2": 33, "g2": 32}.items()
}
DATASET2VEC_WIDTHS = {
    "f": (2, *[16] * _RESIDUAL_DEPTH, 16),
    "g": (16, 32, 16, 8),
    "h": (8, *[32] * _RESIDUAL_DEPTH, 16),
}


def initialize_weights(widths: Mapping[str, Sequence[int]], rng: np.random.Generator) -> Weights:
    """Use Glorot initialization, which preserves the variance of activations in deep networks."""

    def initialize_layer(n_inputs: int, n_outputs: int) -> Layer:
        matrix = rng.normal(0, (2 / (n_inputs + n_outputs)) ** 0.5, (n_inputs, n_outputs))
        return matrix.astype(np.float32), np.zeros(n_outputs, dtype=np.float32)

    return {
        name: tuple(initialize_layer(*shape) for shape in pairwise(layer_widths))
        for name, layer_widths in widths.items()
    }


def _apply_linear(layer: Layer, x: Tensor) -> Tensor:
    matrix, biases = layer
    return (x.reshape(-1, x.shape[-1]) @ matrix + biases).reshape(*x.shape[:-1], -1)


@serializable("liltab")
@dataclass(frozen=True, eq=False)
class LiltabEncoder:
    """The inference network of Iwata and Kumagai (2020), averaged over rows."""

    name: ClassVar[str] = "liltab"
    weights: Weights
    families: tuple[str, ...] = ()

    def __call__(self, sample: DatasetSample) -> Array:
        columns, pooling_weights = build_liltab_inputs(sample)
        pool_columns = partial(np.tensordot, pooling_weights, axes=1)
        row_embeddings = apply_liltab(np, self.weights, columns[:, :MAX_NETWORK_ROWS], pool_columns)
        return row_embeddings.mean(axis=0)


def build_liltab_inputs(sample: DatasetSample) -> tuple[Array, Array]:
    """Return the feature and target columns, (n_columns, n_rows), and their pooling weights.

    The weights of the feature columns sum to 1, and so do those of the target columns.
    """
    Y = sample.one_hot_target
    column_counts = np.array([sample.X.shape[1], Y.shape[1]])
    pooling_weights = np.repeat(1 / column_counts, column_counts).astype(np.float32)
    return np.hstack([sample.X, Y]).T, pooling_weights


def apply_liltab(
    xp: Any,
    weights: Weights,
    columns: Tensor,
    pool_columns: Callable[[Tensor], Tensor],
    transform_preactivations: Callable[[Tensor], Tensor] = lambda x: x,
) -> Tensor:
    """Embed each row of `columns` (n_columns, n_rows); `pool_columns` reduces the first axis."""

    def apply_subnetwork(name: str, x: Tensor) -> Tensor:
        for layer in weights[name]:
            x = xp.tanh(transform_preactivations(_apply_linear(layer, x)))
        return x

    values = columns[..., None]
    summaries = apply_subnetwork("g1", apply_subnetwork("f1", values).mean(axis=1, keepdims=True))
    summaries = xp.broadcast_to(summaries, (*values.shape[:-1], summaries.shape[-1]))
    value_embeddings = apply_subnetwork("f2", xp.concatenate([summaries, values], axis=-1))
    return apply_subnetwork("g2", pool_columns(value_embeddings))


@serializable("dataset2vec")
@dataclass(frozen=True, eq=False)
class Dataset2VecEncoder:
    """The network of Jomaa, Schmidt-Thieme and Grabocka (2021)."""

    name: ClassVar[str] = "dataset2vec"
    weights: Weights
    families: tuple[str, ...] = ()

    def __call__(self, sample: DatasetSample) -> Array:
        X, Y = sample.X[:MAX_NETWORK_ROWS], get_target_columns(sample)[:MAX_NETWORK_ROWS]
        pool_mean = partial(np.mean, axis=-2)
        return apply_dataset2vec(np, self.weights, build_column_pairs(X, Y), pool_mean, pool_mean)


def get_target_columns(sample: DatasetSample) -> Array:
    """Return the one-hot target, as a single column if it is binary."""
    Y = sample.one_hot_target
    return Y[:, 1:] if Y.shape[1] == 2 else Y


def build_column_pairs(X: Array, Y: Array) -> Array:
    """Pair each column of `X` with each column of `Y`, giving shape (n_pairs, n_rows, 2)."""
    pairs = np.empty((X.shape[1], Y.shape[1], len(X), 2), dtype=np.float32)
    pairs[..., 0], pairs[..., 1] = X.T[:, None], Y.T
    return pairs.reshape(-1, len(X), 2)


def apply_dataset2vec(
    xp: Any,
    weights: Weights,
    column_pairs: Tensor,
    pool_rows: Callable[[Tensor], Tensor],
    pool_pairs: Callable[[Tensor], Tensor],
) -> Tensor:
    """Compute `h(pool_pairs(g(pool_rows(f(column_pairs)))))`."""

    def apply_relu_layers(layers: Sequence[Layer], x: Tensor) -> Tensor:
        for layer in layers:
            x = xp.maximum(_apply_linear(layer, x), 0)
        return x

    def apply_residual_network(layers: Sequence[Layer], x: Tensor) -> Tensor:
        x = _apply_linear(layers[0], x)
        for start in range(1, _RESIDUAL_DEPTH, _LAYERS_PER_BLOCK):
            x = x + apply_relu_layers(layers[start : start + _LAYERS_PER_BLOCK], x)
        return _apply_linear(layers[-1], x)

    pair_embeddings = pool_rows(apply_residual_network(weights["f"], column_pairs))
    input_layer, *relu_layers = weights["g"]
    pair_embeddings = apply_relu_layers(relu_layers, _apply_linear(input_layer, pair_embeddings))
    return apply_residual_network(weights["h"], pool_pairs(pair_embeddings))


@serializable("transfer")
@dataclass(frozen=True, eq=False)
class TransferEncoder:
    """A projection of the statistics under which nearby datasets have the same best candidates."""

    name: ClassVar[str] = "transfer"
    weights: Weights
    families: tuple[str, ...] = ()

    def __call__(self, sample: DatasetSample) -> Array:
        return apply_transfer(self.weights, StatisticsEncoder()(sample))


def apply_transfer(weights: Weights, statistics: Tensor) -> Tensor:
    # One layer, because a meta-base has only hundreds of datasets to train on.
    return _apply_linear(weights["map"][0], statistics)
