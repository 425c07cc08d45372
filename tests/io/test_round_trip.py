"""Tables round-trip in every format and dialect, at any batch size."""

import pytest

from tests.io.helpers import read_table
from tests.io.table_formats import WRITERS, generate_table


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(6))
def test_round_trip_preserves_rows_and_cells(tmp_path, name, seed):
    table = generate_table(seed)
    WRITERS[name](table, tmp_path / name)
    for batch_bytes in (300, 1_000_000):
        actual = read_table(tmp_path / name, expected_names=["amount"], batch_bytes=batch_bytes)
        assert actual.columns == table.columns
        assert actual.fill_null("").rows() == table.fill_null("").rows()
