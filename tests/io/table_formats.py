"""Generated tables of text cells, and a writer for each supported format and dialect."""

import csv
import gzip
import io
import random
import re
import zipfile
from functools import partial

import polars as pl

_EDGE_CASE_VALUES = [
    *("007", "1.10", "1E3", "$10", "+1", "5%", "NA", "null", "Total", "# 3", "unknown", "日本"),
    *('12" pizza', '"Great" he said', '"', "it's", "a, b", "a;b", "a|b", "a\tb", "two\nlines"),
    *("C:\\data\\", '{"k": "v"}', "9007199254740993", "2024-01-02", None),
]


def generate_table(seed, row_count=None):
    """Insert edge-case values at a random rate, so that some first occur after the sample."""
    rng = random.Random(seed)
    row_count = row_count or rng.choice([12, 60, 600])
    rate = rng.choice([0.005, 0.1, 0.7])

    def generate_cells():
        return [
            rng.choice(_EDGE_CASE_VALUES if rng.random() < rate else "pqr")
            for _ in range(row_count)
        ]

    ids = [f"{index:04}" for index in range(row_count)]
    amounts = [f"{rng.uniform(-9, 9):.2f}" for _ in ids]
    columns = {"id": ids, "note": generate_cells(), "amount": amounts, "code": generate_cells()}
    return pl.DataFrame(columns)


def _format_csv(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([table.columns, *table.rows()])
    return text.getvalue().encode()


def _format_spark_csv(table):
    def format_cell(cell):
        escaped = re.sub(r'(["\\])', r"\\\1", cell)
        return f'"{escaped}"' if re.search(r'[",\n]', cell) else cell

    rows = [table.columns, *table.fill_null("").rows()]
    return "".join(",".join(map(format_cell, row)) + "\n" for row in rows).encode()


def _write_bytes(formatter, table, path):
    path.write_bytes(formatter(table))


def _write_zip(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/1.csv", _format_csv(table[:5]))
        archive.writestr("data/2.jsonl", table[5:].write_ndjson())


def _write_directory(table, path):
    (path / "later").mkdir(parents=True)
    table[:5].write_parquet(path / "1.parquet")
    table[5:, ::-1].write_csv(path / "later" / "2.csv")


_FORMATTERS = {
    "comma.csv": _format_csv,
    "semicolon.csv": partial(_format_csv, delimiter=";"),
    "pipe.txt": partial(_format_csv, delimiter="|"),
    "tab.tsv": partial(_format_csv, delimiter="\t"),
    "space.txt": partial(_format_csv, delimiter=" ", quoting=csv.QUOTE_ALL),
    "all-quoted.csv": partial(_format_csv, quoting=csv.QUOTE_ALL),
    "single-quoted.csv": partial(_format_csv, quoting=csv.QUOTE_ALL, quotechar="'"),
    "spark.csv": _format_spark_csv,
    "concatenated.csv": lambda table: _format_csv(table[:5]) + _format_csv(table[5:]),
    "compressed.csv.gz": lambda table: gzip.compress(_format_csv(table)),
    "columns.json": lambda table: table.to_pandas().to_json().encode(),
}
WRITERS = {
    **{name: partial(_write_bytes, formatter) for name, formatter in _FORMATTERS.items()},
    "records.json": pl.DataFrame.write_json,
    "lines.jsonl": pl.DataFrame.write_ndjson,
    "table.parquet": pl.DataFrame.write_parquet,
    "workbook.xlsx": pl.DataFrame.write_excel,
    "parts.zip": _write_zip,
    "directory": _write_directory,
}
