"""Fits the text encoder: a cross-fitted ridge regression on each text column's TF-IDF vectors."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from foretaste.data.dataset import Dataset
from foretaste.inference.transforms import TextRidgeEncoder
from foretaste.preprocessing.cross_fitting import (
    N_CROSS_FITTING_FOLDS,
    CrossFittingFolds,
    compute_responses,
)
from foretaste.utils.arrays import Array, Matrix
from foretaste.utils.costs import CostTerms

_MAX_ENCODED_CLASSES = 30
_L2_PENALTY = 1.5
_MAX_ITERATIONS = 8


def fit_text_encoder(train: Dataset, seed: int) -> tuple[TextRidgeEncoder, Array]:
    """Return the encoder fitted on all of `train`, and the out-of-fold encodings of its rows."""
    folds, weights = CrossFittingFolds.from_dataset(train, seed), train.target.weights
    responses = compute_responses(train, _MAX_ENCODED_CLASSES)
    encodings = [
        _predict_out_of_fold(tfidf, responses, weights, folds) for tfidf in train.tfidf_matrices
    ]
    coefficients = tuple(_fit_ridge(tfidf, responses, weights) for tfidf in train.tfidf_matrices)
    return TextRidgeEncoder(coefficients), np.hstack(encodings)


def compute_text_cost_terms(dataset: Dataset, n_rows: int) -> CostTerms:
    """Count the operations of `fit_text_encoder` on `n_rows` rows of `dataset`."""
    nnz = sum(tfidf.nnz for tfidf in dataset.tfidf_matrices) * n_rows / len(dataset)
    n_fits = N_CROSS_FITTING_FOLDS * min(dataset.target.task.n_outputs, _MAX_ENCODED_CLASSES)
    return {
        "fits": n_fits * len(dataset.tfidf_matrices),
        "products": n_fits * _MAX_ITERATIONS * nnz,
    }


def _predict_out_of_fold(
    tfidf: Matrix, responses: Array, weights: Array, folds: CrossFittingFolds
) -> Array:
    """Return predictions of shape (n_rows, n_responses); 0 in a fold without training rows."""
    predictions = np.zeros((tfidf.shape[0], len(responses)), dtype=np.float32)
    for fold_id, is_train_fold in enumerate(folds.train_mask):
        is_held_out, is_train = folds.fold_ids == fold_id, is_train_fold[folds.fold_ids]
        if is_held_out.any() and is_train.any():
            coefficients = _fit_ridge(tfidf[is_train], responses[:, is_train], weights[is_train])
            predictions[is_held_out] = tfidf[is_held_out] @ coefficients
    return predictions


def _fit_ridge(tfidf: Matrix, responses: Array, weights: Array) -> Array:
    """Return coefficients of shape (n_terms, n_responses) for the centered `responses`."""
    sqrt_weights, tfidf_transposed = np.sqrt(weights), tfidf.T
    weighted_tfidf = LinearOperator(
        tfidf.shape,
        lambda vector: sqrt_weights * (tfidf @ vector.astype(np.float32)),
        lambda vector: tfidf_transposed @ (sqrt_weights * vector).astype(np.float32),
        dtype=np.float32,
    )
    centered = responses - np.average(responses, axis=1, weights=weights, keepdims=True)
    solutions = [
        lsqr(weighted_tfidf, sqrt_weights * response, _L2_PENALTY**0.5, iter_lim=_MAX_ITERATIONS)[0]
        for response in centered
    ]
    return np.column_stack(solutions).astype(np.float32)
