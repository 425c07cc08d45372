"""Fits a `PreprocessingConfig` on the training rows of a fold, and transforms the fold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from foretaste.columns.encoders import MAX_MAGNITUDE
from foretaste.data.dataset import Dataset
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.transforms import (
    ArithmeticExpander,
    ArithmeticFeature,
    DiscreteFeature,
    FeatureCross,
    FeatureSelector,
)
from foretaste.objectives import Target
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.feature_selection import FeatureRanking
from foretaste.preprocessing.interactions import find_arithmetic_features, find_feature_crosses
from foretaste.preprocessing.lazy_rows import LazyRows, get_max_materialized_elements
from foretaste.preprocessing.scaling import MAX_ONE_HOT_CARDINALITY, fit_scaler
from foretaste.preprocessing.target_encoding import fit_target_encoder
from foretaste.utils.arrays import Array, Matrix

MAX_DENSE_COLUMNS = 100  # a selection from a sparse matrix is made dense up to this width
MAX_NATIVE_CARDINALITY = 6  # trees split such a feature well without a target encoding


@dataclass(frozen=True, eq=False)
class FoldData:
    """The preprocessed training and validation rows of one fold.

    A scaled `X` may be `LazyRows`. In out-of-core training, `X` has only the sampled rows, and
    `dataset_pools` has the binned dataset of all rows.
    """

    preprocessor: FittedPreprocessor
    X: Matrix
    target: Target
    X_validation: Matrix
    validation_target: Target
    cardinalities: Array  # per column of X; 0 for a numeric column
    # By learner name, the native datasets, such as a `lightgbm.Dataset`, that no trial is using.
    dataset_pools: dict[str, list[Any]] = field(default_factory=dict)

    @contextmanager
    def lease_datasets[Value](self, name: str, build: Callable[[], Value]) -> Iterator[Value]:
        """Yield pooled or newly built datasets for exclusive use, then return them to the pool."""
        pool = self.dataset_pools.setdefault(name, [])
        try:
            datasets = pool.pop()  # atomic, unlike a test for emptiness
        except IndexError:
            datasets = build()
        try:
            yield datasets
        finally:
            pool[:] = [datasets]


def needs_feature_ranking(config: PreprocessingConfig) -> bool:
    return config.max_features is not None or config.scale_by_importance or config.add_interactions


def get_max_unencoded_cardinality(config: PreprocessingConfig) -> float:
    """Return the cardinality above which a categorical feature is target-encoded."""
    if config.encoding == "codes":
        return np.inf
    return MAX_ONE_HOT_CARDINALITY if config.is_scaled else MAX_NATIVE_CARDINALITY


def build_fold_data(
    config: PreprocessingConfig,
    train: Dataset,
    validation: Dataset,
    get_ranking: Callable[[], FeatureRanking],
    seed: int,
) -> FoldData:
    """Fit the steps of `config` on `train`, and transform `train` and `validation`.

    `get_ranking` returns the ranking of the features of `train`. It is called only if
    `needs_feature_ranking(config)`.
    """
    ranking = get_ranking() if needs_feature_ranking(config) else None
    importances = ranking.feature_importances if ranking else np.ones(len(train.cardinalities))
    fitter = _StepFitter(config, train, importances)
    crosses: Sequence[FeatureCross] = ()
    if config.max_features is not None:
        fitter.select_features()
    if ranking and config.add_interactions:
        crosses, arithmetic_features = fitter.find_interactions(ranking)
        fitter.add_arithmetic_features(arithmetic_features)
    fitter.add_target_encodings(crosses, seed)
    if config.is_scaled:
        fitter.scale_features(get_max_materialized_elements(train.X.size))
    X_validation = fitter.preprocessor.transform(validation.X)
    for X in filter(sparse.issparse, (fitter.train.X, X_validation)):
        X.sum_duplicates()  # otherwise SciPy sorts `X` in place while concurrent trials read it
    return FoldData(
        preprocessor=fitter.preprocessor,
        X=fitter.train.X,
        target=train.target,
        X_validation=X_validation,
        validation_target=validation.target,
        cardinalities=fitter.train.cardinalities,
    )


@dataclass
class _StepFitter:
    """Adds steps to `preprocessor`, in the order of `FittedPreprocessor.steps`.

    `train` is the output of the steps fitted so far. Until scaling, `importances` has one entry
    per column of it, and a derived column inherits the importance of its first input.
    """

    config: PreprocessingConfig
    train: Dataset
    importances: Array
    preprocessor: FittedPreprocessor = field(default_factory=FittedPreprocessor)

    def select_features(self) -> None:
        columns = np.sort(np.argsort(-self.importances, kind="stable")[: self.config.max_features])
        self.preprocessor = replace(
            self.preprocessor, selected_columns=columns, max_dense_columns=MAX_DENSE_COLUMNS
        )
        X = FeatureSelector(columns, MAX_DENSE_COLUMNS).transform(self.train.X)
        self.train = replace(self.train, X=X, cardinalities=self.train.cardinalities[columns])
        self.importances = self.importances[columns]

    def find_interactions(
        self, ranking: FeatureRanking
    ) -> tuple[list[FeatureCross], tuple[ArithmeticFeature, ...]]:
        """Return the interactions among the selected features, cached in `ranking`."""
        cache, max_features = ranking.interactions_by_max_features, self.config.max_features
        if max_features not in cache:
            selected_ranking = FeatureRanking(self.importances, ranking.residuals)
            cache[max_features] = (
                find_feature_crosses(self.train, selected_ranking),
                find_arithmetic_features(self.train, selected_ranking),
            )
        return cache[max_features]

    def add_arithmetic_features(self, features: tuple[ArithmeticFeature, ...]) -> None:
        if not features:
            return
        self.preprocessor = replace(
            self.preprocessor, arithmetic_features=features, max_arithmetic_magnitude=MAX_MAGNITUDE
        )
        columns = ArithmeticExpander(features, MAX_MAGNITUDE).compute_features(self.train.X)
        self.train = self.train.append_numeric_columns(columns)
        self._inherit_importances([feature.left for feature in features])

    def add_target_encodings(self, interactions: Sequence[FeatureCross], seed: int) -> None:
        """Target-encode the high-cardinality features and `interactions`, if there are any."""
        cardinalities = self.train.cardinalities
        is_encoded = cardinalities > get_max_unencoded_cardinality(self.config)
        crosses = [
            FeatureCross((DiscreteFeature(column, int(cardinalities[column])),))
            for column in np.flatnonzero(is_encoded).tolist()
        ]
        crosses += interactions
        if not crosses:
            return
        encoder, X = fit_target_encoder(self.train, crosses, seed)
        self.preprocessor = replace(self.preprocessor, target_encoder=encoder)
        if not self.config.is_scaled:
            # Codes are sorted by frequency, so trees can split them as numeric frequency ranks.
            cardinalities = np.where(is_encoded, 0, cardinalities)
        cardinalities = np.pad(cardinalities, (0, X.shape[1] - len(cardinalities)))
        self.train = replace(self.train, X=X, cardinalities=cardinalities)
        self._inherit_importances([columns[0] for columns in encoder.encoded_columns])

    def scale_features(self, max_materialized_elements: float) -> None:
        X, cardinalities = self.train.X, self.train.cardinalities
        scaler, weights = fit_scaler(X, cardinalities, self.config.encoding), None
        if self.config.scale_by_importance:
            relative_importances = (self.importances + 1e-12) / (self.importances.max() + 1e-12)
            weights = np.sqrt(relative_importances).astype(np.float32)[scaler.input_indices]
        self.preprocessor = replace(self.preprocessor, scaler=scaler, feature_weights=weights)
        transform = FittedPreprocessor(scaler=scaler, feature_weights=weights).transform
        n_columns = len(scaler.input_indices)
        if sparse.issparse(X):
            X = transform(X)
        elif len(X) * n_columns > max_materialized_elements:
            X = LazyRows(X, transform, n_columns)
        else:
            X = np.ascontiguousarray(transform(X))
        cardinalities = np.zeros(n_columns, dtype=cardinalities.dtype)
        self.train = replace(self.train, X=X, cardinalities=cardinalities)

    def _inherit_importances(self, input_indices: list[int]) -> None:
        self.importances = np.concatenate([self.importances, self.importances[input_indices]])
