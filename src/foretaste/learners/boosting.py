"""The learning rate schedule and fidelity levels shared by LightGBM, XGBoost and CatBoost.

For a given dataset, the cumulative learning rate (its sum over all rounds) at early stopping is
approximately constant. Each fidelity level divides it into a learning rate and a number of rounds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foretaste.data.dataset import DataShape
from foretaste.learners.base import Fidelity, FittedCostMixin
from foretaste.learners.search_space import Params
from foretaste.objectives import Task
from foretaste.preprocessing.config import PreprocessingConfig

CUMULATIVE_RATE_PER_STEP = 0.35
MAX_PROGRESS = 4  # progress is the number of completed rounds / n_estimators
_RATE_INCREASE_PROGRESS = 0.65
_LEARNING_RATES = (0.35, 0.25, 0.18, 0.13, 0.09, 0.065, 0.045, 0.03, 0.02)


class BoostingStep(NamedTuple):
    """The boosting rounds between two consecutive checkpoints."""

    rounds: range
    learning_rate: float
    progress: float
    relative_training_length: float


class BoostingLearner(FittedCostMixin):
    """The base class of the gradient boosting learners."""

    preprocessing_configs: Sequence[PreprocessingConfig] = (
        PreprocessingConfig("codes"),
        PreprocessingConfig("target"),
        PreprocessingConfig("target", add_interactions=True),
    )
    n_iter_no_change: float = 5
    is_calibrated = True
    reads_in_batches = False
    parallel_fraction = 0.7
    is_gil_bound = False

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        overrides = {}
        if "num_leaves" in params:
            # Large trees overfit a subset of the rows, which would bias the search against them.
            overrides["num_leaves"] = max(3, round(params["num_leaves"] * shape.row_fraction**0.35))
        cumulative_rate = relative_training_length * estimate_cumulative_learning_rate(
            {**params, **overrides}, shape.n_rows
        )
        return [
            Fidelity(
                {
                    **overrides,
                    "learning_rate": rate,
                    "n_estimators": max(10, round(cumulative_rate / rate)),
                },
                expected_utility=1 / (1 + 2.5 * rate),
            )
            for rate in _LEARNING_RATES
        ]


def estimate_cumulative_learning_rate(params: Params, n_rows: int) -> float:
    """Estimate the cumulative learning rate at early stopping, rounds without improvement included.

    It increases with `n_rows`, with fewer leaves and with randomized splits.
    """
    round_multiplier = (31 / params.get("num_leaves", 31)) ** 0.5
    round_multiplier *= 1.5 if params.get("extra_trees") else 1
    return 8 * round_multiplier * (max(n_rows, 300) / 1_000) ** 0.25


def get_rounds_per_step(learning_rate: float) -> int:
    return max(1, round(CUMULATIVE_RATE_PER_STEP / learning_rate))


def iterate_steps(params: Params, n_rows: int) -> Iterator[BoostingStep]:
    """Yield steps for up to `MAX_PROGRESS * n_estimators` rounds.

    The learning rate increases after `_RATE_INCREASE_PROGRESS`: a model that is still improving
    by then needs a larger cumulative learning rate than was estimated.
    """
    n_estimators, initial_rate = params["n_estimators"], params["learning_rate"]
    expected_cumulative_rate = estimate_cumulative_learning_rate(params, n_rows)
    n_rounds, cumulative_rate = 0, 0.0
    while n_rounds < MAX_PROGRESS * n_estimators:
        rate_multiplier = max(1, n_rounds / (_RATE_INCREASE_PROGRESS * n_estimators)) ** 3
        rate = min(initial_rate * rate_multiplier, max(initial_rate, 0.25))
        rounds = range(n_rounds, n_rounds + get_rounds_per_step(rate))
        n_rounds, cumulative_rate = rounds.stop, cumulative_rate + rate * len(rounds)
        yield BoostingStep(
            rounds, rate, n_rounds / n_estimators, cumulative_rate / expected_cumulative_rate
        )


def to_native_params(params: Params) -> dict[str, object]:
    """Return `params` without the keys that foretaste handles instead of the library."""
    return {
        name: value for name, value in params.items() if name not in ("n_estimators", "log_link")
    }


def choose_max_bin(n_rows: int, n_columns: int) -> int:
    """Return fewer bins for few rows or many columns, where split finding dominates the cost."""
    upper_bound = 255 if n_columns <= 40 else 63
    return min(upper_bound, max(31, n_rows // 30))


def get_native_objective(
    task: Task, binary: str, multiclass: str, squared_error: str, absolute_error: str
) -> str:
    """Select the objective for `task` among a library's four objective names."""
    if task.is_classification:
        return binary if task.n_outputs == 1 else multiclass
    return squared_error if task.objective == "squared_error" else absolute_error
