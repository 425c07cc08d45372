"""Validation of the parameters of subset methods and measures, and resolution of subset sizes."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from foretaste.exceptions import SettingError

type Size = int | float | str  # a count, a fraction, or a key of _SIZE_FUNCTIONS

_SIZE_FUNCTIONS: dict[str, Callable[[int], float]] = {"sqrt": math.sqrt, "log": math.log}
# The grid and the defaults of Lazebnik, Somech and Weinberg (2022).
SIZE_GRID: tuple[Size, ...] = (*_SIZE_FUNCTIONS, *(step / 20 for step in range(1, 20)))
DEFAULT_ROW_SIZE, DEFAULT_COLUMN_SIZE = "sqrt", 0.25


def check_integer(name: str, value: Any, minimum: int = 1, allow_none: bool = False) -> None:
    is_valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum
    if not (is_valid or (allow_none and value is None)):
        raise SettingError(f"{name} must be an integer >= {minimum}, not {value!r}.")


def check_range(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise SettingError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")


def resolve_size(size: Size, axis_length: int, name: str, n_fixed: int = 0) -> int:
    """Convert `size`, the value of the parameter `name`, to a count from 1 to `axis_length`.

    A fraction or a function applies to `total + n_fixed`, where `n_fixed` items (the target column)
    are in every subset and are not part of the result.

    >>> resolve_size("sqrt", 10_000, "n_rows"), resolve_size(0.25, 11, "n_columns", n_fixed=1)
    (100, 2)
    """
    if isinstance(size, Integral) and not isinstance(size, bool):
        if not 1 <= size <= axis_length:
            raise SettingError(
                f"{name}={size} is out of range: X has {axis_length:,}. "
                f"Use a count from 1 to {axis_length}."
            )
        return int(size)
    if isinstance(size, str) and size in _SIZE_FUNCTIONS:
        count = _SIZE_FUNCTIONS[size](axis_length + n_fixed)
    elif isinstance(size, float) and 0 < size <= 1:
        count = size * (axis_length + n_fixed)
    else:
        raise SettingError(
            f"{name} must be an integer, a fraction in (0, 1], 'sqrt' or 'log', not {size!r}."
        )
    return min(max(round(count), 2) - n_fixed, axis_length)
