"""Fits on tables that exceed a small memory budget."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from foretaste import AutoClassifier, DataError, ForetasteWarning, load
from tests.helpers.out_of_core import (
    MEMORY_BUDGET,
    N_ROWS,
    make_lightgbm_estimator,
    make_wave_table,
    write_file_dataset,
)


@pytest.fixture(autouse=True)
def shorten_search(monkeypatch):
    monkeypatch.setattr("foretaste.fitting.planning._MAX_STREAMING_SECONDS", 3.0)
    monkeypatch.setattr(
        "foretaste.fitting.planning._estimate_default_search_seconds", lambda _: 1.0
    )


def test_out_of_core_fit_has_lower_error_than_sample_fit(tmp_path):
    file_dataset, test_table = (
        write_file_dataset(make_wave_table(), tmp_path, "t.csv"),
        make_wave_table(5_000, seed=1),
    )
    streamed_model, sampled_model = (
        make_lightgbm_estimator().fit(dataset, "y")
        for dataset in (file_dataset, replace(file_dataset, can_stream=False))
    )
    summary = streamed_model.summary_
    assert summary.n_rows > 3 * sampled_model.summary_.n_rows
    assert summary.n_rows + summary.n_unused_rows == N_ROWS
    errors = [
        np.std(model.predict(test_table) - test_table["y"].to_numpy())
        for model in (streamed_model, sampled_model)
    ]
    assert errors[0] < 0.95 * errors[1]
    assert streamed_model.validation_score_ == pytest.approx(errors[0], rel=0.1)


def test_streamed_rows_use_same_class_codes_and_weights(tmp_path):
    table = make_wave_table().with_columns(
        y=pl.col("a").cut([8, 16], labels=["x", "y", "z"]).cast(pl.String)
    )
    is_mislabeled = np.random.default_rng(0).random(N_ROWS) < 0.6
    table = table.with_columns(
        y=pl.when(is_mislabeled).then(pl.lit("x")).otherwise("y"), w=7 * ~is_mislabeled
    )
    model = make_lightgbm_estimator(AutoClassifier).fit(
        write_file_dataset(table, tmp_path, weight="w"), "y"
    )
    assert model.leaderboard_.query("stage == 'stream'").score.item() < 0.1


@pytest.mark.parametrize("is_grouped", [False, True])
def test_streamed_duplicates_and_groups_do_not_inflate_score(tmp_path, is_grouped):
    rng = np.random.default_rng(0)
    n_groups = 1_500 if is_grouped else 20_000
    group_ids = rng.integers(n_groups, size=N_ROWS)
    table = make_wave_table(n_groups).with_columns(y=rng.normal(size=n_groups))[group_ids]
    if is_grouped:
        table = table.with_columns(owner=group_ids, b=rng.random(N_ROWS))
    model = make_lightgbm_estimator().fit(
        write_file_dataset(table, tmp_path, group="owner" if is_grouped else None), "y"
    )
    assert model.leaderboard_.query("stage == 'stream'").score.item() > 0.98 * model.baseline_score_


def test_invalid_streamed_row_warns_and_keeps_sample_model(tmp_path):
    file_dataset = write_file_dataset(make_wave_table(), tmp_path)
    make_wave_table().with_columns(y=None).write_parquet(tmp_path / "t.parquet")
    with pytest.warns(ForetasteWarning, match="only a sample.*missing"):
        make_lightgbm_estimator().fit(file_dataset, "y")


def test_path_and_dataframe_inputs_give_equal_predictions(tmp_path):
    table = make_wave_table(600).with_columns(w=np.arange(600) % 3)
    (tmp_path / "parts").mkdir()
    for index, part in enumerate(table.iter_slices(250)):
        part.write_parquet(tmp_path / "parts" / f"{index}.parquet")
    path_model = make_lightgbm_estimator().fit(tmp_path / "parts", "y", sample_weight="w")
    frame_model = make_lightgbm_estimator().fit(table.drop("y", "w"), table["y"], table["w"])
    np.testing.assert_allclose(
        path_model.predict(str(tmp_path / "parts")), frame_model.predict(table)
    )
    with pytest.raises(DataError, match="names of columns"):
        make_lightgbm_estimator().fit(tmp_path / "parts", table["y"])


def test_dataframe_above_memory_budget_is_subsampled(monkeypatch):
    monkeypatch.setattr(
        "foretaste.fitting.input_validation.get_data_memory_budget", lambda _: 1_000_000
    )
    table = make_wave_table()
    summary = make_lightgbm_estimator().fit(table.drop("y"), table["y"]).summary_
    assert (summary.n_rows < 5_000, summary.n_rows + summary.n_unused_rows) == (True, N_ROWS)


def test_cli_reports_used_row_count(run_cli, monkeypatch):
    monkeypatch.setattr("foretaste.utils.memory.get_data_memory_budget", lambda _: MEMORY_BUDGET)
    make_wave_table().write_parquet("big.parquet")
    assert " of 60,000" in run_cli("fit big.parquet --target y --trials 2 --memory 9GB").stdout
    assert run_cli("predict model.foretaste big.parquet --keep a --out p.parquet").exit_code == 0
    assert pl.read_parquet("p.parquet")["a"].equals(make_wave_table()["a"])


def test_sampled_validation_file_preserves_class_frequencies(run_cli, monkeypatch):
    monkeypatch.setattr("foretaste.utils.memory.get_data_memory_budget", lambda _: MEMORY_BUDGET)
    for name, n_rows, n_rare in (("train", 1_000, 100), ("validation", N_ROWS, 30)):
        labels = np.where(np.arange(n_rows) < n_rare, "rare", "common")
        make_wave_table(n_rows).with_columns(y=labels).write_parquet(f"{name}.parquet")
    options = "--target y --validation validation.parquet --metric accuracy --trials 1 --memory 9GB"
    assert run_cli(f"fit train.parquet {options}").exit_code == 0
    assert load("model.foretaste").summary_.baseline_score == pytest.approx(0.9995, abs=5e-5)
