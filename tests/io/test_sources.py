"""Reading a table from a directory or a zip archive."""

import gzip
import shutil
import zipfile
from datetime import date

import pandas as pd
import polars as pl
import pytest

from foretaste import DataError, ForetasteWarning
from tests.io.helpers import read_table

pytestmark = pytest.mark.filterwarnings("error::foretaste.ForetasteWarning")


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


@pytest.mark.parametrize("is_zip", [False, True])
def test_every_part_is_read_and_system_files_are_not(tmp_path, is_zip):
    path = write_files(
        tmp_path / "data",
        {
            "0-empty.csv": "",
            "1.csv": "a,y\n1,2\n",
            "2/deep/part.csv.gz": gzip.compress(b"Y;a\n4;3\n"),
            "3.txt": "a\ty\n5\t6\n",
            "4-header-only.csv": "a,y\n",
            "part-00005": "a,y\n7,8\n",
            "README.md": "About the data",
            "_SUCCESS": "",
            ".1.csv.crc": b"\xff",
            "~$book.xlsx": b"\xff",
            "__MACOSX/2/._1.csv": b"\xff",
        },
    )
    if is_zip:
        path = type(path)(shutil.make_archive(str(path), "zip", tmp_path, "data"))
    assert read_table(path).rows() == [("1", "2"), ("3", "4"), ("5", "6"), ("7", "8")]


@pytest.mark.parametrize("name", ["notes.txt", "meta.json", "b.avro", "_temporary/b.csv"])
def test_unread_file_is_named_in_warning(tmp_path, name):
    write_files(tmp_path, {"a.csv": "a,y\n1,2\n", name: '{"a": "area", "y": "price"}'})
    with pytest.warns(ForetasteWarning, match=f"Did not read '{name}'"):
        assert read_table(tmp_path).height == 1


def test_parts_with_different_columns_are_rejected(tmp_path):
    write_files(tmp_path, {"1.csv": "a,y\n1,2\n", "2.csv": "b,y\n1,2\n"})
    with pytest.raises(DataError, match="do not both have 'a', 'b'"):
        read_table(tmp_path)


def test_json_parts_may_omit_null_fields(tmp_path):
    write_files(tmp_path, {"part-0.json": '{"a":1,"y":2}\n{"y":3}\n', "part-1.json": '{"y":4}\n'})
    assert read_table(tmp_path).rows() == [(1, 2), (None, 3), (None, 4)]


def test_hive_partition_keys_are_columns(tmp_path):
    table = pd.DataFrame({"y": [1, 2, 3], "zip": ["01234", "a/b c", None], "year": [2024] * 3})
    table.to_parquet(tmp_path, partition_cols=["year", "zip"])
    expected = [(1, "2024", "01234"), (2, "2024", "a/b c"), (3, "2024", None)]
    assert read_table(tmp_path).sort("y").rows() == expected


def test_parts_with_different_types_keep_values(tmp_path):
    first_part = {"id": [2**60 + 1], "day": [date(2024, 1, 2)], "flag": [True], "y": [1]}
    pl.DataFrame(first_part).write_parquet(tmp_path / "1.parquet")
    second_part = {"y": [0.5], "id": [1.5], "day": [7], "flag": [None]}
    pl.DataFrame(second_part).write_parquet(tmp_path / "2.parquet")
    expected = [(str(2**60 + 1), "2024-01-02", True, 1.0), ("1.5", "7", None, 0.5)]
    assert read_table(tmp_path).rows() == expected


def test_symlink_cycle_does_not_repeat_rows(tmp_path):
    write_files(tmp_path, {"a/1.csv": "a,y\n1,2\n"})
    (tmp_path / "a" / "parent").symlink_to(tmp_path)
    assert read_table(tmp_path).height == 1


def test_single_zip_member_without_suffix_uses_archive_suffix(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.jsonl.zip", "w") as archive:
        archive.writestr("export", '{"y": 1}\n')
    assert read_table(tmp_path / "t.jsonl.zip").rows() == [(1,)]
