"""A table's fitted column types and formats, and their encoding as a float32 matrix.

A row's encoding depends only on that row and the schema.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from foretaste.columns.column_reader import ColumnReader, read_number_tokens
from foretaste.columns.conversion import factorize_strings
from foretaste.columns.dataframes import Frame
from foretaste.columns.date_parsing import FIELD_ORDERS
from foretaste.columns.derived_columns import DerivedColumn
from foretaste.columns.encoders import (
    DatetimeEncoder,
    NumericEncoder,
    OrdinalEncoder,
    VectorEncoder,
    to_epoch_seconds,
)
from foretaste.columns.labels import locate_columns
from foretaste.columns.number_formats import DECIMAL_MARKS, NumberFormats
from foretaste.columns.text import TfidfEncoder, compute_log_lengths
from foretaste.columns.type_inference import COLUMN_KINDS, ColumnType, check_column_kinds
from foretaste.columns.vectors import read_vectors
from foretaste.exceptions import DataError, ForetasteWarning, SettingError, format_names
from foretaste.inference.drift import MIN_ROW_COUNT, DriftReference
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, append_columns, iterate_chunks, to_dense

_CHUNK_ELEMENT_COUNT = 500_000  # bounds the float64 copy that precedes the float32 matrix
_MIN_CHUNK_ROW_COUNT = 1_000
_MAX_REPORTED_COLUMN_COUNT = 10


@serializable("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The matrix has the columns of the encoders below, in the order of `source_names`."""

    names: tuple[str, ...]
    is_named: bool
    numbers: NumericEncoder
    number_formats: NumberFormats  # of `numbers.names`
    dates: tuple[DatetimeEncoder, ...]
    texts: tuple[TfidfEncoder, ...]  # the matrix has their lengths; see `encode_texts`
    categories: tuple[OrdinalEncoder, ...]  # a text column that often repeats is also one
    is_sparse: bool
    # The names of the sparse columns that had missing values, which are stored as zeros.
    missing_indicators: tuple[str, ...] = ()
    vectors: tuple[VectorEncoder, ...] = ()
    derived: tuple[DerivedColumn, ...] = ()
    tokens: tuple[OrdinalEncoder, ...] = ()  # such as "<" and "unknown" among numbers or dates
    ignored_columns: dict[str, str] = field(default_factory=dict)  # name -> reason
    drift_reference: DriftReference | None = None
    # Of a regression target and of the weights, each a single column.
    target_format: NumberFormats | None = None
    weight_format: NumberFormats | None = None

    @property
    def column_types(self) -> dict[str, ColumnType]:
        kinds: dict[str, ColumnType] = dict.fromkeys(self.names, "ignore")
        kinds.update(dict.fromkeys(self.numbers.names, "number"))
        kinds.update({vector.name: "number" for vector in self.vectors})
        kinds.update({date.name: "date" for date in self.dates})
        kinds.update({category.name: "category" for category in self.categories})
        kinds.update({text.name: "text" for text in self.texts})
        return kinds

    @property
    def source_names(self) -> list[str]:
        """For each column of the matrix, the name of the input column that it comes from."""
        return [
            *self.numbers.names,
            *self.missing_indicators,
            *(date.name for date in self.dates for _ in range(1 + len(date.components))),
            *(text.name for text in self.texts),
            *(vector.name for vector in self.vectors for _ in range(vector.length)),
            *(column.name for column in self.derived + self.categories + self.tokens),
        ]

    @property
    def cardinalities(self) -> Array:
        """For each column of the matrix, its number of category codes, or 0 for a number."""
        cardinalities = [encoder.cardinality for encoder in self.categories + self.tokens]
        number_count = len(self.source_names) - len(cardinalities)
        return np.array([0] * number_count + cardinalities, dtype=np.int64)

    def drop_columns(self, reasons: Mapping[str, str], X: Matrix) -> tuple[Schema, Matrix]:
        """Return this schema and its matrix `X` without the input columns named in `reasons`."""

        def select[Encoder: _ColumnEncoder](encoders: tuple[Encoder, ...]) -> tuple[Encoder, ...]:
            return tuple(encoder for encoder in encoders if encoder.name not in reasons)

        is_kept = np.array([name not in reasons for name in self.source_names], dtype=bool)
        derived_stop = len(is_kept) - len(self.categories) - len(self.tokens)
        for index, column in enumerate(self.derived, derived_stop - len(self.derived)):
            is_kept[index] &= column.other_name not in reasons
        is_number_kept, indices = is_kept[: len(self.numbers.names)], np.flatnonzero(is_kept)
        schema = replace(
            self,
            numbers=self.numbers.select(is_number_kept),
            number_formats=self.number_formats.take(is_number_kept),
            missing_indicators=tuple(n for n in self.missing_indicators if n not in reasons),
            dates=select(self.dates),
            texts=select(self.texts),
            vectors=select(self.vectors),
            derived=tuple(c for c in select(self.derived) if c.other_name not in reasons),
            categories=select(self.categories),
            tokens=select(self.tokens),
            ignored_columns={**self.ignored_columns, **reasons},
            drift_reference=self.drift_reference and self.drift_reference.select(indices),
        )
        return schema, X[:, indices] if self.is_sparse else X.take(indices, axis=1)

    def override_formats(self, kinds: Mapping[str, str], target_name: str | None = None) -> Schema:
        """Return a schema that reads columns with the decimal mark or date order in `kinds`."""
        if target_name and target_name in kinds and self.target_format is not None:
            target_format = self.target_format.copy()
            target_format.set_decimal_marks([target_name], kinds)
            feature_kinds = {name: kind for name, kind in kinds.items() if name != target_name}
            return replace(self, target_format=target_format).override_formats(feature_kinds)
        check_column_kinds(kinds, self.names)
        for name, kind in kinds.items():
            if (
                kind not in (*DECIMAL_MARKS, *FIELD_ORDERS)
                or COLUMN_KINDS[kind] != self.column_types[name]
            ):
                raise SettingError(
                    f"Column {name!r} was fitted as {self.column_types[name]!r}, not as {kind!r}. "
                    f"A fitted model takes {format_names(DECIMAL_MARKS)} for a number, and "
                    f"{format_names(FIELD_ORDERS)} for a date."
                )
        number_formats = self.number_formats.copy()
        number_formats.set_decimal_marks(self.numbers.names, kinds)
        dates = tuple(
            replace(date, date_format=replace(date.date_format, field_order=kinds[date.name]))
            if date.name in kinds
            else date
            for date in self.dates
        )
        return replace(self, number_formats=number_formats, dates=dates)

    def encode(self, frame: Frame, is_training: bool = False) -> Matrix:
        """Return the matrix of `frame`.

        An ambiguous or invalid cell raises `DataError`. If `is_training`, it is a missing value.
        """
        indices, reader = self.locate_columns(frame), ColumnReader(is_strict=not is_training)
        blocks, date_tokens = [], {}
        for date in self.dates:
            timestamps, date_tokens[date.name] = reader.read_dates(
                frame, indices[date.name], date.date_format
            )
            blocks.append(date.encode(timestamps))
        blocks += [compute_log_lengths(frame.get_text(indices[text.name])) for text in self.texts]
        for vector in self.vectors:
            blocks.append(
                vector.elements.encode(read_vectors(frame, indices[vector.name], vector.length))
            )
        blocks += [column.compute(partial(self.read_column, frame)) for column in self.derived]
        for category in self.categories:
            index = indices[category.name]
            is_numeric = frame.physical_types[index] == "number" and not is_training
            blocks.append(category.encode(*frame.factorize(index), is_numeric))
        for encoder in self.tokens:
            if (name := encoder.name) in date_tokens:
                tokens = date_tokens[name]
            else:
                tokens = read_number_tokens(frame, indices[name], self._get_format(name))[1]
            blocks.append(encoder.encode(*factorize_tokens(tokens, frame.n_rows)))
        X = self.assemble_matrix(frame, reader, blocks, indices)
        if not is_training:
            reader.warn_of_invalid_values([encoder.name for encoder in self.tokens])
            self._warn_of_drift(X)
        return X

    def encode_texts(self, frame: Frame) -> tuple[Matrix, ...]:
        """Return a TF-IDF matrix for each text column."""
        indices = self.locate_columns(frame) if self.texts else {}
        return tuple(text.encode(frame.get_text(indices[text.name])) for text in self.texts)

    def locate_columns(self, frame: Frame) -> dict[str, int]:
        """Return each column's index: by name if both tables have names, otherwise by order."""
        if frame.names == self.names:
            return self._indices
        if not (self.is_named and frame.is_named) and set(self.names) != set(frame.names):
            if len(frame.names) != len(self.names):
                raise DataError(
                    f"X has {len(frame.names)} features, but foretaste is expecting "
                    f"{len(self.names)} features as input. Pass the columns that it was fitted on."
                )
            return self._indices
        indices = locate_columns(self.names, frame.names)
        if missing_names := [
            name for name in dict.fromkeys(self.source_names) if name not in indices
        ]:
            raise DataError(
                f"The table lacks {format_names(missing_names)}, which the model was fitted on. "
                f"Its columns are {format_names(frame.names)}. Add each missing column, with "
                "missing values if they are unknown."
            )
        return indices

    def read_column(self, frame: Frame, name: str) -> Array:
        """Return a numeric column, or a date column as seconds since 1970, in float64."""
        index, reader = self.locate_columns(frame)[name], ColumnReader(is_strict=False)
        for date in self.dates:
            if date.name == name:
                return to_epoch_seconds(reader.read_dates(frame, index, date.date_format)[0])
        return to_dense(reader.read_numbers(frame, [index], self._get_format(name)))[:, 0]

    def assemble_matrix(
        self, frame: Frame, reader: ColumnReader, blocks: list[Array], indices: Mapping[str, int]
    ) -> Matrix:
        """Return the encoded numeric columns of `frame`, followed by `blocks`."""
        numeric_indices = [indices[name] for name in self.numbers.names]
        if self.is_sparse:
            numbers = sparse.csr_array(
                reader.read_numbers(frame, numeric_indices, self.number_formats)
            )
            X = self.numbers.encode_sparse(numbers, self.missing_indicators)
            return append_columns(X, np.column_stack(blocks)) if blocks else X
        blocks = [block[:, None] if block.ndim == 1 else block for block in blocks]
        width = len(numeric_indices) + sum(block.shape[1] for block in blocks)
        X = np.empty((frame.n_rows, width), dtype=np.float32)
        if blocks:
            np.concatenate(blocks, axis=1, out=X[:, len(numeric_indices) :])
        chunk_size = max(_CHUNK_ELEMENT_COUNT // (len(numeric_indices) + 1), _MIN_CHUNK_ROW_COUNT)
        for rows in iterate_chunks(frame.n_rows if numeric_indices else 0, chunk_size):
            chunk = frame if chunk_size >= frame.n_rows else frame.take(rows)
            numbers = to_dense(reader.read_numbers(chunk, numeric_indices, self.number_formats))
            X[rows, : len(numeric_indices)] = self.numbers.encode(numbers)
        return X

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def _get_format(self, name: str) -> NumberFormats:
        return self.number_formats.take([self.numbers.names.index(name)])

    def _warn_of_drift(self, X: Matrix) -> None:
        if self.drift_reference is None or X.shape[0] < MIN_ROW_COUNT:
            return
        descriptions = [
            *self.drift_reference.describe_drift(X, self.cardinalities > 0, self.source_names)
        ]
        if descriptions:
            details = "; ".join(descriptions[:_MAX_REPORTED_COLUMN_COUNT])
            message = f"Data drift from the training data: {details}. Check the source of X."
            warnings.warn(message, ForetasteWarning, stacklevel=2)


type _ColumnEncoder = (
    DatetimeEncoder | TfidfEncoder | VectorEncoder | DerivedColumn | OrdinalEncoder
)


def factorize_tokens(tokens: Array | None, row_count: int) -> tuple[Array, list[object]]:
    """Return the tokens as `Frame.factorize` would. A cell without a token counts as missing."""
    if tokens is None:
        return np.full(row_count, -1), []
    return factorize_strings(tokens.tolist())
