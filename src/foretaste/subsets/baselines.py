"""The baseline subset methods of Lazebnik, Somech and Weinberg (2022).

Monte Carlo, the bandit and the greedy methods minimize the loss. k-means and information gain
select rows and features independently, without evaluating it.
"""

import math
import time
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

from foretaste.exceptions import SettingError
from foretaste.subsets.matrix import discretize_columns, standardize_columns
from foretaste.subsets.measures import compute_entropies
from foretaste.subsets.parameters import check_integer, check_range
from foretaste.subsets.problem import (
    BestSubsetTracker,
    SubsetIndices,
    SubsetProblem,
    fill_with_random_indices,
    sample_complement,
)
from foretaste.utils.arrays import Array

_BATCH_ELEMENT_COUNT = 500_000
_MAX_GREEDY_STEPS = 1_000  # a larger subset grows by several rows or features per step
_CLUSTERING_SAMPLE_ROWS, _MIN_ROWS_PER_CLUSTER = 20_000, 10
_N_BINS = 32


@dataclass(frozen=True)
class MonteCarlo:
    """The best of several uniformly random subsets.

    Parameters
    ----------
    draws : int, default=100
        The number of subsets to evaluate.
    seconds : float, optional
        A time limit that replaces `draws`. The result is then not deterministic.
    """

    draws: int = 100
    seconds: float | None = None

    def __post_init__(self) -> None:
        check_integer("draws", self.draws)
        check_range("seconds", self.seconds or 0, 0, 1e9)

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        tracker, deadline = BestSubsetTracker(), time.perf_counter() + (self.seconds or 0)
        n_elements = math.prod(problem.get_subset_shape())
        batch_size = int(np.clip(_BATCH_ELEMENT_COUNT // n_elements, 1, 1_000))
        n_remaining = self.draws if self.seconds is None else math.inf
        while n_remaining:
            subsets = problem.sample_subsets(int(min(batch_size, n_remaining)))
            tracker.update(*subsets, problem.compute_losses(*subsets))
            n_remaining -= len(subsets[0])
            if self.seconds is not None and time.perf_counter() >= deadline:
                break
        return tracker.indices


@dataclass(frozen=True)
class Bandit:
    """An epsilon-greedy bandit with one arm per row and feature. The reward is the negated loss.

    Parameters
    ----------
    epsilon : float, default=0.01
        The probability that an arm is selected at random.
    rounds : int, default=300
        The number of subsets to evaluate.
    """

    epsilon: float = 0.01
    rounds: int = 300

    def __post_init__(self) -> None:
        check_range("epsilon", self.epsilon, 0, 1)
        check_integer("rounds", self.rounds)

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        tracker = BestSubsetTracker()
        bandits = [
            _AxisBandit(n_arms, size, problem.rng)
            for n_arms, size in zip(problem.shape, problem.get_subset_shape(), strict=True)
        ]
        for _ in range(self.rounds):
            rows, columns = (bandit.select_arms(self.epsilon)[None] for bandit in bandits)
            losses = problem.compute_losses(rows, columns)
            tracker.update(rows, columns, losses)
            for bandit, arms in zip(bandits, (rows, columns), strict=True):
                bandit.record_reward(arms[0], -losses[0])
        return tracker.indices


class _AxisBandit:
    """The arms of the rows or of the features, of which `size` are selected in each round."""

    def __init__(self, n_arms: int, size: int, rng: np.random.Generator) -> None:
        self._n_arms, self._size, self._rng = n_arms, size, rng
        self._reward_sums, self._pull_counts = np.zeros(n_arms), np.zeros(n_arms)
        self._explored_arms = np.empty(0, dtype=np.intp)
        self._rewards: list[float] = []

    def select_arms(self, epsilon: float) -> Array:
        explored_arms, n_greedy = self._explored_arms, self._rng.binomial(self._size, 1 - epsilon)
        n_unexplored = min(n_greedy, self._n_arms - len(explored_arms))
        unexplored_arms = sample_complement(explored_arms, n_unexplored, self._n_arms, self._rng)
        # Unexplored arms are valued at the mean reward, so they replace the arms below the mean.
        prior_values = np.full(n_unexplored, np.mean(self._rewards or 0))
        mean_rewards = self._reward_sums[explored_arms] / self._pull_counts[explored_arms]
        ranking = np.argsort(-np.concatenate([prior_values, mean_rewards]), kind="stable")
        greedy_arms = np.concatenate([unexplored_arms, explored_arms])[ranking[:n_greedy]]
        return fill_with_random_indices(greedy_arms, self._size, self._n_arms, self._rng)

    def record_reward(self, arms: Array, reward: float) -> None:
        self._reward_sums[arms] += reward
        self._pull_counts[arms] += 1
        self._explored_arms = np.flatnonzero(self._pull_counts)
        self._rewards.append(reward)


@dataclass(frozen=True)
class _GreedyMethod:
    candidates: int = 50  # the maximum number of extensions that one step evaluates

    def __post_init__(self) -> None:
        check_integer("candidates", self.candidates)

    def _grow_subset(
        self, problem: SubsetProblem, subset: SubsetIndices, shape: tuple[int, int]
    ) -> SubsetIndices:
        """Apply the random extension with the lowest loss until `subset` has at least `shape`."""
        while any(len(indices) < size for indices, size in zip(subset, shape, strict=True)):
            n_elements = (len(subset[0]) + 1) * (len(subset[1]) + 1)
            n_candidates = min(self.candidates, max(_BATCH_ELEMENT_COUNT // n_elements, 2))
            rows, columns = (
                _sample_extensions(indices, size, axis_length, n_candidates, problem.rng)
                for indices, size, axis_length in zip(subset, shape, problem.shape, strict=True)
            )
            best_index = problem.compute_losses(rows, columns).argmin()
            subset = np.sort(rows[best_index]), np.sort(columns[best_index])
        return subset


class GreedySeq(_GreedyMethod):
    """Greedy selection of the rows, evaluated on all features, and then of the features."""

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        shape, empty_indices = problem.get_subset_shape(), np.empty(0, dtype=np.intp)
        rows, _ = self._grow_subset(
            problem, (empty_indices, np.arange(problem.shape[1])), (shape[0], 0)
        )
        return self._grow_subset(problem, (rows, empty_indices), shape)


class GreedyMult(_GreedyMethod):
    """Greedy selection of a row and a feature per step, until each axis has reached its size."""

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        empty_indices = np.empty(0, dtype=np.intp)
        return self._grow_subset(
            problem, (empty_indices, empty_indices), problem.get_subset_shape()
        )


def _sample_extensions(
    indices: Array, size: int, axis_length: int, n_candidates: int, rng: np.random.Generator
) -> Array:
    """Return `n_candidates` copies of `indices`, each extended by one step toward `size`."""
    step_size = min(math.ceil(size / _MAX_GREEDY_STEPS), max(size - len(indices), 0))
    n_added = min(n_candidates * step_size, axis_length - len(indices))
    added_indices = rng.permutation(sample_complement(indices, n_added, axis_length, rng))
    copies = np.tile(indices, (n_candidates, 1))
    return np.column_stack([copies, np.resize(added_indices, (n_candidates, step_size))])


@dataclass(frozen=True)
class KMeans:
    """The rows and the features that are nearest to the centroids of a k-means clustering."""

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        rows, z_scores = _sample_standardized_rows(problem)
        n_rows, n_columns = problem.get_subset_shape()
        selected_rows = rows[_select_nearest_to_centroids(z_scores.T, n_rows, problem.rng)]
        return selected_rows, _select_nearest_to_centroids(z_scores[:-1], n_columns, problem.rng)


@dataclass(frozen=True)
class InformationGain:
    """The features with the highest mutual information with the target.

    Parameters
    ----------
    rows : {"random", "k-means"}, default="random"
        The method that selects the rows.
    """

    rows: str = "random"

    def __post_init__(self) -> None:
        if self.rows not in ("random", "k-means"):
            raise SettingError(f"rows must be 'random' or 'k-means', not {self.rows!r}.")

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        n_rows, n_columns = problem.get_subset_shape()
        bin_indices = discretize_columns(problem.matrix, _N_BINS)
        features = bin_indices[:-1]
        y = problem.target.values if problem.target.task.is_classification else bin_indices[-1]
        # H(feature) - H(feature, y). The term H(y) is omitted because it is constant.
        gains = compute_entropies(features) - compute_entropies(
            features + (_N_BINS + 1) * y.astype(np.int32)
        )
        columns = np.argsort(-gains, kind="stable")[:n_columns]
        if self.rows == "random":
            return problem.sample_subsets(1)[0][0], columns
        rows, z_scores = _sample_standardized_rows(problem)
        return rows[_select_nearest_to_centroids(z_scores.T, n_rows, problem.rng)], columns


def _sample_standardized_rows(problem: SubsetProblem) -> tuple[Array, Array]:
    """Return random row indices and their z-scores, of shape (n_features + 1, n_sampled)."""
    max_rows = max(_CLUSTERING_SAMPLE_ROWS, _MIN_ROWS_PER_CLUSTER * problem.get_subset_shape()[0])
    rows = problem.rng.permutation(problem.shape[0])[:max_rows]
    return rows, standardize_columns(problem.matrix[:, rows]).astype(np.float32)


def _select_nearest_to_centroids(points: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    from sklearn.cluster import MiniBatchKMeans  # slow to import, and rarely needed

    k_means = MiniBatchKMeans(n_clusters, init="random", n_init=1, random_state=rng.integers(2**30))
    # Duplicate points raise the warning.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        nearest_indices = pairwise_distances_argmin(k_means.fit(points).cluster_centers_, points)
    return fill_with_random_indices(nearest_indices, n_clusters, len(points), rng)
