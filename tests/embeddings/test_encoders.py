"""The contract that all encoders satisfy."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from foretaste import DataError, SettingError
from foretaste.embeddings import ENCODER_NAMES, embed, load_encoder
from tests.helpers.datasets import make_base_table

rng = np.random.default_rng(0)


def make_mixed_dataset():
    """Return numeric, categorical and datetime columns with 10% missing values, and a target."""
    table = make_base_table(900)
    X = table.X.assign(day=pd.date_range("2024-01-01", periods=900), name=np.arange(900) // 20)
    X = X.astype({"name": str})
    return X.mask(rng.random(X.shape) < 0.1), table.tercile


DATASETS = {
    "mixed_types": make_mixed_dataset(),
    "duplicate_rows": (
        pd.DataFrame(rng.integers(2, size=(2_000, 3))),
        rng.choice(["no", "yes"], 2_000),
    ),
    "wide": (pd.DataFrame(rng.normal(size=(30, 600))), rng.normal(size=30)),
    "two_rows": (pd.DataFrame({"x": [1.0, 1.0]}), np.array([0, 1])),
    "many_classes": (pd.DataFrame(rng.normal(size=(600, 2))), np.arange(600) % 30),
}


@pytest.mark.parametrize("encoder", ENCODER_NAMES)
@pytest.mark.parametrize("dataset_name", DATASETS)
def test_embedding_is_invariant_to_row_and_column_order(encoder, dataset_name):
    X, y = DATASETS[dataset_name]
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    embedding = embed(X, y, encoder)
    assert np.isfinite(embedding).all()
    assert embedding.shape == embed(*DATASETS["two_rows"], encoder).shape
    np.testing.assert_allclose(embed(X.iloc[rows, columns], y[rows], encoder), embedding, atol=1e-3)


@pytest.mark.parametrize("encoder", ENCODER_NAMES)
def test_samples_from_same_distribution_have_nearby_embeddings(encoder):
    first_table, second_table = make_base_table(seed=0), make_base_table(seed=1)
    X_sparse = sparse.random_array((600, 300), density=0.05, rng=0)
    embedding = embed(first_table.X, first_table.label, encoder)
    similar_embedding = embed(second_table.X, second_table.label, encoder)
    dissimilar_embedding = embed(X_sparse, first_table.label, encoder)
    assert (
        np.linalg.norm(embedding - similar_embedding)
        < np.linalg.norm(embedding - dissimilar_embedding) / 2
    )


def test_bundled_encoder_names_match_stored_keys():
    names = [load_encoder(name).name for name in ENCODER_NAMES]
    assert names == ["liltab", "dataset2vec", "transfer", "statistics"]


def test_embed_does_not_import_jax():
    script = (
        "import sys; from foretaste.embeddings import ENCODER_NAMES, embed\n"
        "[embed([[1], [2]], [0, 1], name) for name in ENCODER_NAMES]; print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_embed_rejects_unknown_encoder(table):
    with pytest.raises(SettingError, match="Did you mean 'dataset2vec'"):
        embed(table.X, table.label, "data2vec")


def test_embed_rejects_target_length_mismatch(table):
    with pytest.raises(DataError, match="600 rows but y has 599"):
        embed(table.X, table.label[1:])
