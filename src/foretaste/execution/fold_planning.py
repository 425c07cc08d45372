"""Determines the fold data that a trial needs, and estimates the cost of building it."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from foretaste.data.dataset import Dataset, DataShape, get_data_shape
from foretaste.data.splitting import Fold, Split
from foretaste.execution.trial import TrialSpec
from foretaste.objectives import Target
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.cost_estimates import estimate_fold_data, simplify_config
from foretaste.preprocessing.feature_selection import compute_ranking_cost_terms, count_ranking_rows
from foretaste.preprocessing.pipeline import needs_feature_ranking
from foretaste.preprocessing.text import compute_text_cost_terms
from foretaste.utils.arrays import Array
from foretaste.utils.costs import convert_to_seconds

type SampleKey = tuple[int, int]  # a fold index and a number of its training rows

_REFIT_FOLD = -1  # trains on all rows, and has no validation rows


class OutOfCoreSource(Protocol):
    """The rows of a table on disk that are not in the in-memory sample."""

    @property
    def n_rows(self) -> int: ...

    def get_max_rows(self, n_columns: float, /) -> int:
        """Return the number of binned rows of `n_columns` values that fit in memory."""

    def estimate_read_seconds(self, n_rows: int) -> float:
        """Estimate the time to read and encode `n_rows` rows."""

    def iterate_batches(self, n_rows: int, seed: int) -> Iterator[Dataset]: ...


class FoldKey(NamedTuple):
    """The cache key of a `FoldData`."""

    preprocessing: PreprocessingConfig
    fold: int
    n_rows: int
    n_validation: int

    @property
    def sample_key(self) -> SampleKey:
        return self.fold, self.n_rows


class FoldPlanner:
    """Maps trials to the rows and cache keys of their folds, without preprocessing any data."""

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        seed: int,
        out_of_core_source: OutOfCoreSource | None = None,
    ) -> None:
        self.dataset, self.split, self.seed = dataset, split, seed
        self.out_of_core_source = out_of_core_source
        self.folds = dict(enumerate(split.folds))
        if split.refit_rows is not None:
            self.folds[_REFIT_FOLD] = Fold(split.refit_rows, np.empty(0, dtype=np.intp))

    @cached_property
    def baseline_prediction(self) -> Array:
        """The constant model's raw prediction, fitted on the union of the folds' training rows."""
        is_train = np.zeros(len(self.dataset), dtype=bool)
        for fold in self.split.folds:
            is_train[fold.train] = True
        return self.dataset.target.take(is_train).baseline_prediction

    def get_validation_target(self, n_folds: int, n_validation: int) -> Target:
        return self.dataset.target.take(self.get_validation_rows(n_folds, n_validation))

    def get_validation_rows(self, n_folds: int, n_validation: int) -> Array:
        """Concatenate at most `n_validation` row indices from each of the first `n_folds` folds."""
        return np.concatenate(
            [self.get_fold_validation_rows(fold, n_validation) for fold in range(n_folds)]
        )

    def get_fold_validation_rows(self, fold: int, max_rows: int) -> Array:
        rows = self.folds[fold].validation
        if max_rows >= len(rows):
            return rows
        return rows[np.linspace(0, len(rows) - 1, max_rows).astype(np.intp)]

    def estimate_preparation(self, trial: TrialSpec) -> tuple[DataShape, float]:
        """Return the largest fold's preprocessed shape, and the seconds to build all folds.

        The seconds exclude the work of `estimate_shared_work`.
        """
        keys, is_streamed = self.get_fold_keys(trial), trial.stage == "stream"
        n_rows = trial.n_rows if is_streamed else max(key.n_rows for key in keys)
        input_shape = get_data_shape(self.dataset, n_rows, keys[0].n_validation)
        shape, fold_seconds = estimate_fold_data(keys[0].preprocessing, self.dataset, input_shape)
        if self.out_of_core_source and is_streamed:
            return shape, fold_seconds + self.out_of_core_source.estimate_read_seconds(n_rows)
        return shape, len(keys) * fold_seconds

    def estimate_shared_work(self, trial: TrialSpec) -> dict[Hashable, float]:
        """Return the seconds of each feature ranking and text encoder, which later trials reuse."""
        keys, work = self.get_fold_keys(trial), dict[Hashable, float]()
        n_rows = max(key.n_rows for key in keys)
        if needs_feature_ranking(keys[0].preprocessing):
            terms = compute_ranking_cost_terms(get_data_shape(self.dataset, n_rows))
            seconds = convert_to_seconds("ranking", terms)
            work |= {("ranking", self.get_ranking_sample(key)): seconds for key in keys}
        if self.dataset.tfidf_matrices:
            seconds = convert_to_seconds("text", compute_text_cost_terms(self.dataset, n_rows))
            work |= {("text", key.sample_key): seconds for key in keys}
        return work

    def get_ranking_sample(self, key: FoldKey) -> SampleKey:
        if self.dataset.tfidf_matrices:  # the encoded text features differ between samples
            return key.sample_key
        return key.fold, count_ranking_rows(get_data_shape(self.dataset, key.n_rows))

    def get_fold_keys(self, trial: TrialSpec) -> list[FoldKey]:
        preprocessing = simplify_config(trial.candidate.preprocessing, self.dataset)
        return [
            FoldKey(
                preprocessing,
                fold,
                min(trial.n_rows, len(self.folds[fold].train)),
                min(trial.n_validation, len(self.folds[fold].validation)),
            )
            for fold in ([_REFIT_FOLD] if trial.stage == "refit" else range(trial.n_folds))
        ]
