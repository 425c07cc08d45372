"""End-to-end fits: reproducibility, thread use, accuracy and progress output."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from foretaste import AutoClassifier, MissingExtraError
from foretaste.learners import lightgbm
from foretaste.learners.registry import LEARNERS
from foretaste.utils.threads import limit_threads
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor

FIT_SCRIPT = """
from foretaste import AutoClassifier
from tests.helpers.datasets import make_base_table

table = make_base_table(300)
for options in ({"max_trials": 14, "learners": ["linear"]}, {}):
    model = AutoClassifier(n_jobs=2, **options).fit(table.X, table.tercile)
    print(model.leaderboard_.drop(columns="seconds").to_csv())
    print(model.predict_proba(table.X).tolist())
"""


def test_fit_is_reproducible_across_processes_without_main_guard(request):
    command = [sys.executable, "-c", FIT_SCRIPT]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath)
        for _ in range(2)
    ]
    first_output, second_output = (process.communicate()[0] for process in processes)
    assert first_output == second_output
    assert b"refine" in first_output


@pytest.mark.parametrize(("n_rows", "learners"), [(600, None), (12_000, ["mlp", "kernel"])])
def test_n_jobs_does_not_change_predictions(n_rows, learners):
    table = make_base_table(n_rows)
    options = (
        {"max_trials": 2, "learners": learners, "split": "holdout"}
        if learners
        else {"max_trials": 6}
    )
    first_model, second_model = (
        make_regressor(n_jobs=n, **options).fit(table.X, table.value) for n in (1, 2)
    )
    np.testing.assert_allclose(first_model.predict(table.X), second_model.predict(table.X))


def test_random_state_changes_predictions(table):
    first_model, second_model = (
        make_regressor(random_state=seed).fit(table.X, table.value) for seed in (1, 2)
    )
    assert not np.allclose(first_model.predict(table.X), second_model.predict(table.X))


def test_single_job_uses_one_thread_and_restores_thread_limits(monkeypatch):
    thread_counts, train = set(), lightgbm.LightGBMLearner.train

    def record_thread_counts(self, context):
        # XGBoost, which another test may have imported, gets its thread count per call.
        pools = [
            pool for pool in threadpoolctl.threadpool_info() if "xgboost" not in pool["filepath"]
        ]
        thread_counts.update(pool["num_threads"] for pool in pools)
        thread_counts.update(
            [context.n_threads, threading.active_count() - initial_thread_count + 1]
        )
        return train(self, context)

    monkeypatch.setattr(lightgbm.LightGBMLearner, "train", record_thread_counts)
    table, initial_thread_count = make_base_table(20_000), threading.active_count()
    with threadpoolctl.threadpool_limits(2):
        initial_info = threadpoolctl.threadpool_info()
        make_classifier(max_trials=1, n_jobs=1).fit(table.X, table.label)
        assert threadpoolctl.threadpool_info() == initial_info
    assert thread_counts == {1}


def test_overlapping_thread_limits_restore_initial_state():
    with threadpoolctl.threadpool_limits(2, "blas"):
        initial_info = threadpoolctl.threadpool_info()
        first_context, second_context = limit_threads(1), limit_threads(1)
        with ThreadPoolExecutor(1) as executor:
            first_context.__enter__()
            executor.submit(second_context.__enter__).result()
            first_context.__exit__(None, None, None)
            executor.submit(second_context.__exit__, None, None, None).result()
        assert threadpoolctl.threadpool_info() == initial_info


@pytest.mark.parametrize("name", LEARNERS)
def test_single_learner_fits_and_refits(table, name):
    model = make_classifier(learners=[name], max_trials=1, split="holdout").fit(
        table.X, table.tercile
    )
    assert set(model.leaderboard_.learner) == {name}
    assert model.leaderboard_.refitted.all()
    test_data = make_base_table(seed=1)
    assert model.score(test_data.X, test_data.tercile) > 0.72


def test_missing_extra_error_names_install_command(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(MissingExtraError, match=r'pip install "foretaste\[catboost\]"'):
        make_classifier(learners=["catboost"]).fit(table.X, table.label)


def test_validation_score_is_unbiased_on_random_labels():
    validation_scores, best_trial_scores = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        model = make_classifier(max_trials=10).fit(
            rng.normal(size=(80, 30)), rng.permutation(80) % 2
        )
        validation_scores.append(model.validation_score_)
        best_trial_scores.append(model.leaderboard_.score.min())
    assert np.mean(validation_scores) > 0.97 * np.log(2)
    assert np.mean(validation_scores) > np.mean(best_trial_scores)


def test_validation_score_matches_test_score():
    table, test_data = make_base_table(2_000), make_base_table(10_000, seed=1)
    model = make_regressor(max_trials=6).fit(table.X, table.value)
    error = np.sqrt(np.mean((model.predict(test_data.X) - test_data.value) ** 2))
    assert model.validation_score_ == pytest.approx(error, rel=0.05)
    assert error < 0.31  # the noise has a standard deviation of 0.3


def test_cyclic_label_order_does_not_bias_validation_score():
    y = np.arange(600) % 3
    model = make_classifier().fit(np.random.default_rng(0).normal(size=(600, 2)), y)
    assert model.validation_score_ == pytest.approx(np.log(3), rel=0.02)


def test_wide_table_uses_successive_halving_and_feature_selection():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 1_500))
    y = X[:, 5] + X[:, 900] ** 2 > 1
    model = AutoClassifier().fit(X[:600], y[:600])
    assert (model.leaderboard_.stage == "race").any()
    assert model.score(X[600:], y[600:]) > 0.9


def test_skewed_target_uses_log_link():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3_000, 4))
    mean = np.exp(X.sum(axis=1) / 3)
    model = make_regressor(max_trials=1).fit(X[:2_000], rng.gamma(20, mean / 20)[:2_000])
    assert model.leaderboard_.params[0]["log_link"]
    assert model.score(X[2_000:], mean[2_000:]) > 0.8


def test_verbose_prints_each_trial_and_default_is_silent(table, capfd):
    make_classifier(max_trials=14).fit(table.X[:100], table.label[:100])
    assert capfd.readouterr() == ("", "")
    make_classifier(verbose=True).fit(table.X, table.label)
    assert capfd.readouterr().err.count("log_loss") == 2


def test_integer_verbose_prints_trials(table, capsys):
    make_regressor(verbose=2, max_trials=1, learners=["linear"]).fit(table.X, table.value)
    assert "trial 1, final: linear" in capsys.readouterr().err
