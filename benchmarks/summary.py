"""Summary statistics and Markdown formatting of benchmark results."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd


def get_max_fit_seconds(budget: float) -> float:
    """Return the longest fit time that is within the tolerance of `budget` seconds."""
    return 1.05 * budget + 0.3


def compute_geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean of `values`, ignoring NaN."""
    return float(np.exp(np.log(pd.Series(values).dropna()).mean()))


def format_frame(frame: pd.DataFrame) -> str:
    """Return `frame` as a Markdown table whose first column is the index."""
    rows = [[frame.index.name or "", *frame.columns], ["---"] * (1 + frame.shape[1])]
    rows += [[label, *values] for label, values in zip(frame.index, frame.to_numpy(), strict=True)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows) + "\n"


def format_rows(rows: Mapping[str, Mapping[str, object]], index_name: str) -> str:
    """Return `rows[row_label][column_name]` as a Markdown table."""
    return format_frame(pd.DataFrame(rows).T.rename_axis(index_name))
