"""Building blocks for additive feature contributions."""

import numpy as np

from foretaste.utils.arrays import Array, Matrix, to_dense


def compute_rescale_multiplier(delta_output: Array, delta_input: Array) -> Array:
    """Return `delta_output / delta_input`, or 0 where `delta_input` is nearly 0.

    This is DeepLIFT's rescale rule (Shrikumar et al., 2017), which propagates additive
    contributions through a nonlinear function.
    """
    return delta_output / np.where(np.abs(delta_input) > 1e-12, delta_input, np.inf)


def drop_bias_column(shap_values: Array, n_rows: int, n_outputs: int) -> Array:
    """Reshape a booster's `shap_values` to (n_rows, n_outputs, n_features), without the bias."""
    return np.reshape(shap_values, (n_rows, n_outputs, -1))[..., :-1]


def attribute_distances(X: Array, points: Matrix, weights: Matrix) -> Array:
    """Decompose `sum_j weights[i, j] * |X[i] - points[j]|**2` by feature, relative to `X = 0`.

    `weights` has shape (n_rows, n_points), and the result has the shape of `X`.
    """
    return X * (X * weights.sum(axis=1)[:, None] - 2 * to_dense(weights @ points))
