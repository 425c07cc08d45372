"""A feature matrix that is too large to materialize, and is transformed one batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from foretaste.utils.arrays import Array, take_rows

_MIN_ELEMENT_LIMIT = 6_000_000
_MAX_EXPANSION_FACTOR = 2.5


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Behaves as `transform(source)` under row indexing, without storing the result."""

    source: Array
    transform: Callable[[Array], Array]
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source), self.n_columns

    @property
    def size(self) -> int:
        """The number of elements in memory, as for a sparse matrix."""
        return self.source.size

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.transform(take_rows(self.source, rows))


def get_max_materialized_elements(source_element_count: float) -> float:
    """Return the element count above which a scaled matrix is represented by `LazyRows`."""
    return max(_MIN_ELEMENT_LIMIT, _MAX_EXPANSION_FACTOR * source_element_count)
