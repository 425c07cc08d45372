"""Printing: results to standard output, and messages to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def _escape_control_characters(text: str) -> str:
    """Prevent a terminal from interpreting escape sequences in column names or values."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text
    )


def print_message(message: str) -> None:
    print(_escape_control_characters(message), file=sys.stderr)


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_replace_non_finite(result), indent=2))


def print_output_path(path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"out": str(path)})
    else:
        print_message(f"Wrote {path}.")


def format_skipped_rows(skipped_rows: Mapping[str, int]) -> str:
    """Format a mapping of reason -> row count.

    >>> format_skipped_rows({"blank": 1200, "total": 1})
    '1,200 (blank); 1 (total)'
    """
    return "; ".join(f"{count:,} ({reason})" for reason, count in skipped_rows.items())


def print_skipped_rows(path: Path, skipped_rows: Mapping[str, int]) -> None:
    if skipped_rows:
        print_message(f"Skipped rows of {path}: {format_skipped_rows(skipped_rows)}.")


def get_decision_fields(model: Any) -> dict[str, object]:
    """Return the positive class and decision threshold, or {} unless the task is binary."""
    if (threshold := model.probability_threshold) is None:
        return {}
    return {"pos_label": model.target_transformer.positive_label, "threshold": threshold}


def print_table(batches: Iterable[Any], as_json: bool) -> None:
    """Print `batches` as CSV or JSON, in UTF-8 regardless of the locale."""
    from foretaste.io.writers import format_batches

    for text in format_batches(batches, as_json):
        sys.stdout.buffer.write(
            (_escape_control_characters(text) if sys.stdout.isatty() else text).encode()
        )


def print_fields(fields: Mapping[str, object]) -> None:
    label_width = max(map(len, fields))
    for name, value in fields.items():
        text = f"{value:.5g}" if isinstance(value, float) else value
        print(_escape_control_characters(f"{name:<{label_width}}  {text}"))
