"""The search and fine-tuning stages, with FLAML."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, make_scorer

from foretaste import ForetasteWarning, SubStratClassifier, SubStratRegressor, ToolError
from tests.helpers.datasets import make_base_table
from tests.substrat.helpers import FAST_PARAMS, find_worker_processes


def test_paper_mode_fine_tunes_from_search_result_and_stops_early():
    X = np.random.default_rng(0).integers(2, size=(1_000, 3))
    subset = {"method": "stratified", "n_rows": 300}
    stages = SubStratClassifier(subset=subset, **FAST_PARAMS).fit(X, X[:, 0] | X[:, 1]).stages_
    assert list(stages.stage) == ["subset", "search", *["fine-tune"] * 4]
    assert stages.config[2] == pytest.approx(stages.config[1])
    assert stages.config[3] != stages.config[2]


def test_auto_mode_skips_subset_on_small_dataset_and_warm_starts(table):
    model = SubStratRegressor(**FAST_PARAMS).fit(table.X, table.value)
    [search] = model.stages_.itertuples()
    assert (search.stage, search.rows) == ("search", 600)
    # Without a warm start, FLAML's first trials have only 4 trees.
    assert model.score(*make_base_table(seed=1)) > 0.85


def test_worker_crash_during_fine_tuning_keeps_previous_model(table):
    def kill_worker_and_score(y, probabilities):
        for worker in find_worker_processes():
            worker.kill()
        return log_loss(y, probabilities)

    metric = make_scorer(
        kill_worker_and_score, response_method="predict_proba", greater_is_better=False
    )
    model = SubStratClassifier(subset="stratified", metric=metric, **FAST_PARAMS)
    with pytest.warns(ForetasteWarning, match="ended early.*flaml stopped with exit status"):
        model.fit(table.X, table.label)
    assert list(model.stages_.status) == ["finished", "finished", "failed"]
    assert model.predict(table.X).shape == (600,)


def test_budget_shorter_than_worker_startup_returns_model(table):
    model = SubStratRegressor(time_budget=0.01, n_jobs=1).fit(table.X, table.value)
    assert model.score(*make_base_table(seed=1)) > 0.5


def test_worker_is_terminated_after_grace_period(table, monkeypatch):
    monkeypatch.setattr("foretaste.substrat.procedure._GRACE_SECONDS", 0)
    model = SubStratClassifier(time_budget=2, subset=None, tool_options={"time_budget": 1_000})
    with pytest.raises(ToolError, match="no model after 2 s"):
        model.fit(table.X, table.label)
    assert not find_worker_processes()
