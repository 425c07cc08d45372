"""A corpus: a directory with one dataset per file, optionally listed in a manifest."""

import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foretaste.columns.dataframes import as_frame
from foretaste.data.dataset import Dataset
from foretaste.data.task_inference import (
    build_dataset,
    convert_target,
    infer_target,
    is_regression_target,
    to_labels,
)
from foretaste.exceptions import DataError, ForetasteWarning, format_names, suggest_names
from foretaste.io.files import read_labeled_table
from foretaste.io.sources import find_sources
from foretaste.objectives import TargetTransformer

_MANIFEST_NAME = "manifest.csv"
_MAX_ROWS, _MAX_ELEMENTS = 45_000, 3_000_000  # larger datasets are subsampled
_MIN_SAMPLED_ROWS = 2_000


@dataclass(frozen=True)
class CorpusEntry:
    name: str
    family: str
    path: Path
    target: str | None = None  # None selects the last column
    task: str | None = None  # None infers it, as `foretaste fit` does

    def load(self) -> tuple[Dataset, TargetTransformer]:
        """Read, shuffle, subsample and encode the file, deterministically."""
        with warnings.catch_warnings(action="ignore", category=ForetasteWarning):
            table = read_labeled_table(self.path)
            max_rows = max(min(_MAX_ROWS, _MAX_ELEMENTS // table.width), _MIN_SAMPLED_ROWS)
            table = table[np.random.default_rng(0).permutation(table.height)[:max_rows]]
            target_name = self.target or table.columns[-1]
            if target_name not in table.columns:
                raise DataError(
                    f"Target column {target_name!r} is not in {self.path}. "
                    f"{suggest_names(target_name, table.columns)}"
                )
            y = convert_target(table.drop_in_place(target_name))
            is_regression = self.task == "regression" if self.task else is_regression_target(y)
            target, target_transformer = infer_target(
                y if is_regression else to_labels(y), len(y), is_regression
            )
            return build_dataset(as_frame(table), target), target_transformer


def find_corpus_entries(directory: Path, patterns: list[str] | None = None) -> list[CorpusEntry]:
    """List the datasets in the manifest of `directory` or, without one, all of its table files.

    If `patterns` are given, keep the paths that match one of these globs from the right.
    """
    manifest_path = directory / _MANIFEST_NAME
    entries = _read_manifest(manifest_path) if manifest_path.exists() else _scan_files(directory)
    if patterns:
        entries = [entry for entry in entries if any(map(entry.path.match, patterns))]
    if not entries:
        raise DataError(f"No dataset was found in {directory}. Check {_MANIFEST_NAME} and --match.")
    name_counts = Counter(entry.name for entry in entries)
    if duplicates := sorted(name for name, count in name_counts.items() if count > 1):
        raise DataError(
            f"Several datasets are named {format_names(duplicates)}. Rename all but one."
        )
    return entries


def _scan_files(directory: Path) -> list[CorpusEntry]:
    sources, ignored_sources = find_sources(directory)
    if ignored_sources := ignored_sources + [source for source in sources if source.is_optional]:
        message = (
            f"Did not read {format_names(map(str, ignored_sources))}. "
            f"List datasets in {_MANIFEST_NAME}."
        )
        warnings.warn(message, ForetasteWarning, stacklevel=3)
    paths = dict.fromkeys(source.path for source in sources if not source.is_optional)
    return [CorpusEntry(path.stem, path.stem, path) for path in paths]


def _read_manifest(manifest_path: Path) -> list[CorpusEntry]:
    entries = []
    for row in read_labeled_table(manifest_path).iter_rows(named=True):
        if not row.get("path"):
            raise DataError(f"Every row of {manifest_path} needs a `path`. Add that column.")
        path = manifest_path.parent / row["path"]
        name = row.get("name") or path.stem
        family = row.get("family") or name
        entries.append(CorpusEntry(name, family, path, row.get("target"), row.get("task")))
    return entries
