"""Schema fitting: one encoder per column, chosen by the column's inferred type."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from foretaste.columns.column_reader import ColumnReader, read_number_tokens
from foretaste.columns.dataframes import Frame, with_parsed_numbers
from foretaste.columns.derived_columns import (
    DerivedColumn,
    find_small_differences,
    loses_distinct_values,
)
from foretaste.columns.encoders import (
    MISSING_CODE,
    OTHER_CODE,
    DatetimeEncoder,
    NumericEncoder,
    OrdinalEncoder,
    VectorEncoder,
)
from foretaste.columns.text import TfidfEncoder, compute_log_lengths, has_keywords
from foretaste.columns.type_inference import InferredTypes, infer_types, sample_rows
from foretaste.columns.vectors import read_vectors
from foretaste.inference.drift import DriftReference
from foretaste.inference.schema import Schema, factorize_tokens
from foretaste.utils.arrays import Array, Matrix
from foretaste.utils.limits import CELL_LENGTH_LIMIT

_SCALING_ROW_COUNT, _PRECISION_ROW_COUNT = 256, 2_000
_MAX_PRECISION_COLUMN_COUNT = 50
_MAX_DISTINCT_FRACTION = 0.7  # a text column with a lower distinct fraction is also categorical
_MIN_SINGLETON_FRACTION = 0.3  # of rows with a unique category, above which TF-IDF is considered
_MIN_SPARSE_COLUMN_COUNT, _MAX_SPARSE_DENSITY = 200, 0.1


@dataclass(frozen=True)
class _FittedColumns:
    """The encoders of the columns that are not plain numbers, each with its encoded rows."""

    dates: dict[DatetimeEncoder, Array] = field(default_factory=dict)
    texts: dict[TfidfEncoder, Array] = field(default_factory=dict)
    vectors: dict[VectorEncoder, Array] = field(default_factory=dict)
    categories: dict[OrdinalEncoder, Array] = field(default_factory=dict)
    tokens: dict[OrdinalEncoder, Array] = field(default_factory=dict)
    ignored_columns: dict[str, str] = field(default_factory=dict)


def fit_schema(
    frame: Frame,
    column_kinds: Mapping[str, str],
    get_decimal_mark: Callable[[], str | None] | None = None,
) -> tuple[Schema, Matrix]:
    """Return the fitted schema and the encoded `frame`. Other arguments go to `infer_types`."""
    inferred_types, reader = infer_types(frame, column_kinds, get_decimal_mark), ColumnReader()
    inferred_types.check_formats()
    fitted_columns = _fit_columns(frame, inferred_types, column_kinds, reader)
    frame = with_parsed_numbers(frame, inferred_types.parsed_numbers)
    numeric_indices = inferred_types.get_scalar_indices()
    formats = inferred_types.number_formats.take(np.array(numeric_indices, dtype=np.intp))
    sample = ColumnReader().read_numbers(
        sample_rows(frame, _SCALING_ROW_COUNT), numeric_indices, formats
    )
    schema = Schema(
        frame.names,
        frame.is_named,
        NumericEncoder.fit([frame.names[index] for index in numeric_indices], sample),
        formats,
        tuple(fitted_columns.dates),
        tuple(fitted_columns.texts),
        tuple(fitted_columns.categories),
        is_sparse=sparse.issparse(sample),
        vectors=tuple(fitted_columns.vectors),
        tokens=tuple(fitted_columns.tokens),
        ignored_columns=fitted_columns.ignored_columns,
    )
    if schema.is_sparse:
        numbers = frame.get_numbers(numeric_indices)
        indices = np.unique(numbers.indices[~np.isfinite(numbers.data)])
        schema = replace(schema, missing_indicators=tuple(schema.numbers.names[i] for i in indices))
    else:
        schema = replace(schema, derived=tuple(_find_derived_columns(schema, frame)))
    read_column = cache(partial(schema.read_column, frame))
    blocks = [
        *(
            codes
            for group in (fitted_columns.dates, fitted_columns.texts, fitted_columns.vectors)
            for codes in group.values()
        ),
        *(column.compute(read_column) for column in schema.derived),
        *(
            codes
            for group in (fitted_columns.categories, fitted_columns.tokens)
            for codes in group.values()
        ),
    ]
    X = schema.assemble_matrix(frame, reader, blocks, schema.locate_columns(frame))
    reader.warn_of_invalid_values([encoder.name for encoder in schema.tokens])
    if schema.is_sparse:
        return schema, X
    if not blocks and _is_mostly_zeros(sample, schema.numbers) and not np.isnan(X).any():
        return replace(schema, is_sparse=True), sparse.csr_array(X)
    date_names = {date.name for date in schema.dates}
    is_date = np.array([name in date_names for name in schema.source_names], dtype=bool)
    drift_reference = DriftReference.fit(X, schema.cardinalities > 0, is_date)
    return replace(schema, drift_reference=drift_reference), X


def _fit_columns(
    frame: Frame,
    inferred_types: InferredTypes,
    column_kinds: Mapping[str, str],
    reader: ColumnReader,
) -> _FittedColumns:
    fitted_columns = _FittedColumns()
    for index in inferred_types.token_indices:
        if inferred_types.types[index] == "number" and index not in inferred_types.vector_lengths:
            values, tokens = read_number_tokens(
                frame, index, inferred_types.number_formats.take([index])
            )
            _fit_tokens(frame.names[index], tokens, np.isnan(values), fitted_columns)
    for index, length in inferred_types.vector_lengths.items():
        name, values = frame.names[index], read_vectors(frame, index, length)
        elements = NumericEncoder.fit([name] * length, values[:_SCALING_ROW_COUNT])
        fitted_columns.vectors[VectorEncoder(name, elements)] = elements.encode(values)
    for index, (name, column_type) in enumerate(
        zip(frame.names, inferred_types.types, strict=True)
    ):
        if column_type == "date":
            date_format, parsed = (
                inferred_types.date_formats[index],
                inferred_types.parsed_dates.pop(index),
            )
            timestamps, tokens = reader.read_dates(frame, index, date_format, parsed)
            encoder = DatetimeEncoder.fit(name, date_format, timestamps)
            fitted_columns.dates[encoder] = encoder.encode(timestamps)
            _fit_tokens(name, tokens, np.isnat(timestamps), fitted_columns)
        elif column_type in ("text", "category"):
            may_be_text = name not in column_kinds and frame.physical_types[index] == "text"
            if not _fit_strings(frame, index, column_type == "text", may_be_text, fitted_columns):
                fitted_columns.ignored_columns[name] = "no value or word in it repeats"
    return fitted_columns


def _fit_tokens(
    name: str, tokens: Array | None, is_missing: Array, fitted_columns: _FittedColumns
) -> None:
    if tokens is not None:
        encoder, codes = OrdinalEncoder.fit(name, *factorize_tokens(tokens, len(tokens)))
        # A single token that marks every missing value adds no information to NaN.
        is_redundant = (codes[~is_missing] == MISSING_CODE).all()
        is_redundant &= len(np.unique(codes[is_missing])) < 2
        if encoder.categories and not is_redundant:
            fitted_columns.tokens[encoder] = codes


def _fit_strings(
    frame: Frame, index: int, is_text: bool, may_be_text: bool, fitted_columns: _FittedColumns
) -> bool:
    """Fit an ordinal encoder, a TF-IDF encoder or both. Return whether either has features."""
    name, has_categories, splits_digits = frame.names[index], False, False
    if not is_text or frame.get_text(index).n_unique() < _MAX_DISTINCT_FRACTION * frame.n_rows:
        ordinal_encoder, codes = OrdinalEncoder.fit(name, *frame.factorize(index))
        if has_categories := bool(ordinal_encoder.categories):
            fitted_columns.categories[ordinal_encoder] = codes
        singleton_count = np.count_nonzero(codes == OTHER_CODE)
        if may_be_text and singleton_count > _MIN_SINGLETON_FRACTION * np.count_nonzero(codes):
            splits_digits = not is_text and has_keywords(frame.get_text(index))
    if not (is_text or splits_digits):
        return has_categories
    strings = frame.get_text(index)
    CELL_LENGTH_LIMIT.check(
        strings.str.len_chars().fill_null(0).to_numpy().max(), f"A cell of {name!r}"
    )
    if (tfidf_encoder := TfidfEncoder.fit(name, strings, splits_digits)).terms:
        fitted_columns.texts[tfidf_encoder] = compute_log_lengths(strings)
    return has_categories or bool(tfidf_encoder.terms)


def _find_derived_columns(schema: Schema, frame: Frame) -> Iterator[DerivedColumn]:
    numbers, formats = schema.numbers, schema.number_formats
    is_large = formats.exceeds_float32
    large_indices = np.flatnonzero(is_large)[:_MAX_PRECISION_COLUMN_COUNT].tolist()
    names = [date.name for date in schema.dates] + [numbers.names[i] for i in large_indices]
    if not large_indices and len(names) < 2:
        return
    sample = sample_rows(frame, _PRECISION_ROW_COUNT)
    samples = {name: schema.read_column(sample, name) for name in names}
    for index in large_indices:
        name = numbers.names[index]
        encoder = numbers.select(np.arange(len(is_large)) == index)
        if loses_distinct_values(samples[name], encoder.encode(samples[name])):
            yield DerivedColumn(name, None, float(encoder.offsets[0]), float(encoder.scales[0]))
    yield from find_small_differences(samples)


def _is_mostly_zeros(sample: Array, numbers: NumericEncoder) -> bool:
    """Return whether `sample` is wide and sparse enough to train faster in CSR format."""
    is_wide = sample.shape[1] >= _MIN_SPARSE_COLUMN_COUNT
    return bool(
        is_wide
        and np.count_nonzero(sample) < _MAX_SPARSE_DENSITY * sample.size
        and numbers.is_identity
    )
