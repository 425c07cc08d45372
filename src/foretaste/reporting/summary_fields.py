"""A fit summary as label -> text fields, for the terminal, the notebook view and the report."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from html import escape
from typing import Protocol

from foretaste.exceptions import format_names
from foretaste.inference.schema import Schema
from foretaste.inference.summary import FitSummary
from foretaste.objectives import TargetTransformer

_SPLIT_LABELS = {
    "random": "random rows",
    "new_groups": "new groups",
    "later_rows": "later rows",
    "given_rows": "validation set",
}


class FittedModel(Protocol):
    """The attributes that `Model` and `ToolModel` share."""

    @property
    def schema(self) -> Schema: ...

    @property
    def target_transformer(self) -> TargetTransformer: ...

    @property
    def probability_threshold(self) -> float | None: ...


def describe_dataset(summary: FitSummary, model: FittedModel) -> dict[str, str]:
    """Describe the task, rows, columns and data leakage. A field that does not apply is ""."""
    leakage = summary.traps
    type_counts = Counter(model.schema.column_types.values())
    del type_counts["ignore"]
    names_by_reason = defaultdict(list)
    for name, reason in get_ignored_columns(summary, model.schema).items():
        if name not in leakage.copies:
            names_by_reason[reason].append(name)
    return {
        "task": _describe_task(summary, model.target_transformer),
        "positive class": _describe_decision_rule(model),
        "rows": f"{summary.n_rows:,}"
        + (f" of {summary.n_read_rows:,}" if summary.n_read_rows > summary.n_rows else ""),
        "skipped rows": "; ".join(
            f"{count:,} ({reason})" for reason, count in summary.skipped_rows.items()
        ),
        "features": ", ".join(f"{count} {name}" for name, count in type_counts.most_common()),
        "ignored columns": "; ".join(
            format_names(names) + (f" ({reason})" if reason else "")
            for reason, names in names_by_reason.items()
        ),
        "DATA LEAKAGE, ignored": format_names(leakage.copies),
        "SUSPECTED LEAKAGE, used": format_names(leakage.suspects),
    }


def describe_search(summary: FitSummary) -> dict[str, str]:
    """Describe the trial count and each learner's total ensemble weight, in descending order."""
    weights: dict[str, float] = defaultdict(float)
    for trial in summary.trials:
        weights[trial.learner] += trial.weight
    sorted_weights = sorted(weights.items(), key=lambda item: -item[1])
    trial_count = len(summary.trials)
    return {
        "search": f"{trial_count} trial{'s' * (trial_count != 1)} in {summary.seconds:.1f} s",
        "ensemble": ", ".join(
            f"{learner} {weight:.0%}" for learner, weight in sorted_weights if weight
        ),
    }


def describe_scores(summary: FitSummary) -> dict[str, str]:
    """Describe the validation strategy and score, and each split's score if there are several."""
    if not summary.split:
        return {}
    direction = "higher" if summary.higher_is_better else "lower"
    fields = {
        "validation": summary.split,
        summary.metric: f"{_format_score(summary.score, summary.score_error)} ({direction} is "
        f"better; baseline {summary.baseline_score:.5g})",
    }
    if len(summary.scores) > 1:
        for split_kind, score in summary.scores.items():
            label = get_split_label(summary, split_kind)
            text = _format_score(score, summary.score_errors[split_kind])
            fields[f"  {label}"] = f"{text} ({summary.splits[split_kind]})"
    return fields


def get_ignored_columns(summary: FitSummary, schema: Schema) -> dict[str, str]:
    """Return name -> reason for every ignored column. The reason is "" if the user ignored it."""
    # Models saved before `ignored_columns` existed have only the leakage report.
    reasons = dict.fromkeys(summary.traps.identifiers, "a row identifier")
    reasons |= dict.fromkeys(summary.traps.copies, "a copy of the target") | summary.ignored_columns
    return {
        name: reasons.get(name, "")
        for name, column_type in schema.column_types.items()
        if column_type == "ignore"
    }


def get_split_label(summary: FitSummary, split_kind: str) -> str:
    """Name the population on which `summary.scores[split_kind]` estimates the test score."""
    if summary.key_columns and split_kind in ("random", "new_groups"):
        key = format_names(summary.key_columns) if len(summary.key_columns) == 1 else "entities"
        return f"{'known' if split_kind == 'random' else 'new'} {key}"
    return _SPLIT_LABELS[split_kind]


def render_notebook_html(title: str, summary: FitSummary, model: FittedModel) -> str:
    fields = describe_dataset(summary, model) | describe_search(summary) | describe_scores(summary)
    return _render_table(title, fields)


def _describe_task(summary: FitSummary, target_transformer: TargetTransformer) -> str:
    task = target_transformer.task
    parts = [f"{task.name} classification" if task.is_classification else task.name]
    if summary.target_name:
        parts.append(f"target {summary.target_name!r}")
    if task.is_classification:
        parts.append(f"classes {format_names(target_transformer.classes.tolist())}")
    return "; ".join(parts)


def _describe_decision_rule(model: FittedModel) -> str:
    if (threshold := model.probability_threshold) is None:
        return ""
    return f"{model.target_transformer.positive_label!r} (decision threshold {threshold:.3g})"


def _format_score(score: float, standard_error: float) -> str:
    margin = f" +/- {2 * standard_error:.2g}" if math.isfinite(standard_error) else ""
    return f"{score:.5g}{margin}"


def _render_table(title: str, fields: Mapping[str, str]) -> str:
    render_cell = '<td style="text-align: left">{}</td>'.format
    rows = (
        f"<tr>{render_cell(escape(label))}{render_cell(escape(text))}</tr>"
        for label, text in fields.items()
        if text
    )
    return f"<table><caption><b>{escape(title)}</b></caption>{''.join(rows)}</table>"
