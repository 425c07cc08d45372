"""Kernel ridge regression with the Nystrom approximation and per-feature length scales.

The length scales are learned as in recursive feature machines (Radhakrishnan et al., 2024): fit,
then weight each feature by its squared gradient. Classification regresses on one-hot targets.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.distances import CHUNK_ELEMENT_COUNT, ReferencePoints
from foretaste.inference.predictors.kernel import KernelPredictor, compute_kernel_matrix
from foretaste.learners import blas
from foretaste.learners.base import Checkpoint, Fidelity, FitContext, FittedCostMixin
from foretaste.learners.search_space import Choice, Interval, Params, SearchSpace
from foretaste.objectives import Target
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.utils.arrays import Array, Matrix, iterate_chunks, scale_columns
from foretaste.utils.costs import CostTerms

ALPHAS = (3.0, 0.6, 0.12, 0.025, 0.004, 0.0006)  # the L2 penalty at each checkpoint
_LANDMARK_COUNTS = (250, 400, 600, 900, 1_300, 1_900, 2_700, 3_600)
_MAX_VALIDATION_ELEMENTS = 6_000_000  # in the cached kernel matrix of the validation rows
_METRIC_LEARNING_ALPHA = 0.1
_MAX_METRIC_LEARNING_OUTPUTS = 4  # more outputs are randomly projected to this number
_JITTER = 2e-3  # keeps a float32 kernel matrix positive definite with duplicate rows
_LOGIT_SCALE = 6.0  # approximate logits per unit of a one-hot target; calibration corrects it


class KernelLearner(FittedCostMixin):
    name = "kernel"
    search_space: SearchSpace = {
        "shape": Choice("laplace", ("laplace", "gaussian")),
        "bandwidth": Interval(4.0, 0.5, 8.0, log=True),  # relative to the RMS pairwise distance
        "adaptations": Interval(2, 0, 5),  # iterations of metric learning
    }
    preprocessing_configs: Sequence[PreprocessingConfig] = (
        PreprocessingConfig("robust"),
        PreprocessingConfig("standard"),
        PreprocessingConfig("robust", 24, scale_by_importance=True),
    )
    n_iter_no_change: float = 1
    is_calibrated = False
    reads_in_batches = True
    parallel_fraction = 0.7
    is_gil_bound = False

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        memory_limit = _MAX_VALIDATION_ELEMENTS // max(shape.n_validation, 1)
        max_landmarks = min(shape.n_rows, max(memory_limit, _LANDMARK_COUNTS[0]))
        half_saturation = min(shape.n_rows, 8_000) / 4
        counts = sorted({min(count, max_landmarks) for count in _LANDMARK_COUNTS})
        return [
            Fidelity({"n_landmarks": count}, 1.2 * count / (count + half_saturation))
            for count in counts
        ]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_rows, n_landmarks = shape.n_rows, min(params["n_landmarks"], shape.n_rows)
        n_pairs, is_sparse = (n_rows + shape.n_validation) * n_landmarks, shape.density < 1
        n_samples = _get_metric_sample_size(n_rows, n_landmarks)
        n_iterations = 0 if is_sparse else params["adaptations"]  # of metric learning
        n_passes = n_iterations * (1 + min(shape.n_outputs, _MAX_METRIC_LEARNING_OUTPUTS))
        return {
            "fits": 1,
            "metric_elements": n_passes * n_samples * shape.n_columns,
            "metric_products": n_passes * n_samples**2 * shape.n_columns,
            "metric_pairs": n_iterations * n_samples**2,
            "metric_factorization": n_iterations * n_samples**3,
            "pairs": n_pairs,
            "pair_products": n_pairs * shape.n_columns * min(1, 10 * shape.density),
            "sparse_pairs": n_pairs * is_sparse,
            "gram_products": (n_rows > n_landmarks) * n_rows * n_landmarks**2,
            "landmark_pairs": n_landmarks**2,
            "factorization": n_landmarks**3,
            "calibrated_elements": min(shape.n_validation * shape.n_outputs, 30_000),
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        fold_data, kernel = context.fold_data, context.params["shape"]
        target, inverse_length_scales = fold_data.target, _fit_inverse_length_scales(context)
        landmarks = scale_columns(
            fold_data.X[: context.params["n_landmarks"]], inverse_length_scales
        )
        points, n_landmarks = ReferencePoints(landmarks), landmarks.shape[0]

        def evaluate_kernel(X: Matrix) -> Array:
            context.check_deadline()
            return compute_kernel_matrix(points, scale_columns(X, inverse_length_scales), kernel)

        solve = _create_solver(context, n_landmarks, evaluate_kernel)
        chunks = iterate_chunks(
            len(fold_data.validation_target), CHUNK_ELEMENT_COUNT // n_landmarks
        )
        validation_kernels = [
            *context.map_parallel(
                lambda rows: evaluate_kernel(fold_data.X_validation[rows]), chunks
            )
        ]
        is_classification = target.task.is_classification
        offset = target.baseline_prediction if is_classification else _compute_mean(target)
        offset = offset.astype(np.float32)
        output_scale = _LOGIT_SCALE if is_classification else 1.0
        # A refit needs only its last alpha or, if that one fails, the closest larger one.
        for alpha in reversed(ALPHAS[: context.n_steps]) if context.n_steps else ALPHAS:
            context.check_deadline()
            try:
                coefficients = output_scale * solve(alpha)
            except np.linalg.LinAlgError:  # alpha is below the rounding error of float32
                if context.n_steps:
                    continue
                return
            products = [kernel_matrix @ coefficients for kernel_matrix in validation_kernels]
            yield Checkpoint(
                np.vstack([np.empty((0, len(offset))), *products]) + offset,
                1.0,
                partial(
                    KernelPredictor, inverse_length_scales, landmarks, kernel, coefficients, offset
                ),
            )
            if context.n_steps:
                return


def _compute_mean(target: Target) -> Array:
    return np.average(target.one_hot, axis=0, weights=target.weights).astype(np.float32)


def _center_target(target: Target) -> Array:
    return target.one_hot - _compute_mean(target)


def _create_solver(
    context: FitContext, n_landmarks: int, evaluate_kernel: Callable[[Matrix], Array]
) -> Callable[[float], Array]:
    """Return a function that maps `alpha` to coefficients of shape (n_landmarks, n_outputs).

    The landmarks are the first training rows. The solution is exact if they are all of them.
    """
    X, target = context.fold_data.X, context.fold_data.target
    chunk_size = max(CHUNK_ELEMENT_COUNT // n_landmarks, 1_000)
    landmarks = X[:n_landmarks]
    chunks = iterate_chunks(n_landmarks, chunk_size)
    landmark_kernel = np.vstack(
        [*context.map_parallel(lambda rows: evaluate_kernel(landmarks[rows]), chunks)]
    )
    y_centered = _center_target(target)
    if n_landmarks == len(target):
        return lambda alpha: _solve_ridge(landmark_kernel, alpha / target.weights, y_centered)

    # Whitening the Nystrom features before forming their Gram matrix keeps float32 accurate.
    factor = _compute_cholesky(landmark_kernel, _JITTER)
    whitening = blas.invert_cholesky(factor)

    def compute_features(rows: slice) -> tuple[Array, Array]:
        sqrt_weights = np.sqrt(target.weights[rows])
        features = blas.multiply_triangular(whitening, evaluate_kernel(X[rows]).T)
        features *= sqrt_weights
        return features, features @ (y_centered[rows] * sqrt_weights[:, None])

    gram = np.zeros((n_landmarks, n_landmarks), dtype=np.float32, order="F")
    moments = np.zeros((n_landmarks, y_centered.shape[1]), dtype=np.float32)
    # The sums are sequential, so their rounding does not depend on the thread count.
    chunks = iterate_chunks(len(target), chunk_size)
    for features, chunk_moments in context.map_parallel(compute_features, chunks):
        blas.accumulate_gram(gram, features)
        moments += chunk_moments
    return lambda alpha: blas.multiply_triangular(
        whitening, _solve_ridge(gram.T, alpha, moments), transpose=True
    )


def _compute_cholesky(matrix: Array, alpha: float | Array) -> Array:
    """Return the lower factor of `matrix + diag(alpha)`, reading only the upper triangle."""
    regularized = np.array(matrix.T, np.float32, order="F")
    regularized[np.diag_indices_from(regularized)] += alpha
    return blas.compute_cholesky(regularized)


def _solve_ridge(matrix: Array, alpha: float | Array, y: Array) -> Array:
    """Solve `(matrix + diag(alpha)) @ x = y` for a symmetric `matrix`."""
    return blas.solve_cholesky(_compute_cholesky(matrix, alpha), y)


def _get_metric_sample_size(n_rows: int, n_landmarks: int) -> int:
    """Return the number of rows used for metric learning."""
    return min(n_rows, int(1.5 * n_landmarks), 2_000)


def _fit_inverse_length_scales(context: FitContext) -> Array:
    """Return the multiplier of each feature in the distance, including the bandwidth."""
    fold_data, params = context.fold_data, context.params
    rows = slice(_get_metric_sample_size(len(fold_data.target), params["n_landmarks"]))
    X, target = fold_data.X[rows], fold_data.target.take(rows)
    y = _center_target(target)
    if y.shape[1] > _MAX_METRIC_LEARNING_OUTPUTS:
        rng = np.random.default_rng(context.seed)
        y = y @ rng.standard_normal((y.shape[1], _MAX_METRIC_LEARNING_OUTPUTS), dtype=np.float32)
    scales = _normalize_scales(X, np.ones(X.shape[1], dtype=np.float32), params["bandwidth"])
    for _ in range(0 if sparse.issparse(X) else params["adaptations"]):
        context.check_deadline()
        gradients = scales * _compute_input_gradients(
            X * scales, y, target.weights, params["shape"]
        )
        importances = np.square(gradients).sum(axis=0) + 1e-20
        # An exponent below 0.5 shrinks the noisy estimates toward equal scales.
        relative_scales = (importances / importances.max()) ** 0.35
        scales = _normalize_scales(X, relative_scales, params["bandwidth"])
    return scales


def _normalize_scales(X: Matrix, scales: Array, bandwidth: float) -> Array:
    """Rescale `scales` so that the RMS distance between rows of `X * scales` is `1 / bandwidth`."""
    sample = scale_columns(X[:200], scales)
    rms_distance = np.sqrt(ReferencePoints(sample).compute_squared_distances(sample).mean())
    return (scales / max(bandwidth * rms_distance, 1e-6)).astype(np.float32)


def _compute_input_gradients(X: Array, y: Array, weights: Array, kernel: str) -> Array:
    """Fit an exact kernel model, and return its gradients at `X`, up to a constant factor.

    The result has shape (n_outputs * n_rows, n_features).
    """
    kernel_matrix = compute_kernel_matrix(ReferencePoints(X), X, kernel)
    coefficients = _solve_ridge(kernel_matrix, _METRIC_LEARNING_ALPHA / weights, y)
    if kernel == "laplace":  # its derivative has the distance in the denominator
        kernel_matrix /= -np.log(np.maximum(kernel_matrix, 1e-30))
    return np.vstack(
        [
            kernel_matrix @ (column[:, None] * X) - (kernel_matrix @ column)[:, None] * X
            for column in coefficients.T
        ]
    )
