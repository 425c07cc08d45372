"""Batched reading and reservoir sampling of tables that exceed the memory budget."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foretaste import ForetasteWarning
from foretaste.io.concatenation import concatenate_batches
from foretaste.io.files import read_batches
from foretaste.io.readers import ReadOptions
from foretaste.io.writers import write_table
from tests.helpers.out_of_core import N_ROWS, make_wave_table, write_file_dataset


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.json", "t.parquet"])
def test_batched_write_and_read_round_trip(tmp_path, name):
    notes = ['two\nlines, and a "quote"', None, "plain"] * 400
    table = pl.DataFrame({"id": [f"n{n}" for n in range(1_200)], "note": notes})
    write_table(table.iter_slices(70), tmp_path / name)
    batches = [*read_batches(tmp_path / name, ReadOptions(batch_bytes=1_100))]
    assert len(batches) > 1 or name == "t.json"
    assert_frame_equal(concatenate_batches(batches), table)


def test_title_and_total_rows_are_skipped_across_batches(tmp_path):
    lines = "".join(f"r{n};{n},5\r\n" for n in range(1_000))
    (tmp_path / "t.csv").write_text(f"Sales\r\n\r\nname;y\r\n{lines}Total;1\r\n\r\n", "utf-16")
    options = ReadOptions(["y"], "utf-16", ";", batch_bytes=997)
    with pytest.warns(ForetasteWarning, match="a total"):
        table = concatenate_batches([*read_batches(tmp_path / "t.csv", options, is_labeled=True)])
    assert table["name"].to_list() == [f"r{n}" for n in range(1_000)]


def test_sample_is_uniform_and_complements_unsampled_rows(tmp_path):
    sample = write_file_dataset(make_wave_table().sort("y").with_row_index("row"), tmp_path).sample
    assert 1_000 < sample.rows.height < N_ROWS / 4
    assert sample.rows["row"].mean() == pytest.approx(N_ROWS / 2, rel=0.03)
    rng = np.random.default_rng(0)
    unsampled = concatenate_batches(
        [*sample.unsampled.iterate_batches(sample.unsampled.n_rows, rng)]
    )
    assert sorted([*sample.rows["row"], *unsampled["row"]]) == list(range(N_ROWS))
    row_indices = concatenate_batches([*sample.unsampled.iterate_batches(5_000, rng)])["row"]
    assert (row_indices.n_unique(), row_indices.mean()) == (
        5_000,
        pytest.approx(N_ROWS / 2, rel=0.01),
    )


def test_sample_is_independent_of_data_with_same_seed(tmp_path):
    assert write_file_dataset(make_wave_table(seed=0), tmp_path).sample.rows[
        "a"
    ].mean() == pytest.approx(12.5, abs=0.5)


def test_rare_class_is_fully_sampled_and_reweighted(tmp_path):
    labels = np.where(np.arange(N_ROWS) >= N_ROWS - 12, "rare", "common")
    sample = write_file_dataset(make_wave_table().with_columns(y=labels), tmp_path).sample
    is_rare = (sample.rows["y"] == "rare").to_numpy()
    assert is_rare.sum() == 12
    assert sample.weights[is_rare].sum() / sample.weights.sum() == pytest.approx(2e-4, rel=0.05)


def test_time_ordered_sample_has_latest_rows_despite_ties(tmp_path):
    days = np.random.default_rng(0).integers(3, size=N_ROWS)
    rows = write_file_dataset(
        make_wave_table().with_columns(day=days), tmp_path, time="day"
    ).sample.rows
    assert set(rows["day"]) == {2}
    assert rows.height < N_ROWS / 4
