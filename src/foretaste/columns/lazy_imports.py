"""pandas and Polars, imported on first use, so that predicting a record need not load them."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["is_instance", "pd", "pl"]


class _LazyModule:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self._module_name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
else:
    pd, pl = _LazyModule("pandas"), _LazyModule("polars")


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Check the type without importing the module: no instance can exist before its import."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))
