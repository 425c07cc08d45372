"""Partial dependence: the mean prediction when one feature is set to each value of a grid."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from foretaste.columns.encoders import FIRST_CATEGORY_CODE
from foretaste.data.dataset import Dataset
from foretaste.inference.model import Model
from foretaste.utils.arrays import Array, to_dense

_GRID_RESOLUTION = 12
_MAX_CATEGORIES = 8
_MAX_ELEMENTS = 2_000_000  # of the matrix that is predicted for one feature


class PartialDependence(NamedTuple):
    feature_name: str
    grid_values: Array | list[str]  # numbers, timestamps or categories
    mean_predictions: Array
    class_label: object  # the class whose probability is averaged; None for regression


def compute_partial_dependence(
    model: Model, feature_name: str, grid_dataset: Dataset, dataset: Dataset, n_threads: int
) -> PartialDependence | None:
    """Average the predictions over `dataset`, on a grid of quantiles of `grid_dataset`.

    For multiclass tasks, use the class whose probability varies most. Return None for a text,
    vector or constant feature.
    """
    encoded_grid, grid_values = _build_grid(model, feature_name, grid_dataset)
    if (n_points := len(grid_values)) < 2:
        return None
    dataset = dataset.take(slice(max(_MAX_ELEMENTS // (n_points * dataset.X.shape[1]), 1)))
    tiled_dataset = dataset.take(np.tile(np.arange(len(dataset)), n_points))
    X = to_dense(tiled_dataset.X)
    # The feature's derived and token columns come later in X, and keep their original values.
    column_indices = np.flatnonzero(np.equal(model.schema.source_names, feature_name))
    X[:, column_indices[: encoded_grid.shape[1]]] = np.repeat(encoded_grid, len(dataset), axis=0)
    raw_predictions = model.predict_encoded(
        sparse.csr_array(X) if dataset.is_sparse else X, tiled_dataset.tfidf_matrices, n_threads
    )
    target_transformer, task = model.target_transformer, model.target_transformer.task
    if not task.is_classification:
        predictions = target_transformer.to_predictions(raw_predictions).reshape(n_points, -1)
        return PartialDependence(feature_name, grid_values, predictions.mean(axis=1), None)
    means = task.to_probabilities(raw_predictions).reshape(n_points, len(dataset), -1).mean(axis=1)
    if task.n_classes > 2:
        class_index = int(np.ptp(means, axis=0).argmax())
    else:
        class_index = target_transformer.positive_index
    class_label = target_transformer.classes.tolist()[class_index]
    return PartialDependence(feature_name, grid_values, means[:, class_index], class_label)


def _build_grid(
    model: Model, feature_name: str, dataset: Dataset
) -> tuple[Array, Array | list[str]]:
    """Return the grid encoded, of shape (n_points, n_columns), and in the feature's units."""
    schema = model.schema
    is_vector = any(encoder.name == feature_name for encoder in schema.vectors)
    if is_vector or schema.column_types[feature_name] == "text":
        return np.empty(0), []
    for ordinal_encoder in schema.categories:
        if ordinal_encoder.name == feature_name:
            categories = ordinal_encoder.get_display_names(_MAX_CATEGORIES)
            return FIRST_CATEGORY_CODE + np.arange(len(categories))[:, None], categories
    index = schema.source_names.index(feature_name)
    values = to_dense(dataset.X[:, [index]])[:, 0]
    values = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    quantiles = np.linspace(0.03, 0.97, _GRID_RESOLUTION)
    grid = np.unique(np.quantile(values, quantiles, method="nearest"))
    for datetime_encoder in schema.dates:
        if datetime_encoder.name == feature_name:
            seconds = np.rint((grid + np.float64(datetime_encoder.origin)) * 86_400)
            timestamps = seconds.astype("datetime64[s]").astype("datetime64[us]")
            return datetime_encoder.encode(timestamps), timestamps
    return grid[:, None], grid * schema.numbers.scales[index] + schema.numbers.offsets[index]
