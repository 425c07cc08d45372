"""Builds the preprocessed data of each fold, and caches it across trials."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.data.subsampling import compute_stratified_order
from foretaste.execution.fold_planning import FoldKey, FoldPlanner, SampleKey
from foretaste.execution.trial import TrialSpec
from foretaste.inference.transforms import TextRidgeEncoder
from foretaste.learners.lightgbm_datasets import build_streamed_fold_data
from foretaste.objectives import Target
from foretaste.preprocessing.feature_selection import FeatureRanking, rank_features
from foretaste.preprocessing.pipeline import FoldData, build_fold_data
from foretaste.preprocessing.text import fit_text_encoder
from foretaste.utils.arrays import Array, Matrix
from foretaste.utils.budget import Deadline

_MAX_CACHED_ELEMENTS = 5_000_000


class _Memo[Key, Value]:
    """A thread-safe cache that computes each value once. Other threads wait for that value."""

    def __init__(self) -> None:
        self.values: dict[Key, Value] = {}
        self._locks: dict[Key, threading.Lock] = {}

    def get_or_compute(self, key: Key, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, threading.Lock()):
            if (value := self.values.get(key)) is None:
                value = self.values[key] = compute()
            return value


class FoldDataCache:
    """Caches `FoldData` by key, and feature rankings and text encoders by training sample.

    A value depends only on its key, so the order of trials does not change their results.
    """

    def __init__(self, fold_planner: FoldPlanner) -> None:
        self._fold_planner = fold_planner
        self._dataset, self._seed = fold_planner.dataset, fold_planner.seed
        self._row_orders = _Memo[int, Array]()
        self._rankings = _Memo[SampleKey, FeatureRanking]()
        self._text_encodings = _Memo[SampleKey, tuple[TextRidgeEncoder, Array]]()
        self._fold_data = _Memo[FoldKey, FoldData]()
        self._sizes: dict[FoldKey, float] = {}  # in elements, least recently used first
        self._lock = threading.Lock()
        # Computed eagerly, or the cost model would attribute its time to the first learner.
        self._get_row_order(0)

    def reserve_capacity(self, keys: list[FoldKey], n_elements: float) -> None:
        """Evict other entries until `keys`, of about `n_elements` each, fit in the cache."""
        with self._lock:
            sizes = {key: self._sizes.pop(key, n_elements) for key in keys}
            self._sizes |= sizes
            while len(self._sizes) > len(keys) and sum(self._sizes.values()) > _MAX_CACHED_ELEMENTS:
                del self._sizes[next(iter(self._sizes))]
            for key in self._fold_data.values.copy().keys() - self._sizes.keys():
                del self._fold_data.values[key]

    def get_fold_data(self, key: FoldKey, n_threads: int, deadline: Deadline) -> FoldData:
        deadline.raise_if_expired()
        build = partial(self._build_fold_data, key, n_threads)
        fold_data = self._fold_data.get_or_compute(key, build)
        with self._lock:
            if key in self._sizes:
                self._sizes[key] = fold_data.X.size
        return fold_data

    def append_streamed_rows(
        self, fold_data: FoldData, trial: TrialSpec, deadline: Deadline
    ) -> FoldData:
        """Extend `fold_data` to `trial.n_rows` rows from the out-of-core source, if any."""
        if (source := self._fold_planner.out_of_core_source) is None:
            return fold_data

        def iterate_batches() -> Iterator[tuple[Matrix, Target]]:
            for batch in source.iterate_batches(trial.n_rows - len(fold_data.target), self._seed):
                deadline.raise_if_expired()
                yield fold_data.preprocessor.transform(batch.X, batch.tfidf_matrices), batch.target

        batches = iterate_batches()
        return build_streamed_fold_data(fold_data, batches, trial.n_rows)

    def _get_row_order(self, fold: int) -> Array:
        """Return the fold's training rows, ordered so that each prefix is a stratified sample."""

        def compute_order() -> Array:
            rows, rng = self._fold_planner.folds[fold].train, np.random.default_rng(self._seed)
            return rows[compute_stratified_order(self._dataset.target.take(rows), rng)]

        return self._row_orders.get_or_compute(fold, compute_order)

    def _get_ranking(self, key: FoldKey, train: Dataset, n_threads: int) -> FeatureRanking:
        _, n_rows = sample_key = self._fold_planner.get_ranking_sample(key)
        return self._rankings.get_or_compute(
            sample_key, lambda: rank_features(train.take(slice(n_rows)), self._seed, n_threads)
        )

    def _build_fold_data(self, key: FoldKey, n_threads: int) -> FoldData:
        seed, text_encoder = self._seed + key.fold + 1, None
        train = self._dataset.take(self._get_row_order(key.fold)[: key.n_rows])
        validation_rows = self._fold_planner.get_fold_validation_rows(key.fold, key.n_validation)
        validation = self._dataset.take(validation_rows)
        if train.tfidf_matrices:
            text_encoder, train_encodings = self._text_encodings.get_or_compute(
                key.sample_key, partial(fit_text_encoder, train, seed)
            )
            train = train.append_numeric_columns(train_encodings)
            validation_encodings = text_encoder.transform(validation.tfidf_matrices)
            validation = validation.append_numeric_columns(validation_encodings)

        def get_ranking() -> FeatureRanking:
            return self._get_ranking(key, train, n_threads)

        fold_data = build_fold_data(key.preprocessing, train, validation, get_ranking, seed)
        preprocessor = replace(fold_data.preprocessor, text_encoder=text_encoder)
        return replace(fold_data, preprocessor=preprocessor)
