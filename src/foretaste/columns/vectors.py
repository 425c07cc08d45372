"""Columns whose cells are equal-length lists of numbers, such as embeddings."""

import numpy as np

from foretaste.columns.dataframes import Frame
from foretaste.columns.lazy_imports import pl
from foretaste.columns.number_parsing import normalize_cells
from foretaste.exceptions import DataError
from foretaste.utils.arrays import Array

_BRACKETED_NUMBERS_PATTERN = r"^[\[({](?:[-+.,0-9e\s]|nan|null|none)*[\])}]$"


def _parse_vectors(frame: Frame, index: int) -> tuple[pl.Series, Array]:
    """Return the column as lists of floats, and a mask of the cells that are not lists."""
    if (vectors := frame.get_vectors(index)) is not None:
        return vectors, np.zeros(frame.n_rows, dtype=bool)
    text = normalize_cells(frame.get_text(index))
    is_invalid = ~text.str.contains(_BRACKETED_NUMBERS_PATTERN).fill_null(True)
    elements = text.set(is_invalid, None).str.extract_all(r"[^\[\](){},\s]+")
    return elements.cast(pl.List(pl.Float64), strict=False), is_invalid.to_numpy()


def infer_vector_length(frame: Frame, index: int) -> int | None:
    """Return the length that the column's non-empty lists share, or None for any other column."""
    vectors, is_invalid = _parse_vectors(frame, index)
    lengths = set(vectors.list.len().drop_nulls().unique().to_list()) - {0}
    return lengths.pop() if len(lengths) == 1 and not is_invalid.any() else None


def read_vectors(frame: Frame, index: int, length: int) -> Array:
    """Return rows x `length`, with NaN for a missing or empty list."""
    vectors, is_invalid = _parse_vectors(frame, index)
    lengths = vectors.list.len().fill_null(0).to_numpy()
    if len(rows := np.flatnonzero(is_invalid | ((lengths != 0) & (lengths != length)))):
        raise DataError(
            f"Column {frame.names[index]!r} had lists of {length} numbers at fit, but has the "
            f"value {frame.get_text(index)[int(rows[0])][:60]!r}. Correct it, or leave the "
            "cell empty."
        )
    values = np.full((frame.n_rows, length), np.nan)
    if (is_present := lengths > 0).any():
        values[is_present] = vectors.filter(is_present).list.to_array(length).to_numpy()
    return values
