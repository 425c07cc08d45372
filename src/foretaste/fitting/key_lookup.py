"""Adds a lookup table of known key values to a model that was validated on new values only.

Grouped validation makes the ensemble ignore a key that determines the target. New rows may still
repeat a known value, as a product ID repeats with its tax class, and then the key is the best
feature. The lookup adds 0 for any other value, so the score on new groups is unaffected.
"""

from dataclasses import replace

import numpy as np

from foretaste.columns.encoders import FIRST_CATEGORY_CODE
from foretaste.data.dataset import Dataset
from foretaste.inference.model import Member, MemberGroup, Model
from foretaste.inference.predictors.linear import LinearPredictor
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.transforms import (
    DiscreteFeature,
    FeatureCross,
    PiecewiseLinearEncoder,
    Scaler,
    TargetEncoder,
)
from foretaste.utils.arrays import Array, get_strided_slice

_PSEUDOCOUNT = 0.01  # per class; 10 rows of a key value then add 7 to the log-odds of their class
_MAX_RESIDUAL_ROWS = 5_000


def add_key_lookup(model: Model, dataset: Dataset, n_threads: int) -> Model:
    """Return `model` with an offset for each repeated value of the column that groups `dataset`."""
    key = dataset.grouping_key
    if key is None or len(key.columns) > 1:
        return model
    [column] = key.columns
    values = dataset.X[:, column]
    # Codes below FIRST_CATEGORY_CODE are reserved, and do not identify a category.
    is_known = values >= FIRST_CATEGORY_CODE if dataset.cardinalities[column] else ~np.isnan(values)
    rows = np.flatnonzero(is_known & (np.bincount(key.groups)[key.groups] > 1))
    if (values[rows] % 1).any():  # fractional values are measurements, which can repeat by chance
        return model
    key_values, first_indices, codes = np.unique(
        values[rows], return_index=True, return_inverse=True
    )
    task = dataset.target.task
    if task.is_classification:
        counts = np.zeros((len(key_values), task.n_classes))
        np.add.at(counts, (codes, dataset.target.values[rows]), 1)
        offsets = np.log1p(counts / _PSEUDOCOUNT)
        offsets = np.diff(offsets) if task.n_outputs == 1 else offsets
    else:
        indices = np.arange(len(rows))[get_strided_slice(len(rows), _MAX_RESIDUAL_ROWS)]
        indices = np.union1d(first_indices, indices)
        sample, codes = dataset.take(rows[indices]), codes[indices]
        raw_predictions = model.predict_encoded(sample.X, sample.tfidf_matrices, n_threads)[:, 0]
        residual_sums = np.bincount(codes, sample.target.values - raw_predictions)
        offsets = (residual_sums / np.bincount(codes))[:, None]
    lookup = _build_member_group(column, key_values, offsets)
    return replace(model, member_groups=(*model.member_groups, lookup))


def _build_member_group(column: int, key_values: Array, offsets: Array) -> MemberGroup:
    """Express the lookup in existing steps, so that it can be saved, explained and exported.

    `offsets` has shape (len(key_values), n_outputs).
    """
    n_outputs = offsets.shape[1]
    scale = max(np.abs(offsets).max(), 1.0)  # keeps the scaler from clipping the offsets
    means = np.pad(offsets / scale, ((0, 1), (0, 0))).astype(np.float32)  # last row: unknown values
    cross = FeatureCross((DiscreteFeature(0, len(means), key_values),))
    # An identity scaler that keeps the encoder's outputs and drops the key, which may be NaN.
    scaler = Scaler(
        numeric_columns=np.arange(1, n_outputs + 1),
        centers=np.zeros(n_outputs, np.float32),
        scales=np.ones(n_outputs, np.float32),
        applies_asinh=False,
        piecewise_encoder=PiecewiseLinearEncoder.create_empty(),
        missing_indicator_columns=np.empty(0, np.int32),
        one_hot_columns=np.empty(0, np.int32),
        one_hot_codes=np.empty(0, np.float32),
        means=np.zeros(n_outputs, np.float32),
    )
    preprocessor = FittedPreprocessor(np.array([column]), TargetEncoder((cross,), (means,)), scaler)
    predictor = LinearPredictor(scale * np.eye(n_outputs), np.zeros(n_outputs))
    return MemberGroup(preprocessor, (Member(predictor, 1.0),))
