"""Prediction with a serialized LightGBM model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foretaste.inference.predictors.attribution import compute_rescale_multiplier, drop_bias_column
from foretaste.inference.predictors.lightgbm_c_api import NativeBooster, load_native_booster
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, to_booster_input, to_dense


@serializable("lightgbm", keys={"link_offset": "floor"})
@dataclass(frozen=True, eq=False)
class LightGBMPredictor:
    model: bytes  # in LightGBM's text format
    offset: Array  # (n_outputs,), added to the sum of the trees
    link_offset: float | None = None  # if set, the link function is log(y - link_offset)

    @cached_property
    def booster(self) -> Any:
        """The `lightgbm.Booster`."""
        import lightgbm  # deferred because it imports scikit-learn and pandas, which is slow

        return lightgbm.Booster(model_str=self.model.decode())

    @cached_property
    def _native_booster(self) -> NativeBooster | None:
        return load_native_booster(self.model)

    def predict_raw(self, X: Matrix) -> RawPredictions:
        if self._native_booster is not None:
            tree_sums = self._native_booster.predict_raw(X)
        else:
            tree_sums = self.booster.predict(to_booster_input(X), raw_score=True, num_threads=1)
        margins = np.reshape(tree_sums, (X.shape[0], -1)) + self.offset
        return margins if self.link_offset is None else np.exp(margins) + self.link_offset

    def compute_contributions(self, X: Matrix) -> Array:
        """Return TreeSHAP values, rescaled through the inverse link function."""
        shap_values = self.booster.predict(to_booster_input(X), pred_contrib=True, num_threads=1)
        if isinstance(shap_values, list):  # one matrix per class, for sparse `X`
            shap_values = np.hstack([to_dense(matrix) for matrix in shap_values])
        shap_values = to_dense(shap_values)
        contributions = drop_bias_column(shap_values, X.shape[0], len(self.offset))
        if self.link_offset is None:
            return contributions
        delta_input = contributions.sum(axis=2, keepdims=True)
        delta_output = np.exp(shap_values[0, -1] + self.offset) * np.expm1(delta_input)
        return contributions * compute_rescale_multiplier(delta_output, delta_input)
