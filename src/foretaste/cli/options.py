"""The arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from foretaste.exceptions import SettingError


def _limit_reader_threads(jobs: int | None) -> int | None:
    if jobs is not None:
        os.environ["POLARS_MAX_THREADS"] = str(jobs)  # Polars reads it once, on import
    return jobs


DataPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet, JSON or Excel file, a directory or zip, or - for stdin.",
    ),
]
ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", exists=True, dir_okay=False, help="A model file written by fit."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", callback=_limit_reader_threads, help="CPU cores to use. Default: all."
    ),
]
OutputTablePath = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet, .json or .jsonl file to write."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
Python = Annotated[
    Path | None, typer.Option(metavar="ENV", help="The Python environment of the AutoML tool.")
]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="The training device: cpu, or cuda for a GPU.")
]
Executor = Annotated[
    str, typer.Option(metavar="NAME", help="Where trials run: local, or ray for a cluster.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Load an AutoML tool's model, which can execute code.")
]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the output file if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _parse_separator(separator: str | None) -> str | None:
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise SettingError(f"--separator takes one character, or tab, not {separator!r}.")
    return separator


Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The text encoding, such as cp1252. Default: UTF-8."),
]
Separator = Annotated[
    str | None,
    typer.Option(
        metavar="CHARACTER", callback=_parse_separator, help="The CSV delimiter. Default: detected."
    ),
]
Sheet = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The Excel sheet. Default: the first with the columns."),
]
HasHeader = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        show_default=False,
        help="Whether the first row has column names. If not, they are column_1, column_2 and so "
        "on, and options also accept 1, 2.",
    ),
]
