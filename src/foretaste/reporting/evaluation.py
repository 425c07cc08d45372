"""Scoring a fitted model on labeled data."""

from typing import Any

from foretaste.columns.dataframes import as_frame
from foretaste.data.targets import as_vector, read_weights, transform_target
from foretaste.inference.model import Model
from foretaste.metrics import SCORER_NAME, list_applicable_metrics, resolve_metric
from foretaste.objectives import Target


def evaluate_model(
    model: Model, X: Any, y: Any, sample_weight: Any, primary_metric: str, n_threads: int
) -> dict[str, float]:
    """Return metric name -> score for every metric that applies to the model's task.

    `primary_metric` comes first, unless it was a scorer object, which a model does not store.
    """
    frame, schema, target_transformer = as_frame(X), model.schema, model.target_transformer
    task = target_transformer.task
    target = Target(
        task,
        transform_target(as_vector(y, "y", frame.n_rows), target_transformer, schema.target_format),
        read_weights(sample_weight, frame.n_rows, schema.weight_format),
    )
    raw_predictions = model.predict_raw(frame, n_threads)
    scores = {}
    for name in dict.fromkeys([primary_metric, *list_applicable_metrics(task)]):
        if name != SCORER_NAME:
            metric = resolve_metric(name, is_regression=not task.is_classification)
            uses_offset = metric.uses_labels or not task.is_classification
            offset = model.decision_offset if uses_offset else 0
            scores[name] = metric.compute_score(
                target_transformer, target, raw_predictions + offset
            )
    return scores
