"""Options that refer to columns: `--kind`, and column positions under `--no-header`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretaste.exceptions import SettingError

if TYPE_CHECKING:
    import polars as pl


def resolve_column[Name: str | None](name: Name, has_header: bool | None) -> Name | str:
    """Return the column's name. With `has_header=False`, a numeric `name` is a 1-based position.

    >>> resolve_column("3", has_header=False), resolve_column("3", has_header=None)
    ('column_3', '3')
    """
    from foretaste.io.header_detection import get_default_name

    if name is not None and has_header is False and name.isdecimal():
        return get_default_name(int(name))
    return name


def assign_feature_names(
    table: pl.DataFrame, feature_names: Sequence[str], has_header: bool | None
) -> pl.DataFrame:
    """Rename the columns by position, if `has_header=False` and there is one per feature."""
    if has_header is False and table.width == len(feature_names):
        return table.rename(dict(zip(table.columns, feature_names, strict=True)))
    return table


FormatOverrides = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=KIND",
        help="A column's format, if it differs from the training data: decimal-comma, "
        "decimal-point, day-first, month-first or year-first. Repeatable.",
    ),
]


def parse_column_kinds(assignments: list[str] | None, has_header: bool | None) -> dict[str, str]:
    """Convert the COLUMN=KIND values of `--kind` to the `column_kinds` parameter."""
    column_kinds = {}
    for assignment in assignments or ():
        name, _, kind = assignment.rpartition("=")
        if not name:
            raise SettingError(
                f"--kind takes COLUMN=KIND, such as zip=category, not {assignment!r}."
            )
        column_kinds[resolve_column(name, has_header)] = kind
    return column_kinds


def apply_format_overrides(
    estimator: Any, assignments: list[str] | None, has_header: bool | None
) -> None:
    """Override the column formats in the schema of `estimator` with the values of `--kind`."""
    if column_kinds := parse_column_kinds(assignments, has_header):
        schema = estimator.model_.schema.override_formats(
            column_kinds, estimator.summary_.target_name
        )
        estimator.model_ = replace(estimator.model_, schema=schema)
