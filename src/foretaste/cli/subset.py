"""The `foretaste subset` command."""

from collections import Counter
from typing import Annotated

import typer

from foretaste.cli.column_options import resolve_column
from foretaste.cli.options import (
    DataPath,
    Encoding,
    Force,
    HasHeader,
    Json,
    OutputTablePath,
    Seed,
    Separator,
    Sheet,
)
from foretaste.cli.output import print_json, print_message, print_skipped_rows, print_table
from foretaste.cli.output_paths import check_output

_SIZE_HELP = "a count, a fraction such as 0.1, sqrt or log. Default: depends on --method."


def subset(
    data: DataPath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The target column.")],
    rows: Annotated[
        str | None, typer.Option(metavar="SIZE", help=f"Rows to select: {_SIZE_HELP}")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="SIZE", help=f"Columns to select: {_SIZE_HELP}")
    ] = None,
    method: Annotated[
        str,
        typer.Option(metavar="NAME", help="The selection method, such as gen-dst or stratified."),
    ] = "auto",
    measure: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The statistic to preserve: entropy, p-norm, mean-correlation or variation.",
        ),
    ] = "entropy",
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    has_header: HasHeader = None,
    seed: Seed = 0,
    out: OutputTablePath = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Select a representative subset of rows and columns, as CSV."""
    if out is not None:
        check_output(out, force, [data])

    from foretaste.data.column_roles import drop_columns, get_column
    from foretaste.data.task_inference import convert_target
    from foretaste.io.files import read_labeled_table
    from foretaste.io.read_options import ReadOptions
    from foretaste.io.writers import check_writable_format, write_table
    from foretaste.subsets import find_subset

    if out is not None:
        check_writable_format(out)
    target, skipped_rows = resolve_column(target, has_header), Counter[str]()
    read_options = ReadOptions([target], encoding, separator, sheet, has_header)
    table = read_labeled_table(data, read_options, skipped_rows)
    print_skipped_rows(data, skipped_rows)
    y = convert_target(get_column(table, target, "--target"))
    X = drop_columns(table, {y.name})
    selection = find_subset(X, y, _parse_size(rows), _parse_size(columns), method, measure, seed)
    feature_names = X.columns
    selected_names = [feature_names[index] for index in selection.columns]
    subset_table = drop_columns(table[selection.rows], set(feature_names) - set(selected_names))
    if out is None:
        print_table([subset_table], json)
        return
    write_table([subset_table], out)
    if json:
        print_json(
            {
                "rows": subset_table.height,
                "columns": selected_names,
                "loss": selection.loss,
                "out": str(out),
            }
        )
    else:
        print_message(
            f"Wrote {subset_table.height:,} rows and {subset_table.width:,} columns to {out}."
        )


def _parse_size(text: str | None) -> int | float | str | None:
    if text is None or not text.replace(".", "", 1).isdecimal():
        return text
    return float(text) if "." in text else int(text)
