"""The paper's two models and their search spaces."""

import warnings
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from studies.warm_start.tasks import Task

_PENALTIES_BY_SOLVER = {
    **dict.fromkeys(("lbfgs", "newton-cg", "newton-cholesky", "sag"), ("l2", "none")),
    "liblinear": ("l1", "l2"),
    "saga": ("elasticnet", "l1", "l2", "none"),
}
_SOLVER_PENALTY_PAIRS = [
    (solver, penalty) for solver, penalties in _PENALTIES_BY_SOLVER.items() for penalty in penalties
]

SEARCH_SPACES: dict[str, dict[str, BaseDistribution]] = {
    "logistic": {
        "tol": FloatDistribution(1e-4, 1e-3, log=True),
        "C": FloatDistribution(1e-4, 1e4, log=True),
        # The authors also sample the solver and the penalty as one parameter.
        "pair": IntDistribution(0, len(_SOLVER_PENALTY_PAIRS) - 1),
        "intercept_scaling": FloatDistribution(1e-3, 1),
        "dual": CategoricalDistribution([False, True]),
        "l1_ratio": FloatDistribution(0, 1),
    },
    "xgboost": {
        "n_estimators": IntDistribution(1, 1_000),
        "learning_rate": FloatDistribution(0, 1),
        "booster": CategoricalDistribution(["gblinear", "gbtree"]),
        "subsample": FloatDistribution(0.5, 1),
        "max_depth": IntDistribution(6, 15),
        "min_child_weight": FloatDistribution(2, 256),
        "colsample_bytree": FloatDistribution(0.2, 1),
        "colsample_bylevel": FloatDistribution(0.2, 1),
    },
}


def _create_logistic_regression(params: dict[str, Any]) -> LogisticRegression:
    solver, penalty = _SOLVER_PENALTY_PAIRS[params["pair"]]
    return LogisticRegression(
        solver=solver,
        alpha=0.0 if penalty == "none" else 1 / params["C"],
        l1_ratio={"l1": 1.0, "elasticnet": params["l1_ratio"]}.get(penalty, 0.0),
        dual=params["dual"] and (solver, penalty) == ("liblinear", "l2"),
        intercept_scaling=params["intercept_scaling"],
        tol=params["tol"],
        max_iter=500,
        random_state=0,
    )


def compute_test_auc(model_name: str, params: dict[str, Any], task: Task) -> float:
    """Fit `model_name` with `params` on the training set of `task` and return the test ROC AUC."""
    if model_name == "logistic":
        estimator = _create_logistic_regression(params)
    else:
        estimator = XGBClassifier(**params, n_jobs=1)
    # Suppresses convergence warnings, and gblinear's warnings about unused tree parameters.
    with warnings.catch_warnings(action="ignore"):
        probabilities = estimator.fit(task.X_train, task.y_train).predict_proba(task.X_test)
    return float(roc_auc_score(task.y_test, probabilities[:, 1]))
