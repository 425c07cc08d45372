"""The models that `WarmStartSampler` supports, and the aliases of their hyperparameters.

A canonical name, such as "max_leaves", identifies a hyperparameter independently of the library.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from foretaste.exceptions import SettingError, suggest_names

# A parameter's name may be prefixed with a pipeline step or a model name.
_PREFIX_PATTERN = re.compile(
    r"^(.*(__|[./:])|(lightgbm|lgbm?|xgb(oost)?|catboost|cb|rf|svc|svr|knn)_)"
)


# scikit-learn reads an int as a count, and a float as a fraction of this axis of X.
_FRACTION_AXES = {
    "min_samples_leaf": 0,
    "min_samples_split": 0,
    "max_samples": 0,
    "max_features": 1,
}
# The keys whose class name has no "Regressor" or "Classifier" suffix to indicate the task.
_IS_REGRESSION = {
    "svr": True,
    "lasso": True,
    "elasticnet": True,
    "ridge": True,
    "svc": False,
    "logisticregression": False,
}


@dataclass(frozen=True)
class ParameterAliases:
    learner: str  # the meta-base learner whose measurements apply to this model
    names: Mapping[str, str]  # for each canonical name, its aliases, separated by spaces
    is_regression: bool | None = None  # None if the model supports both tasks
    excluded_prefixes: tuple[str, ...] = ()  # of the other steps of a pipeline

    def get_canonical_name(self, name: str) -> str | None:
        """Return the canonical name of the parameter `name`, or None if it is unknown.

        >>> aliases = get_aliases("xgboost")
        >>> aliases.get_canonical_name("model__min_child_samples")
        'min_samples_leaf'
        >>> aliases.get_canonical_name("xgb_eta")
        'learning_rate'
        """
        if name.startswith(self.excluded_prefixes):
            return None
        unprefixed = _strip_prefix(name)
        return next((key for key, names in self.names.items() if unprefixed in names.split()), None)

    def get_total_count(self, name: str, shape: tuple[int, int]) -> int | None:
        """Return the count that a fraction refers to, if `name` accepts a count or a fraction."""
        axis = _FRACTION_AXES.get(_strip_prefix(name))
        return None if axis is None else shape[axis]


def _strip_prefix(name: str) -> str:
    return _PREFIX_PATTERN.sub("", name.lower())


_TREE_ALIASES = {
    "max_leaves": "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "max_depth": "max_depth depth",
    "min_samples_leaf": "min_data_in_leaf min_data_per_leaf min_data min_child_samples "
    "min_samples_leaf",
    "feature_fraction": "feature_fraction sub_feature colsample_bytree rsm max_features",
    "n_rounds": "n_estimators num_iterations num_iteration n_iter num_tree num_trees num_round "
    "num_rounds nrounds num_boost_round max_iter iterations",
    "min_samples_split": "min_samples_split",
    "min_split_gain": "min_gain_to_split min_split_gain gamma min_split_loss min_impurity_decrease "
    "ccp_alpha",
}
_BOOSTING_ALIASES = _TREE_ALIASES | {
    "learning_rate": "learning_rate shrinkage_rate eta lr",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian "
    "min_hessian min_child_weight",
    "row_fraction": "bagging_fraction sub_row subsample bagging",
    "bagging_frequency": "bagging_freq subsample_freq",
    "node_feature_fraction": "feature_fraction_bynode sub_feature_bynode colsample_bynode "
    "colsample_bylevel",
    "l1": "lambda_l1 reg_alpha l1_regularization",
    "l2": "lambda_l2 reg_lambda lambda l2_regularization l2_leaf_reg",
    "extra_trees": "extra_trees extra_tree",
    "max_bins": "max_bin max_bins border_count",
    "booster": "boosting boosting_type boost booster",
    "random_strength": "random_strength",
    "bagging_temperature": "bagging_temperature",
}
_LIGHTGBM = ParameterAliases("lightgbm", _BOOSTING_ALIASES)
# In LightGBM and scikit-learn, `alpha` belongs to the quantile and Huber losses.
_XGBOOST = ParameterAliases("xgboost", _BOOSTING_ALIASES | {"l1": "alpha reg_alpha lambda_l1"})
_FOREST = ParameterAliases("forest", _TREE_ALIASES | {"row_fraction": "max_samples"})
_LINEAR_ALIASES = {"l1_ratio": "l1_ratio", "inverse_penalty": "c"}
_LASSO = ParameterAliases("linear", _LINEAR_ALIASES | {"l1": "alpha"})
_ALIASES_BY_MODEL = {
    "lightgbm": _LIGHTGBM,
    "lgbm": _LIGHTGBM,
    "histgradientboosting": _LIGHTGBM,
    "gradientboosting": _LIGHTGBM,
    "xgboost": _XGBOOST,
    "xgb": _XGBOOST,
    "catboost": ParameterAliases(
        "catboost", _BOOSTING_ALIASES | {"feature_fraction": "rsm colsample_bylevel"}
    ),
    "randomforest": _FOREST,
    "forest": _FOREST,
    "extratrees": _FOREST,
    "linear": ParameterAliases("linear", _LINEAR_ALIASES | {"penalty": "alpha"}),
    "logisticregression": ParameterAliases("linear", _LINEAR_ALIASES | {"penalty": "alpha"}),
    "ridge": ParameterAliases("linear", {"penalty": "alpha"}),
    "lasso": _LASSO,
    "elasticnet": _LASSO,
    "kneighbors": ParameterAliases(
        "neighbours", {"n_neighbors": "n_neighbors k", "weights": "weights"}
    ),
    **dict.fromkeys(
        ("svc", "svr"),
        ParameterAliases("kernel", {"inverse_penalty": "c", "gamma": "gamma", "kernel": "kernel"}),
    ),
}


def get_aliases(learner: Any) -> ParameterAliases:
    """Return the aliases for a name, an estimator, its class, or a pipeline's last step."""
    path, excluded_prefixes = "", list[str]()
    while isinstance(steps := getattr(learner, "steps", None), list):
        excluded_prefixes += [f"{path}{step_name}__" for step_name, _ in steps[:-1]]
        path, learner = f"{path}{steps[-1][0]}__", steps[-1][1]
    class_name = getattr(learner, "__name__", type(learner).__name__)
    name = learner if isinstance(learner, str) else class_name
    normalized = re.sub(r"[\W_]", "", name.lower())
    key = re.sub(r"classifier$|regressor$", "", normalized)
    if key not in _ALIASES_BY_MODEL:
        raise SettingError(
            f"learner={name!r} has no warm start. {suggest_names(key, _ALIASES_BY_MODEL)}"
        )
    is_regression = (
        _IS_REGRESSION.get(key) if key == normalized else normalized.endswith("regressor")
    )
    if name == "ridge":  # the family, which includes RidgeClassifier
        is_regression = None
    return replace(
        _ALIASES_BY_MODEL[key],
        is_regression=is_regression,
        excluded_prefixes=tuple(excluded_prefixes),
    )
