"""Prediction with a serialized CatBoost model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foretaste.exceptions import import_optional
from foretaste.inference.predictors.attribution import drop_bias_column
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, to_booster_input


@serializable("catboost", keys={"categorical_indices": "categorical"})
@dataclass(frozen=True, eq=False)
class CatBoostPredictor:
    model: bytes  # in CatBoost's binary format
    offset: Array  # (n_outputs,), added to the sum of the trees
    categorical_indices: Array

    @cached_property
    def _booster(self) -> Any:
        return import_optional("catboost").CatBoost().load_model(blob=self.model)

    def predict_raw(self, X: Matrix) -> RawPredictions:
        pool = create_pool(X, self.categorical_indices, n_threads=1)
        tree_sums = self._booster.predict(pool, "RawFormulaVal", thread_count=1)
        return tree_sums.reshape(X.shape[0], -1) + self.offset

    def compute_contributions(self, X: Matrix) -> Array:
        pool = create_pool(X, self.categorical_indices, n_threads=1)
        shap_values = self._booster.get_feature_importance(pool, "ShapValues", thread_count=1)
        return drop_bias_column(shap_values, X.shape[0], len(self.offset))


def create_pool(X: Matrix, categorical_indices: Array, n_threads: int, **pool_options: Any) -> Any:
    """Return `X` as a `catboost.Pool`, which also receives `pool_options`."""
    catboost, cat_features = import_optional("catboost"), categorical_indices.tolist()
    if cat_features:
        # CatBoost rejects float category codes, and takes mixed dtypes from pandas, its dependency.
        pandas = import_optional("pandas", extra="catboost")
        X = pandas.DataFrame(X).astype(dict.fromkeys(cat_features, np.int32))
    return catboost.Pool(
        to_booster_input(X), cat_features=cat_features, thread_count=n_threads, **pool_options
    )
