"""The learner protocol, with the inputs and outputs of training."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.base import Predictor
from foretaste.learners.search_space import Params, SearchSpace
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.pipeline import FoldData
from foretaste.utils.arrays import RawPredictions
from foretaste.utils.costs import CostTerms, convert_to_seconds


@dataclass(frozen=True)
class Fidelity:
    """One trade-off between training time and accuracy, such as a number of trees."""

    params: Params  # merged over the candidate's hyperparameters
    expected_utility: float  # approximate fraction of the candidate's best attainable utility


@dataclass(frozen=True)
class FitContext:
    """The inputs for training one candidate on one fold."""

    fold_data: FoldData
    params: Params
    seed: int
    n_threads: int = 1  # reserved for this fold, and set as the OpenMP limit
    # `n_threads` plus any cores that are idle now. Results must not depend on it.
    count_available_threads: Callable[[], int] = lambda: 1
    map_parallel: Callable[..., Iterator[Any]] = map  # a `map` on the available threads
    check_deadline: Callable[[], None] = lambda: None  # raises TrialTimeoutError; call it often
    is_deterministic: bool = True  # False allows faster algorithms that depend on `n_threads`
    timeout_seconds: float = math.inf  # for a learner that cannot pause between checkpoints
    n_steps: int | None = None  # the checkpoint that a refit must reach; it may skip the others


@dataclass(frozen=True)
class Checkpoint:
    """A state at which training can stop. It remains valid while training continues."""

    raw_predictions: RawPredictions  # for `fold_data.X_validation`
    progress: float  # completed work, as a fraction of `Learner.estimate_seconds`
    build_predictor: Callable[[], Predictor]
    serialization_seconds: float = 0.0  # estimated duration of `build_predictor`
    # Training length so far / expected length at early stopping. Used to size later trials.
    relative_training_length: float = 1.0


class Learner(Protocol):
    """A model family: its search space, cost estimate and training algorithm."""

    name: str
    search_space: SearchSpace
    preprocessing_configs: Sequence[PreprocessingConfig]  # the options to search
    n_iter_no_change: float  # checkpoints without improvement before early stopping
    is_calibrated: bool  # whether raw predictions are usable as logits without calibration
    reads_in_batches: bool  # whether `fold_data.X` may be transformed lazily, batch by batch
    parallel_fraction: float  # of one fold's training time, as in Amdahl's law
    is_gil_bound: bool  # whether two of its trials on threads take as long as one after the other

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        """Return the fidelity levels in ascending order of cost.

        `relative_training_length` is the expected value of that `Checkpoint` field when
        training stops.
        """

    def estimate_seconds(self, params: Params, shape: DataShape) -> float:
        """Estimate the training time for one fold, on one core."""

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        """Yield checkpoints until training ends. The caller applies early stopping."""


class FittedCostMixin(ABC):
    """Implements `Learner.estimate_seconds` with the fitted coefficients of `utils.costs`."""

    name: str

    @abstractmethod
    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        """Count the operations of training on one fold."""

    def estimate_seconds(self, params: Params, shape: DataShape) -> float:
        return convert_to_seconds(self.name, self.compute_cost_terms(params, shape))
