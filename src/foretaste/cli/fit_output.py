"""The text, JSON and report output of the `fit` and `demo` commands."""

import dataclasses
from pathlib import Path
from typing import Any

from foretaste.cli.output import print_fields, print_json
from foretaste.estimators import TableEstimator
from foretaste.reporting.summary_fields import describe_dataset, describe_scores, describe_search
from foretaste.substrat.model import ToolModel
from foretaste.utils.threads import count_threads


def build_json_result(estimator: TableEstimator) -> dict[str, Any]:
    summary, model = estimator.summary_, estimator.model_
    task = model.target_transformer.task
    return {
        "task": task.name,
        "target": summary.target_name,
        "classes": estimator.classes_.tolist() if task.is_classification else None,
        "pos_label": model.target_transformer.positive_label,
        "threshold": model.probability_threshold,
        "rows": summary.n_rows,
        "unused_rows": summary.n_unused_rows,
        "skipped_rows": summary.skipped_rows,
        "columns": estimator.column_kinds_,
        "ignored_columns": summary.ignored_columns,
        "split": summary.split,
        "metric": summary.metric,
        "higher_is_better": summary.higher_is_better,
        "score": summary.score,
        "score_error": summary.score_error,
        "scores": summary.scores,
        "score_errors": summary.score_errors,
        "splits": summary.splits,
        "key_columns": summary.key_columns,
        "baseline_score": summary.baseline_score,
        "seconds": summary.seconds,
        "traps": dataclasses.asdict(summary.traps),
        "interrupted": summary.was_interrupted,
        **(
            {"tool": model.tool, "stages": [*map(dataclasses.asdict, model.steps)]}
            if isinstance(model, ToolModel)
            else {"leaderboard": [*map(dataclasses.asdict, summary.trials)]}
        ),
    }


def build_text_fields(estimator: TableEstimator) -> dict[str, object]:
    summary, model = estimator.summary_, estimator.model_
    fields = describe_dataset(summary, model)
    fields |= _describe_stages(model) if isinstance(model, ToolModel) else describe_search(summary)
    fields |= describe_scores(summary)
    return {name: value for name, value in fields.items() if value}


def _describe_stages(model: ToolModel) -> dict[str, str]:
    """Describe each stage by its selected step, or else its first, with the stage's total time."""
    fields = {"tool": model.tool}
    for stage in dict.fromkeys(step.stage for step in model.steps):
        steps = [step for step in model.steps if step.stage == stage]
        main_step = next((step for step in steps if step.kept), steps[0])
        stage_total = dataclasses.replace(main_step, seconds=sum(step.seconds for step in steps))
        suffix = " (selected)" if main_step.kept else ""
        fields[stage] = stage_total.format_summary("score") + suffix
    return fields


def print_fit_summary(estimator: TableEstimator, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"model": str(path), **build_json_result(estimator)})
    else:
        print_fields({**build_text_fields(estimator), "saved to": path})


def write_fit_report(estimator: TableEstimator, path: Path, X: Any, y: Any) -> None:
    """Write the report for the training data `X` and `y`, with performance on validation rows."""
    from foretaste.reporting.report import write_report  # Matplotlib is slow to import

    n_threads = count_threads(estimator.n_jobs)
    model, summary = estimator.model_, estimator.summary_
    write_report(model, summary, path, X, y, n_threads, is_training_data=True)
