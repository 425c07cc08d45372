"""Exception and warning classes, and helpers that format their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class ForetasteError(Exception):
    """Base class of all foretaste exceptions."""


class DataError(ForetasteError, ValueError):
    """A table, a target or a data file is invalid."""


class SettingError(ForetasteError, ValueError):
    """A parameter has an invalid value."""


class ModelFileError(ForetasteError, ValueError):
    """A model file is corrupt, or has an unsupported format."""


class MetaBaseError(ForetasteError, ValueError):
    """A meta-base, a history directory or an encoder's weight file is invalid."""


class JournalError(ForetasteError, ValueError):
    """A `run_dir` is unusable, or was created by a different fit."""


class ExportError(ForetasteError, ValueError):
    """A component of the model cannot be converted to ONNX."""


class MissingExtraError(ForetasteError, ImportError):
    """A required optional dependency is not installed."""


class FitError(ForetasteError, RuntimeError):
    """The search produced no model, for example because every trial failed."""


class ToolError(FitError):
    """A wrapped AutoML tool is not installed, failed or timed out."""


class ForetasteWarning(UserWarning):
    """A non-fatal problem, such as suspected data leakage or a failed learner."""


def suggest_names(name: object, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the entries of `valid_names` closest to `name`.

    >>> suggest_names("prize", ["price", "city"])
    "Did you mean 'price'?"
    >>> suggest_names("zzz", ["price", "city"])
    "Choose from 'price', 'city'."
    """
    names = list(valid_names)
    names_by_casefold = {candidate.casefold(): candidate for candidate in names}
    if matches := get_close_matches(str(name).casefold(), names_by_casefold):
        return f"Did you mean {' or '.join(repr(names_by_casefold[match]) for match in matches)}?"
    return f"Choose from {format_names(names, max_count=12)}."


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """
    >>> format_names("abcd", max_count=2)
    "'a', 'b' and 2 more"
    """
    all_names = list(names)
    joined_names = ", ".join(map(repr, all_names[:max_count]))
    return (
        joined_names
        if len(all_names) <= max_count
        else f"{joined_names} and {len(all_names) - max_count} more"
    )


def get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


def import_optional(library: str, extra: str | None = None) -> ModuleType:
    """Import `library`, or raise an error that names the `extra` (default: `library`) for it."""
    try:
        return import_module(library)
    except ImportError as error:
        command = f'pip install "foretaste[{extra or library}]"'
        raise MissingExtraError(
            f"{library} is not installed. Install it with: {command}"
        ) from error
