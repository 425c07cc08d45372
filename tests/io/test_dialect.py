"""Quotation marks, escapes and delimiters, inside the detected sample and far beyond it."""

import pytest

from tests.io.helpers import read_content

pytestmark = pytest.mark.filterwarnings("ignore:.*as a row name")


@pytest.mark.parametrize("batch_bytes", [500, 1_000_000])
@pytest.mark.parametrize("indices", [(10, 150), (1_400, 1_450)], ids=["in-sample", "late"])
@pytest.mark.parametrize(
    ("delimiter", "raw_field", "expected"),
    [
        (",", r'"32\" screen"', '32" screen'),
        (",", r'"32\", wide"', '32", wide'),
        (",", r'"size 32\""', 'size 32"'),
        (",", r'"C:\data\"', "C:\\data\\"),
        (",", '12" pizza', '12" pizza'),
        (",", '"unclosed', '"unclosed'),
        (",", ' "a, b"', "a, b"),
        (",", '"a ""b"";\n\nc"', 'a "b";\n\nc'),
        (",", "'tis", "'tis"),
        ("\t", '"Great" he said', '"Great" he said'),
        ("\t", '"', '"'),
        ("\t", '"two\nlines"', "two\nlines"),
    ],
)
def test_cell_with_quotes_keeps_every_row(
    tmp_path, delimiter, raw_field, expected, indices, batch_bytes
):
    rows = [(str(i), raw_field if i in indices else "plain", "no") for i in range(1_500)]
    text = "".join(delimiter.join(row) + "\n" for row in [("id", "note", "y"), *rows])
    table = read_content(tmp_path / "t.csv", text, batch_bytes=batch_bytes)
    assert table.rows() == [
        (row_id, expected if note == raw_field else note, y) for row_id, note, y in rows
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n'a, b',1\n'it''s',2\n'c',3\n", [("a, b", "1"), ("it's", "2"), ("c", "3")]),
        ("x\ty\na, b, c\t1,5\nd, e, f\t2,5\n", [("a, b, c", "1,5"), ("d, e, f", "2,5")]),
        ("x;y\n1,5;301.500\n2,5;400.000\n", [("1,5", "301.500"), ("2,5", "400.000")]),
        ('"x" "y"\n"1" "a b" 5\n"2" "c" 6\n', [("a b", "5"), ("c", "6")]),
        ('"x","y"\n"1","a",5\n"2","c",6\n', [("a", "5"), ("c", "6")]),
        ("x\ty\nr1\ta\t5\nr2\tc\t6\n", [("a", "5"), ("c", "6")]),
        ("   x      y\n 1.5     10\n12.5   1000\n", [("1.5", "10"), ("12.5", "1000")]),
        ("      x     y\n0   1.5    10\n1  12.5  1000\n", [("1.5", "10"), ("12.5", "1000")]),
        ("x y\n1 2\n 4\n5 6\n", [("1", "2"), (None, "4"), ("5", "6")]),
        ("x,y\na\\,b,1\nc,2\nd\\,e,3\n", [("a,b", "1"), ("c", "2"), ("d,e", "3")]),
    ],
)
def test_dialect_is_detected(tmp_path, text, expected):
    table = read_content(tmp_path / "t.tsv", text)
    assert (table.columns, table.rows()) == (["x", "y"], expected)


@pytest.mark.parametrize("name", ["note", "full name"])
def test_single_column_is_not_split_at_spaces(tmp_path, name):
    table = read_content(tmp_path / "t.csv", f"{name}\nJo Dunn\n\nAl Roy\n", expected_names=[name])
    assert table[name].to_list() == ["Jo Dunn", None, "Al Roy"]
