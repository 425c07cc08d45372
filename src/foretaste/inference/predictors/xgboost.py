"""Prediction with a serialized XGBoost model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foretaste.exceptions import import_optional
from foretaste.inference.predictors.attribution import drop_bias_column
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, to_booster_input


@serializable("xgboost")
@dataclass(frozen=True, eq=False)
class XGBoostPredictor:
    model: bytes  # in XGBoost's UBJSON format
    offset: Array  # (n_outputs,), added to the sum of the trees

    @cached_property
    def _booster(self) -> Any:
        return import_optional("xgboost").Booster({"nthread": 1}, model_file=bytearray(self.model))

    def predict_raw(self, X: Matrix) -> RawPredictions:
        margins = self._booster.inplace_predict(
            to_booster_input(X),
            predict_type="margin",
            base_margin=build_base_margin(self.offset, X.shape[0]),
        )
        return margins.reshape(X.shape[0], -1).astype(np.float64)

    def compute_contributions(self, X: Matrix) -> Array:
        matrix = import_optional("xgboost").DMatrix(
            to_booster_input(X),
            nthread=1,
            feature_types=self._booster.feature_types,
            enable_categorical=True,
        )
        shap_values = self._booster.predict(matrix, pred_contribs=True)
        return drop_bias_column(shap_values, X.shape[0], len(self.offset))


def build_base_margin(offset: Array, n_rows: int) -> Array:
    """Repeat `offset` into a float32 array of shape (n_rows, n_outputs)."""
    return np.tile(offset.astype(np.float32), (n_rows, 1))
