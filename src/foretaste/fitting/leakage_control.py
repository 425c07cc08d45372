"""Removal of leaking columns, and grouping of the rows that must be in the same fold."""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace

from foretaste.columns.dataframes import Frame
from foretaste.data.dataset import Dataset
from foretaste.data.duplicates import count_duplicate_rows, group_duplicate_rows
from foretaste.data.identifiers import detect_identifiers
from foretaste.data.keys import detect_repeated_key
from foretaste.data.leakage import detect_suspected_leaks, detect_target_copies
from foretaste.exceptions import ForetasteWarning
from foretaste.fitting.config import FitConfig
from foretaste.inference.schema import Schema
from foretaste.inference.summary import LeakageReport
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, Matrix


def control_leakage(
    frame: Frame,
    schema: Schema,
    X: Matrix,
    target: Target,
    groups: Array | None,
    config: FitConfig,
) -> tuple[Schema, Dataset, LeakageReport]:
    """Drop identifiers and target copies; return the schema, the dataset and a leakage report.

    Columns named in `config.column_kinds` are neither dropped nor reported.
    """
    exempt_names = config.column_kinds
    target_copies = _exclude_names(detect_target_copies(schema, X, target), exempt_names)
    identifiers = _exclude_names(
        detect_identifiers(frame, schema, X, target), [*exempt_names, *target_copies]
    )
    if not set(schema.source_names) - {
        *identifiers,
        *target_copies,
    }:  # the last column is never removed
        target_copies = identifiers = ()
    reasons = dict.fromkeys(identifiers, "a row identifier")
    reasons |= dict.fromkeys(target_copies, "a copy of the target")
    if reasons:
        schema, X = schema.drop_columns(reasons, X)

    dataset = Dataset(X, schema.cardinalities, target, groups, schema.encode_texts(frame))
    duplicate_groups = None
    if groups is None:
        duplicate_groups = group_duplicate_rows(dataset)
        dataset = replace(dataset, groups=duplicate_groups)
        dataset = replace(dataset, key=detect_repeated_key(schema, dataset))
    suspected_leaks = _exclude_names(_list_suspected_leaks(schema, dataset), exempt_names)
    duplicate_count = 0 if duplicate_groups is None else count_duplicate_rows(duplicate_groups)
    report = LeakageReport(identifiers, target_copies, suspected_leaks, duplicate_count)
    for message in report.warnings:
        warnings.warn(message, ForetasteWarning, stacklevel=5)
    return schema, dataset, report


def _list_suspected_leaks(schema: Schema, dataset: Dataset) -> list[str]:
    dataset = dataset.group_by_key()
    names = detect_suspected_leaks(schema, dataset)
    if (key := dataset.grouping_key) is None:
        return names
    # A categorical key that is not an entity may be a fine-grained encoding of the target.
    if not key.is_entity and dataset.cardinalities[key.columns[0]]:
        return [*key.names, *names]
    return [name for name in names if name not in key.names]


def _exclude_names(names: Iterable[str], excluded: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name not in excluded)
