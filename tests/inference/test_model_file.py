"""Saving and loading model files, including corrupt ones."""

import json
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from sklearn.metrics import make_scorer, mean_absolute_error

import foretaste
from foretaste import ModelFileError
from foretaste.inference.model_file import MODEL_FILE
from foretaste.serialization import archive
from foretaste.serialization.archive import compute_checksum
from foretaste.utils.files import write_atomically
from tests.helpers.datasets import make_base_table, make_classifier, make_regressor


class SavedModel(NamedTuple):
    estimator: foretaste.AutoClassifier
    path: Path


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    table = make_base_table()
    model = make_classifier(max_trials=6, column_kinds={"c": "ignore"})
    model.fit(table.X, np.array(["low", "mid", "high"], dtype=object)[table.tercile])
    path = tmp_path_factory.mktemp("models") / "m.foretaste"
    model.save(path)
    return SavedModel(model, path)


def rewrite_manifest(path, new_path, transform, updates_checksum=True):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(new_path, "w") as new:
        manifest = transform(json.loads(old.read("manifest.json")))
        if updates_checksum:
            manifest["checksum"] = compute_checksum(manifest["contents"], [old.read("data.bin")])
        new.writestr("manifest.json", json.dumps(manifest))
        new.writestr("data.bin", old.read("data.bin"))
    return new_path


def test_save_and_load_round_trip(saved_model, table):
    model, path = saved_model
    loaded = foretaste.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(table.X), model.predict_proba(table.X))
    np.testing.assert_array_equal(loaded.predict(table.X), model.predict(table.X))
    assert loaded.get_params() == model.get_params()
    assert loaded.leaderboard_.equals(model.leaderboard_)
    assert loaded.validation_score_ == model.validation_score_


def test_loading_does_not_unpickle(saved_model):
    script = (
        "import sys, foretaste.estimators; events = []\n"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and events.append(event))\n"
        "print(foretaste.load(sys.argv[1]).predict([[3, 0, 0, 'south']]), events)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved_model.path], text=True)
    assert output.strip() == "['high'] []"


def test_model_with_custom_scorer_round_trips(table, tmp_path):
    scorer = make_scorer(lambda y, predictions: -mean_absolute_error(y, predictions))
    model = make_regressor(metric=scorer).fit(table.X, table.value)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(
        foretaste.load(tmp_path / "m").predict(table.X), model.predict(table.X)
    )


def test_newer_format_error_names_both_versions(saved_model, tmp_path):
    newer_path = rewrite_manifest(
        saved_model.path, tmp_path / "newer", lambda manifest: manifest | {"version": 99}
    )
    with pytest.raises(ModelFileError, match=r"version 99.*version 2\. Upgrade"):
        foretaste.load(newer_path)


@pytest.mark.parametrize(
    "contents",
    [
        {"type": "os.system", "fields": {}},
        {"type": "array", "dtype": "O", "shape": [1], "span": [0, 8]},
        {"type": "dict", "items": [["model", 3]]},
    ],
)
def test_unregistered_types_raise(saved_model, tmp_path, contents):
    path = rewrite_manifest(
        saved_model.path, tmp_path / "path", lambda m: m | {"contents": contents}
    )
    with pytest.raises(ModelFileError):
        foretaste.load(path)


@pytest.mark.parametrize(
    "corrupt",
    [lambda b: b"", lambda b: b"a,b\n1,2\n", lambda b: b[:-200], lambda b: b[:5_000] + b[5_010:]],
    ids=["empty", "csv", "truncated", "bytes removed"],
)
def test_corrupt_file_raises_model_file_error(saved_model, tmp_path, corrupt):
    (tmp_path / "m").write_bytes(corrupt(saved_model.path.read_bytes()))
    with pytest.raises(ModelFileError, match="not a foretaste model, or is corrupt"):
        foretaste.load(tmp_path / "m")


def test_failed_write_preserves_existing_file(tmp_path):
    def write_partially():
        with write_atomically(tmp_path / "m") as temporary_path:
            temporary_path.write_text("half")
            raise OSError("No space left on device")

    (tmp_path / "m").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_partially()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_edited_manifest_fails_checksum(saved_model, tmp_path):
    def replace_label(manifest):
        return json.loads(json.dumps(manifest).replace('"mid"', '"low"'))

    with pytest.raises(ModelFileError, match="checksum mismatch"):
        foretaste.load(
            rewrite_manifest(
                saved_model.path, tmp_path / "m", replace_label, updates_checksum=False
            )
        )


def test_overlapping_spans_raise(saved_model, tmp_path):
    overlapping_nodes = [{"type": "bytes", "span": [0, 8]}] * 2
    with pytest.raises(ModelFileError, match="overlap"):
        foretaste.load(
            rewrite_manifest(
                saved_model.path, tmp_path / "m", lambda m: m | {"contents": overlapping_nodes}
            )
        )


def test_size_limit_applies_to_load_and_save(saved_model, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_DATA_BYTES", 100)
    for action in (
        lambda: foretaste.load(saved_model.path),
        lambda: saved_model.estimator.save(tmp_path / "m"),
    ):
        with pytest.raises(ModelFileError, match="uncompressed bytes, and the limit is 100"):
            action()
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_FSIZE")
def test_full_disk_preserves_existing_file(saved_model, tmp_path):
    import resource

    (tmp_path / "m").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            saved_model.estimator.save(tmp_path / "m")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


nested_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | hnp.arrays("f4", (2, 3)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(nested_values)
def test_nested_values_round_trip(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value"
    MODEL_FILE.write({"value": value}, path)
    np.testing.assert_equal(MODEL_FILE.read(path, dict)["value"], value)


@given(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=8))
def test_random_corruption_raises_or_loads_intact(saved_model, position, replacement):
    content, path = bytearray(saved_model.path.read_bytes()), saved_model.path.with_name("corrupt")
    offset = int(position**4 * len(content))
    content[offset : offset + len(replacement)] = replacement
    path.write_bytes(content)
    with suppress(ModelFileError):
        assert foretaste.load(path).leaderboard_.equals(saved_model.estimator.leaderboard_)
