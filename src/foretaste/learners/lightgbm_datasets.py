"""The construction and caching of LightGBM's binned datasets."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse

from foretaste.exceptions import DataError
from foretaste.learners import boosting
from foretaste.objectives import Target
from foretaste.preprocessing.pipeline import FoldData
from foretaste.utils.arrays import Array, Matrix, to_booster_input, to_dense
from foretaste.utils.lightgbm import GLOBAL_PARAMS

type BinnedDatasets = tuple[lightgbm.Dataset, lightgbm.Dataset | None]  # training, validation

BIN_SAMPLE_ROWS = 20_000
_STREAM_BATCH_ELEMENTS = 1_000_000


def get_binning_params(fold_data: FoldData) -> dict[str, Any]:
    return {
        "max_bin": boosting.choose_max_bin(*fold_data.X.shape),
        "min_data_in_bin": 3 if fold_data.X.shape[0] > 300 else 1,
        "bin_construct_sample_cnt": BIN_SAMPLE_ROWS,
        "feature_pre_filter": False,  # True would make the bins depend on min_data_in_leaf
        "is_enable_sparse": sparse.issparse(fold_data.X),
        "enable_bundle": fold_data.X.shape[1] <= 200,  # bundling is quadratic in n_columns
        "data_random_seed": 0,
        **GLOBAL_PARAMS,
    }


def lease_binned_datasets(fold_data: FoldData) -> AbstractContextManager[BinnedDatasets]:
    """Lease the training and validation datasets, whose labels and scores each trial sets."""
    return fold_data.lease_datasets("lightgbm", lambda: _build_binned_datasets(fold_data))


def _build_binned_datasets(fold_data: FoldData) -> BinnedDatasets:
    train_set = lightgbm.Dataset(
        to_booster_input(fold_data.X),
        np.zeros(len(fold_data.target), dtype=np.float32),
        weight=fold_data.target.nonuniform_weights,
        categorical_feature=np.flatnonzero(fold_data.cardinalities).tolist(),
        params=get_binning_params(fold_data),
    ).construct()
    if not (n_rows := len(fold_data.validation_target)):
        return train_set, None
    X, labels = to_booster_input(fold_data.X_validation), np.zeros(n_rows, dtype=np.float32)
    return train_set, train_set.create_valid(X, labels, params=train_set.params).construct()


class _BatchSequence(lightgbm.Sequence):
    """Adapts an iterator of `batches` to `lightgbm.Sequence`, for sequential access only.

    Given a reference dataset for the bins, LightGBM requests each row once, in order.
    """

    def __init__(self, batches: Iterator[Matrix], n_rows: int, n_columns: int) -> None:
        self._batches, self._n_rows, self._buffer = batches, n_rows, np.empty((0, n_columns))
        self.batch_size = max(_STREAM_BATCH_ELEMENTS // n_columns, 1)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: Any) -> Array:
        chunks, n_remaining = [], rows.stop - rows.start
        while n_remaining:
            if not self._buffer.shape[0]:
                self._buffer = next(self._batches)
            chunks.append(to_dense(self._buffer[:n_remaining]))
            self._buffer, n_remaining = self._buffer[n_remaining:], n_remaining - len(chunks[-1])
        return np.concatenate(chunks)


def build_streamed_fold_data(
    fold_data: FoldData, batches: Iterator[tuple[Matrix, Target]], n_rows: int
) -> FoldData:
    """Extend `fold_data` with `batches` to a total of `n_rows` training rows.

    The added features are stored only in LightGBM's binned dataset, so `X` is unchanged.
    """
    values = np.empty(n_rows, np.int32 if fold_data.target.task.is_classification else np.float32)
    weights = np.empty(n_rows, np.float32)

    def iterate_features() -> Iterator[Matrix]:
        start = 0
        for X, target in chain([(fold_data.X, fold_data.target)], batches):
            rows, start = slice(start, start + len(target)), start + len(target)
            values[rows], weights[rows] = target.values, target.weights
            yield X
        raise DataError(
            f"The table has fewer rows than when it was first read: expected {n_rows} training "
            f"rows, but found {start}. Fit again, and do not modify the files during the fit."
        )

    with lease_binned_datasets(fold_data) as (reference, validation_set):
        train_set = lightgbm.Dataset(
            _BatchSequence(iterate_features(), n_rows, fold_data.X.shape[1]),
            np.zeros(n_rows, dtype=np.float32),
            reference=reference,
            params=get_binning_params(fold_data),
            categorical_feature=reference.categorical_feature,
        ).construct()
    target = Target(fold_data.target.task, values, weights)
    train_set.set_weight(target.nonuniform_weights)
    return replace(
        fold_data, target=target, dataset_pools={"lightgbm": [(train_set, validation_set)]}
    )
