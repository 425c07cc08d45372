"""Cross-fitting folds and responses, which keep supervised encoders from leaking the target."""

from typing import NamedTuple

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.splitting import assign_group_folds
from foretaste.utils.arrays import Array

N_CROSS_FITTING_FOLDS = 5


class CrossFittingFolds(NamedTuple):
    fold_ids: Array  # of shape (n_rows,)
    train_mask: Array  # [i, j] is whether the encoding of fold i is fitted on fold j

    @classmethod
    def from_dataset(cls, train: Dataset, seed: int) -> CrossFittingFolds:
        """Assign folds so that no row is encoded from itself, its group or later rows."""
        n_folds, rng = N_CROSS_FITTING_FOLDS, np.random.default_rng(seed)
        if train.times is not None:
            times = train.times
            if train.groups is not None:  # the time of a group is that of its last row
                end_times = np.zeros(train.groups.max() + 1, dtype=times.dtype)
                np.maximum.at(end_times, train.groups, times)
                times = end_times[train.groups]
            edges = np.quantile(times, np.arange(1, n_folds) / n_folds)
            return cls(np.searchsorted(edges, times), np.tri(n_folds, k=-1, dtype=bool))
        train_mask = ~np.eye(n_folds, dtype=bool)
        if train.groups is not None:
            return cls(assign_group_folds(train.groups, n_folds, rng), train_mask)
        return cls(rng.integers(n_folds, size=len(train), dtype=np.int32), train_mask)


def compute_responses(train: Dataset, max_classes: int) -> Array:
    """Return the standardized target, of shape (n_responses, n_rows).

    A multiclass target gives one indicator for each of its `max_classes` most frequent classes.
    """
    target = train.target
    if target.task.n_outputs == 1:
        responses = target.values[None, :].astype(np.float32)
    else:
        frequent_classes = np.argsort(-np.bincount(target.values), kind="stable")[:max_classes]
        responses = (target.values == frequent_classes[:, None]).astype(np.float32)
    responses -= np.average(responses, axis=1, weights=target.weights, keepdims=True)
    return responses / np.maximum(responses.std(axis=1, keepdims=True), 1e-12)
