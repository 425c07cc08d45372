"""Hyperparameter search spaces, and the candidates drawn from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.serialization.registry import serializable

type Params = Mapping[str, Any]


@dataclass(frozen=True)
class Interval:
    """A numeric range with inclusive bounds. Its values are integers if `default` is an `int`."""

    default: float
    low: float
    high: float
    log: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


@dataclass(frozen=True)
class Choice:
    """A categorical hyperparameter."""

    default: str | bool
    options: tuple[str | bool, ...]

    def __contains__(self, value: object) -> bool:
        return value in self.options


type SearchSpace = Mapping[str, Interval | Choice]


def get_default_params(space: SearchSpace) -> dict[str, Any]:
    return {name: dimension.default for name, dimension in space.items()}


def find_invalid_param(params: Params, space: SearchSpace) -> str | None:
    """Return the first item of `params` that is outside `space`, as text, or None.

    >>> find_invalid_param({"depth": 12}, {"depth": Interval(6, 3, 9)})
    'depth=12'
    """
    for name, value in params.items():
        if name not in space or value not in space[name]:
            return f"{name}={value!r}"
    return None


@serializable("candidate", keys={"preprocessing": "recipe"})
@dataclass(frozen=True, eq=False)
class Candidate:
    """A model configuration to evaluate. The search chooses its fidelity from the budget."""

    learner: str
    preprocessing: PreprocessingConfig
    params: Params
