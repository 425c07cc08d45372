"""Contract tests of the `Learner` protocol, run for every registered learner."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from foretaste.data.dataset import DataShape
from foretaste.exceptions import ModelFileError
from foretaste.learners.base import FitContext
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import Choice, get_default_params
from foretaste.preprocessing.feature_selection import rank_features
from foretaste.preprocessing.pipeline import build_fold_data
from foretaste.serialization.archive import FileFormat
from foretaste.utils.budget import TrialTimeoutError
from tests.helpers.datasets import make_dataset

pytestmark = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
PREDICTOR_FORMAT = FileFormat("predictor", 1, ModelFileError, "")
SCENARIOS = ["binary", "multiclass", "regression", "absolute_error", "sparse"]


def make_scenario_dataset(scenario, n_rows=500, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    X[:, 3] = rng.integers(2, 6, n_rows)
    y_continuous = (X[:, 0] + 2 * (X[:, 3] == 3) + 0.2 * rng.normal(size=n_rows)) / 1.3
    if scenario == "sparse":
        X = sparse.csr_array(np.maximum(np.column_stack([X[:, :3], -X[:, :3]]), 0))
        return make_dataset(X, (X[:, [0]].toarray()[:, 0] > 0.3).astype(int), 2)
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    y, n_classes = {
        "binary": ((y_continuous > 0.3).astype(int), 2),
        "multiclass": (np.digitize(y_continuous, [0, 1]), 3),
    }.get(scenario, (y_continuous, 0))
    objective = scenario if scenario == "absolute_error" else None
    cardinalities = [0, 0, 0, 6]
    return make_dataset(X, y, n_classes, cardinalities, objective=objective, **options)


def get_params_by_fidelity(learner, shape, params=None):
    params = get_default_params(learner.search_space) | (params or {})
    return [params | level.params for level in learner.get_fidelity_levels(params, shape, 1.0)]


def make_context(learner, dataset, params=None, n_train=400, **options):
    train, validation = dataset.take(slice(n_train)), dataset.take(slice(n_train, None))
    fold_data = build_fold_data(
        learner.preprocessing_configs[0], train, validation, lambda: rank_features(train, 0, 1), 0
    )
    shape = DataShape(*fold_data.X.shape, dataset.target.task.n_outputs)
    levels = get_params_by_fidelity(learner, shape, params)
    return FitContext(fold_data, levels[len(levels) // 3], seed=0, **options)


def collect_checkpoints(learner, context, max_count=12):
    return list(islice(learner.train(context), max_count))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_training_outperforms_baseline_and_saved_predictor_matches_checkpoint(
    learner, scenario, tmp_path
):
    context = make_context(learner, make_scenario_dataset(scenario))
    checkpoints, target = collect_checkpoints(learner, context), context.fold_data.validation_target
    baseline = np.tile(context.fold_data.target.baseline_prediction, (len(target), 1))
    min_loss = min(target.compute_loss(checkpoint.raw_predictions) for checkpoint in checkpoints)
    assert min_loss < 0.75 * target.compute_loss(baseline)

    apply_inverse_link = (
        target.task.to_probabilities if target.task.is_classification else np.asarray
    )
    X = context.fold_data.X_validation.astype(np.float64)
    # The first checkpoint must remain valid after training has continued.
    for checkpoint in (checkpoints[0], checkpoints[-1]):
        PREDICTOR_FORMAT.write(checkpoint.build_predictor(), tmp_path / "predictor")
        predictor = PREDICTOR_FORMAT.read(tmp_path / "predictor", object)
        raw_predictions = predictor.predict_raw(X)
        np.testing.assert_allclose(
            apply_inverse_link(raw_predictions),
            apply_inverse_link(checkpoint.raw_predictions),
            atol=2e-2,
        )
        np.testing.assert_allclose(predictor.predict_raw(X[7:8]), raw_predictions[7:8], atol=1e-8)


def test_training_is_deterministic(learner):
    contexts = [make_context(learner, make_scenario_dataset("binary")) for _ in range(2)]
    first, second = (collect_checkpoints(learner, context, 3)[-1] for context in contexts)
    np.testing.assert_array_equal(first.raw_predictions, second.raw_predictions)


def test_expired_deadline_raises_before_first_checkpoint(learner):
    def raise_timeout():
        raise TrialTimeoutError

    context = make_context(learner, make_scenario_dataset("binary"), check_deadline=raise_timeout)
    with pytest.raises(TrialTimeoutError):
        next(learner.train(context))


def test_training_uses_sample_weights(learner):
    is_flipped = np.random.default_rng(1).random(500) < 0.6
    is_flipped[400:] = False
    dataset = make_scenario_dataset("binary", weights=np.where(is_flipped, 1e-3, 2.5))
    dataset.target.values[is_flipped] ^= 1
    context = make_context(learner, dataset)
    raw_predictions = collect_checkpoints(learner, context)[-1].raw_predictions
    y_pred = dataset.target.task.to_class_codes(raw_predictions)
    assert np.mean(y_pred == context.fold_data.validation_target.values) > 0.75


def test_class_absent_from_training_rows_gets_finite_logits(learner):
    dataset = make_scenario_dataset("multiclass")
    y_train = dataset.target.values[:400]
    y_train[y_train == 1] = 0
    logits = collect_checkpoints(learner, make_context(learner, dataset), 3)[-1].raw_predictions
    assert logits.shape == (100, 3)
    assert np.isfinite(logits).all()
    assert (logits.argmax(axis=1) != 1).all()


def test_training_succeeds_without_validation_rows(learner):
    context = make_context(learner, make_scenario_dataset("multiclass"), n_train=500, n_steps=2)
    predictor = collect_checkpoints(learner, context, 2)[-1].build_predictor()
    assert predictor.predict_raw(context.fold_data.X).shape == (500, 3)


@pytest.mark.parametrize("bound_index", [0, -1])
def test_training_succeeds_at_search_space_bounds(learner, bound_index):
    params = {}
    for name, dimension in learner.search_space.items():
        is_choice = isinstance(dimension, Choice)
        bounds = dimension.options if is_choice else (dimension.low, dimension.high)
        params[name] = bounds[bound_index]
    context = make_context(learner, make_scenario_dataset("regression"), params)
    assert np.isfinite(collect_checkpoints(learner, context, 2)[-1].raw_predictions).all()


def test_estimated_seconds_increase_with_fidelity_and_data_size(learner):
    small_shape, large_shape = DataShape(5_000, 20, 1, 500), DataShape(50_000, 200, 5, 5_000)
    levels = get_params_by_fidelity(learner, small_shape)
    seconds = [learner.estimate_seconds(params, small_shape) for params in levels]
    assert 0 < seconds[0] < seconds[-1]
    assert seconds == sorted(seconds)
    assert learner.estimate_seconds(levels[0], large_shape) > seconds[0]


def test_search_space_contains_defaults(learner):
    assert all(dimension.default in dimension for dimension in learner.search_space.values())
