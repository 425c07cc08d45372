"""The fitted preprocessing steps. `foretaste.preprocessing` has the functions that fit them.

Constants that affect an output are fields, so that they are saved with the model. A field's
default is the value for files that lack the field, and must not change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import (
    Array,
    Matrix,
    append_columns,
    compute_squared_norms,
    iterate_chunks,
    scale_columns,
    to_dense,
)

ARITHMETIC_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}

# `Scaler` makes several passes over a chunk, which should fit in the CPU cache.
_CHUNK_ELEMENT_COUNT, _MIN_CHUNK_ROWS = 120_000, 512


class PreprocessingStep(Protocol):
    """A fitted, row-wise map from one feature matrix to another."""

    def transform(self, X: Matrix) -> Matrix:
        """Map `X` of shape (n_rows, n_inputs) to a matrix of shape (n_rows, n_outputs)."""

    def build_lineage(self, n_inputs: int) -> Matrix:
        """Return a sparse (n_outputs, n_inputs) matrix of the inputs that each output depends on.

        Each row sums to 1, divided equally among the inputs of that output.
        """


def build_selection_lineage(input_indices: Array | Sequence[int], n_inputs: int) -> Matrix:
    """Return the lineage in which output `i` depends only on input `input_indices[i]`."""
    return sparse.eye_array(n_inputs, format="csr")[input_indices]


def _build_appending_lineage(appended_inputs: Sequence[Sequence[int]], n_inputs: int) -> Matrix:
    """Return the lineage of a step that appends one column per entry of `appended_inputs`."""
    appended_lineage = sparse.lil_array((len(appended_inputs), n_inputs))
    for output_index, input_indices in enumerate(appended_inputs):
        appended_lineage[output_index, input_indices] = 1 / len(input_indices)
    return sparse.vstack([sparse.eye_array(n_inputs), appended_lineage], format="csr")


@serializable("word_scorer")
@dataclass(frozen=True, eq=False)
class TextRidgeEncoder:
    """Encodes each text column as the predictions of a ridge regression on its TF-IDF vectors."""

    coefficients: tuple[Array, ...]  # per text column, of shape (n_terms, n_responses)

    def transform(self, tfidf_matrices: Sequence[Matrix]) -> Array:
        pairs = zip(tfidf_matrices, self.coefficients, strict=True)
        return np.hstack([tfidf @ coefficients for tfidf, coefficients in pairs])

    @property
    def input_indices(self) -> Array:
        """The index of the text column from which each output is computed."""
        output_counts = [coefficients.shape[1] for coefficients in self.coefficients]
        return np.repeat(np.arange(len(output_counts)), output_counts)


@dataclass(frozen=True, eq=False)
class FeatureSelector:
    """Keeps `columns`. A sparse input becomes dense if at most `max_dense_columns` are kept."""

    columns: Array
    max_dense_columns: int

    def transform(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return X.take(self.columns, axis=1)
        X_selected = X[:, self.columns]
        return to_dense(X_selected) if len(self.columns) <= self.max_dense_columns else X_selected

    def build_lineage(self, n_inputs: int) -> Matrix:
        return build_selection_lineage(self.columns, n_inputs)


@serializable("formula")
@dataclass(frozen=True)
class ArithmeticFeature:
    """The sum, difference, product or ratio of the columns at indices `left` and `right`."""

    left: int
    operator: str  # a key of ARITHMETIC_OPERATORS
    right: int


@dataclass(frozen=True, eq=False)
class ArithmeticExpander:
    """Appends one column per arithmetic feature."""

    features: Sequence[ArithmeticFeature]
    max_magnitude: float

    def compute_features(self, X: Array) -> Array:
        """Return the new columns, with NaN for values beyond `max_magnitude`, such as `1 / 0`."""
        with np.errstate(all="ignore"):
            values = np.array(
                [
                    ARITHMETIC_OPERATORS[feature.operator](X[:, feature.left], X[:, feature.right])
                    for feature in self.features
                ]
            )
        values[np.abs(values) > self.max_magnitude] = np.nan
        return values.T

    def transform(self, X: Array) -> Array:
        return append_columns(X, self.compute_features(X))

    def build_lineage(self, n_inputs: int) -> Matrix:
        operands = [[feature.left, feature.right] for feature in self.features]
        return _build_appending_lineage(operands, n_inputs)


@serializable("axis", keys={"cardinality": "size"})
@dataclass(frozen=True, eq=False)
class DiscreteFeature:
    """A column read as integer codes below `cardinality`.

    A categorical column already holds codes, and has no `values`. A numeric column is coded by
    its index in the sorted `values`, or by `len(values)` if it matches none of them.
    """

    column: int
    cardinality: int
    values: Array | None = None

    def compute_codes(self, X: Matrix) -> Array:
        column = to_dense(X[:, self.column : self.column + 1])[:, 0]
        if self.values is None:
            return column.astype(np.intp)
        indices = np.minimum(np.searchsorted(self.values, column), len(self.values) - 1)
        return np.where(self.values[indices] == column, indices, len(self.values))


@serializable("grid", keys={"features": "axes"})
@dataclass(frozen=True, eq=False)
class FeatureCross:
    """The Cartesian product of one or more discrete features, as one categorical feature."""

    features: tuple[DiscreteFeature, ...]

    @property
    def cardinality(self) -> int:
        return math.prod(feature.cardinality for feature in self.features)


class CrossIndexer:
    """Computes the category index of each row of `X` in a cross, caching each column's codes."""

    def __init__(self, X: Matrix) -> None:
        self._X = X
        self._codes_by_column: dict[int, Array] = {}

    def compute_indices(self, cross: FeatureCross) -> Array:
        indices = self._get_codes(cross.features[0])
        for feature in cross.features[1:]:
            indices = indices * feature.cardinality + self._get_codes(feature)
        return indices

    def _get_codes(self, feature: DiscreteFeature) -> Array:
        if feature.column not in self._codes_by_column:
            self._codes_by_column[feature.column] = feature.compute_codes(self._X).astype(np.int32)
        return self._codes_by_column[feature.column]


@serializable("target_encoder", keys={"crosses": "grids"})
@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """Appends, for each cross, the smoothed mean response of the row's category."""

    crosses: tuple[FeatureCross, ...]
    means: tuple[Array, ...]  # per cross, of shape (cardinality, n_responses); centered on 0

    @property
    def encoded_columns(self) -> list[list[int]]:
        """The indices of the input columns of each appended column."""
        return [
            [feature.column for feature in cross.features]
            for cross, means in zip(self.crosses, self.means, strict=True)
            for _ in range(means.shape[1])
        ]

    def transform(self, X: Matrix) -> Matrix:
        indexer = CrossIndexer(X)
        pairs = zip(self.crosses, self.means, strict=True)
        encodings = np.hstack([means[indexer.compute_indices(cross)] for cross, means in pairs])
        return append_columns(X, encodings)

    def build_lineage(self, n_inputs: int) -> Matrix:
        return _build_appending_lineage(self.encoded_columns, n_inputs)


@serializable("ramps")
@dataclass(frozen=True, eq=False)
class PiecewiseLinearEncoder:
    """Has one output per quantile bin of a column, which rises from 0 to 1 across the bin.

    Each field has one entry per bin.
    """

    columns: Array
    starts: Array
    widths: Array

    @classmethod
    def create_empty(cls) -> PiecewiseLinearEncoder:
        return cls(np.empty(0, np.intp), np.empty(0, np.float32), np.empty(0, np.float32))

    def transform(self, X_transposed: Array) -> Array:
        """Map an array of shape (n_columns, n_rows) to one of shape (n_bins, n_rows)."""
        encoded = X_transposed[self.columns]
        encoded -= self.starts[:, None]
        encoded /= self.widths[:, None]
        return encoded.clip(0, 1, out=encoded)


@serializable(
    "scaler",
    keys={
        "numeric_columns": "numeric",
        "centers": "centres",
        "scales": "spreads",
        "applies_asinh": "tames_tails",
        "piecewise_encoder": "ramps",
        "missing_indicator_columns": "flagged",
        "one_hot_columns": "hot_columns",
        "one_hot_codes": "hot_codes",
    },
)
@dataclass(frozen=True, eq=False)
class Scaler:
    """Maps a dense matrix to centered features of about unit scale, without missing values.

    The outputs are the standardized numeric columns, their piecewise-linear encodings, the
    missing-value indicators and the one-hot encoded categories, in that order.
    """

    numeric_columns: Array
    centers: Array
    scales: Array
    applies_asinh: bool  # to compress heavy tails
    piecewise_encoder: PiecewiseLinearEncoder
    missing_indicator_columns: Array
    one_hot_columns: Array
    one_hot_codes: Array
    means: Array  # of the outputs before centering
    max_magnitude: float = 8.0  # of a standardized value, in standard deviations
    asinh_scale: float = 2.0
    max_asinh_input: float = 1e3  # prevents overflow when the input is squared

    @cached_property
    def input_indices(self) -> Array:
        """The index of the input column from which each output is computed."""
        return np.concatenate(
            [
                self.numeric_columns,
                self.numeric_columns[self.piecewise_encoder.columns],
                self.missing_indicator_columns,
                self.one_hot_columns,
            ]
        )

    def transform(self, X: Array) -> Array:
        n_outputs = len(self.input_indices)
        chunk_row_count = max(_CHUNK_ELEMENT_COUNT // max(n_outputs, 1), _MIN_CHUNK_ROWS)
        if 0 < len(X) <= chunk_row_count:
            return self._transform_chunk(X)
        output = np.empty((len(X), n_outputs), dtype=np.float32)
        for rows in iterate_chunks(len(X), chunk_row_count):
            output[rows] = self._transform_chunk(X[rows])
        return output

    def build_lineage(self, n_inputs: int) -> Matrix:
        return build_selection_lineage(self.input_indices, n_inputs)

    def standardize_columns(self, numbers: Array) -> Array:
        """Standardize and clip `numbers`, of shape (n_numeric_columns, n_rows). NaN becomes 0."""
        scaled = (numbers - self.centers[:, None]) / self.scales[:, None]
        scaled[np.isnan(scaled)] = 0
        if self.applies_asinh:
            # asinh_scale * arcsinh(scaled / asinh_scale), but np.arcsinh is not vectorized.
            ratios = np.minimum(np.abs(scaled), self.max_asinh_input) / self.asinh_scale
            magnitudes = self.asinh_scale * np.log(ratios + np.sqrt(ratios * ratios + 1))
            scaled = np.copysign(magnitudes, scaled)
        return scaled.clip(-self.max_magnitude, self.max_magnitude, out=scaled)

    def _transform_chunk(self, X: Array) -> Array:
        # NumPy gathers columns several times faster when each one is contiguous.
        X_transposed = np.ascontiguousarray(X.T)
        numbers = self.standardize_columns(X_transposed[self.numeric_columns])
        blocks = [
            numbers,
            self.piecewise_encoder.transform(numbers),
            np.isnan(X_transposed[self.missing_indicator_columns]),
            X_transposed[self.one_hot_columns] == self.one_hot_codes[:, None],
        ]
        output = np.concatenate(blocks, dtype=np.float32)
        output -= self.means[:, None]
        return output.T


@serializable("sparse_scaler", keys={"scales": "units", "idf": "rarities"})
@dataclass(frozen=True, eq=False)
class SparseScaler:
    """Scales a CSR matrix without centering it, which preserves sparsity.

    With `idf`, the columns are treated as term counts: they get sublinear TF-IDF weights, and
    each row is L2-normalized.
    """

    scales: Array
    idf: Array | None
    max_magnitude: float = 8.0  # of a value divided by its column's scale
    asinh_factor: float = 2.0
    min_squared_norm: float = 1e-12

    @property
    def input_indices(self) -> Array:
        """The index of the input column from which each output is computed."""
        return np.arange(len(self.scales))

    def transform(self, X: Matrix) -> Matrix:
        values = np.clip(X.data / self.scales[X.indices], -self.max_magnitude, self.max_magnitude)
        scaled = sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
        if self.idf is not None:
            scaled.data = np.arcsinh(self.asinh_factor * scaled.data) * self.idf[X.indices]
            norms = np.sqrt(np.maximum(compute_squared_norms(scaled), self.min_squared_norm))
            scaled.data /= np.repeat(norms, np.diff(X.indptr))
        return scaled

    def build_lineage(self, n_inputs: int) -> Matrix:
        return sparse.eye_array(n_inputs, format="csr")


@dataclass(frozen=True, eq=False)
class FeatureWeighter:
    """Multiplies each column by its weight.

    A dense input is overwritten. It is the scaler's output, the largest array of a fit.
    """

    weights: Array

    def transform(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            return scale_columns(X, self.weights)
        return np.multiply(X, self.weights, out=X)

    def build_lineage(self, n_inputs: int) -> Matrix:
        return sparse.eye_array(n_inputs, format="csr")
