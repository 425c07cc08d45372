"""Training of Dataset2Vec to classify whether two samples come from the same dataset."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foretaste.embeddings.networks import (
    DATASET2VEC_WIDTHS,
    MAX_NETWORK_ROWS,
    Tensor,
    Weights,
    apply_dataset2vec,
    build_column_pairs,
    get_target_columns,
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
    learning_rate=1e-3,
    weight_decay=1e-4,
    batches_per_epoch=100,
    validation_interval=5,
    n_iter_no_change=500,
)
_BATCH_SIZE = 16  # pairs of samples
_N_POSITIVE_PAIRS = _BATCH_SIZE // 2  # the loss requires both positive and negative pairs
_N_VALIDATION_BATCHES = 32
_BLOCK_ROWS = 8  # the smallest sample size, which divides every other


class _Batch(NamedTuple):
    """Samples split into blocks of rows, concatenated and padded. Padding has the id -1.

    Samples 2k and 2k + 1 form a pair, from the same dataset if k < _N_POSITIVE_PAIRS.
    """

    blocks: Array  # (n_blocks, _BLOCK_ROWS, 2): values of one feature and one target column
    column_pair_ids: Array  # of each block
    sample_ids: Array  # of each column pair


def train_dataset2vec(
    samples: Sequence[DatasetSample],
    schedule: TrainingSchedule,
    seed: int,
    log: Callable[[str], None],
) -> Weights:
    rng = np.random.default_rng(seed)
    training, validation = (
        [(sample.X, get_target_columns(sample)) for sample in subset]
        for subset in split_samples(samples, rng)
    )
    validation_batches = [_sample_batch(validation, rng) for _ in range(_N_VALIDATION_BATCHES)]
    return train_weights(
        initialize_weights(DATASET2VEC_WIDTHS, rng),
        _compute_loss,
        lambda: _sample_batch(training, rng),
        validation_batches,
        schedule,
        log,
    )


def sample_rows_and_columns(X: Array, Y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample a power of two of rows with replacement, and each column with probability 1/2."""
    max_exponent = int(np.log2(np.clip(len(X), _BLOCK_ROWS, MAX_NETWORK_ROWS)))
    rows = rng.integers(len(X), size=2 ** rng.integers(3, max_exponent + 1))

    def sample_columns(matrix: Array) -> Array:
        is_kept = rng.choice([False, True], matrix.shape[1])
        return matrix[:, is_kept] if is_kept.any() else matrix

    return sample_columns(X[rows]), sample_columns(Y[rows])


def compute_identification_loss(
    xp: Any, positive_distances: Tensor, negative_distances: Tensor
) -> Tensor:
    """Return the log loss, taking `exp(-distance)` as the probability of the same dataset.

    >>> print(compute_identification_loss(np, np.log([2.0]), np.log([2.0])).round(3))  # 2 log 2
    1.386
    """
    return positive_distances.mean() - xp.log(1e-6 - xp.expm1(-negative_distances)).mean()


def _sample_batch(datasets: Sequence[tuple[Array, Array]], rng: np.random.Generator) -> _Batch:
    first_ids = rng.integers(len(datasets), size=_BATCH_SIZE)
    is_negative = np.arange(_BATCH_SIZE) >= _N_POSITIVE_PAIRS
    offsets = rng.integers(1, len(datasets), size=_BATCH_SIZE) * is_negative
    dataset_ids = np.column_stack([first_ids, (first_ids + offsets) % len(datasets)]).ravel()
    samples = [
        build_column_pairs(*sample_rows_and_columns(*datasets[dataset_id], rng))
        for dataset_id in dataset_ids.tolist()
    ]
    sample_ids = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    block_counts = np.array([sample.shape[1] // _BLOCK_ROWS for sample in samples])[sample_ids]
    column_pair_ids = np.repeat(np.arange(len(sample_ids)), block_counts)
    blocks = np.concatenate([sample.reshape(-1, _BLOCK_ROWS, 2) for sample in samples])
    arrays = (blocks, column_pair_ids, sample_ids)
    return _Batch(*(pad_to_power_of_two(array, len(blocks), fill_value=-1) for array in arrays))


def _compute_loss(weights: Weights, batch: _Batch) -> Tensor:
    jax = import_optional("jax", "train")

    def compute_segment_means(values: Tensor, segment_ids: Tensor, n_segments: int) -> Tensor:
        counts = jax.ops.segment_sum(jax.numpy.ones(len(segment_ids)), segment_ids, n_segments)
        return jax.ops.segment_sum(values, segment_ids, n_segments) / counts.clip(1)[:, None]

    def pool_rows(x: Tensor) -> Tensor:
        return compute_segment_means(x.mean(axis=1), batch.column_pair_ids, len(batch.sample_ids))

    def pool_pairs(x: Tensor) -> Tensor:
        return compute_segment_means(x, batch.sample_ids, 2 * _BATCH_SIZE)

    embeddings = apply_dataset2vec(jax.numpy, weights, batch.blocks, pool_rows, pool_pairs)
    distances = compute_distances(jax.numpy, embeddings[::2], embeddings[1::2])
    return compute_identification_loss(
        jax.numpy, distances[:_N_POSITIVE_PAIRS], distances[_N_POSITIVE_PAIRS:]
    )
