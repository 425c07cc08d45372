"""The fitted ensemble: an offset plus a weighted sum of its members' raw predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.exceptions import SettingError
from foretaste.inference.background import BackgroundSample
from foretaste.inference.decision_rule import DecisionRuleMixin
from foretaste.inference.intervals import ConformalResiduals
from foretaste.inference.predictors.base import Predictor
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.schema import Schema
from foretaste.objectives import TargetTransformer
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions
from foretaste.utils.threads import map_batches

# Each thread's allocator retains its peak memory, so large batches would grow the process.
_MAX_BATCH_ELEMENT_COUNT, _MAX_BATCH_ROW_COUNT = 2_000_000, 8_000


@serializable("member")
@dataclass(frozen=True, eq=False)
class Member:
    predictor: Predictor
    weight: float


@serializable("branch", keys={"preprocessor": "features"})
@dataclass(frozen=True, eq=False)
class MemberGroup:
    """The ensemble members that share a fitted preprocessor."""

    preprocessor: FittedPreprocessor
    members: tuple[Member, ...]

    def transform(self, X: Matrix, tfidf_matrices: Sequence[Matrix]) -> Matrix:
        # In float32, BLAS rounds a row differently alone than in a batch.
        return self.preprocessor.transform(X, tfidf_matrices).astype(np.float64)

    def predict_raw(self, X: Matrix, tfidf_matrices: Sequence[Matrix]) -> RawPredictions:
        inputs = self.transform(X, tfidf_matrices)
        return reduce(
            np.add,
            (member.weight * member.predictor.predict_raw(inputs) for member in self.members),
        )


@serializable(
    "model",
    keys={
        "target_transformer": "coding",
        "member_groups": "branches",
        "decision_offset": "threshold",
        "background": "marginals",
        "residuals": "errors",
    },
)
@dataclass(frozen=True, eq=False)
class Model(DecisionRuleMixin):
    """Maps a table to predictions: schema, then each group's preprocessor, then its members."""

    schema: Schema
    target_transformer: TargetTransformer
    member_groups: tuple[MemberGroup, ...]
    offset: Array
    decision_offset: Array
    background: BackgroundSample
    residuals: ConformalResiduals | None  # None for classification

    def predict_raw(self, frame: Frame, n_threads: int) -> RawPredictions:
        return self.predict_encoded(
            self.schema.encode(frame), self.schema.encode_texts(frame), n_threads
        )

    def predict_encoded(
        self, X: Matrix, tfidf_matrices: Sequence[Matrix], n_threads: int
    ) -> RawPredictions:
        """Return the raw predictions for rows that `schema` has already encoded."""

        def predict_batch(rows: slice) -> RawPredictions:
            batch = X[rows], [matrix[rows] for matrix in tfidf_matrices]
            offsets = np.tile(self.offset, (batch[0].shape[0], 1))
            return reduce(
                np.add, (group.predict_raw(*batch) for group in self.member_groups), offsets
            )

        max_rows = min(
            int(_MAX_BATCH_ELEMENT_COUNT * X.shape[0] / max(X.size, 1)), _MAX_BATCH_ROW_COUNT
        )
        batches = map_batches(predict_batch, X.shape[0], max_rows, n_threads)
        return np.concatenate([np.empty((0, len(self.offset))), *batches])

    def to_intervals(self, raw_predictions: RawPredictions, coverage: float) -> Array:
        """Return prediction intervals in the target's unit, of shape (n_rows, 2)."""
        transformer = self.target_transformer
        if self.residuals is None:
            raise SettingError(
                f"predict_interval needs a regressor, but the task is {transformer.task.name}. "
                "Use predict_proba."
            )
        intervals = self.residuals.compute_intervals(raw_predictions[:, 0], coverage)
        # A metric may require positive predictions, but the true value can still be 0.
        return np.maximum(
            transformer.inverse_transform(intervals), min(transformer.min_prediction, 0)
        )
