"""AutoML for tabular data: a good model in seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foretaste.exceptions import (
    DataError,
    ExportError,
    FitError,
    ForetasteError,
    ForetasteWarning,
    JournalError,
    MetaBaseError,
    MissingExtraError,
    ModelFileError,
    SettingError,
    ToolError,
)
from foretaste.version import __version__

if TYPE_CHECKING:
    from foretaste.estimators import AutoClassifier, AutoRegressor
    from foretaste.loading import load
    from foretaste.substrat.estimators import SubStratClassifier, SubStratRegressor

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "DataError",
    "ExportError",
    "FitError",
    "ForetasteError",
    "ForetasteWarning",
    "JournalError",
    "MetaBaseError",
    "MissingExtraError",
    "ModelFileError",
    "SettingError",
    "SubStratClassifier",
    "SubStratRegressor",
    "ToolError",
    "__version__",
    "load",
]
_MODULES_BY_NAME = {
    "AutoClassifier": "estimators",
    "AutoRegressor": "estimators",
    "SubStratClassifier": "substrat.estimators",
    "SubStratRegressor": "substrat.estimators",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    # The estimators are slow to import, and neither `--help` nor `foretaste.inference` needs them.
    if name in _MODULES_BY_NAME:
        return getattr(import_module(f"foretaste.{_MODULES_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'foretaste' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
