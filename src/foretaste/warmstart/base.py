"""The interface between the search and a warm start."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from foretaste.data.dataset import Dataset
from foretaste.learners.base import Learner
from foretaste.learners.search_space import Candidate


@dataclass(frozen=True)
class WarmStartQuery:
    dataset: Dataset
    n_rows: int  # training rows per fold
    learners: Mapping[str, Learner]  # their cost estimates depend on the device
    metric: str
    budget_seconds: float  # core-seconds available for one fold of all trials together


@dataclass(frozen=True)
class CandidatePrior:
    """The expected behavior of a candidate before any trial has run."""

    priority: float
    relative_training_length: float = 1.0  # see Checkpoint.relative_training_length
    runtime_ratio: float = 1.0  # measured time / Learner.estimate_seconds
    # Change in log loss per unit of log(n_rows), in standard deviations across candidates.
    learning_curve_slope: float = 0.0


@dataclass(frozen=True)
class WarmStartResult:
    """Both mappings are in descending order of priority."""

    candidates: Mapping[Candidate, CandidatePrior] = field(default_factory=dict)
    # The ensemble members of an earlier fit on the same dataset, if any.
    previous_best: Mapping[Candidate, CandidatePrior] = field(default_factory=dict)
    previous_relative_loss: float = 1.0  # that ensemble's loss / the baseline loss
    previous_search_seconds: float = 0.0  # core-seconds of the search that selected it


class WarmStart(Protocol):
    def suggest_candidates(self, query: WarmStartQuery) -> WarmStartResult:
        """Return at least one candidate for each of `query.learners`, and none for others."""


def get_prior_priority(rank: float) -> float:
    """Return the priority of the candidate at the zero-based `rank` in a portfolio."""
    return 1 / (1 + rank / 3)


def compute_regret_scale(best_loss: float, baseline_loss: float) -> float:
    """Return the divisor that normalizes a difference from `best_loss`.

    It is at most the improvement on `baseline_loss`, so small differences count on noisy data.
    """
    return max(min(best_loss, baseline_loss - best_loss), 0.01 * baseline_loss) + 1e-12
