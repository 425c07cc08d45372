"""Gen-DST, the genetic algorithm of Lazebnik, Somech and Weinberg (2022)."""

from dataclasses import dataclass

import numpy as np

from foretaste.subsets.parameters import check_integer, check_range
from foretaste.subsets.problem import (
    BestSubsetTracker,
    SubsetIndices,
    SubsetProblem,
    fill_with_random_indices,
    sample_complement,
)
from foretaste.utils.arrays import Array

_MIN_IMPROVEMENT = 1e-9
# By axis. The paper's minimum is 2, and for columns it counts the target.
_MIN_CROSSOVER_POINTS = (2, 1)


@dataclass(frozen=True)
class GenDST:
    """A genetic search for the subset with the lowest loss.

    Parameters
    ----------
    population : int, default=200
        The number of subsets in each generation.
    generations : int, default=30
        The maximum number of generations.
    mutation : float, default=0.05
        The probability that a subset is mutated in a generation.
    elite : float, default=0.1
        The fraction of the population with the lowest losses, which is always selected.
    patience : int or None, default=5
        Stop after this many generations without improvement. None disables early stopping.
    """

    population: int = 200
    generations: int = 30
    mutation: float = 0.05
    elite: float = 0.1
    patience: int | None = 5

    def __post_init__(self) -> None:
        check_integer("population", self.population, minimum=2)
        check_integer("generations", self.generations, minimum=0)
        check_integer("patience", self.patience, allow_none=True)
        check_range("mutation", self.mutation, 0, 1)
        check_range("elite", self.elite, 0, 1)

    def select_indices(self, problem: SubsetProblem) -> SubsetIndices:
        population = problem.sample_subsets(self.population)
        tracker, n_iter_no_change = BestSubsetTracker(), 0
        tracker.update(*population, problem.compute_losses(*population))
        for _ in range(self.generations):
            mutate_population(population, self.mutation, problem)
            apply_crossover(population, problem)
            losses = problem.compute_losses(*population)
            has_improved = losses.min() < tracker.loss - _MIN_IMPROVEMENT
            n_iter_no_change = 0 if has_improved else n_iter_no_change + 1
            tracker.update(*population, losses)
            if n_iter_no_change == self.patience:
                break
            survivors = select_survivors(losses, self.elite, problem.rng)
            population = population[0][survivors], population[1][survivors]
        return tracker.indices


def mutate_population(
    population: SubsetIndices, probability: float, problem: SubsetProblem
) -> None:
    """With `probability`, replace one row or one feature of each subset, in place."""
    rng = problem.rng
    mutants = np.flatnonzero(rng.random(len(population[0])) < probability)
    for mutant, axis in zip(mutants, _sample_axes(len(mutants), problem), strict=True):
        indices, axis_length = population[axis][mutant], problem.shape[axis]
        if len(indices) < axis_length:
            [replacement] = sample_complement(np.sort(indices), 1, axis_length, rng)
            indices[rng.integers(len(indices))] = replacement


def apply_crossover(population: SubsetIndices, problem: SubsetProblem) -> None:
    """Exchange some rows or some features between random pairs of subsets, in place."""
    rng, n_pairs = problem.rng, len(population[0]) // 2
    pairs = rng.permutation(len(population[0]))[: 2 * n_pairs].reshape(-1, 2)
    for pair, axis in zip(pairs, _sample_axes(n_pairs, problem), strict=True):
        indices, axis_length = population[axis], problem.shape[axis]
        if (size := indices.shape[1]) > _MIN_CROSSOVER_POINTS[axis]:
            crossover_point = rng.integers(_MIN_CROSSOVER_POINTS[axis], size)
            children = rng.permuted(indices[pair], axis=1)
            children[:, crossover_point:] = children[::-1, crossover_point:]
            indices[pair] = [
                fill_with_random_indices(child, size, axis_length, rng) for child in children
            ]


def select_survivors(losses: Array, elite_fraction: float, rng: np.random.Generator) -> Array:
    """Return the next generation's indices: the elite, then a fitness-proportionate sample."""
    n_elite, fitness = round(elite_fraction * len(losses)), losses.max() - losses
    probabilities = fitness / fitness.sum() if fitness.any() else None
    sampled_indices = rng.choice(len(losses), len(losses) - n_elite, p=probabilities)
    return np.concatenate([np.argsort(losses, kind="stable")[:n_elite], sampled_indices])


def _sample_axes(size: int, problem: SubsetProblem) -> list[int]:
    """Sample 0 (rows) or 1 (columns), in proportion to the dataset's length on that axis."""
    n_rows, n_features = problem.shape
    return (problem.rng.random(size) >= n_rows / (n_rows + n_features + 1)).astype(int).tolist()
