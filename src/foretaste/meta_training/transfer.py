"""Training of the transfer encoder, which minimizes the regret of its neighbors' best configs."""

from collections.abc import Callable

import numpy as np

from foretaste.embeddings.networks import Tensor, Weights, apply_transfer
from foretaste.embeddings.statistics import StatisticsEncoder
from foretaste.exceptions import MetaBaseError, import_optional
from foretaste.meta_training.training_loop import TrainingSchedule, train_weights
from foretaste.utils.arrays import Array
from foretaste.warmstart.metabase import MetaBase

# There is no early stopping, because a meta-base has too few datasets for a validation set.
SCHEDULE = TrainingSchedule(
    learning_rate=0.01,
    weight_decay=0,
    batches_per_epoch=1,
    validation_interval=1,
    n_iter_no_change=0,
    max_epochs=150,
)
_NOISE_STD = 0.4  # added to the standardized statistics, to reduce overfitting
_N_BEST_CONFIGS = 3
_MIN_FAMILIES = 3


def train_transfer(
    metabase: MetaBase, schedule: TrainingSchedule, seed: int, log: Callable[[str], None]
) -> Weights:
    """Minimize the expected regret of a neighbor drawn by a softmax of the embedding distances."""
    jax, rng = import_optional("jax", "train"), np.random.default_rng(seed)
    embeddings = metabase.embeddings.get(StatisticsEncoder.name)
    n_families = len(set(metabase.families)) if embeddings else 0
    if embeddings is None or n_families < _MIN_FAMILIES:
        raise MetaBaseError(
            f"The transfer encoder requires 'statistics' embeddings of at least {_MIN_FAMILIES} "
            f"dataset families, but the meta-base has {n_families}. Build it from more datasets."
        )
    statistics = embeddings.vectors
    means, scales = statistics.mean(axis=0), statistics.std(axis=0) + 0.05
    inputs, width = (statistics - means) / scales, statistics.shape[1]
    sqrt_regrets = metabase.regret_matrix.sqrt_regrets
    best_configs = np.argsort(sqrt_regrets, axis=1)[:, :_N_BEST_CONFIGS]
    # Element (i, j) is the regret on dataset i of the best configs of dataset j.
    transfer_regrets = sqrt_regrets[:, best_configs].mean(axis=2)
    families = np.array(metabase.families)
    is_other_family = families[:, None] != families

    def compute_loss(weights: Weights, batch: Array) -> Tensor:
        vectors = apply_transfer(weights, batch)
        logits = -jax.numpy.square(vectors[:, None] - vectors).sum(axis=-1)
        return (jax.nn.softmax(logits, where=is_other_family) * transfer_regrets).sum(axis=1).mean()

    def sample_batch() -> Array:
        return inputs + _NOISE_STD * rng.standard_normal(inputs.shape, dtype=np.float32)

    initial_layer = (np.eye(width, dtype=np.float32) / 2, np.zeros(width, dtype=np.float32))
    initial_weights = {"map": (initial_layer,)}
    weights = train_weights(initial_weights, compute_loss, sample_batch, [], schedule, log)
    [(matrix, _)] = weights["map"]
    # Merge the standardization into the layer, so that the encoder takes raw statistics.
    return {"map": ((matrix / scales[:, None], -(means / scales) @ matrix),)}
