"""Upper bounds on input sizes, set far above those of realistic data."""

from typing import NamedTuple

from foretaste.exceptions import DataError, ForetasteError


class Limit(NamedTuple):
    maximum: int
    unit: str
    hint: str
    error_type: type[ForetasteError] = DataError

    def check(self, size: int, subject: str) -> None:
        if size > self.maximum:
            raise self.error_type(
                f"{subject} has {size:,} {self.unit}, and the limit is {self.maximum:,}. "
                f"{self.hint}"
            )


COLUMN_LIMIT = Limit(
    200_000, "columns", "Check that rows and columns are not swapped, or drop columns."
)
SPARSE_COLUMN_LIMIT = Limit(2**22, "columns", "Drop empty columns, or use feature hashing.")
CLASS_LIMIT = Limit(2_000, "classes", "Merge rare classes, or use regression for a numeric target.")
CELL_LENGTH_LIMIT = Limit(
    1_000_000, "characters", "Check for an unclosed quote, or drop the column."
)
MAX_MANIFEST_BYTES, MAX_DATA_BYTES = 200_000_000, 2_000_000_000  # uncompressed, per archive
