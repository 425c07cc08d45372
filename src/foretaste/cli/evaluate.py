"""The `foretaste evaluate` command."""

from collections import Counter
from typing import Annotated

import typer

from foretaste.cli.column_options import (
    FormatOverrides,
    apply_format_overrides,
    assign_feature_names,
    resolve_column,
)
from foretaste.cli.options import (
    DataPath,
    Encoding,
    HasHeader,
    Jobs,
    Json,
    ModelPath,
    Python,
    Separator,
    Sheet,
    Trust,
)
from foretaste.cli.output import format_skipped_rows, get_decision_fields, print_fields, print_json
from foretaste.exceptions import DataError, SettingError


def evaluate(
    model: ModelPath,
    data: DataPath,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The target column. Default: as in training."),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column of sample weights.")
    ] = None,
    trust: Trust = False,
    python: Python = None,
    kind: FormatOverrides = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    has_header: HasHeader = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Compute a model's metrics on labeled test data."""
    from foretaste.data.column_roles import drop_columns, get_column
    from foretaste.io.files import read_labeled_table
    from foretaste.io.read_options import ReadOptions
    from foretaste.loading import load
    from foretaste.reporting.evaluation import evaluate_model
    from foretaste.utils.threads import count_threads

    estimator = load(model, trusted=trust, python=python)
    apply_format_overrides(estimator, kind, has_header)
    target = resolve_column(target, has_header) or estimator.summary_.target_name
    if target is None:
        raise SettingError("The model was fitted on an unnamed target. Pass --target COLUMN.")
    feature_names, skipped_rows = estimator.model_.schema.names, Counter[str]()
    read_options = ReadOptions([target, *feature_names], encoding, separator, sheet, has_header)
    table = read_labeled_table(data, read_options, skipped_rows)
    y = get_column(table, target, "--target")
    if table.is_empty():
        raise DataError(f"{data} has no data rows. Pass a table with at least one labeled row.")
    metric = estimator.summary_.metric
    sample_weight = None
    if weight := resolve_column(weight, has_header):
        sample_weight = get_column(table, weight, "--weight")
    X = assign_feature_names(drop_columns(table, {y.name}), feature_names, has_header)
    scores = evaluate_model(
        estimator.model_, X, y, sample_weight, metric, count_threads(jobs or -1)
    )
    decision_fields = get_decision_fields(estimator.model_)
    if json:
        primary_metric = next(iter(scores))
        result = {"metric": primary_metric, "score": scores[primary_metric], "scores": scores}
        print_json({"rows": len(y), "skipped_rows": skipped_rows, **decision_fields, **result})
    else:
        skipped_fields = {"skipped rows": format_skipped_rows(skipped_rows)} if skipped_rows else {}
        print_fields({"rows": f"{len(y):,}", **skipped_fields, **decision_fields, **scores})
