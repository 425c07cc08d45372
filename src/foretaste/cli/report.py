"""The `foretaste report` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from foretaste.cli.column_options import (
    FormatOverrides,
    apply_format_overrides,
    assign_feature_names,
    resolve_column,
)
from foretaste.cli.options import (
    Encoding,
    Force,
    HasHeader,
    Jobs,
    Json,
    ModelPath,
    Separator,
    Sheet,
)
from foretaste.cli.output import print_output_path, print_skipped_rows
from foretaste.cli.output_paths import check_output


def report(
    model: ModelPath,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="Test data, ideally not used in training."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The target column. Default: as in training."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    kind: FormatOverrides = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    has_header: HasHeader = None,
    jobs: Jobs = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write an HTML report with metrics and feature importance."""
    check_output(out, force, [model, data])

    from foretaste.data.column_roles import drop_columns, find_column, get_column
    from foretaste.io.files import read_labeled_table
    from foretaste.io.read_options import ReadOptions
    from foretaste.loading import load_native_model

    estimator, X, y = load_native_model(model).set_params(n_jobs=jobs or -1), None, None
    apply_format_overrides(estimator, kind, has_header)
    if data is not None:
        feature_names, skipped_rows = estimator.model_.schema.names, Counter[str]()
        read_options = ReadOptions(feature_names, encoding, separator, sheet, has_header)
        X = read_labeled_table(data, read_options, skipped_rows)
        print_skipped_rows(data, skipped_rows)
        y = (
            get_column(X, resolve_column(target, has_header), "--target")
            if target
            else find_column(X, estimator.summary_.target_name)
        )
        if y is not None:
            X = drop_columns(X, {y.name})
        X = assign_feature_names(X, feature_names, has_header)
    estimator.report(out, X, y)
    print_output_path(out, json)
