"""The fitted preprocessing pipeline, from the encoded matrix to a predictor's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from foretaste.inference.transforms import (
    ArithmeticExpander,
    ArithmeticFeature,
    FeatureSelector,
    FeatureWeighter,
    PreprocessingStep,
    Scaler,
    SparseScaler,
    TargetEncoder,
    TextRidgeEncoder,
)
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, append_columns


@serializable(
    "features",
    keys={
        "selected_columns": "columns",
        "target_encoder": "encoder",
        "feature_weights": "stretch",
        "text_encoder": "scorer",
        "arithmetic_features": "formulas",
    },
)
@dataclass(frozen=True, eq=False)
class FittedPreprocessor:
    """The stored parameters of the preprocessing steps, all of which are optional.

    `text_encoder` reads the TF-IDF matrices and appends its outputs to the encoded matrix. The
    result is the input of the first of `steps`.
    """

    selected_columns: Array | None = None
    target_encoder: TargetEncoder | None = None
    scaler: Scaler | SparseScaler | None = None
    feature_weights: Array | None = None
    text_encoder: TextRidgeEncoder | None = None
    arithmetic_features: tuple[ArithmeticFeature, ...] = ()
    # These defaults are the values for files that lack the fields, and must not change.
    max_dense_columns: int = 100
    max_arithmetic_magnitude: float = 1e15

    @cached_property
    def steps(self) -> tuple[PreprocessingStep, ...]:
        """The steps in order of application, for prediction, ONNX export and explanations."""
        steps: list[PreprocessingStep] = []
        if self.selected_columns is not None:
            steps.append(FeatureSelector(self.selected_columns, self.max_dense_columns))
        if features := self.arithmetic_features:
            steps.append(ArithmeticExpander(features, self.max_arithmetic_magnitude))
        if self.target_encoder is not None:
            steps.append(self.target_encoder)
        if self.scaler is not None:
            steps.append(self.scaler)
        if self.feature_weights is not None:
            steps.append(FeatureWeighter(self.feature_weights))
        return tuple(steps)

    def transform(self, X: Matrix, tfidf_matrices: Sequence[Matrix] = ()) -> Matrix:
        if self.text_encoder is not None:
            X = append_columns(X, self.text_encoder.transform(tfidf_matrices))
        for step in self.steps:
            X = step.transform(X)
        return X
