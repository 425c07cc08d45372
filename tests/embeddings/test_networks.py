"""The vectorized forward passes, compared with direct implementations of their definitions."""

import numpy as np

from foretaste.embeddings import build_sample, embed, load_encoder


def test_liltab_matches_reference_implementation(table):
    X, y = table.X[:12], table.tercile[:12]
    sample, weights = build_sample(X, y), load_encoder("liltab").weights

    def apply_subnetwork(name, x):
        for matrix, biases in weights[name]:
            x = np.tanh(np.dot(x, matrix) + biases)
        return x

    def embed_value(column, row):
        column_mean = np.mean([apply_subnetwork("f1", [value]) for value in column], axis=0)
        return apply_subnetwork("f2", [*apply_subnetwork("g1", column_mean), column[row]])

    def pool_columns(matrix, row):
        return np.mean([embed_value(column, row) for column in matrix.T], axis=0)

    def embed_row(row):
        pooled = pool_columns(sample.X, row) + pool_columns(sample.one_hot_target, row)
        return apply_subnetwork("g2", pooled)

    expected = np.mean([embed_row(row) for row in range(len(X))], axis=0)
    np.testing.assert_allclose(embed(X, y), expected, atol=1e-3)
    assert len(expected) == 32


def test_dataset2vec_matches_reference_implementation(table):
    X, y = table.X[:12], table.label[:12]
    sample, weights = build_sample(X, y), load_encoder("dataset2vec").weights

    def apply_subnetwork(name, x, architecture):
        """In `architecture`, L is a linear layer, R adds a ReLU, and (...) is a residual block."""
        layers = iter(weights[name])
        for symbol in architecture:
            if symbol == "(":
                block_input = x
            elif symbol == ")":
                x = x + block_input
            else:
                matrix, biases = next(layers)
                x = np.maximum(np.dot(x, matrix) + biases, 0 if symbol == "R" else -np.inf)
        return x

    residual_architecture = f"L{'(RRRR)' * 3}L"
    column_pairs = [list(zip(column, sample.target.values, strict=True)) for column in sample.X.T]
    value_embeddings = apply_subnetwork("f", column_pairs, residual_architecture)
    pair_embeddings = apply_subnetwork("g", value_embeddings.mean(axis=1), "LRR")
    expected = apply_subnetwork("h", pair_embeddings.mean(axis=0), residual_architecture)
    embedding = embed(X, y, "dataset2vec")
    np.testing.assert_allclose(embedding, expected, atol=1e-4)
    assert len(embedding) == 16
