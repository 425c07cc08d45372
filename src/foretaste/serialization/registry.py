"""The registry of the dataclasses that a file may contain.

A class's tag and its fields' keys are the file format, so changing one needs a migration. A file
that lacks a field gets the field's default, so a released default must never change.
"""

from collections.abc import Callable, Mapping
from importlib import import_module

# Reading a file imports only the modules of its tags. Every `serializable` class is listed here.
TAGS_BY_MODULE = {
    "columns.date_formats": ["date_format"],
    "columns.derived_columns": ["derived_column"],
    "columns.encoders": ["category", "date", "numbers", "vector"],
    "columns.number_formats": ["number_formats"],
    "columns.text": ["text"],
    "embeddings.networks": ["dataset2vec", "liltab", "transfer"],
    "embeddings.statistics": ["statistics"],
    "ensemble.calibration": ["calibration"],
    "execution.trial": ["outcome", "trial"],
    "inference.background": ["marginals"],
    "inference.drift": ["drift_reference"],
    "inference.intervals": ["errors"],
    "inference.model": ["branch", "member", "model"],
    "inference.predictors.catboost": ["catboost"],
    "inference.predictors.forest": ["forest", "tree"],
    "inference.predictors.kernel": ["kernel"],
    "inference.predictors.lightgbm": ["lightgbm"],
    "inference.predictors.linear": ["linear"],
    "inference.predictors.mlp": ["mlp"],
    "inference.predictors.neighbors": ["neighbours"],
    "inference.predictors.xgboost": ["xgboost"],
    "inference.preprocessor": ["features"],
    "inference.schema": ["schema"],
    "inference.summary": ["summary", "traps", "trial_record"],
    "inference.transforms": [
        "axis",
        "formula",
        "grid",
        "ramps",
        "scaler",
        "sparse_scaler",
        "target_encoder",
        "word_scorer",
    ],
    "learners.search_space": ["candidate"],
    "objectives": ["target_coding", "task"],
    "preprocessing.config": ["recipe"],
    "substrat.model": ["tool_model", "tool_step"],
    "warmstart.history": ["past_fit", "past_study", "signature", "winner"],
    "warmstart.metabase": ["embedding", "metabase"],
    "warmstart.performance_model": ["measurements"],
}
_MODULES_BY_TAG = {tag: module for module, tags in TAGS_BY_MODULE.items() for tag in tags}

CLASSES_BY_TAG: dict[str, type] = {}  # of the modules imported so far
FIELD_KEYS: dict[type, Mapping[str, str]] = {}  # attribute name -> key, where they differ


def serializable[Class: type](
    tag: str, keys: Mapping[str, str] | None = None
) -> Callable[[Class], Class]:
    """Register a dataclass under `tag`. `keys` maps a renamed attribute to its stored key."""

    def register_class(cls: Class) -> Class:
        CLASSES_BY_TAG[tag], FIELD_KEYS[cls] = cls, keys or {}
        return cls

    return register_class


def load_class(tag: str) -> type:
    """Return the class of `tag`, importing its module if needed. An unknown tag is a KeyError."""
    if tag not in CLASSES_BY_TAG:
        import_module(f"foretaste.{_MODULES_BY_TAG[tag]}")
    return CLASSES_BY_TAG[tag]
