"""The `foretaste predict` command."""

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
    Force,
    HasHeader,
    Jobs,
    Json,
    ModelPath,
    OutputTablePath,
    Python,
    Separator,
    Sheet,
    Trust,
)
from foretaste.cli.output_paths import check_output
from foretaste.exceptions import SettingError, format_names


def predict(
    model: ModelPath,
    data: DataPath,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add a probability column for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Copy a column, such as an ID, to the output. Repeatable."
        ),
    ] = None,
    out: OutputTablePath = None,
    trust: Trust = False,
    python: Python = None,
    kind: FormatOverrides = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    has_header: HasHeader = None,
    jobs: Jobs = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Predict for each row of DATA, as CSV on standard output."""
    if out is not None:
        check_output(out, force, [model, data])

    import polars as pl

    from foretaste.cli.output import (
        get_decision_fields,
        print_json,
        print_message,
        print_skipped_rows,
        print_table,
    )
    from foretaste.columns.dataframes import as_frame
    from foretaste.data.column_roles import get_column
    from foretaste.io.files import read_batches
    from foretaste.io.read_options import ReadOptions
    from foretaste.io.writers import check_writable_format, write_table
    from foretaste.loading import load
    from foretaste.utils.threads import count_threads

    if out is not None:
        check_writable_format(out)
    estimator = load(model, trusted=trust, python=python)
    apply_format_overrides(estimator, kind, has_header)
    fitted_model = estimator.model_
    target_transformer = fitted_model.target_transformer
    if proba and not target_transformer.task.is_classification:
        raise SettingError("--proba needs a classifier, but this is a regressor. Remove --proba.")
    keep = [resolve_column(name, has_header) for name in keep or ()]
    row_counts, skipped_rows = [], Counter[str]()

    def predict_batch(table: pl.DataFrame) -> pl.DataFrame:
        copied_columns = {name: get_column(table, name, "--keep") for name in keep}
        features = assign_feature_names(table, fitted_model.schema.names, has_header)
        raw_predictions = fitted_model.predict_raw(as_frame(features), count_threads(jobs or -1))
        predictions = fitted_model.to_predictions(raw_predictions)
        prediction_columns = {
            "prediction": predictions.astype(str) if predictions.dtype == object else predictions
        }
        if proba:
            names = (f"probability_{label}" for label in target_transformer.classes.tolist())
            probabilities = target_transformer.task.to_probabilities(raw_predictions)
            prediction_columns.update(zip(names, probabilities.T, strict=True))
        if duplicate_names := copied_columns.keys() & prediction_columns.keys():
            raise SettingError(
                f"--keep {format_names(duplicate_names)} conflicts with an output column. "
                "Rename it in the input, or remove it from --keep."
            )
        row_counts.append(table.height)
        return pl.DataFrame({**copied_columns, **prediction_columns})

    read_options = ReadOptions(
        [*fitted_model.schema.names, *keep], encoding, separator, sheet, has_header
    )
    batches = map(predict_batch, read_batches(data, read_options, skipped_rows=skipped_rows))
    if out is None:
        print_table(batches, json)
    else:
        write_table(batches, out)
    decision_fields = get_decision_fields(fitted_model)
    if json and out is not None:
        counts = {"rows": sum(row_counts), "skipped_rows": skipped_rows}
        print_json({**counts, **decision_fields, "out": str(out)})
        return
    print_skipped_rows(data, skipped_rows)
    if decision_fields:
        template = "Positive class: {pos_label!r}. Decision threshold: {threshold:.4g}."
        print_message(template.format_map(decision_fields))
    if out is not None:
        print_message(f"Wrote {sum(row_counts):,} predictions to {out}.")
