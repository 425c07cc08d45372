"""Parsing and validation of a score table, which has one row per task and configuration."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foretaste.columns.column_reader import ColumnReader
from foretaste.columns.dataframes import Frame, as_frame
from foretaste.columns.type_inference import infer_types
from foretaste.data.targets import to_single_column_frame
from foretaste.exceptions import DataError, MetaBaseError, format_names
from foretaste.utils.arrays import Array

_REQUIRED_COLUMNS = ("task", "config", "score")


class ScoreTable(NamedTuple):
    """`tasks` and `configs` are in order of first appearance."""

    tasks: tuple[Any, ...]
    families: tuple[Any, ...]  # one per task
    configs: tuple[Any, ...]
    scores: Array  # (n_tasks, n_configs); NaN for a missing score
    seconds: Array | None  # (n_tasks, n_configs)


def read_score_table(table: Any) -> ScoreTable:
    frame = _to_score_frame(table)
    task_codes, tasks = _factorize_column(table, "task")
    config_codes, configs = _factorize_column(table, "config")
    if (is_duplicate := pd.Index(task_codes * len(configs) + config_codes).duplicated()).any():
        row = is_duplicate.argmax()
        raise MetaBaseError(
            f"Task {tasks[task_codes[row]]!r} has several scores for config "
            f"{configs[config_codes[row]]!r}. Average them first."
        )

    def pivot_column(name: str) -> Array:
        matrix = np.full((len(tasks), len(configs)), np.nan)
        matrix[task_codes, config_codes] = _parse_numeric_column(frame, name)
        return matrix

    scores = pivot_column("score")
    seconds = pivot_column("seconds") if "seconds" in frame.names else None
    if unscored_tasks := list(compress(tasks, np.isnan(scores).all(axis=1))):
        raise MetaBaseError(
            f"There is no score for task {format_names(unscored_tasks)}. Remove its rows."
        )
    if seconds is not None and (seconds < 0).any():
        raise MetaBaseError(
            f"Column 'seconds' has the negative value {np.nanmin(seconds):g}. "
            "Correct it, or drop the column."
        )
    families = tasks
    if "family" in frame.names:
        family_codes, family_names = _factorize_column(table, "family")
        first_rows = np.unique(task_codes, return_index=True)[1]
        families = tuple(family_names[code] for code in family_codes[first_rows])
    return ScoreTable(tasks, families, configs, scores, seconds)


def _to_score_frame(table: Any) -> Frame:
    required_names = format_names(_REQUIRED_COLUMNS)
    try:
        frame = as_frame(table)
    except DataError as error:
        raise MetaBaseError(
            f"The score table must be a DataFrame with the columns {required_names}, "
            f"not {type(table).__name__}."
        ) from error
    if missing_names := [name for name in _REQUIRED_COLUMNS if name not in frame.names]:
        raise MetaBaseError(
            f"The score table has no column {format_names(missing_names)}. "
            f"The required columns are {required_names}."
        )
    if frame.n_rows == 0:
        raise MetaBaseError("The score table has no rows. Pass one row per task and config.")
    return frame


def _factorize_column(table: Any, name: str) -> tuple[Array, tuple[Any, ...]]:
    """Return the integer codes and the unique values of column `name`."""
    codes, unique_values = pd.factorize(np.asarray(table[name]))
    if (codes < 0).any():
        raise MetaBaseError(
            f"Column {name!r} has a missing value in row {codes.argmin() + 1}. "
            "Set it, or remove the row."
        )
    return codes, tuple(unique_values.tolist())


def _parse_numeric_column(frame: Frame, name: str) -> Array:
    column = to_single_column_frame(frame.get_text(frame.names.index(name)), name)
    inferred_types, reader = infer_types(column, {name: "number"}), ColumnReader()
    inferred_types.check_formats()
    values = reader.read_numbers(column, [0], inferred_types.number_formats)[:, 0]
    if example := reader.invalid_examples.get(name):
        raise MetaBaseError(f"Column {name!r} must be numeric, but has {example!r}. Correct it.")
    if np.isinf(values).any():
        raise MetaBaseError(
            f"Column {name!r} contains infinity. Use a missing value for a failed run."
        )
    return values
