"""Selects feature crosses and arithmetic features by the residuals of the ranking model."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from foretaste.columns.encoders import MAX_MAGNITUDE
from foretaste.data.dataset import Dataset
from foretaste.inference.transforms import (
    ARITHMETIC_OPERATORS,
    ArithmeticExpander,
    ArithmeticFeature,
    CrossIndexer,
    DiscreteFeature,
    FeatureCross,
)
from foretaste.preprocessing.feature_selection import FeatureRanking
from foretaste.utils.arrays import Array, to_dense

_MAX_SELECTED_FEATURES, _MAX_RANKED_FEATURES = 8, 20
_SMOOTHING = 10  # the weight of the zero prior in a group's mean residual, in rows

_MAX_DISCRETE_FEATURES, _MIN_ROWS_PER_VALUE = 12, 8
_MAX_CROSS_CARDINALITY = 100_000
_MAX_EXTENDED_CROSSES = 4  # the best pairs are also tried with a third feature
_MIN_CROSS_Z_SCORE = 3.0

_MAX_OPERANDS, _MIN_DISTINCT_VALUES = 8, 5
_MAX_ARITHMETIC_ROWS, _SAMPLE_ROWS, _N_BINS = 8_000, 500, 32
_MIN_ARITHMETIC_Z_SCORE = 1.0  # a false positive costs only one column


def find_feature_crosses(train: Dataset, ranking: FeatureRanking) -> list[FeatureCross]:
    """Return crosses of up to 3 features whose categories differ significantly in mean residual."""
    sample = train.take(slice(len(ranking.residuals)))
    features = _find_discrete_features(sample, ranking.feature_importances)
    indexer = CrossIndexer(sample.X)
    selector = _ResidualSelector(ranking.residuals, indexer.compute_indices, _MIN_CROSS_Z_SCORE)
    single_feature_crosses = [
        FeatureCross((feature,)) for feature in features if feature.values is not None
    ]
    pairs = map(FeatureCross, combinations(features, 2))
    ranked_crosses = selector.rank_candidates(
        _filter_by_cardinality([*single_feature_crosses, *pairs])
    )
    triples = {
        frozenset((*cross.features, feature)): FeatureCross((*cross.features, feature))
        for cross in ranked_crosses[:_MAX_EXTENDED_CROSSES]
        for feature in features
        if len(cross.features) == 2 and feature not in cross.features
    }
    return selector.select_candidates(_filter_by_cardinality([*ranked_crosses, *triples.values()]))


def find_arithmetic_features(
    train: Dataset, ranking: FeatureRanking
) -> tuple[ArithmeticFeature, ...]:
    """Return operations on important numeric features whose quantile bins differ in residual."""
    if train.is_sparse:
        return ()
    X = train.X[: min(len(ranking.residuals), _MAX_ARITHMETIC_ROWS)]
    operands = [
        column
        for column in np.argsort(-ranking.feature_importances)[: 2 * _MAX_OPERANDS].tolist()
        if not train.cardinalities[column]
        and len(np.unique(X[:_SAMPLE_ROWS, column])) >= _MIN_DISTINCT_VALUES
    ]
    candidates = [
        ArithmeticFeature(left, operator, right)
        for left, right in combinations(operands[:_MAX_OPERANDS], 2)
        for operator in ARITHMETIC_OPERATORS
    ]
    if not candidates:
        return ()
    columns = ArithmeticExpander(candidates, MAX_MAGNITUDE).compute_features(X).T
    bins = dict(zip(candidates, map(_assign_quantile_bins, columns), strict=True))
    residuals = ranking.residuals[: len(X)]
    selector = _ResidualSelector(residuals, bins.__getitem__, _MIN_ARITHMETIC_Z_SCORE)
    return tuple(selector.select_candidates(candidates))


class _ResidualSelector[Feature]:
    """Forward selection among candidate features, each of which partitions the rows into groups.

    `residuals` has shape (n_rows, n_responses). `get_group_ids` returns a candidate's group ID
    for each row.
    """

    def __init__(
        self, residuals: Array, get_group_ids: Callable[[Feature], Array], min_z_score: float
    ) -> None:
        self._get_group_ids, self._min_z_score = get_group_ids, min_z_score
        self._residuals = np.array(residuals.T, np.float64, order="C")
        self._residuals /= np.maximum(self._residuals.std(axis=1, keepdims=True), 1e-12)

    def rank_candidates(self, candidates: Sequence[Feature]) -> list[Feature]:
        """Return at most `_MAX_RANKED_FEATURES` significant candidates, by descending gain."""
        squared_residuals = np.square(self._residuals).sum(axis=0)
        gains = np.array([self._compute_gain(feature, squared_residuals) for feature in candidates])
        best_indices = np.argsort(-gains)[:_MAX_RANKED_FEATURES].tolist()
        return [candidates[index] for index in best_indices if gains[index] > 0]

    def select_candidates(self, candidates: Sequence[Feature]) -> list[Feature]:
        """Select greedily, subtracting each selected feature's group means from the residuals."""
        selected: list[Feature] = []
        while len(selected) < _MAX_SELECTED_FEATURES and (
            candidates := self.rank_candidates(candidates)
        ):
            selected.append(candidates.pop(0))
            group_ids = self._get_group_ids(selected[-1])
            for residuals in self._residuals:
                means = np.bincount(group_ids, residuals) / (np.bincount(group_ids) + _SMOOTHING)
                residuals -= means[group_ids]
        return selected

    def _compute_gain(self, feature: Feature, squared_residuals: Array) -> float:
        """Return the weighted sum of residual products over the pairs of rows in each group.

        Its expectation is 0 for independent residuals. Return 0 unless it exceeds `min_z_score`
        standard errors.
        """
        # Convert once: np.bincount would convert on each call.
        group_ids = self._get_group_ids(feature).astype(np.intp, copy=False)
        counts = np.bincount(group_ids)
        groups = np.flatnonzero(counts > 1)
        weights = 1 / (counts[groups] + _SMOOTHING)
        squared_sums = sum(
            np.bincount(group_ids, residuals)[groups] ** 2 for residuals in self._residuals
        )
        gain = (squared_sums - np.bincount(group_ids, squared_residuals)[groups]) @ weights
        pair_counts = counts[groups] * (counts[groups] - 1.0)
        variance = 2 * len(self._residuals) * pair_counts @ weights**2
        return float(gain) if gain > self._min_z_score * np.sqrt(variance) else 0.0


def _find_discrete_features(sample: Dataset, importances: Array) -> list[DiscreteFeature]:
    """Return the most important columns that are categorical or have few distinct values."""
    features = []
    for column in np.argsort(-importances)[: 2 * _MAX_DISCRETE_FEATURES].tolist():
        if sample.cardinalities[column]:
            features.append(DiscreteFeature(column, int(sample.cardinalities[column])))
            continue
        values = np.unique(to_dense(sample.X[:, [column]]))
        values = values[~np.isnan(values)]
        if 2 <= len(values) <= len(sample) // _MIN_ROWS_PER_VALUE:
            features.append(DiscreteFeature(column, len(values) + 1, values))
    return features[:_MAX_DISCRETE_FEATURES]


def _filter_by_cardinality(crosses: list[FeatureCross]) -> list[FeatureCross]:
    return [cross for cross in crosses if cross.cardinality <= _MAX_CROSS_CARDINALITY]


def _assign_quantile_bins(values: Array) -> Array:
    sorted_sample = np.sort(values[:_SAMPLE_ROWS])
    edges = sorted_sample[len(sorted_sample) * np.arange(1, _N_BINS) // _N_BINS]
    # With so few edges, comparing with all is several times faster than np.searchsorted.
    return (values <= edges[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
