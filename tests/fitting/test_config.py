"""Validation of the estimators' constructor parameters."""

import pytest
from sklearn import metrics
from sklearn.model_selection import GroupKFold

from foretaste import SettingError
from tests.helpers.datasets import make_classifier


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "rmse"}, "is not valid for classification"),
        ({"metric": "roc-auc"}, "Did you mean 'roc_auc'"),
        ({"metric": metrics.accuracy_score}, "make_scorer"),
        ({"learners": ["lgbm"]}, "Did you mean 'lightgbm'"),
        ({"learners": {"lightgbm": {"num_leaves": 7}}}, r"no hyperparameters.*\['lightgbm'\]"),
        ({"learners": [{"lightgbm": {}}]}, "no learner"),
        ({"learners": 3}, "no learner 3"),
        ({"split": GroupKFold}, r"such as KFold\(5\)"),
        ({"column_kinds": {"a": ["number"]}}, "column_kinds must be"),
        ({"verbose": "loud"}, "verbose must be"),
        ({"learners": []}, "learners is empty"),
        ({"time_budget": 0}, "above 0"),
        ({"time_budget": "10"}, "number of seconds"),
        ({"max_trials": 2.5}, "must be an integer"),
        ({"split": "kfold"}, "no split 'kfold'"),
        ({"split": 5}, "splitter"),
        ({"n_jobs": 0}, "-1 for all"),
    ],
)
def test_invalid_parameter_raises_setting_error(table, options, message):
    with pytest.raises(SettingError, match=message):
        make_classifier(**options).fit(table.X, table.label)
