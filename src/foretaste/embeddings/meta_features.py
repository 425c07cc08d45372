"""Inexpensive meta-features of a dataset, and the similarity between datasets that they define."""

from typing import NamedTuple

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.preprocessing.scaling import MAX_ONE_HOT_CARDINALITY
from foretaste.utils.arrays import Array


class MetaFeatures(NamedTuple):
    """Files store these values by position, so the field order is part of the file formats."""

    n_rows: float
    n_columns: float
    n_classes: float  # 0 for regression
    categorical_fraction: float  # of the columns
    high_cardinality_fraction: float  # of the columns; cardinality > MAX_ONE_HOT_CARDINALITY
    density: float  # fraction of elements that are stored; 1 for a dense matrix
    is_skewed: float  # whether a regression target is bounded below with a long right tail

    @classmethod
    def from_dataset(cls, dataset: Dataset, n_rows: int) -> MetaFeatures:
        """Describe a training set of `n_rows` rows, of which `dataset` may be a sample."""
        y, task = dataset.target.values, dataset.target.task
        cardinalities = dataset.cardinalities
        return cls(
            n_rows=n_rows,
            n_columns=len(cardinalities),
            n_classes=task.n_classes,
            categorical_fraction=float(np.mean(cardinalities > 0)),
            high_cardinality_fraction=float(np.mean(cardinalities > MAX_ONE_HOT_CARDINALITY)),
            density=dataset.X.size / len(dataset) / len(cardinalities),
            # `y` is standardized, so its third moment is its skewness.
            is_skewed=bool(
                task.objective == "squared_error" and y.min() > -2.5 and np.mean(y * y * y) > 1
            ),
        )


def scale_meta_features(meta_features: Array | MetaFeatures) -> Array:
    """Map shape (..., n_meta_features) to coordinates for Euclidean distances between datasets.

    A difference of 1 in any coordinate changes the ranking of candidates by about the same amount.
    """
    fields = MetaFeatures(*np.transpose(meta_features))
    coordinates = [
        np.log(fields.n_rows) / 1.5,
        np.log(fields.n_columns + 10) / 1.2,
        0.7 * (fields.n_classes == 0),
        np.log(np.maximum(fields.n_classes, 2)) / 1.5,
        fields.categorical_fraction,
        1.5 * np.sqrt(fields.high_cardinality_fraction),
        0.7 * fields.density,
        0.5 * fields.is_skewed,
    ]
    return np.transpose(coordinates)


def compute_similarity_weights(references: Array, query: MetaFeatures) -> Array:
    """Weight each row of `references` (n_datasets, n_meta_features) by its similarity to `query`.

    The weights sum to 1.
    """
    # Beyond the largest reference dataset, n_rows would dominate every distance.
    query = query._replace(n_rows=min(query.n_rows, references[:, 0].max()))
    differences = scale_meta_features(references) - scale_meta_features(query)
    weights = (1 + np.square(differences).sum(axis=1)) ** -2
    return weights / weights.sum()
