"""The candidates that a new meta-base measures: a fixed list, and samples near the defaults."""

import math
from collections.abc import Collection
from itertools import cycle, islice
from typing import Any

import numpy as np

from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import Candidate, Choice, Interval, get_default_params
from foretaste.preprocessing.config import PreprocessingConfig

_RELATIVE_STD = 0.28  # of a sampled hyperparameter, as a fraction of its range

_CODES = PreprocessingConfig("codes")
_TARGET = PreprocessingConfig("target")
_TARGET_INTERACTIONS = PreprocessingConfig("target", add_interactions=True)
_TARGET_TOP_16 = PreprocessingConfig("target", max_features=16)
_TARGET_TOP_40 = PreprocessingConfig("target", max_features=40)
_STANDARD = PreprocessingConfig("standard")
_ROBUST = PreprocessingConfig("robust")
_ROBUST_WEIGHTED = PreprocessingConfig("robust", max_features=24, scale_by_importance=True)
_BINS = PreprocessingConfig("bins")
_BINS_TOP_64 = PreprocessingConfig("bins", max_features=64)
_BINS_INTERACTIONS = PreprocessingConfig("bins", add_interactions=True)
_BINS_WEIGHTED = PreprocessingConfig("bins", max_features=64, scale_by_importance=True)


def _build_tree_params(
    num_leaves: int, min_data_in_leaf: int, feature_fraction: float, **params: Any
) -> dict[str, Any]:
    return {
        "num_leaves": num_leaves,
        "min_data_in_leaf": min_data_in_leaf,
        "feature_fraction": feature_fraction,
        **params,
    }


# By learner: each candidate's preprocessing, and its overrides of the default hyperparameters.
_FIXED_CONFIGS: dict[str, list[tuple[PreprocessingConfig, dict[str, Any]]]] = {
    "lightgbm": [
        (_TARGET, _build_tree_params(31, 20, 0.6, log_link=True)),
        (_TARGET, _build_tree_params(31, 20, 0.6)),
        (_TARGET_INTERACTIONS, _build_tree_params(110, 8, 0.8)),
        (_TARGET_INTERACTIONS, _build_tree_params(31, 20, 0.5, log_link=True)),
        (_CODES, _build_tree_params(200, 3, 0.9, lambda_l2=0.1)),
        (_TARGET, _build_tree_params(7, 10, 0.4, lambda_l2=5.0)),
        (_TARGET_TOP_40, _build_tree_params(24, 10, 0.4, log_link=True)),
        (_TARGET_TOP_16, _build_tree_params(60, 5, 0.7)),
        (_CODES, _build_tree_params(14, 3, 0.5, extra_trees=True, log_link=True)),
        (_TARGET, _build_tree_params(60, 5, 0.7, extra_trees=True, lambda_l2=0.3)),
    ],
    "linear": [
        (preprocessing, {"l1_ratio": l1_ratio})
        for preprocessing in (_STANDARD, _ROBUST, _BINS, _BINS_INTERACTIONS, _BINS_WEIGHTED)
        for l1_ratio in (0.0, 0.7)
    ],
    "mlp": [
        (_BINS_INTERACTIONS, {"width": 48, "learning_rate": 0.01}),
        (_BINS_TOP_64, {}),
        (_ROBUST, {"width": 112, "weight_decay": 0.06}),
        (_ROBUST, {}),
    ],
    "kernel": [
        (_BINS, {}),
        (_ROBUST, {}),
        (_ROBUST_WEIGHTED, {"adaptations": 1}),
        (_STANDARD, {"shape": "gaussian", "bandwidth": 1.2, "adaptations": 0}),
        (_ROBUST, {"shape": "gaussian", "bandwidth": 1.5}),
    ],
    "forest": [(_TARGET, {"max_features": 0.7})],
    "xgboost": [(_TARGET, {})],
    "catboost": [(_CODES, {})],
    "neighbours": [(_ROBUST_WEIGHTED, {})],
}
# By learner: the number of sampled candidates, and the preprocessing that they cycle through.
_SAMPLED_CONFIGS: dict[str, tuple[int, tuple[PreprocessingConfig, ...]]] = {
    "lightgbm": (44, (_TARGET, _CODES, _TARGET_INTERACTIONS, _TARGET, _TARGET_TOP_40)),
    "mlp": (24, (_ROBUST, _BINS, _BINS_INTERACTIONS, _BINS_WEIGHTED, _ROBUST_WEIGHTED, _STANDARD)),
    "kernel": (20, (_ROBUST, _BINS_WEIGHTED, _STANDARD, _ROBUST_WEIGHTED, _BINS)),
    "forest": (9, (_TARGET, _TARGET, _TARGET_TOP_40)),
    "xgboost": (13, (_CODES, _TARGET)),
    "catboost": (7, (_CODES, _TARGET)),
    "neighbours": (3, (_ROBUST, _BINS_WEIGHTED, _STANDARD)),
}


def build_candidate_configs(learners: Collection[str]) -> dict[str, Candidate]:
    """Return the candidates of `learners` by config id, such as "lightgbm-3"."""
    candidates = {}
    for name in learners:
        space, rng = LEARNERS[name].search_space, np.random.default_rng(list(name.encode()))
        n_samples, preprocessing_configs = _SAMPLED_CONFIGS.get(name, (0, ()))
        configs = _FIXED_CONFIGS[name] + [
            (preprocessing, {key: _sample_value(domain, rng) for key, domain in space.items()})
            for preprocessing in islice(cycle(preprocessing_configs), n_samples)
        ]
        for number, (preprocessing, overrides) in enumerate(configs, start=1):
            params = get_default_params(space) | overrides
            candidates[f"{name}-{number}"] = Candidate(name, preprocessing, params)
    return candidates


def _sample_value(domain: Interval | Choice, rng: np.random.Generator) -> Any:
    """Sample a choice uniformly, or an interval from a clipped normal around its default."""
    if isinstance(domain, Choice):
        return domain.options[rng.integers(len(domain.options))]
    values = (domain.low, domain.default, domain.high)
    low, default, high = map(math.log, values) if domain.log else values
    value = min(max(rng.normal(default, _RELATIVE_STD * (high - low)), low), high)
    value = math.exp(value) if domain.log else value
    return round(value) if isinstance(domain.default, int) else float(f"{value:.2g}")
