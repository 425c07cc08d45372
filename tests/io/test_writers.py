"""Writing tables and replacing files atomically."""

import os
import stat
from datetime import timedelta

import polars as pl
import pytest

from foretaste import DataError
from foretaste.io.writers import write_table
from foretaste.utils.files import write_atomically


def test_formula_is_written_as_text(tmp_path):
    table = pl.DataFrame({"=a": ["=1+1", "-2", "+cmd|x"], "n": [-1, -2, 3]})
    write_table([table], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=a,n\n'=1+1,-1\n-2,-2\n'+cmd|x,3\n"


def test_csv_writes_lists_and_durations_as_text(tmp_path):
    table = pl.DataFrame({"a": [[1.5, 2.0], None], "b": [timedelta(minutes=90), None]})
    write_table([table], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == 'a,b\n"[1.5,2.0]",PT1H30M\n,\n'


@pytest.mark.parametrize("name", ["t.csv", "t.json"])
def test_binary_column_error_names_column(tmp_path, name):
    with pytest.raises(DataError, match="'image' has the type Binary"):
        write_table([pl.DataFrame({"image": [b"\xff"]})], tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_mode_and_temporary_file_is_private(tmp_path, monkeypatch, mode):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "model").write_text("old")
    path.chmod(mode)
    with write_atomically(type(path)("~/model")) as temporary_path:
        temporary_path.write_text("new")
        assert stat.S_IMODE(temporary_path.parent.stat().st_mode) == 0o700
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
    assert [*tmp_path.iterdir()] == [path]
