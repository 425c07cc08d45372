"""The model file format."""

import os
from typing import Any

from foretaste.exceptions import ModelFileError
from foretaste.inference.decision_rule import DecisionRuleMixin
from foretaste.inference.migrations import VERSION_1_MIGRATIONS
from foretaste.inference.summary import FitSummary
from foretaste.serialization.archive import FileFormat

MODEL_FILE = FileFormat(
    "model",
    2,
    ModelFileError,
    "Pass a file written by `foretaste fit` or by `save`.",
    migrations={1: VERSION_1_MIGRATIONS},
)


def read_model_file(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Any, FitSummary]:
    """Return the estimator's parameters, its `Model` or `ToolModel`, and its summary."""
    match MODEL_FILE.read(path, dict):
        case {
            "params": dict(params),
            "model": DecisionRuleMixin() as model,
            "summary": FitSummary() as summary,
        }:
            return params, model, summary
    raise ModelFileError(f"{path} contains no model. {MODEL_FILE.hint}")
