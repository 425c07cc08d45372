"""Validation of the estimators' constructor parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from foretaste.exceptions import SettingError, suggest_names
from foretaste.inference.decision_rule import is_probability
from foretaste.learners.base import Learner
from foretaste.learners.registry import resolve_learners
from foretaste.metrics import Metric, resolve_metric
from foretaste.search.config import SearchConfig
from foretaste.utils.memory import parse_memory_limit
from foretaste.utils.seeds import resolve_seed
from foretaste.utils.threads import count_threads
from foretaste.warmstart import MetaBase

_EXECUTORS = ("local", "ray")
_SPLIT_STRATEGIES = ("auto", "holdout", "cv", "time")


@dataclass(frozen=True)
class FitConfig:
    """Validated and resolved estimator parameters."""

    time_budget: float | None
    max_trials: int | None
    predict_time: float | None
    metric: Metric
    learners: dict[str, Learner]
    split: Any
    column_kinds: Mapping[str, str]
    history: str | PathLike[str] | None
    run_dir: str | PathLike[str] | None
    memory_limit: int | None  # in bytes
    executor: str
    n_nodes: int
    n_threads: int
    seed: int
    pos_label: object = None
    threshold: float | None = None  # None tunes it for the metric
    device: str = "cpu"
    search: SearchConfig = field(default_factory=SearchConfig)

    @classmethod
    def from_params(cls, params: Mapping[str, Any], is_regression: bool) -> FitConfig:
        time_budget, max_trials, split = (
            params["time_budget"],
            params["max_trials"],
            params["split"],
        )
        column_kinds, n_jobs = params["column_kinds"], params["n_jobs"]
        pos_label, threshold = params.get("pos_label"), params.get("threshold", "auto")
        verbose = params["verbose"]
        constraints = {  # parameter name -> (is valid, description of valid values)
            "pos_label": (pos_label is None or np.isscalar(pos_label), "one class label, or None"),
            "threshold": (
                _is_auto(threshold) or is_probability(threshold),
                "'auto' or a probability from 0 to 1",
            ),
            **{
                name: (
                    params[name] is None
                    or (_is_number(params[name], Real) and 0 < params[name] < math.inf),
                    "a number of seconds above 0, or None",
                )
                for name in ("time_budget", "predict_time")
            },
            "max_trials": (
                max_trials is None or (_is_number(max_trials, Integral) and max_trials > 0),
                "an integer above 0, or None",
            ),
            "split": (
                hasattr(split, "split") and not isinstance(split, type | bytes),
                "a strategy name or a scikit-learn splitter, such as KFold(5)",
            ),
            "column_kinds": (
                column_kinds is None
                or (
                    isinstance(column_kinds, Mapping)
                    and all(isinstance(kind, str) for kind in column_kinds.values())
                ),
                "a dictionary such as {'zip': 'category'}",
            ),
            "n_jobs": (
                n_jobs is None or (_is_number(n_jobs, Integral) and n_jobs != 0),
                "a number of cores, or -1 for all",
            ),
            "history": (
                isinstance(params["history"], str | PathLike | None),
                "a directory, or None",
            ),
            "run_dir": (
                isinstance(params["run_dir"], str | PathLike | None),
                "a directory, or None",
            ),
            "metabase": (
                isinstance(params["metabase"], MetaBase | str | PathLike | None),
                "a MetaBase, the path of one, or None",
            ),
            "verbose": (
                _is_auto(verbose) or isinstance(verbose, Integral | np.bool_),
                "'auto', a boolean or an integer",
            ),
        }
        for name, (is_valid, expected) in constraints.items():
            if not is_valid:
                raise SettingError(f"{name} must be {expected}, not {params[name]!r}.")
        if isinstance(split, str) and split not in _SPLIT_STRATEGIES:
            raise SettingError(
                f"There is no split {split!r}. {suggest_names(split, _SPLIT_STRATEGIES)}"
            )
        if params["executor"] == "ray" and params["device"] != "cpu":
            raise SettingError(
                f"device={params['device']!r} is not supported with executor='ray': a Ray cluster "
                "trains on its CPUs. Use device='cpu'."
            )
        return cls(
            time_budget,
            max_trials,
            params["predict_time"],
            resolve_metric(params["metric"], is_regression),
            resolve_learners(params["learners"], params["device"]),
            split,
            {str(name): kind for name, kind in (column_kinds or {}).items()},
            params["history"],
            params["run_dir"],
            parse_memory_limit(params["memory_limit"]),
            params["executor"],
            *count_nodes_and_threads(params["executor"], n_jobs),
            resolve_seed(params["random_state"]),
            pos_label,
            None if _is_auto(threshold) else threshold,
            params["device"],
        )


def count_nodes_and_threads(executor: object, n_jobs: int | None) -> tuple[int, int]:
    """Return the node count of `executor`, and the total thread count that `n_jobs` allows."""
    if executor not in _EXECUTORS:
        raise SettingError(
            f"There is no executor {executor!r}. {suggest_names(executor, _EXECUTORS)}"
        )
    if executor == "local":
        return 1, count_threads(n_jobs)
    from foretaste.execution.ray import count_cores_per_node

    core_counts = count_cores_per_node()
    return len(core_counts), count_threads(n_jobs, sum(core_counts))


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_number(value: object, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)
