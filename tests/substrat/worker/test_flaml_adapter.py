"""The FLAML adapter's workarounds for defects in FLAML."""

import pytest

from foretaste import SubStratClassifier, SubStratRegressor
from tests.helpers.datasets import make_base_table
from tests.substrat.helpers import FAST_PARAMS


@pytest.mark.parametrize("estimator", ["lrl1", "lrl2"])
def test_logistic_regression_fits_with_installed_scikit_learn(table, estimator):
    options = {"estimator_list": [estimator], "max_iter": 2}
    model = SubStratClassifier(**FAST_PARAMS | {"tool_options": options}).fit(table.X, table.label)
    assert model.score(table.X, table.label) > 0.7
    assert model.tool_model_.model.estimator.l1_ratio == {"lrl1": 1, "lrl2": 0}[estimator]


def test_expired_flaml_time_budget_still_runs_one_trial(table):
    model = SubStratRegressor(**FAST_PARAMS | {"tool_options": {"time_budget": 1e-6}})
    assert model.fit(table.X, table.value).score(*make_base_table(seed=1)) > 0.85


def test_forest_fine_tuning_finishes(table):
    options = {"estimator_list": ["extra_tree"], "max_iter": 8}
    model = SubStratRegressor(time_budget=600, subset="stratified", tool_options=options, n_jobs=1)
    stages = model.fit(table.X, table.value).stages_
    assert set(stages.query("stage == 'fine-tune'").status) == {"finished"}
