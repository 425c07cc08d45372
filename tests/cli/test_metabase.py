"""The `foretaste metabase` commands: build, show and train."""

import json

import numpy as np
import pytest

from foretaste.embeddings import embed, load_encoder
from foretaste.warmstart import MetaBase
from tests.helpers.datasets import make_base_table

BUILD_COMMAND = "metabase build corpus --learner linear --learner neighbours"


@pytest.fixture
def corpus_directory(tmp_path):
    """Write set0.csv to set3.csv, with linear, binary, multiclass and interaction targets."""
    directory = tmp_path / "corpus"
    directory.mkdir()
    for seed in range(4):
        table = make_base_table(900 if seed == 0 else 500, seed)
        # An arithmetic feature would make a product of only two columns linear.
        interaction = table.X.a * table.X.b * table.X.c
        y = [table.value, table.label, table.tercile, interaction][seed]
        table.X.assign(y=y).to_csv(directory / f"set{seed}.csv", index=False)
    return directory


def test_build_resumes_skips_corrupt_files_and_supports_fit_and_train(run_cli, corpus_directory):
    assert run_cli(f"{BUILD_COMMAND} --match set0.csv --match set1.csv --jobs 2").exit_code == 0
    partial_metabase = MetaBase.load("my.metabase")
    (corpus_directory / "corrupt.parquet").write_text("PAR1")
    resumed_result = run_cli(f"{BUILD_COMMAND} --jobs 1 --json")
    assert "corrupt skipped" in resumed_result.stderr
    assert resumed_result.stderr.count("measured") == 2
    assert sorted(json.loads(resumed_result.stdout)["tasks"]) == ["set0", "set1", "set2", "set3"]

    metabase = MetaBase.load("my.metabase")
    np.testing.assert_array_equal(metabase.seconds[:2], partial_metabase.seconds)
    best_configs = np.take(metabase.configs, metabase.scores.argmin(axis=1))
    best_config_by_task = dict(zip(metabase.tasks, best_configs, strict=True))
    assert best_config_by_task["set0"].startswith("linear")
    assert best_config_by_task["set3"].startswith("neighbours")
    full_losses, subset_losses, _ = metabase.measurements.losses[metabase.tasks.index("set0")]
    assert full_losses.mean() < subset_losses.mean()

    fit_result = run_cli("fit train.csv --target y --trials 1 --json --metabase my.metabase")
    assert json.loads(fit_result.stdout)["leaderboard"][0]["learner"] == "linear"
    assert "cannot change its learners" in run_cli("metabase build corpus --learner mlp").stderr

    assert run_cli("metabase train transfer my.metabase --out custom.encoder").exit_code == 0
    assert run_cli("metabase build corpus --encoder custom.encoder --jobs 1").exit_code == 0
    encoder = MetaBase.load("my.metabase").embeddings["transfer"].encoder
    assert set(encoder.families) == set(metabase.tasks)


def test_manifest_sets_target_task_and_family(run_cli, corpus_directory):
    manifest = "path,target,task,family\nset1.csv,y,regression,towns\nset2.csv,city,,towns\n"
    (corpus_directory / "manifest.csv").write_text(manifest)
    run_cli("metabase build corpus --learner neighbours --jobs 1")
    metabase = MetaBase.load("my.metabase")
    assert metabase.families == ("towns", "towns")
    class_counts = {
        task: metabase.measurements.get_meta_features(index).n_classes
        for index, task in enumerate(metabase.tasks)
    }
    assert class_counts == {"set1": 0, "set2": 3}


def test_build_does_not_overwrite_other_file_format(run_cli, corpus_directory, tmp_path):
    original_bytes = (tmp_path / "train.csv").read_bytes()
    assert "not a foretaste meta-base" in run_cli(f"{BUILD_COMMAND} --out train.csv").stderr
    assert (tmp_path / "train.csv").read_bytes() == original_bytes


def test_show_defaults_to_bundled_metabase(run_cli):
    summary = json.loads(run_cli("metabase show --json").stdout)
    assert len(summary["configs"]) >= 150
    assert list(summary["first"]) == MetaBase.bundled().suggest(5)


@pytest.mark.parametrize("encoder_name", ["liltab", "dataset2vec"])
def test_train_saves_new_encoder_weights(run_cli, corpus_directory, table, encoder_name):
    assert (
        run_cli(f"metabase train {encoder_name} corpus --epochs 1 --out custom.encoder").exit_code
        == 0
    )
    embedding = embed(table.X, table.label, "custom.encoder")
    assert np.isfinite(embedding).all()
    assert not np.allclose(embedding, embed(table.X, table.label, encoder_name))
    assert load_encoder("custom.encoder").families == ("set0", "set1", "set2", "set3")
