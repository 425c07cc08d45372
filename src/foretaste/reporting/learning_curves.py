"""Learning curves, which estimate the gain from more training rows or a larger time budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.duplicates import group_duplicate_rows
from foretaste.data.splitting import create_cross_validation_split
from foretaste.data.subsampling import get_geometric_sizes
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialSpec
from foretaste.inference.summary import FitSummary
from foretaste.learners.registry import resolve_learners
from foretaste.learners.search_space import Candidate, get_default_params
from foretaste.objectives import TargetTransformer
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.search.cost_model import CostModel
from foretaste.utils.arrays import Array
from foretaste.utils.budget import WallClock

MIN_LEARNING_CURVE_ROWS = 100
_BUDGET_SECONDS = 0.7
_MAX_VALIDATION_ROWS = 3_000
_MAX_CURVE_POINTS = 5
_MIN_RELATIVE_GAIN = 0.02  # as a fraction of the model's improvement over the baseline


def compute_learning_curve(
    dataset: Dataset, target_transformer: TargetTransformer, column_indices: Sequence[int]
) -> dict[int, float]:
    """Return training row count -> validation loss / baseline loss, for a default LightGBM.

    The row counts double, and those that do not finish within `_BUDGET_SECONDS` are omitted.
    """
    dataset = replace(
        dataset, X=dataset.X[:, column_indices], cardinalities=dataset.cardinalities[column_indices]
    )
    # Duplicate rows on both sides of a split would make the losses optimistic.
    dataset = replace(dataset, groups=group_duplicate_rows(dataset))
    learners, clock = resolve_learners(["lightgbm"]), WallClock()
    params = get_default_params(learners["lightgbm"].search_space)
    candidate = Candidate("lightgbm", PreprocessingConfig("target"), params)
    split = create_cross_validation_split(dataset, 4, np.random.default_rng(0))
    fold_planner = FoldPlanner(dataset, split, 0)
    n_folds = 4 if len(dataset) < 1_000 else 1
    relative_losses = {}
    runner = TrialRunner(fold_planner, learners, clock)
    cost_model = CostModel(fold_planner, learners, {})
    target = fold_planner.get_validation_target(n_folds, _MAX_VALIDATION_ROWS)
    baseline_predictions = np.tile(fold_planner.baseline_prediction, (len(target), 1))
    baseline_loss = target.compute_loss(baseline_predictions) or 1
    trials = (
        TrialSpec("race", candidate, {}, n_rows, n_folds, _MAX_VALIDATION_ROWS)
        for n_rows in get_geometric_sizes(cost_model.n_rows, 20, 2)
    )
    options = [cost_model.list_options(trial)[0] for trial in trials]  # the lowest fidelity
    options = [option for option in options if option.seconds < _BUDGET_SECONDS / 2]
    for option in options[-_MAX_CURVE_POINTS:]:
        trial = replace(option.trial, timeout_seconds=_BUDGET_SECONDS - clock.get_elapsed_seconds())
        if (result := runner.run(trial)).status != "finished":
            break
        relative_losses[trial.n_rows] = result.loss / baseline_loss
    return relative_losses


def describe_gain_from_rows(relative_losses: dict[int, float], n_training_rows: int) -> str:
    """Interpret the last two points of a learning curve, for a model of `n_training_rows` rows."""
    (_, previous_loss), (n_rows, loss) = list(relative_losses.items())[-2:]
    relative_change = loss / previous_loss - 1 if previous_loss else 0  # 0 for a constant target
    evidence = f"Doubling to {n_rows:,} rows changed the validation loss by {relative_change:+.1%}."
    if previous_loss - loss < _MIN_RELATIVE_GAIN * max(1 - loss, 0.05):
        return f"More training data is unlikely to help. {evidence}"
    if 4 * n_rows < n_training_rows:
        return (
            f"More training data may help. {evidence} "
            f"The model was fitted on {n_training_rows:,} rows, beyond the end of this curve."
        )
    return f"More training data is likely to help. {evidence}"


def compute_cumulative_seconds(summary: FitSummary) -> dict[int, float]:
    """Return trial ID -> total training time in seconds, up to and including that trial."""
    trials = sorted(summary.trials, key=lambda trial: trial.trial)
    seconds = np.cumsum([trial.seconds for trial in trials]).tolist()
    return dict(zip((trial.trial for trial in trials), seconds, strict=True))


def describe_gain_from_time(summary: FitSummary) -> str:
    """Compare the best score of the whole search with that of its first half."""
    seconds = compute_cumulative_seconds(summary)
    sign = 1 if summary.higher_is_better else -1
    trials = [
        trial for trial in summary.trials if trial.stage != "race" and trial.score is not None
    ]
    signed_scores: Array = np.array([sign * (trial.score or 0) for trial in trials])
    is_first_half = np.array(
        [seconds[trial.trial] <= max(seconds.values()) / 2 for trial in trials]
    )
    if len(trials) < 4 or not is_first_half.any():
        return "A larger time budget is likely to help: few trials finished on all training rows."
    second_half_gain = signed_scores.max() - signed_scores[is_first_half].max()
    total_gain = signed_scores.max() - sign * summary.baseline_score
    if second_half_gain > _MIN_RELATIVE_GAIN / 2 * total_gain > 0:
        return "A larger time budget may help: the second half of the search improved the score."
    return (
        "A larger time budget is unlikely to help: "
        "the second half of the search did not clearly improve the score."
    )
