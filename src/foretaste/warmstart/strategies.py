"""The strategies of `MetaBase.suggest`. Each yields config indices in order of priority."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foretaste.utils.arrays import Array

_COST_EXPONENT = 0.1  # a config's gain is divided by its relative cost to this power
_NUGGET_FRACTION = 0.002  # of the mean variance; added to the diagonal of the covariance
_TAIL_EXPONENT = 1.5  # a task's likelihood decays with this power of distance, per observation


@dataclass(frozen=True, eq=False)
class RegretMatrix:
    """Losses scaled per task, from 0 for its best config to 1 for its worst."""

    regrets: Array  # (n_tasks, n_configs)
    relative_costs: Array  # (n_configs,); training time over the geometric mean of all configs

    @classmethod
    def from_losses(cls, losses: Array, seconds: Array | None) -> RegretMatrix:
        """Convert arrays of shape (n_tasks, n_configs). A missing loss gets regret 1."""
        losses = losses.astype(np.float64) - np.nanmin(losses, axis=1, keepdims=True)
        ranges = np.nanmax(losses, axis=1, keepdims=True)
        regrets = np.nan_to_num(losses / np.where(ranges > 0, ranges, 1), nan=1)
        if seconds is None:
            return cls(regrets, np.ones(losses.shape[1]))
        log_seconds = np.ma.masked_invalid(np.log(seconds.astype(np.float64) + 1e-3))
        log_costs = (log_seconds - log_seconds.mean(axis=1, keepdims=True)).mean(axis=0)
        return cls(regrets, np.exp(np.ma.filled(log_costs, 0)))

    @cached_property
    def sqrt_regrets(self) -> Array:
        """The square root magnifies the differences between the best configs."""
        return np.sqrt(self.regrets)

    @cached_property
    def covariance(self) -> Array:
        """The regularized covariance of the double-centered `sqrt_regrets` between configs."""
        centered = self.sqrt_regrets - self.sqrt_regrets.mean(axis=1, keepdims=True)
        centered -= centered.mean(axis=0)
        matrix = centered.T @ centered / len(centered)
        return matrix + (_NUGGET_FRACTION * np.diag(matrix).mean() + 1e-9) * np.eye(len(matrix))


@dataclass(frozen=True)
class StrategyQuery:
    """The new task. The callables return one value per meta-base task, and run only if needed."""

    losses: Mapping[int, float]  # by index of an evaluated config; NaN for a failed run
    compute_similarity_weights: Callable[[], Array]  # from the meta-features
    compute_distances: Callable[[str], Array]  # takes an encoder name
    seed: int | None

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


type Strategy = Callable[[RegretMatrix, StrategyQuery], Iterable[int]]


@dataclass(frozen=True)
class Wins:
    """A strategy that ranks configurations by the number of tasks on which they are best.

    Parameters
    ----------
    tie_limit : int or None, default=3
        Ignore a task on which more than this many configurations tie for the best score.
    """

    tie_limit: int | None = 3

    def __call__(self, matrix: RegretMatrix, query: StrategyQuery) -> Iterable[int]:
        is_best = matrix.regrets == 0
        if self.tie_limit is not None:
            is_best = is_best[is_best.sum(axis=1) <= self.tie_limit]
        return np.argsort(-is_best.sum(axis=0), kind="stable")


@dataclass(frozen=True)
class NearestTasks:
    """Yields each task's best config, the nearest task first, then each second best, and so on."""

    encoder_name: str | None  # None orders the tasks at random

    def __call__(self, matrix: RegretMatrix, query: StrategyQuery) -> Iterable[int]:
        if self.encoder_name:
            distances = query.compute_distances(self.encoder_name)
        else:
            distances = query.rng.random(len(matrix.regrets))
        rankings = np.argsort(matrix.regrets[np.argsort(distances, kind="stable")], kind="stable")
        return rankings.T.ravel()


def rank_adaptively(
    matrix: RegretMatrix,
    losses: Mapping[int, float],
    task_weights: Array | float,
    cost_exponent: float = _COST_EXPONENT,
) -> Iterable[int]:
    """Rank configs greedily under the posterior of the new task's regrets, given its `losses`.

    The prior is a Gaussian mixture with one component per meta-base task. `losses`, by config
    index, reweight the components and shift their means through `matrix.covariance`.
    """
    predicted_regrets, likelihoods = matrix.sqrt_regrets, np.ones(len(matrix.regrets))
    finite_losses = {index: loss for index, loss in losses.items() if np.isfinite(loss)}
    if len(finite_losses) > 1:
        predicted_regrets, likelihoods = _condition_on_losses(
            matrix, list(finite_losses), np.array(list(finite_losses.values()))
        )
    costs = matrix.relative_costs**cost_exponent
    return _select_greedily(predicted_regrets, task_weights * likelihoods, finite_losses, costs)


def _condition_on_losses(
    matrix: RegretMatrix, indices: list[int], losses: Array
) -> tuple[Array, Array]:
    """Return each task's posterior mean and relative likelihood, given `losses` at `indices`.

    The result is invariant to the offset and scale of `losses`.
    """
    prior_means, covariance, n_observed = matrix.sqrt_regrets, matrix.covariance, len(indices)
    expected = prior_means[:, indices]
    z_scores = (losses - losses.mean()) / losses.std() if np.ptp(losses) else 0 * losses
    rescaled = expected.mean(axis=1, keepdims=True) + expected.std(axis=1, keepdims=True) * z_scores
    precision, residuals = np.linalg.inv(covariance[np.ix_(indices, indices)]), rescaled - expected
    squared_distances = _compute_quadratic_forms(residuals, precision)
    log_likelihoods = -_TAIL_EXPONENT * n_observed / 2 * np.log1p(squared_distances)
    if np.ptp(losses):
        # Without this term, a task with equal regrets at `indices` would match any losses.
        row_sums = precision.sum(axis=1)
        contrast_precision = precision - np.outer(row_sums, row_sums) / row_sums.sum()
        squared_scales = _compute_quadratic_forms(rescaled, contrast_precision)
        log_likelihoods += (n_observed - 1) / 2 * np.log1p(squared_scales)
    posterior_means = prior_means + residuals @ (precision @ covariance[indices])
    return posterior_means, np.exp(log_likelihoods - log_likelihoods.max())


def _compute_quadratic_forms(vectors: Array, matrix: Array) -> Array:
    """Return `v @ matrix @ v`, clipped at 0, for each row `v` of `vectors`."""
    return np.maximum(np.einsum("ij,ij->i", vectors @ matrix, vectors), 0)


def _select_greedily(
    regrets: Array,
    task_weights: Array,
    evaluated_indices: Collection[int],
    costs: Array | float = 1.0,
) -> Iterator[int]:
    """Repeatedly yield the config that most reduces the weighted best regret per unit of cost."""
    is_available = np.ones(regrets.shape[1], dtype=bool)
    is_available[list(evaluated_indices)] = False
    best_regrets = (
        regrets[:, ~is_available].min(axis=1) if evaluated_indices else regrets.max(axis=1)
    )
    mean_regrets = task_weights @ regrets
    while is_available.any():
        gains = task_weights @ np.maximum(best_regrets[:, None] - regrets, 0) / costs
        # Once no config has a gain, rank the rest by mean regret.
        priorities = gains if gains[is_available].any() else -mean_regrets
        index = int(np.where(is_available, priorities, -np.inf).argmax())
        is_available[index] = False
        best_regrets = np.minimum(best_regrets, regrets[:, index])
        yield index


def _rank_by_mean_regret(matrix: RegretMatrix, query: StrategyQuery) -> Iterable[int]:
    return np.argsort(matrix.regrets.mean(axis=0), kind="stable")


def _rank_greedily(matrix: RegretMatrix, query: StrategyQuery) -> Iterable[int]:
    return _select_greedily(matrix.regrets, np.ones(len(matrix.regrets)), query.losses)


STRATEGIES: dict[str, Strategy] = {
    "auto": lambda matrix, query: rank_adaptively(
        matrix, query.losses, query.compute_similarity_weights()
    ),
    "none": lambda matrix, query: (),
    "random": lambda matrix, query: query.rng.permutation(matrix.regrets.shape[1]),
    "wins": Wins(),
    "mean": _rank_by_mean_regret,
    "greedy": _rank_greedily,
    "adaptive": lambda matrix, query: rank_adaptively(matrix, query.losses, 1.0, cost_exponent=0),
    "random-neighbours": NearestTasks(None),
}
