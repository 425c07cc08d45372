"""WarmStartSampler, with real studies."""

import copy
import pickle
import subprocess
import sys
from statistics import median

import numpy as np
import optuna
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from optuna import pruners
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.testing import pytest_samplers
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foretaste import ForetasteWarning, SettingError
from foretaste.data.task_inference import infer_target
from foretaste.integrations.optuna import WarmStartSampler
from foretaste.integrations.parameter_aliases import ParameterAliases
from tests.helpers.datasets import make_base_table

optuna.logging.set_verbosity(optuna.logging.ERROR)
TABLE = make_base_table(900)
X, Y = TABLE.X.assign(city=TABLE.X.city == "south"), TABLE.label


def run_study(objective, n_trials, learner="lightgbm", direction="minimize", **options):
    sampler = WarmStartSampler(X[:600], Y[:600], learner, **options)
    study = optuna.create_study(sampler=sampler, direction=direction)
    study.optimize(objective, n_trials, catch=[ZeroDivisionError])
    return study


def evaluate_lightgbm(trial):
    model = LGBMClassifier(
        learning_rate=trial.suggest_float("learning_rate", 1e-4, 1, log=True),
        n_estimators=trial.suggest_int("n_estimators", 10, 200),
        min_child_samples=trial.suggest_int("min_child_samples", 1, 500),
        reg_alpha=trial.suggest_float("reg_alpha", 0, 100),
        n_jobs=1,
        verbose=-1,
    )
    return log_loss(Y[600:], model.fit(X[:600], Y[:600]).predict_proba(X[600:]))


def test_three_warm_trials_outperform_ten_tpe_trials():
    studies = [
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)) for seed in range(5)
    ]
    for baseline_study in studies:
        baseline_study.optimize(evaluate_lightgbm, 10)
    assert run_study(evaluate_lightgbm, 3).best_value < median(
        baseline_study.best_value for baseline_study in studies
    )


def test_aliases_get_equal_values():
    def make_objective(*names):
        return lambda trial: sum(trial.suggest_float(name, 0, 1_000) for name in names)

    native_study = run_study(make_objective("num_leaves", "lambda_l2", "feature_fraction"), 1)
    sklearn_study = run_study(
        make_objective("model__max_leaves", "lgb_reg_lambda", "colsample_bytree"), 1
    )
    assert list(native_study.best_params.values()) == list(sklearn_study.best_params.values())
    assert native_study.best_params["feature_fraction"] <= 1


@pytest.mark.parametrize("learner", ["lightgbm", "xgboost", "catboost", "HistGradientBoosting"])
def test_warm_and_tpe_trials_respect_distributions(learner):
    def objective(trial):
        assert trial.suggest_int("num_leaves", 500, 900, step=100) in range(500, 901, 100)
        assert 0.5 <= trial.suggest_float("eta", 0.5, 0.6, step=0.05) <= 0.6
        assert trial.suggest_categorical("max_depth", [3, None]) in (3, None)
        assert trial.suggest_categorical("booster", ["dart", "rf"]) in ("dart", "rf")
        return (trial.suggest_float("custom", -5, 5) - 1) ** 2 / (trial.number != 2)

    study = run_study(objective, 25, learner)
    assert [trial.number for trial in study.trials if trial.value is None] == [2]
    assert study.best_value < 0.2
    pickle.loads(pickle.dumps(study)).optimize(objective, 1)


def test_fewer_rounds_increase_learning_rate():
    def get_rate(max_rounds):
        def objective(trial):
            trial.suggest_int("n_estimators", 1, max_rounds)
            return trial.suggest_float("learning_rate", 0, 5)

        return run_study(objective, 1).best_value

    assert get_rate(10) == pytest.approx(2 * get_rate(20))


@pytest.mark.parametrize(
    ("model", "name", "low", "high"),
    [
        (ensemble.RandomForestClassifier(20), "min_samples_leaf", 1, 10_000),
        (linear_model.LogisticRegression(), "C", 1e-12, 1e4),
        (linear_model.LogisticRegression(), "alpha", 1e-4, 1e12),
        (linear_model.RidgeClassifier(), "alpha", 1e-3, 1e12),
        (neighbors.KNeighborsClassifier(), "n_neighbors", 1, 600),
        (svm.SVC(), "gamma", 1e-12, 1e8),
    ],
)
def test_first_trials_of_scikit_learn_models_are_accurate(model, name, low, high):
    pipeline = make_pipeline(StandardScaler(), model)
    name = f"{pipeline.steps[-1][0]}__{name}"

    def objective(trial):
        suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
        pipeline.set_params(**{name: suggest(name, low, high, log=True)})
        return pipeline.fit(X[:600], Y[:600]).score(X[600:], Y[600:])

    accuracies = [trial.value for trial in run_study(objective, 3, pipeline, "maximize").trials]
    assert min(accuracies) > 0.75  # most of each range scores the baseline accuracy of 0.53
    assert max(accuracies) > 0.85


def evaluate_unusual_optimum(trial):
    return -abs(trial.suggest_int("num_leaves", 2, 999) - 777) + trial.suggest_float("custom", 0, 1)


def test_first_trial_repeats_best_trial_of_previous_study():
    previous_study = optuna.create_study(direction="maximize")
    previous_study.enqueue_trial({"num_leaves": 777, "custom": 0.9})
    previous_study.optimize(evaluate_unusual_optimum, 4)
    assert (
        run_study(evaluate_unusual_optimum, 1, history=[previous_study]).best_params
        == previous_study.best_params
    )


def test_history_directory_warm_starts_next_study(tmp_path):
    first_study = run_study(evaluate_unusual_optimum, 20, direction="maximize", history=tmp_path)
    [record_path] = tmp_path.iterdir()
    assert (
        run_study(evaluate_unusual_optimum, 1, history=tmp_path).best_params
        == first_study.best_params
    )
    record_path.write_text("corrupt")
    with pytest.warns(ForetasteWarning, match="is corrupt"):
        run_study(evaluate_unusual_optimum, 1, history=tmp_path)


def test_concurrent_trials_get_different_values():
    storage, params = optuna.storages.InMemoryStorage(), []
    optuna.create_study(study_name="shared", storage=storage)
    for _ in range(2):
        sampler = WarmStartSampler(X, Y)
        worker = optuna.load_study(study_name="shared", storage=storage, sampler=sampler)
        for trial in (worker.ask(), worker.ask()):
            params.append(
                tuple(trial.suggest_float(name, 0, 999) for name in ("num_leaves", "lambda"))
            )
    assert len(set(params)) == 4


def test_invalid_arguments_raise_setting_error():
    with pytest.raises(SettingError, match="Did you mean 'lightgbm'"):
        WarmStartSampler(X, Y, "lightgmb")
    with pytest.raises(SettingError, match="directory or a list of studies"):
        WarmStartSampler(X, Y, history=[3])


@pytest.fixture(scope="module")
def create_sampler():
    template = WarmStartSampler(X, Y)
    return lambda: copy.deepcopy(template)


class TestOptunaSamplerContract(
    pytest_samplers.BasicSamplerTestCase, pytest_samplers.MultiObjectiveSamplerTestCase
):
    @pytest.fixture
    def sampler(self, create_sampler, monkeypatch):
        # The suite names its parameters "x" and "y", which TPE would sample as unrecognized.
        canonical_names = {"x": "l2", "y": "learning_rate"}
        monkeypatch.setattr(
            ParameterAliases, "get_canonical_name", lambda _, name: canonical_names.get(name)
        )
        return create_sampler


class TestOptunaRelativeSamplerContract(pytest_samplers.RelativeSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        # The suite expects relative sampling after a single trial.
        return lambda: WarmStartSampler(X[:50], Y[:50], "linear", n_warm_trials=1)


def evaluate_with_pruning(trial):
    loss = abs(np.log(trial.suggest_float("learning_rate", 1e-3, 1, log=True) / 0.1))
    loss += trial.suggest_int("num_leaves", 2, 200) / 100 + trial.suggest_float("custom", 0, 0.01)
    for step in range(9):
        trial.report(loss + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


PRUNERS = [
    pruners.HyperbandPruner(1, 9),
    pruners.MedianPruner(n_startup_trials=1),
    pruners.NopPruner(),
    pruners.PatientPruner(pruners.MedianPruner(n_startup_trials=1), 1),
    pruners.PercentilePruner(25, n_startup_trials=1),
    pruners.SuccessiveHalvingPruner(),
    pruners.ThresholdPruner(upper=0),  # prunes every trial
    pruners.WilcoxonPruner(),
]


def test_every_built_in_pruner_is_listed():
    assert {type(pruner).__name__ for pruner in PRUNERS} == set(pruners.__all__) - {"BasePruner"}


@pytest.mark.parametrize("pruner", PRUNERS, ids=lambda pruner: type(pruner).__name__)
def test_pruning_preserves_first_trial_and_causes_no_duplicates(create_sampler, pruner):
    unpruned_study = optuna.create_study(sampler=create_sampler(), pruner=pruners.NopPruner())
    unpruned_study.optimize(evaluate_with_pruning, 1)
    for name in "abc":  # Hyperband assigns its brackets by the study's name
        study = optuna.create_study(study_name=name, sampler=create_sampler(), pruner=pruner)
        study.optimize(evaluate_with_pruning, 12)
        values = [
            (trial.params["learning_rate"], trial.params["num_leaves"]) for trial in study.trials
        ]
        assert len(set(values)) == 12
        assert study.trials[0].params == unpruned_study.best_params


def test_history_stores_best_trial_across_hyperband_brackets(tmp_path):
    sampler = WarmStartSampler(X[:600], Y[:600], history=tmp_path)
    study = optuna.create_study(
        study_name="a", sampler=sampler, pruner=pruners.HyperbandPruner(1, 9)
    )
    study.optimize(evaluate_with_pruning, 20)
    assert run_study(evaluate_with_pruning, 1, history=tmp_path).best_params == study.best_params


def evaluate_forest(trial):
    """Every forest of the meta-base has the same values for these parameters."""
    trial.suggest_int("n_estimators", 10, 10**6)
    return trial.suggest_int("max_depth", 2, 32) + trial.suggest_int("min_samples_split", 2, 10)


def assert_trials_differ(study, expected_count):
    custom_values = {trial.params["custom"] for trial in study.trials}
    recognized_values = {
        (trial.params["learning_rate"], trial.params["num_leaves"]) for trial in study.trials
    }
    assert len(custom_values) == len(recognized_values) == expected_count


def test_threads_get_different_values(create_sampler):
    study = optuna.create_study(sampler=create_sampler())
    study.optimize(evaluate_with_pruning, 16, n_jobs=4)
    assert_trials_differ(study, 16)


def test_processes_with_one_seed_get_different_values(request, tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(study_name="shared", storage=storage)
    script = (
        "import sys, optuna; from tests.integrations.test_optuna import *\n"
        "study = optuna.load_study(study_name='shared', storage=sys.argv[1], "
        "sampler=WarmStartSampler(X, Y))\n"
        "study.optimize(evaluate_with_pruning, 7)"
    )
    command = [sys.executable, "-c", script, storage]
    workers = [subprocess.Popen(command, cwd=request.config.rootpath) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert_trials_differ(study, 14)


@pytest.mark.parametrize("is_concurrent", [False, True])
def test_candidates_with_equal_values_run_once(is_concurrent):
    study = optuna.create_study(sampler=WarmStartSampler(X, Y, "forest"))
    for _ in range(10):
        loss = evaluate_forest(trial := study.ask())
        if not is_concurrent:
            study.tell(trial, loss)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 10


def test_enqueued_trial_does_not_displace_best_candidate(create_sampler):
    def objective(trial):
        return trial.suggest_int("num_leaves", 2, 999)

    baseline_study, enqueued_study = (
        optuna.create_study(sampler=create_sampler()) for _ in range(2)
    )
    enqueued_study.enqueue_trial({"num_leaves": 999})
    baseline_study.optimize(objective, 1)
    enqueued_study.optimize(objective, 2)
    assert enqueued_study.best_params == baseline_study.best_params


WIDE_X = np.random.default_rng(0).normal(size=(400, 40))


def suggest_first_value(learner, name, distribution, **options):
    sampler = WarmStartSampler(WIDE_X, WIDE_X[:, 0] > 0, learner, **options)
    return optuna.create_study(sampler=sampler).ask({name: distribution}).params[name]


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("max_features", 40),
        ("min_samples_leaf", 400),
        ("min_samples_split", 400),
        ("max_samples", 400),
    ],
)
def test_counts_and_fractions_are_equivalent(name, total):
    count = suggest_first_value("forest", name, IntDistribution(1, total))
    fraction = suggest_first_value("forest", name, FloatDistribution(1e-4, 1))
    assert count == round(fraction * total)
    for choices in ([1, 1.0, count], [1, 1.0, fraction]):
        choice = suggest_first_value("forest", name, CategoricalDistribution(choices))
        assert (choice * total if isinstance(choice, float) else choice) == pytest.approx(
            count, abs=0.5
        )


def test_fraction_in_history_is_converted_to_count():
    previous_study = optuna.create_study()
    previous_study.optimize(lambda trial: trial.suggest_float("max_features", 0.75, 0.75), 1)
    assert (
        suggest_first_value(
            "forest", "max_features", IntDistribution(1, 40), history=[previous_study]
        )
        == 30
    )


@pytest.mark.parametrize(
    ("learner", "name", "distribution"),
    [
        ("lightgbm", "learning_rate", FloatDistribution(-5, -1)),  # an exponent
        ("svc", "C", IntDistribution(-500, 500)),
        ("xgboost", "subsample", IntDistribution(10, 99)),  # a percentage
        ("xgboost", "subsample", CategoricalDistribution(range(10, 99))),
        ("lightgbm", "min_child_samples", FloatDistribution(0, 0.5)),  # a fraction of the rows
        ("GradientBoosting", "alpha", FloatDistribution(0.1, 0.9)),  # a quantile
        ("forest", "max_features", IntDistribution(1_000, 9_000)),  # of a vectorizer
        (
            make_pipeline(SelectKBest(), neighbors.KNeighborsClassifier()),
            "selectkbest__k",
            IntDistribution(1, 40),
        ),
    ],
)
def test_parameter_with_ambiguous_alias_is_sampled_by_tpe(learner, name, distribution):
    expected = suggest_first_value("linear", "custom", distribution)
    assert suggest_first_value(learner, name, distribution) == expected


@pytest.mark.parametrize(
    ("learner", "n_distinct_targets", "is_classification"),
    [
        (LGBMRegressor, 5, False),
        (make_pipeline(StandardScaler(), svm.SVR()), 5, False),
        (linear_model.Ridge(), 5, False),
        ("RandomForestRegressor", 2, False),
        (linear_model.RidgeClassifier, 100, True),
        (linear_model.LogisticRegression(), 100, True),
        ("forest", 5, True),
        ("forest", 100, False),
    ],
)
def test_estimator_type_determines_task(
    monkeypatch, learner, n_distinct_targets, is_classification
):
    tasks = []

    def record_task(*arguments):
        target, target_transformer = infer_target(*arguments)
        tasks.append(target_transformer.task)
        return target, target_transformer

    monkeypatch.setattr("foretaste.integrations.optuna.infer_target", record_task)
    WarmStartSampler(WIDE_X[:, :2], np.arange(400) % n_distinct_targets, learner)
    assert [task.is_classification for task in tasks] == [is_classification]
