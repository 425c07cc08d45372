"""The Parquet, JSON and workbook readers."""

import gzip
import json
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from foretaste import DataError, ForetasteWarning
from tests.io.helpers import read_content, read_table

FRAME = pd.DataFrame({"a": [1.5, 2.5, 3.5, 4.5], "y": ["p", "q", "p", "q"]})
ROWS = [*FRAME.itertuples(index=False, name=None)]
SHEET = [["area", "town", "y"], *([n, "Pau", n % 2] for n in range(8))]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1.5, 2.0]], [1.5, 2.0]),
        ([{"k": 1}], {"k": 1}),
        ([timedelta(hours=1)], timedelta(hours=1)),
        ([b"\xff"], b"\xff"),
        ([time(10, 30)], time(10, 30)),
        ([Decimal("1.10")], Decimal("1.10")),
        (pd.period_range("2024-03", periods=1, freq="M"), date(2024, 3, 1)),
        (pd.period_range("2024Q2", periods=1, freq="Q"), date(2024, 4, 1)),
        (pd.to_datetime(["2024-01-02 05:30+05:30"]), datetime(2024, 1, 2, tzinfo=UTC)),
        (pd.interval_range(0, 1), {"left": 0, "right": 1}),
    ],
)
def test_parquet_first_column_has_any_type(tmp_path, values, expected):
    pd.DataFrame({"x": values, "y": 1}).reindex([0, 1]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["x"].to_list() == [expected, None]
    assert read_table(tmp_path / "t.parquet", is_labeled=True)["x"].to_list() == [expected]


@pytest.mark.parametrize(("name", "compress"), [("t.parquet", bytes), ("t.pq.gz", gzip.compress)])
def test_parquet_larger_than_io_buffer_is_read(tmp_path, name, compress):
    table = pd.DataFrame({"y": range(50_000)})
    content = compress(table.to_parquet(compression=None))
    actual = read_content(tmp_path / name, content, batch_bytes=100_000)
    assert actual["y"].to_list() == table["y"].tolist()


def test_parquet_infinite_timestamp_is_missing(tmp_path):
    ticks = pl.Series("y", [0, 2**63 - 1, None])
    ticks.cast(pl.Datetime("us")).to_frame().write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["y"].to_list() == [datetime(1970, 1, 1), None, None]


def test_parquet_index_is_column_only_if_named_or_expected(tmp_path):
    path, shuffled_frame = tmp_path / "t.parquet", FRAME.iloc[[2, 0, 1, 3]]
    shuffled_frame.to_parquet(path)
    assert read_table(path).columns == ["a", "y"]
    assert "__index_level_0__" in read_table(path, expected_names=["__index_level_0__"])
    for frame in (shuffled_frame, FRAME):
        frame.rename_axis("id").to_parquet(path)
        assert read_table(path, batch_bytes=1)["id"].to_list() == frame.index.tolist()


@pytest.mark.parametrize(
    "text",
    [
        *(FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "records")),
        FRAME.to_json(orient="table", index=False),
        FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"),
        FRAME[:2].to_json(orient="records", indent=2) + FRAME[2:].to_json(orient="records"),
        json.dumps(FRAME.to_dict("list")),
        json.dumps({"count": 4, "results": FRAME.to_dict("records")}),
        "\n".join(json.dumps(record, indent=2) for record in FRAME.to_dict("records")),
        "\n".join(map(json.dumps, [["a", "y"], *ROWS])),
    ],
)
def test_json_layout_does_not_change_rows(tmp_path, text):
    table = read_content(tmp_path / "t.json", text)
    assert (table.columns, table.rows()) == (["a", "y"], ROWS)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**53 + 1, 1], [2**53 + 1, 1]),
        ([2**53 + 1, 1.5], [str(2**53 + 1), "1.5"]),
        ([10**40, 1], [str(10**40), "1"]),
        ([True, 2], ["true", "2"]),
        ([2.5, True], ["2.5", "true"]),
        ([1, "a"], ["1", "a"]),
        ([[1], 2], ["[1]", "2"]),
        ([[1, 2.5], [3, 4]], [[1, 2.5], [3, 4]]),
        ([1.5, float("nan")], [1.5, None]),
    ],
)
def test_json_field_keeps_values(tmp_path, values, expected):
    records = [{"y": value} for value in values]
    for text in (json.dumps(records), "\n".join(map(json.dumps, records))):
        assert read_content(tmp_path / "t.jsonl", text)["y"].to_list() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"y": 1}\n{"y": }\n', "line 2"), ('[1]\n{"y": 1}\n', "must be an object")],
)
def test_invalid_json_error_names_record(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_content(tmp_path / "t.jsonl", text)


def write_workbook(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as workbook:
        formats = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm", time: "hh:mm"}
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for row_index, row in enumerate(rows):
                for index, cell in enumerate(row):
                    style = workbook.add_format({"num_format": formats.get(type(cell), "General")})
                    sheet.write(row_index, index, cell, style)
    return path


@pytest.mark.parametrize(
    ("first_sheet", "hidden"),
    [
        (SHEET[:4], ["First"]),
        ([["Notes"], ["none"]], []),
        ([["column", "meaning"], ["y", "Sold"], ["area", "In m²"], ["town", "Its name"]], []),
        ([SHEET[0], ["In m²", "Its name", "Sold"]], []),
    ],
)
def test_workbook_data_sheet_is_selected(tmp_path, first_sheet, hidden):
    titled_sheet = [[None, "Homes for sale"], [], *([None, *row] for row in SHEET)]
    path = write_workbook(
        tmp_path / "t.xlsx", {"First": first_sheet, "Homes": titled_sheet}, hidden
    )
    for options in ({"expected_names": ["Y"]}, {"sheet": "Homes"}):
        assert read_table(path, **options).rows() == [*map(tuple, SHEET[1:])]
    with pytest.raises(DataError, match="Did you mean 'Homes'"):
        read_table(path, sheet="home")


def test_workbook_rows_on_other_sheets_are_counted(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", {"2023": SHEET[:4], "2024": SHEET})
    with pytest.warns(ForetasteWarning, match="skipped '2024'"):
        assert read_table(path, skipped_rows=(skipped_rows := Counter())).height == 3
    assert skipped_rows == {"on another sheet": 8}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(
            (cells, cells)
            for cells in (
                [0, 1, None, 1001],
                [0.1, 1.25e-12],
                ["1.1", "1.10", "007", "NA"],
                [date(2024, 1, 2), date(2024, 1, 3)],
                [datetime(2024, 1, 2), datetime(2024, 1, 2, 10, 30)],
                [time(10, 30), time(8)],
                [True, False],
            )
        ),
        ([1001, "A7", 1.25e-12], ["1001", "A7", "1.25e-12"]),
        ([1001, "NA"], ["1001", "NA"]),
        ([2, True], ["2", "true"]),
        ([date(2024, 1, 2), "soon"], ["2024-01-02", "soon"]),
        ([date(2024, 1, 2), 5], ["2024-01-02", "5"]),
    ],
)
def test_workbook_cells_keep_values_and_types(tmp_path, cells, expected):
    path = write_workbook(tmp_path / "t.xlsx", {"S": [["x", "y"], *([x, "a"] for x in cells)]})
    assert [*map(repr, read_table(path)["x"])] == [*map(repr, expected)]


def test_workbook_keeps_empty_unnamed_column_only_if_expected(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", {"S": [["a", None, "b"], [1, None, 3]]})
    assert read_table(path, expected_names=["a", "column_2", "b"]).columns == ["a", "column_2", "b"]
    assert read_table(path, expected_names=["a"]).schema == {"a": pl.Int64, "b": pl.Int64}
