"""The JAX and Optax training loop that all encoders use."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from foretaste.embeddings.networks import Tensor, Weights
from foretaste.embeddings.sample import DatasetSample
from foretaste.exceptions import DataError, SettingError, get_first_line, import_optional

_VALIDATION_FRACTION = 1 / 6
_MIN_DATASETS = 4


@dataclass(frozen=True)
class TrainingSchedule:
    learning_rate: float
    weight_decay: float
    batches_per_epoch: int
    validation_interval: int  # in epochs
    n_iter_no_change: int  # epochs without a lower validation loss before training stops
    max_epochs: int = 100_000


def use_device(device: str) -> AbstractContextManager[object]:
    """Return a context manager that makes `device` the default device of JAX."""
    jax = import_optional("jax", "train")
    try:
        return jax.default_device(jax.devices(device)[0])
    except RuntimeError as error:
        raise SettingError(
            f"JAX cannot train on device={device!r}: {get_first_line(error)}. For a GPU, install "
            "\"jax[cuda13]\". Or use the device 'cpu'."
        ) from error


def train_weights(
    weights: Weights,
    compute_loss: Callable[[Weights, Any], Tensor],
    sample_batch: Callable[[], Any],
    validation_batches: Sequence[Any],
    schedule: TrainingSchedule,
    log: Callable[[str], None],
) -> Weights:
    """Minimize `compute_loss` with Adam and early stopping.

    Returns the weights with the lowest validation loss, or the last weights if none was computed.
    """
    jax, optax = import_optional("jax", "train"), import_optional("optax", "train")
    weight_decay = optax.add_decayed_weights(schedule.weight_decay)
    optimizer = optax.chain(weight_decay, optax.adam(schedule.learning_rate))

    def update_weights(weights: Weights, state: Any, batch: Any) -> tuple[Weights, Any]:
        updates, state = optimizer.update(jax.grad(compute_loss)(weights, batch), state, weights)
        return optax.apply_updates(weights, updates), state

    compiled_update, compiled_loss = jax.jit(update_weights), jax.jit(compute_loss)
    state = optimizer.init(weights)
    best_weights, best_loss, best_epoch = None, np.inf, 0
    for epoch in range(1, schedule.max_epochs + 1):
        for _ in range(schedule.batches_per_epoch):
            weights, state = compiled_update(weights, state, sample_batch())
        if validation_batches and epoch % schedule.validation_interval == 0:
            loss = float(np.mean([compiled_loss(weights, batch) for batch in validation_batches]))
            if loss < best_loss:
                best_weights, best_loss, best_epoch = weights, loss, epoch
                log(f"epoch {epoch}: validation loss {loss:.4f}")
            if epoch - best_epoch >= schedule.n_iter_no_change:
                break
    log(f"stopped after epoch {epoch}")
    return jax.tree.map(np.asarray, best_weights or weights)


def split_samples(
    samples: Sequence[DatasetSample], rng: np.random.Generator
) -> tuple[list[DatasetSample], list[DatasetSample]]:
    """Split `samples`, one per dataset, into a training set and a validation set."""
    if len(samples) < _MIN_DATASETS:
        raise DataError(
            f"Training an encoder requires at least {_MIN_DATASETS} datasets, "
            f"not {len(samples)}. Add more datasets."
        )
    shuffled = [samples[index] for index in rng.permutation(len(samples)).tolist()]
    n_validation = max(2, round(len(samples) * _VALIDATION_FRACTION))
    return shuffled[n_validation:], shuffled[:n_validation]


def pad_to_power_of_two(array: Tensor, min_length: int, fill_value: int = 0) -> Tensor:
    """Pad axis 0 to a power of two >= `min_length`, because JAX compiles once per shape."""
    n_padding = 2 ** (min_length - 1).bit_length() - len(array)
    return np.pad(array, [(0, n_padding)] + [(0, 0)] * (array.ndim - 1), constant_values=fill_value)


def compute_distances(xp: Any, first: Tensor, second: Tensor) -> Tensor:
    """Return Euclidean distances along the last axis, with a finite gradient at distance 0."""
    return xp.sqrt(xp.square(first - second).sum(axis=-1) + 1e-12)
