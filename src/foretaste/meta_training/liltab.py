"""Contrastive training of liltab: row embeddings are close within a dataset, and far between."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foretaste.embeddings.networks import (
    LILTAB_WIDTHS,
    Tensor,
    Weights,
    apply_liltab,
    build_liltab_inputs,
    initialize_weights,
)
from foretaste.embeddings.sample import DatasetSample
from foretaste.exceptions import import_optional
from foretaste.meta_training.training_loop import (
    TrainingSchedule,
    compute_distances,
    pad_to_power_of_two,
    split_samples,
    train_weights,
)
from foretaste.utils.arrays import Array

SCHEDULE = TrainingSchedule(
    learning_rate=1e-4,
    weight_decay=0,
    batches_per_epoch=1,
    validation_interval=100,
    n_iter_no_change=2_500,
)
_BATCH_SIZE = 37  # samples
_ROWS_PER_SAMPLE = 3
_DROPOUT_RATE = 0.1
_WHITENING_BATCH_SIZE = 200
_PREACTIVATION_STD = 0.6  # after whitening


class _Batch(NamedTuple):
    """Samples concatenated along the column axis, and padded."""

    columns: Array  # (n_columns, _ROWS_PER_SAMPLE)
    pooling_weights: Array  # (n_columns,); 0 for padding
    sample_ids: Array  # (n_columns,)
    dataset_ids: Array  # (n_samples,)
    dropout_rate: float
    seed: int


def train_liltab(
    samples: Sequence[DatasetSample],
    schedule: TrainingSchedule,
    seed: int,
    log: Callable[[str], None],
) -> Weights:
    rng = np.random.default_rng(seed)
    training, validation = (
        [*map(build_liltab_inputs, subset)] for subset in split_samples(samples, rng)
    )

    def sample_batch() -> _Batch:
        dataset_ids = rng.integers(len(training), size=_BATCH_SIZE)
        return _build_batch(training, dataset_ids, _DROPOUT_RATE, rng)

    validation_batch = _build_batch(validation, np.arange(len(validation)), 0.0, rng)
    weights = _initialize_whitened_weights(training, rng)
    return train_weights(weights, _compute_loss, sample_batch, [validation_batch], schedule, log)


def compute_contrastive_loss(xp: Any, embeddings: Tensor, dataset_ids: Tensor) -> Tensor:
    """Return the mean distance between `embeddings`, negated for pairs from different datasets.

    >>> embeddings, dataset_ids = np.array([[0.0], [1.0], [5.0]]), np.array([0, 0, 1])
    >>> print(compute_contrastive_loss(np, embeddings, dataset_ids).round(3))  # (1 - 5 - 4) / 3
    -2.667
    """
    signs = xp.where(dataset_ids[:, None] == dataset_ids, 1, -1)
    n_pairs = len(embeddings) * (len(embeddings) - 1)
    return (signs * compute_distances(xp, embeddings[:, None], embeddings)).sum() / n_pairs


def _initialize_whitened_weights(
    inputs: Sequence[tuple[Array, Array]], rng: np.random.Generator
) -> Weights:
    """Draw random weights, then adjust each layer to whiten its preactivations on `inputs`.

    Without whitening, the output of the twenty layers has rank 1. Training then saturates it, and
    every dataset collapses to one of two embeddings.
    """
    weights = initialize_weights(LILTAB_WIDTHS, rng)
    layers = (layer for name in LILTAB_WIDTHS for layer in weights[name])
    batch = _build_batch(inputs, rng.integers(len(inputs), size=_WHITENING_BATCH_SIZE), 0.0, rng)
    column_mask = batch.pooling_weights > 0  # excludes padding
    is_in_sample = batch.sample_ids == np.arange(_WHITENING_BATCH_SIZE)[:, None]
    pooling_matrix = is_in_sample * batch.pooling_weights

    def whiten_next_layer(preactivations: Array) -> Array:
        matrix, biases = next(layers)
        rows = preactivations.reshape(-1, preactivations.shape[-1])
        variances, eigenvectors = np.linalg.eigh(np.cov(rows.T))
        whitening = eigenvectors / np.sqrt(variances + variances.mean() + 1e-12) @ eigenvectors.T
        means = rows.mean(axis=0)
        whitening *= _PREACTIVATION_STD / (((rows - means) @ whitening).std() + 1e-12)
        matrix[:] = matrix @ whitening
        biases[:] = rng.normal(0, _PREACTIVATION_STD / 2, len(biases)) - means @ whitening
        return preactivations @ whitening + biases

    pool_columns = partial(np.tensordot, pooling_matrix[:, column_mask], axes=1)
    apply_liltab(np, weights, batch.columns[column_mask], pool_columns, whiten_next_layer)
    return weights


def _build_batch(
    inputs: Sequence[tuple[Array, Array]],
    dataset_ids: Array,
    dropout_rate: float,
    rng: np.random.Generator,
) -> _Batch:
    """Sample `_ROWS_PER_SAMPLE` rows from the element of `inputs` at each of `dataset_ids`."""
    column_blocks, weight_blocks = [], []
    for dataset_id in dataset_ids:
        columns, pooling_weights = inputs[dataset_id]
        n_rows = columns.shape[1]
        rows = rng.choice(n_rows, _ROWS_PER_SAMPLE, replace=n_rows < _ROWS_PER_SAMPLE)
        column_blocks.append(columns[:, rows])
        weight_blocks.append(pooling_weights)
    sample_ids = np.repeat(np.arange(len(column_blocks)), [len(block) for block in column_blocks])
    return _Batch(
        pad_to_power_of_two(np.vstack(column_blocks), len(sample_ids)),
        pad_to_power_of_two(np.hstack(weight_blocks), len(sample_ids)),
        pad_to_power_of_two(sample_ids, len(sample_ids)),
        dataset_ids,
        dropout_rate,
        int(rng.integers(2**31)),
    )


def _compute_loss(weights: Weights, batch: _Batch) -> Tensor:
    jax = import_optional("jax", "train")
    key = jax.random.key(batch.seed, impl="rbg")  # several times faster than the default
    layer_keys = iter(jax.random.split(key, sum(map(len, weights.values()))))

    def apply_dropout(x: Tensor) -> Tensor:
        is_kept = jax.random.bernoulli(next(layer_keys), 1 - batch.dropout_rate, x.shape)
        return x * is_kept / (1 - batch.dropout_rate)

    def pool_columns(x: Tensor) -> Tensor:
        weighted = x * batch.pooling_weights[:, None, None]
        return jax.ops.segment_sum(weighted, batch.sample_ids, len(batch.dataset_ids))

    embeddings = apply_liltab(jax.numpy, weights, batch.columns, pool_columns, apply_dropout)
    dataset_ids = batch.dataset_ids.repeat(_ROWS_PER_SAMPLE)
    embeddings = embeddings.reshape(len(dataset_ids), -1)
    return compute_contrastive_loss(jax.numpy, embeddings, dataset_ids)
