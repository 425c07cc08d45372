"""The fitted preprocessing steps."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.inference.transforms import (
    ArithmeticExpander,
    ArithmeticFeature,
    DiscreteFeature,
    FeatureCross,
    TargetEncoder,
)
from foretaste.preprocessing.scaling import fit_scaler


def test_undefined_or_out_of_range_arithmetic_feature_is_missing():
    X = np.array([[6, 3], [1, 0], [0, 0], [np.nan, 1], [1e15, 1e-9]], dtype=np.float32)
    expander = ArithmeticExpander([ArithmeticFeature(0, "/", 1)], max_magnitude=1e15)
    np.testing.assert_array_equal(expander.compute_features(X)[:, 0], [2, *[np.nan] * 4])


def test_lineage_maps_each_output_to_its_inputs():
    X = np.random.default_rng(0).integers(2, size=(50, 4)).astype(np.float32)
    cross = FeatureCross((DiscreteFeature(0, 2), DiscreteFeature(1, 2)))
    preprocessor = FittedPreprocessor(
        selected_columns=np.array([0, 2, 3]),
        arithmetic_features=(ArithmeticFeature(1, "+", 2),),
        target_encoder=TargetEncoder((cross,), (np.arange(4, dtype=np.float32)[:, None],)),
    )
    scaler = fit_scaler(preprocessor.transform(X), np.array([2, 0, 0, 0, 0]), "standard")
    preprocessor = replace(preprocessor, scaler=scaler, feature_weights=np.ones(6, np.float32))
    lineage = sparse.eye_array(4)
    for step in preprocessor.steps:
        lineage = step.build_lineage(X.shape[1]) @ lineage
        X = step.transform(X)
        assert lineage.shape[0] == X.shape[1]
    expected = [
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [0, 0, 0.5, 0.5],  # the arithmetic feature
        [0.5, 0, 0.5, 0],  # the target encoding
        [1, 0, 0, 0],  # the two one-hot columns
        [1, 0, 0, 0],
    ]
    np.testing.assert_array_equal(lineage.toarray(), expected)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_scaler_clips_at_stored_max_magnitude(to_matrix):
    X = np.array([[-1], [1]] * 20 + [[0]], dtype=np.float32)
    scaler = fit_scaler(to_matrix(X), np.array([0]), "standard")
    outlier = to_matrix(np.array([[1e6]], dtype=np.float32))
    assert scaler.transform(outlier)[0, 0] == pytest.approx(8)
    assert replace(scaler, max_magnitude=3.0).transform(outlier)[0, 0] == pytest.approx(3)


def test_sparse_selection_is_dense_up_to_stored_max_dense_columns():
    X = sparse.eye_array(5, format="csr")
    preprocessor = FittedPreprocessor(selected_columns=np.arange(3))
    assert not sparse.issparse(preprocessor.transform(X))
    assert sparse.issparse(replace(preprocessor, max_dense_columns=2).transform(X))
