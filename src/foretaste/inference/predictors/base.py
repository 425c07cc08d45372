"""The protocol of a fitted model."""

from typing import Protocol

from foretaste.utils.arrays import Array, Matrix, RawPredictions


class Predictor(Protocol):
    """A fitted model: a `serializable` dataclass of arrays, bytes and scalars.

    Its methods are single-threaded and thread-safe.
    """

    def predict_raw(self, X: Matrix) -> RawPredictions:
        """Return logits or standardized regression values, of shape (n_rows, n_outputs)."""

    def compute_contributions(self, X: Matrix) -> Array:
        """Return feature contributions, of shape (n_rows, n_outputs, n_features).

        Their sum over the features differs from `predict_raw(X)` by a constant per output.
        """
