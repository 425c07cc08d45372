"""Elastic net linear models, with a checkpoint at each point of the regularization path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize, sparse

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.linear import LinearPredictor
from foretaste.learners.base import Checkpoint, Fidelity, FitContext, FittedCostMixin
from foretaste.learners.search_space import Interval, Params, SearchSpace
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.preprocessing.lazy_rows import LazyRows
from foretaste.utils.arrays import Array, compute_squared_norms, get_strided_slice
from foretaste.utils.costs import CostTerms

MAX_L2 = 100  # the first L2 penalty, relative to the mean squared row norm / n_rows
L2_DECAY, L1_DECAY = 0.25, 0.55  # the ratios between consecutive penalties
_PATH_LENGTH = 11
_EXPECTED_PATH_LENGTH = 8  # at early stopping
_MAX_WHITENED_COLUMNS = 400


class LinearLearner(FittedCostMixin):
    name = "linear"
    search_space: SearchSpace = {"l1_ratio": Interval(0.0, 0.0, 1.0)}
    preprocessing_configs: Sequence[PreprocessingConfig] = (
        PreprocessingConfig("standard"),
        PreprocessingConfig("robust"),
        PreprocessingConfig("bins"),
    )
    n_iter_no_change: float = 2
    is_calibrated = True
    reads_in_batches = False
    parallel_fraction = 0.0
    is_gil_bound = False

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        return [Fidelity({"max_iter": 10}, 0.9), Fidelity({"max_iter": 25}, 1.0)]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_iterations = _EXPECTED_PATH_LENGTH * params["max_iter"]
        n_elements, is_sparse = n_iterations * shape.n_elements, shape.density < 1
        n_coefficients = n_iterations * shape.n_outputs * shape.n_columns
        return {
            "fits": 1,
            "iterations": n_iterations,
            "dense_elements": n_elements * (not is_sparse),
            "dense_products": n_elements * shape.n_outputs * (not is_sparse),
            "sparse_products": n_elements * shape.n_outputs * is_sparse,
            "outputs": n_iterations * shape.n_outputs * shape.n_rows,
            "coefficients": n_coefficients,
            "bounded_coefficients": n_coefficients * bool(params["l1_ratio"]),
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        fold_data, l1_ratio = context.fold_data, context.params["l1_ratio"]
        if isinstance(fold_data.X, LazyRows):  # X has more columns than the planner estimated
            fold_data = replace(fold_data, X=fold_data.X[:])
            context = replace(context, fold_data=fold_data)
        X, target = fold_data.X, fold_data.target
        model = LinearPredictor(
            np.zeros((X.shape[1], target.task.n_outputs)), target.baseline_prediction
        )
        sample = X[get_strided_slice(len(target), 5_000)]
        max_l2 = MAX_L2 * (float(compute_squared_norms(sample).mean()) + 1e-6) / len(target)
        max_l1 = float(np.abs(X.T @ target.compute_gradient(model.predict_raw(X))).max(initial=0))
        eigendecomposition = None
        if not l1_ratio and not sparse.issparse(X) and X.shape[1] <= _MAX_WHITENED_COLUMNS:
            eigendecomposition = np.linalg.eigh(
                (sample.T @ sample / len(sample)).astype(np.float64)
            )
        for step in range(1, _PATH_LENGTH + 1):
            l2 = (1 - l1_ratio) * max_l2 * L2_DECAY ** (step - 1)
            if l1_ratio:
                model = _fit_elastic_net(context, model, l2, l1_ratio * max_l1 * L1_DECAY**step)
            else:
                model = _fit_ridge(context, model, l2, eigendecomposition)
            yield Checkpoint(
                model.predict_raw(fold_data.X_validation),
                step / _EXPECTED_PATH_LENGTH,
                partial(LinearPredictor, model.coefficients, model.intercept),
            )


def _compute_loss_and_gradients(
    context: FitContext, model: LinearPredictor, l2: float
) -> tuple[float, Array, Array]:
    """Return the L2-penalized loss, and its gradients for the coefficients and the intercept."""
    context.check_deadline()
    X, target = context.fold_data.X, context.fold_data.target
    raw_predictions = np.asfortranarray(model.predict_raw(X))
    gradients = target.compute_gradient(raw_predictions)
    loss = target.compute_loss(raw_predictions) + l2 / 2 * float(np.sum(model.coefficients**2))
    return loss, X.T @ gradients + l2 * model.coefficients, gradients.sum(axis=0)


def _fit_ridge(
    context: FitContext,
    initial: LinearPredictor,
    l2: float,
    eigendecomposition: Sequence[Array] | None,
) -> LinearPredictor:
    """Minimize the L2-penalized loss, starting from `initial`.

    The `eigendecomposition` of `X.T @ X / n_rows`, if given, preconditions the problem, which then
    converges in a few iterations.
    """
    basis = sparse.eye_array(len(initial.coefficients))
    if eigendecomposition is not None:
        eigenvalues, eigenvectors = eigendecomposition
        curvature = 0.1 if context.fold_data.target.task.is_classification else 1.0
        basis = eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + l2 / curvature + 1e-6)

    def build_model(variables: Array) -> LinearPredictor:
        delta = variables.reshape(-1, len(initial.intercept))
        return LinearPredictor(
            initial.coefficients + basis @ delta[:-1], initial.intercept + delta[-1]
        )

    def evaluate_objective(variables: Array) -> tuple[float, Array]:
        model = build_model(variables)
        loss, gradient, intercept_gradient = _compute_loss_and_gradients(context, model, l2)
        return loss, np.vstack([basis.T @ gradient, intercept_gradient]).ravel()

    x0 = np.zeros(initial.coefficients.size + len(initial.intercept))
    return build_model(_run_lbfgs(evaluate_objective, x0, context.params["max_iter"]))


def _fit_elastic_net(
    context: FitContext, initial: LinearPredictor, l2: float, l1: float
) -> LinearPredictor:
    """Minimize the L1- and L2-penalized loss, starting from `initial`.

    Each coefficient is the difference of two non-negative variables, which makes the L1 penalty
    differentiable.
    """
    n_columns, n_outputs = initial.coefficients.shape

    def build_model(variables: Array) -> LinearPredictor:
        matrix = variables.reshape(-1, n_outputs)
        return LinearPredictor(matrix[:n_columns] - matrix[n_columns:-1], matrix[-1].copy())

    def evaluate_objective(variables: Array) -> tuple[float, Array]:
        model = build_model(variables)
        loss, gradient, intercept_gradient = _compute_loss_and_gradients(context, model, l2)
        gradients = np.vstack([l1 + gradient, l1 - gradient, intercept_gradient])
        return loss + l1 * variables[:-n_outputs].sum(), gradients.ravel()

    positive, negative = np.maximum(initial.coefficients, 0), np.maximum(-initial.coefficients, 0)
    x0 = np.vstack([positive, negative, initial.intercept]).ravel()
    lower_bounds = np.concatenate([np.zeros(len(x0) - n_outputs), np.full(n_outputs, -np.inf)])
    bounds = optimize.Bounds(lower_bounds, np.inf)
    return build_model(_run_lbfgs(evaluate_objective, x0, context.params["max_iter"], bounds))


def _run_lbfgs(
    objective: Callable[[Array], tuple[float, Array]],
    x0: Array,
    max_iter: int,
    bounds: optimize.Bounds | None = None,
) -> Array:
    """Minimize `objective`, which returns its value and gradient."""
    options = {"maxiter": max_iter, "maxcor": 5, "ftol": 1e-5, "maxls": 8}
    return optimize.minimize(
        objective, x0, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    ).x
