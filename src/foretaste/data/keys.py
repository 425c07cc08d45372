"""Detection of repeated keys: entities, such as customers, that have several rows each.

A random split puts an entity in both training and validation, so its score is valid only for
known entities.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foretaste.columns.encoders import FIRST_CATEGORY_CODE
from foretaste.data.association import PairDifferences, compare_adjacent_rows, compare_row_pairs
from foretaste.data.dataset import Dataset, RepeatedKey
from foretaste.data.duplicates import hash_matrix_rows
from foretaste.data.identifiers import IDENTIFIER_NAME_PATTERN
from foretaste.data.leakage import MIN_ROWS
from foretaste.inference.schema import Schema
from foretaste.objectives import Target
from foretaste.utils.arrays import (
    Array,
    compute_squared_norms,
    get_strided_slice,
    take_rows,
    to_int32,
)

# Values do not distinguish 40 subjects from 40 statuses, so the column name breaks the tie.
_ENTITY_NAME_PATTERN = re.compile(
    r"(?i)^(id|key)$|(^|[\W_])(cust|customer|client|user|account|member|household|person|patient"
    r"|subject|participant|student|employee|speaker|device|machine|session|store|shop|site)"
    r"[\W_]?(id|key|no|number|code|name)?$"
)
_MIN_ENTITIES = 15
_MIN_CARDINALITY = (
    50  # without other evidence of an entity, a lower cardinality is a plain category
)
_MIN_GROUPING_CARDINALITY, _MAX_MEAN_GROUP_SIZE = 100, 50
_MAX_VALUE_FREQUENCY = 0.2  # a more frequent value is a default, not an entity
# Fractions of the target's variance: explained by a key, and left within an entity.
_MIN_EFFECT, _MIN_NUMERIC_EFFECT, _MAX_CONSTANT_VARIANCE = 0.1, 0.25, 0.03
_MIN_OVERLAP = 0.95  # of the rows, for two keys to define the same entities
_MIN_Z_SCORE, _MAX_CANDIDATES = 3.0, 3
_NEIGHBOR_QUERIES, _NEIGHBOR_ROWS = 400, 1_500
_MAX_COLUMNS, _MIN_SAMPLE_ROWS, _EVALUATION_ROWS = 64, 2_000, 10_000
_QUERY_ROWS, _LINKAGE_ELEMENTS = 32, 600_000
_MIN_MATCHES, _MIN_ATTRIBUTES, _MIN_AGREEMENT = 4, 3, 0.85
_MAX_MATCHES, _MATCH_SEARCH_ROWS = 20, 5_000
_MAX_RANDOM_MATCH_FRACTION = 0.1  # of a row's matches, expected if the columns were independent


class _Candidate(NamedTuple):
    columns: tuple[int, ...]
    is_entity: bool  # by its name, or because several attributes agree
    is_nominal: bool  # otherwise similar values may have similar targets, which generalizes


def detect_repeated_key(schema: Schema, dataset: Dataset) -> RepeatedKey | None:
    """Return the key that explains most of the target beyond what similar values explain.

    `dataset.groups` are duplicate rows, which count once.
    """
    if dataset.is_sparse or not dataset.X.shape[1]:
        return None
    rows = np.arange(len(dataset))
    if dataset.groups is not None:
        rows = np.flatnonzero(dataset.groups == rows)
    key = _find_strongest_key(schema, dataset, rows) if len(rows) >= MIN_ROWS else None
    if key is not None:
        return _prefer_nominal_column(key, schema, dataset) or key
    if dataset.groups is None or len(rows) > len(dataset) / 2:
        return None
    # In a lookup table, the duplicates are the rows of one product or code.
    duplicates = RepeatedKey((), (), dataset.groups, determines_target=True, is_entity=True)
    return _prefer_nominal_column(duplicates, schema, dataset)


def _prefer_nominal_column(
    key: RepeatedKey, schema: Schema, dataset: Dataset
) -> RepeatedKey | None:
    """Return `key` as one nominal column that defines the same entities, if there is one."""
    source_names, columns = schema.source_names, _select_columns(schema)
    entities = np.flatnonzero(np.bincount(key.groups) > 1)
    values = dataset.X[np.ix_(_sample_rows(entities, _MIN_SAMPLE_ROWS), columns)]
    # Codes, including those of a category, are integers with about one possible value per entity.
    density = len(entities) / (np.fmax.reduce(values) - np.fmin.reduce(values) + 1)
    is_code = (density > 0.5) & (density < 2) & ~(values % 1 > 0).any(axis=0)
    for column, has_codes in zip(columns.tolist(), is_code, strict=True):
        if has_codes or _is_key_name(source_names[column]):
            groups = _encode_entities(dataset, (column,))
            if np.mean(groups == key.groups) > _MIN_OVERLAP:
                return replace(key, names=(source_names[column],), columns=(column,), groups=groups)
    return None


def _find_strongest_key(schema: Schema, dataset: Dataset, rows: Array) -> RepeatedKey | None:
    source_names = schema.source_names
    # With 15 * sqrt(n) rows, a sample has about 100 pairs even if each entity has only two rows.
    sample_rows = _sample_rows(rows, max(_MIN_SAMPLE_ROWS, int(15 * len(rows) ** 0.5)))
    columns = _select_columns(schema)
    sample = dataset.X[np.ix_(sample_rows, columns)]
    deltas = np.diff(np.sort(sample.T), axis=1)
    is_repeated, distinct_counts = (
        (deltas == 0).any(axis=1),
        np.count_nonzero(deltas > 0, axis=1) + 1,
    )
    columns, sample = columns[is_repeated], sample[:, is_repeated]
    sample_target = dataset.target.take(sample_rows)
    candidates = [
        *_screen_columns(schema, columns, sample, distinct_counts[is_repeated], sample_target),
        *_link_records(dataset, rows, columns, sample, sample_rows),
    ]
    evaluations = [
        _evaluate_candidate(candidate, dataset, rows, source_names) for candidate in candidates
    ]
    keys = [pair for pair in evaluations if pair is not None]
    if not keys:
        return None
    return max(keys, key=lambda pair: (pair[0].determines_target, pair[1]))[0]


def _is_key_name(name: str) -> bool:
    return bool(_ENTITY_NAME_PATTERN.search(name) or IDENTIFIER_NAME_PATTERN.search(name))


def _sample_rows(rows: Array, row_count: int) -> Array:
    """Sample at random, because evenly spaced rows would miss an entity's adjacent rows."""
    if len(rows) <= row_count:
        return rows
    return rows[np.random.default_rng(0).choice(len(rows), row_count, replace=False)]


def _select_columns(schema: Schema) -> Array:
    """Return one matrix column per input column; of a wide table, those most likely to be keys."""
    source_names, cardinalities = schema.source_names, schema.cardinalities
    columns = np.sort(np.unique(source_names, return_index=True)[1]).tolist()
    if len(columns) > _MAX_COLUMNS:
        columns.sort(
            key=lambda index: (not _is_key_name(source_names[index]), -cardinalities[index])
        )
    return np.array(columns[:_MAX_COLUMNS])


def _compute_value_frequencies(sample: Array) -> Array:
    """Return each element's relative frequency in its column, or 0 if it is missing."""
    frequencies = np.empty(sample.shape)
    for index, values in enumerate(sample.T):
        codes = pd.factorize(values)[0]
        frequencies[:, index] = np.append(np.bincount(codes[codes >= 0]), 0)[codes] / len(sample)
    return frequencies


def _screen_columns(
    schema: Schema, columns: Array, sample: Array, distinct_counts: Array, target: Target
) -> Iterator[_Candidate]:
    """Yield the few columns whose equal values share a target more than adjacent values do."""
    source_names, column_types = schema.source_names, schema.column_types
    names = [source_names[column] for column in columns.tolist()]
    is_category = schema.cardinalities[columns] > 0
    is_entity = np.array([bool(_ENTITY_NAME_PATTERN.search(name)) for name in names], dtype=bool)
    is_nominal = is_category | np.array([_is_key_name(name) for name in names], dtype=bool)
    is_eligible = distinct_counts >= np.where(is_entity, _MIN_ENTITIES, _MIN_CARDINALITY)
    is_eligible &= is_category | np.array(
        [column_types[name] == "number" for name in names], dtype=bool
    )
    if not len(eligible_indices := np.flatnonzero(is_eligible)):
        return
    values, is_nominal = sample[:, eligible_indices], is_nominal[eligible_indices]
    is_missing_key = is_category[eligible_indices] & (values < FIRST_CATEGORY_CODE)
    is_missing_key |= _compute_value_frequencies(values) > _MAX_VALUE_FREQUENCY
    tied_pairs, untied_pairs = compare_adjacent_rows(
        np.where(is_missing_key, np.nan, values), _rank_target(target)
    )
    effects = _compute_effects(tied_pairs, untied_pairs, is_nominal)
    ranking = np.lexsort((-effects, ~is_nominal))
    for index in ranking[effects[ranking] > 0][:_MAX_CANDIDATES].tolist():
        column = eligible_indices[index]
        yield _Candidate((int(columns[column]),), bool(is_entity[column]), is_nominal[index])


def _compute_effects(
    same_key: PairDifferences, similar_key: PairDifferences, is_nominal: Array | bool
) -> Array:
    """Return the variance that a key explains beyond similar keys; 0 if small or insignificant."""
    effects = np.where(is_nominal, 1, np.minimum(similar_key.mean, 1)) - same_key.mean
    errors = np.sqrt(
        same_key.variance_of_mean + np.where(is_nominal, 0, similar_key.variance_of_mean)
    )
    min_effects = np.where(is_nominal, _MIN_EFFECT, _MIN_NUMERIC_EFFECT)
    return np.where(effects > np.maximum(min_effects, _MIN_Z_SCORE * errors), effects, 0)


def _link_records(
    dataset: Dataset, rows: Array, columns: Array, sample: Array, sample_rows: Array
) -> Iterator[_Candidate]:
    """Yield the attributes on which rows agree with their nearest rows, far beyond chance."""
    if len(columns) < _MIN_ATTRIBUTES:
        return
    query_indices = _sample_rows(np.arange(len(sample)), _QUERY_ROWS)
    queries = sample[query_indices]
    searched_rows = np.sort(_sample_rows(rows, _LINKAGE_ELEMENTS // len(columns)))
    searched_values = take_rows(dataset.X, searched_rows).T[columns]
    # The log-probability that an unrelated row has each of a query's values.
    counts = (queries[:, :, None] == np.ascontiguousarray(sample.T)).sum(axis=2, dtype=np.int32)
    log_probabilities = np.log(np.maximum(counts - 1, 1) / len(sample))
    match_weights = np.rint(-log_probabilities).astype(np.uint8).clip(1, 255 // len(columns))
    similarities = np.zeros((len(queries), len(searched_rows)), dtype=np.uint8)
    for index, values in enumerate(searched_values):
        similarities += (queries[:, [index]] == values).view(np.uint8) * match_weights[:, [index]]
    similarities[sample_rows[query_indices, None] == searched_rows] = 0
    is_agreeing = queries == searched_values[:, similarities.argmax(axis=1)].T
    # The more rows agree on the same columns, the less evidence each of them needs.
    counted_rows = get_strided_slice(len(searched_rows), _MATCH_SEARCH_ROWS)
    nearest_indices = np.argpartition(similarities[:, counted_rows], -_MAX_MATCHES)[
        :, -_MAX_MATCHES:
    ]
    is_equal = queries.T[:, :, None] == searched_values[:, counted_rows][:, nearest_indices]
    match_counts = (is_equal == is_agreeing.T[:, :, None]).all(axis=0).sum(axis=1).clip(1)
    log_limits = np.log(_MAX_RANDOM_MATCH_FRACTION * match_counts / len(rows))
    is_match = (log_probabilities * is_agreeing).sum(axis=1) < log_limits
    if np.count_nonzero(is_match) < _MIN_MATCHES:
        return
    is_attribute = (is_agreeing | np.isnan(queries))[is_match].mean(axis=0) >= _MIN_AGREEMENT
    is_attribute &= (log_probabilities < -0.1).any(axis=0) & is_agreeing[is_match].any(axis=0)
    is_linked = (log_probabilities * is_agreeing)[:, is_attribute].sum(axis=1) < log_limits
    if np.count_nonzero(is_attribute) >= _MIN_ATTRIBUTES and is_linked[is_match].mean() > 0.5:
        yield _Candidate(tuple(columns[is_attribute].tolist()), is_entity=True, is_nominal=False)


def _evaluate_candidate(
    candidate: _Candidate, dataset: Dataset, rows: Array, source_names: list[str]
) -> tuple[RepeatedKey, float] | None:
    """Return the key and the fraction of target variance that it explains; None if negligible."""
    codes = _encode_entities(dataset, candidate.columns)
    sizes = np.bincount(codes[rows], minlength=len(dataset))
    keyed_rows = rows[sizes[codes[rows]] > 1]
    entity_count, coverage = np.count_nonzero(sizes > 1), len(keyed_rows) / len(rows)
    if entity_count < (_MIN_ENTITIES if candidate.is_entity else _MIN_CARDINALITY):
        return None
    # Whole entities are sampled, so that their rows stay paired.
    stride = min(-(-len(keyed_rows) // _EVALUATION_ROWS), entity_count // _MIN_ENTITIES)
    sample_rows = keyed_rows[pd.factorize(codes[keyed_rows])[0] % stride == 0]
    sample, entities = dataset.take(sample_rows), codes[sample_rows]
    target = _rank_target(sample.target)
    tied_pairs, neighbors = compare_adjacent_rows(entities[:, None], target)
    if not candidate.is_nominal:
        pairs = _find_nearest_entities(sample, candidate.columns, entities)
        neighbors = compare_row_pairs(*pairs, target)
    effect = _compute_effects(tied_pairs, neighbors, candidate.is_nominal)[0] * coverage
    if effect < _MIN_EFFECT:
        return None
    has_small_groups = entity_count >= max(
        _MIN_GROUPING_CARDINALITY, len(keyed_rows) / _MAX_MEAN_GROUP_SIZE
    )
    is_constant = tied_pairs.mean[0] < _MAX_CONSTANT_VARIANCE
    key = RepeatedKey(
        tuple(source_names[column] for column in candidate.columns),
        candidate.columns,
        codes,
        determines_target=bool(is_constant and (candidate.is_entity or has_small_groups)),
        is_entity=candidate.is_entity,
    )
    return key, effect


def _find_nearest_entities(
    dataset: Dataset, columns: tuple[int, ...], entities: Array
) -> tuple[Array, Array]:
    """Return a sample of rows and, for each, the nearest row of another entity by `columns`."""
    rows = _sample_rows(np.arange(len(dataset)), _NEIGHBOR_ROWS)
    queries = _sample_rows(np.arange(len(rows)), _NEIGHBOR_QUERIES)
    rng, coordinates = np.random.default_rng(0), []
    for column in columns:
        values = dataset.X[rows, column]
        if cardinality := dataset.cardinalities[column]:
            # A random projection of the one-hot encoding.
            coordinates.append(rng.normal(scale=0.5, size=(cardinality, 4))[values.astype(int)])
        else:
            centered = np.nan_to_num(values - np.nan_to_num(pd.Series(values).mean()))
            coordinates.append(centered / max(centered.std(dtype=np.float64), 1e-30))
    points = np.column_stack(coordinates).astype(np.float64)
    distances = points[queries] @ (-2 * points.T)
    distances += compute_squared_norms(points)
    distances[entities[rows[queries], None] == entities[rows]] = np.inf
    return rows[queries], rows[distances.argmin(axis=1)]


def _encode_entities(dataset: Dataset, columns: tuple[int, ...]) -> Array:
    """Return, for each row, the index of one row of its entity.

    A row with a missing key forms an entity with only its duplicates.
    """
    values = dataset.X[:, columns]
    codes = pd.factorize(hash_matrix_rows(values, np.random.default_rng(0)))[0]
    is_missing = np.isnan(values) | (
        (dataset.cardinalities[[*columns]] > 0) & (values < FIRST_CATEGORY_CODE)
    )
    is_default = np.bincount(codes)[codes] > _MAX_VALUE_FREQUENCY * len(dataset)
    indices = np.arange(len(dataset))
    representatives = np.empty(codes.max() + 1, dtype=np.intp)
    representatives[codes] = indices
    fallback_groups = indices if dataset.groups is None else dataset.groups
    return to_int32(
        np.where(is_missing.all(axis=1) | is_default, fallback_groups, representatives[codes])
    )


def _rank_target(target: Target) -> Target:
    """Replace regression values by their ranks, so that outliers do not dominate."""
    if target.task.is_classification:
        return target
    return replace(target, values=pd.Series(target.values).rank().to_numpy())
