"""Portfolio selection from synthetic measurements."""

from dataclasses import replace

import numpy as np
import pytest

from foretaste import MetaBaseError
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.learners.registry import LEARNERS, resolve_learners
from foretaste.learners.search_space import Candidate
from foretaste.learners.xgboost import XGBoostLearner
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.warmstart import MetaBase
from foretaste.warmstart.base import WarmStartQuery
from foretaste.warmstart.ensemble_sketches import SKETCH_SIZE
from foretaste.warmstart.performance_model import N_SIZES, Measurements, predict_runtime_ratios
from foretaste.warmstart.portfolio import Portfolio
from tests.helpers.datasets import make_classifier, make_dataset

LINEAR = Candidate("linear", PreprocessingConfig("robust"), {})
LIGHTGBM = Candidate("lightgbm", PreprocessingConfig(), {})


def make_random_dataset(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return make_dataset(rng.normal(size=(n_rows, n_columns)), rng.integers(2, size=n_rows), 2)


def make_measured_metabase(datasets, losses, /, **measurement_overrides):
    """Return a meta-base in which `losses[i]` holds LINEAR's and LIGHTGBM's on `datasets[i]`."""
    losses = np.array(losses, dtype=np.float32)
    losses_by_size = np.repeat(losses[:, None], N_SIZES, axis=1)
    meta_features = [MetaFeatures.from_dataset(dataset, len(dataset)) for dataset in datasets]
    measurements = Measurements(
        meta_features=np.array(meta_features),
        losses=losses_by_size,
        seconds=np.ones_like(losses_by_size),
        estimated_seconds=np.ones_like(losses_by_size),
        relative_training_lengths=np.ones_like(losses),
        best_steps=np.ones_like(losses),
        rank_errors=losses,
        point_errors=losses,
        sketches=np.zeros((*losses.shape, SKETCH_SIZE)),
    )
    tasks, candidates = tuple(range(len(datasets))), {"linear-1": LINEAR, "lightgbm-1": LIGHTGBM}
    return MetaBase(
        tasks=tasks,
        families=tasks,
        configs=tuple(candidates),
        scores=losses,
        higher_is_better=False,
        candidates=candidates,
        measurements=replace(measurements, **measurement_overrides),
    )


def suggest_priors(
    metabase, dataset, metric="log_loss", budget_seconds=100, learners=("linear", "lightgbm")
):
    """Return the portfolio's priors by learner name, in order of priority."""
    query = WarmStartQuery(
        dataset, len(dataset), resolve_learners(list(learners)), metric, budget_seconds
    )
    result = Portfolio(metabase).suggest_candidates(query)
    return {candidate.learner: prior for candidate, prior in result.candidates.items()}


def test_order_follows_most_similar_dataset():
    wide_dataset, tall_dataset = make_random_dataset(100, 500), make_random_dataset(20_000, 5)
    metabase = make_measured_metabase([wide_dataset, tall_dataset], [[0.5, 0.8], [0.8, 0.5]])
    assert list(suggest_priors(metabase, wide_dataset)) == ["linear", "lightgbm"]
    assert list(suggest_priors(metabase, tall_dataset)) == ["lightgbm", "linear"]


def test_order_depends_on_metric():
    dataset = make_random_dataset(500, 5)
    metabase = make_measured_metabase([dataset], [[0.5, 0.55]], rank_errors=np.array([[0.3, 0.1]]))
    assert next(iter(suggest_priors(metabase, dataset))) == "linear"
    assert next(iter(suggest_priors(metabase, dataset, metric="roc_auc"))) == "lightgbm"


def test_short_budget_ranks_cheaper_candidate_first():
    dataset = make_random_dataset(20_000, 20)
    losses_by_size = np.array([[[0.52, 0.5], [0.6, 0.6], [0.7, 0.7]]])
    metabase = make_measured_metabase([dataset], [[0.52, 0.5]], losses=losses_by_size)
    assert next(iter(suggest_priors(metabase, dataset))) == "lightgbm"
    assert next(iter(suggest_priors(metabase, dataset, budget_seconds=0.1))) == "linear"


def test_gpu_cost_estimate_raises_xgboost_priority_on_long_table():
    dataset, priorities = make_random_dataset(250_000, 10), {}
    for device in ("cpu", "cuda"):
        learners = resolve_learners(None) | {"xgboost": XGBoostLearner(device)}
        query = WarmStartQuery(dataset, len(dataset), learners, "log_loss", budget_seconds=10)
        priors = Portfolio(MetaBase.bundled()).suggest_candidates(query).candidates
        priorities[device] = max(
            prior.priority for candidate, prior in priors.items() if candidate.learner == "xgboost"
        )
    assert priorities["cuda"] > priorities["cpu"]


def test_priors_predict_training_length_and_learning_curve_slope():
    dataset = make_random_dataset(500, 5)
    metabase = make_measured_metabase(
        [dataset],
        [[0.6, 0.5]],
        losses=np.array([[[0.6, 0.5], [0.6, 0.55], [0.6, 0.6]]]),
        relative_training_lengths=np.array([[1.0, 2.0]]),
    )
    priors = suggest_priors(metabase, dataset)
    linear, lightgbm = priors["linear"], priors["lightgbm"]
    assert lightgbm.learning_curve_slope < linear.learning_curve_slope
    assert lightgbm.relative_training_length == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(("learner_names", "expected_ratio"), [("aa", 3), ("ab", 1)])
def test_runtime_ratios_are_relative_within_learner(learner_names, expected_ratio):
    seconds = np.array([[[1.0, 3.0]] * N_SIZES])
    metabase = make_measured_metabase([make_random_dataset(500, 5)], [[0.6, 0.5]], seconds=seconds)
    ratios = predict_runtime_ratios(metabase.measurements, np.ones(1), list(learner_names))
    assert ratios[1] / ratios[0] == pytest.approx(expected_ratio, rel=0.01)


def test_portfolio_includes_measured_and_unmeasured_learners():
    dataset = make_random_dataset(500, 5)
    for metabase in (make_measured_metabase([dataset], [[0.5, 0.6]]), MetaBase.bundled()):
        assert set(suggest_priors(metabase, dataset, learners=LEARNERS)) == set(LEARNERS)


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        (replace(LIGHTGBM, params={"tree_count": 5}), "tree_count=5"),
        (replace(LIGHTGBM, params={"num_leaves": 9_000}), "num_leaves=9000"),
        (replace(LIGHTGBM, learner="tabnet"), "the learner 'tabnet'"),
    ],
)
def test_fit_rejects_metabase_with_incompatible_candidate(table, candidate, message):
    metabase = make_measured_metabase([make_random_dataset(500, 5)], [[0.5, 0.6]])
    metabase = replace(metabase, candidates={"linear-1": LINEAR, "lightgbm-1": candidate})
    with pytest.raises(MetaBaseError, match=f"other search spaces: 'lightgbm-1' has {message}"):
        make_classifier(metabase=metabase).fit(table.X, table.label)
