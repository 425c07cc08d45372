"""Conformal prediction intervals, from residuals on rows that did not select the ensemble."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from foretaste.exceptions import SettingError
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, get_strided_slice

_ROWS_PER_BIN, _MAX_BIN_COUNT, _MAX_ROW_COUNT = 1_000, 8, 16_000


@serializable("errors", keys={"bin_edges": "edges", "residual_bins": "bands"})
@dataclass(frozen=True, eq=False)
class ConformalResiduals:
    """Residuals binned by predicted value, so that interval widths follow heteroscedasticity."""

    bin_edges: Array
    residual_bins: tuple[Array, ...]  # each sorted in ascending order

    @classmethod
    def from_predictions(cls, predictions: Array, y: Array) -> ConformalResiduals:
        rows = get_strided_slice(len(y), _MAX_ROW_COUNT)
        predictions, residuals = predictions[rows], (y - predictions)[rows].astype(np.float32)
        n_bins = min(len(residuals) // _ROWS_PER_BIN, _MAX_BIN_COUNT)
        edge_ranks = np.arange(1, n_bins) * len(predictions) // max(n_bins, 1)
        edges = np.unique(np.sort(predictions)[edge_ranks])
        counts = np.bincount(np.searchsorted(edges, predictions), minlength=len(edges) + 1)
        if counts.min() < _ROWS_PER_BIN / 2:  # many predictions are tied
            edges = edges[:0]
        bin_indices = np.searchsorted(edges, predictions)
        bins = (np.sort(residuals[bin_indices == index]) for index in range(len(edges) + 1))
        return cls(edges, tuple(bins))

    def compute_intervals(self, predictions: Array, coverage: float) -> Array:
        """Return equal-tailed intervals, of shape (n_rows, 2)."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise SettingError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        n_residuals, quantiles = min(map(len, self.residual_bins)), []
        if (1 - coverage) / 2 * (n_residuals + 1) < 1 - 1e-9:
            max_coverage = math.floor(1_000 * (1 - 2 / (n_residuals + 1))) / 1_000
            raise SettingError(
                f"coverage={coverage} needs more than the {n_residuals:,} calibration residuals, "
                f"which support a coverage of {max_coverage}. Lower coverage, or fit on more rows."
            )
        for residuals in self.residual_bins:
            rank = int((1 - coverage) / 2 * (len(residuals) + 1) + 1e-9)
            quantiles.append((residuals[rank - 1], residuals[-rank]))
        bin_indices = np.searchsorted(self.bin_edges, predictions)
        return predictions[:, None] + np.array(quantiles)[bin_indices]
