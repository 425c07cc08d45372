"""Additive feature contributions and feature importances of the ensemble, per input column."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from foretaste.columns.dataframes import Frame
from foretaste.inference.model import Model
from foretaste.inference.predictors.attribution import compute_rescale_multiplier
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.schema import Schema
from foretaste.inference.transforms import build_selection_lineage
from foretaste.utils.arrays import Array, Matrix
from foretaste.utils.threads import map_batches

BASELINE_COLUMN = "(baseline)"
_BATCH_ELEMENT_COUNT = 4_000_000
_MIN_ELEMENTS_PER_ROW = 4_000  # a kernel predictor allocates one element per row and landmark


def explain_predictions(
    model: Model, frame: Frame, index: pd.Index | None, n_threads: int
) -> pd.DataFrame:
    """Return each column's contribution and the baseline, which sum to the prediction.

    The unit is that of the target in regression, and logits in classification. A multiclass
    model gives one row per input row and class.
    """
    schema, target_transformer = model.schema, model.target_transformer
    n_outputs, n_columns = target_transformer.task.n_outputs, len(schema.names)
    X, tfidf_matrices = schema.encode(frame), schema.encode_texts(frame)
    batches = iterate_contributions(model, X, tfidf_matrices, n_threads)
    contributions = np.concatenate([np.empty((0, n_outputs, n_columns)), *batches])
    raw_predictions = model.predict_encoded(X, tfidf_matrices, n_threads)
    baselines = raw_predictions - contributions.sum(axis=2)
    mean, scale = target_transformer.mean, target_transformer.scale
    if np.isfinite(target_transformer.min_prediction):
        lower_bound = (target_transformer.min_prediction - mean) / scale
        contributions, baselines = _rescale_for_clipping(
            contributions, baselines, raw_predictions, lower_bound
        )
    values = np.dstack([contributions, baselines]).reshape(-1, n_columns + 1) * scale
    values[:, -1] += mean
    index = pd.RangeIndex(frame.n_rows) if index is None else index
    explanation = pd.DataFrame(values, index.repeat(n_outputs), [*schema.names, BASELINE_COLUMN])
    if n_outputs > 1:
        classes = pd.Index(np.tile(target_transformer.classes, frame.n_rows), name="class")
        explanation = explanation.set_index(classes, append=True)
    return explanation


def compute_feature_importances(
    model: Model, X: Matrix, tfidf_matrices: Sequence[Matrix], n_threads: int
) -> Array:
    """Return the standard deviation of each column's contributions, normalized to sum to 1."""
    n_outputs, n_columns = model.target_transformer.task.n_outputs, len(model.schema.names)
    sums, squared_sums = np.zeros((2, n_outputs, n_columns))
    for contributions in iterate_contributions(model, X, tfidf_matrices, n_threads):
        if n_outputs > 1:  # softmax is invariant to a shift of all logits
            contributions = contributions - contributions.mean(axis=1, keepdims=True)
        sums += contributions.sum(axis=0)
        squared_sums += np.square(contributions).sum(axis=0)
    deviations = np.sqrt(np.maximum(squared_sums - np.square(sums) / X.shape[0], 0).sum(axis=0))
    return deviations / (deviations.sum() or 1)


def iterate_contributions(
    model: Model, X: Matrix, tfidf_matrices: Sequence[Matrix], n_threads: int
) -> Iterator[Array]:
    """Yield the contributions of each batch of rows, of shape (n_rows, n_outputs, n_columns)."""
    n_outputs, n_columns = model.target_transformer.task.n_outputs, len(model.schema.names)
    lineages = [_build_lineage(model.schema, group.preprocessor) for group in model.member_groups]
    elements_per_row = n_outputs * max([n_columns, *(lineage.shape[0] for lineage in lineages)])

    def explain_batch(rows: slice) -> Array:
        X_batch, tfidf_batch = X[rows], [tfidf[rows] for tfidf in tfidf_matrices]
        batch_contributions = np.zeros((X_batch.shape[0] * n_outputs, n_columns))
        for group, lineage in zip(model.member_groups, lineages, strict=True):
            features = group.transform(X_batch, tfidf_batch)
            for member in group.members:
                contributions = member.predictor.compute_contributions(features)
                batch_contributions += member.weight * (
                    contributions.reshape(len(batch_contributions), -1) @ lineage
                )
        return batch_contributions.reshape(-1, n_outputs, n_columns)

    batch_size = _BATCH_ELEMENT_COUNT // max(elements_per_row, _MIN_ELEMENTS_PER_ROW)
    return map_batches(explain_batch, X.shape[0], batch_size, n_threads)


def _build_lineage(schema: Schema, preprocessor: FittedPreprocessor) -> Matrix:
    """Return the sparse (n_features, n_columns) map from preprocessed features to input columns."""
    source_names = list(schema.source_names)
    if (text_encoder := preprocessor.text_encoder) is not None:
        source_names += [schema.texts[index].name for index in text_encoder.input_indices]
    index_by_name = {name: index for index, name in enumerate(schema.names)}
    source_indices = [index_by_name[name] for name in source_names]
    lineage = build_selection_lineage(source_indices, len(index_by_name))
    for step in preprocessor.steps:
        lineage = step.build_lineage(lineage.shape[0]) @ lineage
    return lineage


def _rescale_for_clipping(
    contributions: Array, baselines: Array, raw_predictions: Array, lower_bound: float
) -> tuple[Array, Array]:
    """Return contributions and baselines that sum to `max(raw_predictions, lower_bound)`."""
    clipped_predictions, clipped_baselines = np.maximum([raw_predictions, baselines], lower_bound)
    is_clipped = (clipped_predictions != raw_predictions) | (clipped_baselines != baselines)
    multipliers = compute_rescale_multiplier(
        clipped_predictions - clipped_baselines, raw_predictions - baselines
    )
    return contributions * np.where(is_clipped, multipliers, 1)[..., None], clipped_baselines
