"""Measurement of the loss and time of candidates on one dataset, at several training sizes."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.splitting import create_cross_validation_split
from foretaste.data.subsampling import get_geometric_sizes
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.exceptions import DataError
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.learners.registry import resolve_learners
from foretaste.learners.search_space import Candidate
from foretaste.metrics import METRICS
from foretaste.objectives import Target, TargetTransformer
from foretaste.search.cost_model import CostModel
from foretaste.search.full_fidelity import select_best_affordable
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.budget import WallClock
from foretaste.warmstart.ensemble_sketches import SKETCH_SIZE, compute_residuals, compute_sketches
from foretaste.warmstart.performance_model import N_SIZES, SIZE_FACTOR, Measurements
from foretaste.warmstart.portfolio import adapt_candidate

_N_FOLDS = 3
_MIN_SINGLE_FOLD_ROWS = 500  # a dataset with this many rows is measured on one fold only
_MIN_TRAINING_ROWS = 150
_MAX_VALIDATION_ROWS = 5_000
_PREFERRED_TRIAL_SECONDS, _MAX_TRIAL_SECONDS = 0.6, 2.0  # limits on the estimated time


def count_training_rows(dataset: Dataset) -> int:
    return len(dataset) - len(dataset) // _N_FOLDS


def measure_candidates(
    dataset: Dataset,
    target_transformer: TargetTransformer,
    candidates: Sequence[Candidate],
    n_sizes: int = N_SIZES,
) -> Measurements:
    """Run a trial of each candidate at each of the `n_sizes` largest training sizes."""
    meta_features = MetaFeatures.from_dataset(dataset, count_training_rows(dataset))
    split = create_cross_validation_split(dataset, _N_FOLDS, np.random.default_rng(0))
    n_folds = 1 if len(dataset) >= _MIN_SINGLE_FOLD_ROWS else len(split.folds)
    learners = resolve_learners({candidate.learner for candidate in candidates})
    adapted = (adapt_candidate(candidate, meta_features) for candidate in candidates)
    # Consecutive candidates with the same preprocessing reuse the cached fold data.
    indexed_candidates = sorted(enumerate(adapted), key=lambda item: str(item[1].preprocessing))

    losses, seconds, estimates = np.full((3, N_SIZES, len(candidates)), np.nan, dtype=np.float32)
    full_size_results: list[TrialResult | None] = [None] * len(candidates)
    fold_planner = FoldPlanner(dataset, split, 0)
    runner = TrialRunner(fold_planner, learners, WallClock())
    cost_model = CostModel(fold_planner, learners, {})
    target = fold_planner.get_validation_target(n_folds, _MAX_VALIDATION_ROWS)
    baseline_predictions = np.tile(fold_planner.baseline_prediction, (len(target), 1))
    baseline_loss = target.compute_loss(baseline_predictions)
    sizes = get_geometric_sizes(cost_model.n_rows, _MIN_TRAINING_ROWS, SIZE_FACTOR)[::-1]
    for size_index, n_rows in enumerate(sizes[:n_sizes]):
        for index, candidate in indexed_candidates:
            requested = TrialSpec("race", candidate, {}, n_rows, n_folds, _MAX_VALIDATION_ROWS)
            trial = _choose_fidelity(cost_model, requested, is_subset=size_index > 0)
            if trial is None:
                continue
            shared_seconds = cost_model.reserve_shared_work(trial)
            start_time = time.process_time()  # CPU time excludes other processes
            if (result := runner.run(replace(trial, seed=index))).raw_predictions is not None:
                seconds[size_index, index] = time.process_time() - start_time
                losses[size_index, index] = result.loss / baseline_loss
                estimates[size_index, index] = result.estimated_seconds + shared_seconds
                if size_index == 0:
                    full_size_results[index] = result
    if not any(full_size_results):
        raise DataError(
            "No candidate could be fitted: each failed, or was estimated to take over "
            f"{_MAX_TRIAL_SECONDS:g} s."
        )

    summaries = [
        _summarize_result(result, target_transformer, target) for result in full_size_results
    ]
    lengths, best_steps, rank_errors, point_errors = np.array(summaries, np.float16).T[:, None]
    raw_predictions = [result.raw_predictions if result else None for result in full_size_results]
    return Measurements(
        meta_features=np.array([meta_features], dtype=np.float32),
        losses=losses[None],
        seconds=seconds[None].astype(np.float16),
        estimated_seconds=estimates[None].astype(np.float16),
        relative_training_lengths=lengths,
        best_steps=best_steps,
        rank_errors=rank_errors,
        point_errors=point_errors,
        sketches=_sketch_predictions(raw_predictions, target, baseline_loss)[None],
    )


def _choose_fidelity(cost_model: CostModel, trial: TrialSpec, is_subset: bool) -> TrialSpec | None:
    """Return `trial` at up to its median fidelity, or None if even the lowest is too expensive.

    A subset is limited to the lowest third of the fidelity levels, as in successive halving.
    """
    options = cost_model.list_options(trial)
    options = options[: len(options) // (3 if is_subset else 2) + 1]
    option = select_best_affordable(options, _PREFERRED_TRIAL_SECONDS)
    option = option or select_best_affordable(options[:1], _MAX_TRIAL_SECONDS)
    return option.trial if option else None


def _summarize_result(
    result: TrialResult | None, target_transformer: TargetTransformer, target: Target
) -> list[float]:
    """Return the relative training length, best step, rank error and point error, or four NaN."""
    if result is None or (raw_predictions := result.raw_predictions) is None:
        return [np.nan] * 4

    def compute_score(metric_name: str) -> float:
        return METRICS[metric_name].compute_score(target_transformer, target, raw_predictions)

    if target_transformer.task.is_classification:
        rank_error, point_error = 1 - compute_score("roc_auc"), 1 - compute_score("accuracy")
    else:
        rank_error, point_error = np.nan, compute_score("mae") / target_transformer.scale
    return [result.relative_training_length, result.n_steps, rank_error, point_error]


def _sketch_predictions(
    raw_predictions: Sequence[RawPredictions | None], target: Target, baseline_loss: float
) -> Array:
    """Return one sketch per candidate, which is all zeros if it has no predictions."""
    has_predictions = [predictions is not None for predictions in raw_predictions]
    residuals = [
        compute_residuals(target, predictions)
        for predictions in raw_predictions
        if predictions is not None
    ]
    relative_residuals = np.array(residuals, dtype=np.float64) / baseline_loss**0.5
    sketches = np.zeros((len(raw_predictions), SKETCH_SIZE), dtype=np.float16)
    sketches[has_predictions] = compute_sketches(relative_residuals)
    return sketches
