"""Errors and warnings for a search that failed or ended early."""

import warnings

from foretaste.exceptions import FitError, ForetasteWarning
from foretaste.execution.trial import find_failed_learners
from foretaste.search.search_loop import SearchResult

_LOGGING_HINT = "To see the tracebacks, call logging.basicConfig() before fit."


def check_search_result(
    search_result: SearchResult, has_columns: bool, was_interrupted: bool
) -> None:
    """Raise `FitError` if the search produced no model, and warn of partial failures."""
    history, failed_learners = search_result.history, find_failed_learners(search_result.history)
    if not search_result.pool and has_columns:
        if was_interrupted:
            raise KeyboardInterrupt
        if any(result.estimated_seconds and result.trial.stage != "race" for result in history):
            raise FitError(
                "No model meets the latency limit predict_time. Increase it, or use the learner "
                "'linear'."
            )
        errors = "; ".join(
            dict.fromkeys(
                f"{result.trial.candidate.learner}: {result.error}"
                for result in history
                if result.error
            )
        )
        raise FitError(f"Every trial failed ({errors}). Try other learners. {_LOGGING_HINT}")
    for learner, error in failed_learners.items():
        _emit_warning(f"The learner {learner!r} failed in every trial ({error}). {_LOGGING_HINT}")
    for result in history:
        if result.trial.stage == "stream" and result.error:
            _emit_warning(
                f"The model was trained on only a sample of the rows, after {result.error}"
            )
    if was_interrupted:
        _emit_warning(
            f"Interrupted after {len(history)} trials. The model uses the finished trials."
        )
    if not has_columns:
        _emit_warning(
            "No column is usable: each is ignored, empty, or text without repeated values. "
            "This model predicts a constant."
        )


def _emit_warning(message: str) -> None:
    warnings.warn(message, ForetasteWarning, stacklevel=5)
