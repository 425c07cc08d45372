"""Out-of-fold target encoding."""

import numpy as np
import pytest

from foretaste.inference.transforms import DiscreteFeature, FeatureCross
from foretaste.preprocessing.target_encoding import fit_target_encoder
from tests.helpers.datasets import make_dataset


def encode_categories(codes, y, groups=None):
    """Return the in-sample and the out-of-fold encodings of `codes`."""
    cardinality = codes.max() + 1
    dataset = make_dataset(codes[:, None], y, cardinalities=[cardinality], groups=groups)
    cross = FeatureCross((DiscreteFeature(0, cardinality),))
    encoder, X_out_of_fold = fit_target_encoder(dataset, [cross], seed=1)
    return encoder.transform(dataset.X)[:, -1], X_out_of_fold[:, -1]


def test_out_of_fold_encoding_excludes_row_target():
    rng = np.random.default_rng(0)
    y = rng.normal(size=6_000)
    in_sample, out_of_fold = encode_categories(rng.integers(2_000, size=6_000), y)
    assert np.corrcoef(in_sample, y)[0, 1] > 0.4
    assert abs(np.corrcoef(out_of_fold, y)[0, 1]) < 0.05


def test_out_of_fold_encoding_excludes_group_target():
    rng = np.random.default_rng(0)
    groups = rng.integers(300, size=3_000)
    y = rng.normal(size=300)[groups]
    assert np.corrcoef(encode_categories(groups, y)[1], y)[0, 1] > 0.9
    assert not encode_categories(groups, y, groups=groups)[1].any()


def test_encoding_of_frequent_category_equals_standardized_mean():
    codes = np.repeat([0, 1], 5_000)
    for encodings in encode_categories(codes, np.where(codes, 3.0, -3.0)):
        assert encodings == pytest.approx(np.where(codes, 1, -1), abs=0.05)
