"""Single-pass reservoir sampling of tables that may not fit in memory."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from foretaste.exceptions import DataError
from foretaste.io.concatenation import concatenate_batches
from foretaste.io.files import list_sources, read_sources
from foretaste.io.read_options import ReadOptions, SkippedRows
from foretaste.io.sources import Source
from foretaste.utils.arrays import Array
from foretaste.utils.limits import CLASS_LIMIT

_MIN_CLASS_ROWS = 30  # a sample is extended to this many rows of each class


@dataclass(frozen=True)
class UnsampledRows:
    """A re-readable source of the rows that are not in a `TableSample`."""

    row_counts: Mapping[Source, int]
    options: ReadOptions
    column_names: Sequence[str]
    sampled_indices: Array  # ascending
    pass_seconds: float  # duration of one pass over all rows

    @property
    def n_rows(self) -> int:
        return sum(self.row_counts.values()) - len(self.sampled_indices)

    def split_by_file(self, n_rows: int) -> list[tuple[UnsampledRows, int]]:
        """Split by file, and allocate `n_rows` to the files in proportion to their sizes."""
        parts, start, seen_count, total_count = [], 0, 0, self.n_rows
        for source, row_count in self.row_counts.items():
            part = replace(
                self,
                row_counts={replace(source, path=source.path.absolute()): row_count},
                sampled_indices=self._get_sampled_offsets(start, row_count),
            )
            allocated_count = seen_count * n_rows // total_count
            seen_count, start = seen_count + part.n_rows, start + row_count
            parts.append((part, seen_count * n_rows // total_count - allocated_count))
        return [(part, count) for part, count in parts if count]

    def iterate_batches(self, n_rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        """Yield exactly `n_rows` rows, sampled evenly from the whole table."""
        start, seen_count, sampled_count, total_count = 0, 0, 0, self.n_rows
        for _, batch in read_sources(self.row_counts, self.options, True, names=self.column_names):
            indices = np.delete(np.arange(len(batch)), self._get_sampled_offsets(start, len(batch)))
            start, seen_count = start + batch.height, seen_count + len(indices)
            count = min(seen_count, total_count) * n_rows // total_count - sampled_count
            sampled_count += count
            if count:
                yield batch[indices if count == len(indices) else rng.choice(indices, count, False)]

    def _get_sampled_offsets(self, start: int, row_count: int) -> Array:
        first, last = np.searchsorted(self.sampled_indices, [start, start + row_count])
        return self.sampled_indices[first:last] - start


@dataclass(frozen=True)
class TableSample:
    rows: pl.DataFrame  # in the table's order
    weights: Array | None = None  # below 1 for an oversampled class, which restores its frequency
    unsampled: UnsampledRows | None = None


@dataclass(frozen=True)
class _Reservoir:
    rows: pl.DataFrame
    indices: Array
    keys: Array
    class_ranks: Array  # the number of earlier rows of the same class, up to _MIN_CLASS_ROWS

    def filter(self, mask: Array) -> _Reservoir:
        if mask.all():
            return self
        # Copy, because Polars strings are views that would keep the whole batch in memory.
        rows = pl.DataFrame.deserialize(self.rows.filter(mask).serialize())
        return _Reservoir(rows, self.indices[mask], self.keys[mask], self.class_ranks[mask])

    def filter_candidates(self, max_key: float) -> _Reservoir:
        return self.filter((self.keys <= max_key) | (self.class_ranks < _MIN_CLASS_ROWS))

    @classmethod
    def concatenate(cls, parts: list[_Reservoir]) -> _Reservoir:
        arrays = zip(*((part.indices, part.keys, part.class_ranks) for part in parts), strict=True)
        return cls(concatenate_batches([part.rows for part in parts]), *map(np.concatenate, arrays))


class _ClassCounter:
    """Counts a target's values, until there are too many distinct ones to be classes."""

    def __init__(self) -> None:
        self.counts: Counter[str | None] | None = Counter()

    def rank_rows(self, target: pl.Series) -> Array:
        if target.dtype.is_nested() or target.dtype == pl.Binary:
            raise DataError(
                f"The target column {target.name!r} has the type {target.dtype}. "
                "Choose a column of numbers or class labels."
            )
        ranks = np.full(len(target), _MIN_CLASS_ROWS, dtype=np.uint8)
        if (
            self.counts is None
            or target.dtype == pl.Duration
            or target.to_physical().approx_n_unique() > 2 * CLASS_LIMIT.maximum  # type: ignore[operator]
        ):
            self.counts = None
            return ranks
        groups = pl.DataFrame({"label": target, "row": np.arange(len(target))}).group_by("label")
        classes = groups.agg(pl.len(), pl.col("row").head(_MIN_CLASS_ROWS))
        for label, count, rows in classes.cast({"label": pl.String}).iter_rows():
            new_ranks = range(self.counts[label], _MIN_CLASS_ROWS)[: len(rows)]
            ranks[rows[: len(new_ranks)]] = new_ranks
            self.counts[label] += count
        if len(self.counts) > 2 * CLASS_LIMIT.maximum:
            self.counts = None
        return ranks


def sample_table(
    path: Path,
    options: ReadOptions,
    skipped_rows: SkippedRows,
    get_target: Callable[[pl.DataFrame], pl.Series],
    compute_keys: Callable[[pl.DataFrame, Array], Array],
    compute_sizes: Callable[[pl.DataFrame], tuple[int, int]],
) -> TableSample:
    """Sample the rows with the lowest keys, as given by `compute_keys(batch, row_indices)`.

    `compute_sizes(batch)` returns the maximum row count to read without sampling, and the sample
    size for a larger table.
    """
    start_time, classes, parts = time.perf_counter(), _ClassCounter(), []
    row_count, kept_count, capacity, sample_size, max_key = 0, 0, 0, 0, np.inf
    row_counts = Counter[Source]()
    for source, batch in read_sources(list_sources(path, options), options, True, skipped_rows):
        row_counts[source] += batch.height
        if not row_count:
            capacity, sample_size = compute_sizes(batch)
        indices = np.arange(row_count, row_count := row_count + batch.height)
        keys, ranks = compute_keys(batch, indices), classes.rank_rows(get_target(batch))
        parts.append(_Reservoir(batch, indices, keys, ranks).filter_candidates(max_key))
        if (kept_count := kept_count + len(parts[-1].keys)) > capacity:
            parts, max_key = _trim_parts(parts, sample_size)
            kept_count, capacity = sum(len(part.keys) for part in parts), sample_size * 3 // 2
    if max_key == np.inf:
        return TableSample(concatenate_batches([part.rows for part in parts]))
    parts, max_key = _trim_parts(parts, sample_size)
    reservoir = _Reservoir.concatenate(parts)
    target, sampling_rate = get_target(reservoir.rows), sample_size / row_count
    reservoir, weights = _oversample_rare_classes(
        reservoir, max_key, target, classes, sampling_rate
    )
    seconds = time.perf_counter() - start_time
    unsampled = UnsampledRows(
        row_counts, options, reservoir.rows.columns, reservoir.indices, seconds
    )
    return TableSample(reservoir.rows, weights, unsampled)


def _trim_parts(parts: list[_Reservoir], sample_size: int) -> tuple[list[_Reservoir], float]:
    keys = np.concatenate([part.keys for part in parts])
    max_key = np.partition(keys, sample_size - 1)[sample_size - 1]
    for index, part in enumerate(parts):  # in place, so that memory never holds two full copies
        parts[index] = part.filter_candidates(max_key)
    return [part for part in parts if len(part.keys)], max_key


def _oversample_rare_classes(
    reservoir: _Reservoir,
    max_key: float,
    target: pl.Series,
    classes: _ClassCounter,
    sampling_rate: float,
) -> tuple[_Reservoir, Array | None]:
    """Add the first rows of undersampled classes, and return weights that correct for them."""
    is_sampled = reservoir.keys <= max_key
    if classes.counts is None:
        return reservoir.filter(is_sampled), None
    labels, weights = target.cast(pl.String), np.ones(len(target))
    sampled_counts = Counter(dict(labels.filter(is_sampled).rename("").value_counts().iter_rows()))
    # With very many classes each gets fewer rows, or they would dominate the sample.
    min_class_rows = np.clip(is_sampled.sum() // (4 * len(classes.counts)), 2, _MIN_CLASS_ROWS)
    for label, count in classes.counts.items():
        if sampled_counts[label] < min_class_rows:
            is_candidate = is_sampled | (reservoir.class_ranks < min_class_rows)
            is_member = labels.eq_missing(label).to_numpy() & is_candidate
            is_sampled |= is_member
            weights[is_member] = min(sampling_rate * count / max(is_member.sum(), 1), 1)
    return reservoir.filter(is_sampled), weights[is_sampled] if weights.min() < 1 else None
