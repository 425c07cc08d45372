"""Encodings, compression, annotations and errors of single files."""

import bz2
import gzip
import lzma
from collections import Counter
from compression import zstd
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretaste import DataError, ForetasteError
from foretaste.io.files import read_batches
from foretaste.io.read_options import ReadOptions
from tests.io.helpers import read_content

TABLE = pl.DataFrame(
    {
        "town": ["Nîmes", "Lyon, Rhône", "Nantes"] * 4,
        "area": [str(n) for n in range(10, 22)],
        "y": [f"{n}.5" for n in range(12)],
    }
)
TEXT = TABLE.write_csv()
HEADER, _, BODY = TEXT.partition("\n")
BOM = "\N{BYTE ORDER MARK}"
pytestmark = pytest.mark.filterwarnings("ignore::foretaste.ForetasteWarning")


@pytest.mark.parametrize(
    "text",
    [
        *(TABLE.write_csv(separator=separator) for separator in ";\t|"),
        TABLE.write_csv(quote_style="always"),
        *(TEXT.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n  \n")),
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        BOM + TEXT.replace("area", " area "),
        *(
            title + TEXT
            for title in ("Homes\n\n", "Homes,,\n,,\n", "by,me\non,Monday\n", "sep=,\n")
        ),
        "Place,Figures,Figures\n" + TEXT,
        "Homes for sale\n" + TEXT,
        f"```csv\n{TEXT}```\n",
        f"{HEADER}\n-----+-----+---\n{BODY}\n(12 rows)\n",
        f"{TEXT}\x1a",
    ],
)
def test_layout_does_not_change_table(tmp_path, text):
    assert read_content(tmp_path / "t[1].CSV", text).equals(TABLE)


@pytest.mark.parametrize("batch_bytes", [1, 10_000])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{HEADER}\n,m²,€\n{BODY}", {"units": 1}),
        (TEXT + ",,\n,,\n", {"blank": 2}),
        (TEXT + "Total,186,72\n", {"total": 1}),
        (TEXT + "Summe,186,72\n\nSource: me\n", {"total": 1, "note": 1}),
        (TEXT + "# 3,,\n", {"note": 1}),
    ],
)
def test_annotation_rows_are_counted_for_fit_and_kept_for_predict(
    tmp_path, text, expected, batch_bytes
):
    path, skipped_rows = tmp_path / "t.csv", Counter()
    options = {"skipped_rows": skipped_rows, "batch_bytes": batch_bytes}
    assert read_content(path, text, **options).height == TABLE.height + sum(expected.values())
    assert not skipped_rows
    assert read_content(path, text, is_labeled=True, **options).equals(TABLE)
    assert skipped_rows == expected


def test_first_row_with_missing_values_is_not_units(tmp_path):
    text = f"{HEADER}\nPau,unknown,?\n{BODY}"
    assert read_content(tmp_path / "t.csv", text, is_labeled=True).height == 13


@pytest.mark.parametrize("quote_style", ["necessary", "always"])
def test_concatenated_files_skip_only_repeated_headers(tmp_path, quote_style):
    parts = [TABLE, TABLE, TABLE[:, ::-1]]
    text = "".join(BOM + part.write_csv(quote_style=quote_style) for part in parts)
    skipped_rows = Counter()
    table = read_content(tmp_path / "t.csv", text, skipped_rows=skipped_rows)
    assert table.equals(pl.concat([TABLE] * 3))
    assert skipped_rows == {"repeated header": 2}


def test_row_that_equals_header_is_data_if_names_are_values(tmp_path):
    assert read_content(tmp_path / "t.csv", "x,y\nx,x\nx,y\ny,x\ny,y\n").height == 4


@pytest.mark.parametrize("text", ["0.5,7,1\n0.25,3,0\n2,4,1\n", "0.5,7,a\n0.25,3,b\n2,4,a\n"])
def test_first_row_of_data_is_not_parsed_as_header(tmp_path, text):
    with pytest.raises(DataError, match="--no-header"):
        read_content(tmp_path / "t.csv", text, expected_names=["1", "z"])
    assert read_content(tmp_path / "t.csv", text, has_header=True).height == 2
    table = read_content(tmp_path / "t.csv", text, has_header=False)
    assert (table.columns, table.height) == (["column_1", "column_2", "column_3"], 3)


def test_consecutive_integers_are_column_names(tmp_path):
    table = read_content(tmp_path / "t.csv", "0,1,2\n5,2,1\n7,3,0\n", expected_names=["2"])
    assert table["2"].to_list() == ["1", "0"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_encoding_requires_option(tmp_path, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read_content(tmp_path / "t.csv", TEXT.encode(encoding))
    assert read_content(tmp_path / "t.csv", TEXT.encode(encoding), encoding=encoding).equals(TABLE)


@pytest.mark.parametrize(
    ("suffix", "codec"), {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items()
)
def test_compressed_file_is_read_unless_truncated(tmp_path, suffix, codec):
    path, content = tmp_path / f"t.csv.{suffix}", codec.compress(TEXT.encode())
    assert read_content(path, content).equals(TABLE)
    with pytest.raises(DataError, match="cannot be read as CSV"):
        read_content(path, content[:-10])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "has no columns"),
        ("y,y\n1,2\n", "named 'y'"),
        (TEXT + "a,1,2,3\n", "Row 13 has 4 fields.*'a,1,2,3'"),
        ("a,y\n1,5,3\n1,25,4\n", "Row 1 has 3 fields"),
        ("a  b  y\n1  2  3\n4     6\n7  8  9\n", "Row 2 has 2 fields"),
        ("y" + ",x" * 200_000 + "\n", "limit is 200,000"),
    ],
    ids=["empty", "blank", "repeated", "long-row", "decimal-comma", "aligned-short-row", "wide"],
)
def test_invalid_file_error_names_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_content(tmp_path / "t.csv", text)


@given(st.text("ay1,;\t\"'\\\n\r .{}[]:", max_size=40), st.sampled_from(["csv", "jsonl", "xlsx"]))
def test_arbitrary_text_returns_table_or_raises_foretaste_error(tmp_path_factory, text, suffix):
    with suppress(ForetasteError):
        read_content(tmp_path_factory.getbasetemp() / f"any.{suffix}", text, is_labeled=True)


def test_batch_size_is_bounded_for_long_rows(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "".join(f"{n},{'x' * 199}\n" for n in range(500)))
    batches = [*read_batches(tmp_path / "t.csv", ReadOptions(batch_bytes=1_000))]
    assert pl.concat(batches)["a"].to_list() == [str(n) for n in range(500)]
    assert max(batch.height for batch in batches) < 70
