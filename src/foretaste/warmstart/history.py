"""The history directory of earlier runs, and the warm start that reads it.

Each run writes its record to a separate file, which later runs never modify.
"""

import math
import os
import re
import time
import uuid
import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from foretaste.embeddings.meta_features import MetaFeatures, scale_meta_features
from foretaste.exceptions import ForetasteWarning, MetaBaseError, SettingError
from foretaste.learners.search_space import Candidate
from foretaste.serialization.archive import FileFormat
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array
from foretaste.warmstart.base import (
    CandidatePrior,
    WarmStart,
    WarmStartQuery,
    WarmStartResult,
    get_prior_priority,
)
from foretaste.warmstart.portfolio import find_incompatibility

_FILE_FORMAT = FileFormat(
    "history-entry", 1, MetaBaseError, "It is skipped. Remove the file to silence this warning."
)
_MAX_RECORDS = 60  # read this many recent records, and as many older ones with the same columns
_MIN_SHARED_COLUMN_FRACTION = 0.7
_N_NEIGHBORS = 3
_MAX_NEIGHBOR_DISTANCE = 2.0
_NEIGHBOR_RANK = 2  # portfolio rank of the best candidate of a similar dataset


@serializable(
    "signature",
    keys={"column_checksums": "columns", "target_checksum": "target", "meta_features": "profile"},
)
@dataclass(frozen=True, eq=False)
class DatasetFingerprint:
    """Identifies a dataset without storing any of its rows or column names."""

    column_checksums: Array  # sorted CRC-32 checksums of the column names
    target_checksum: int  # of the target's name; 0 if it is unnamed
    meta_features: tuple[float, ...]

    @classmethod
    def from_columns(
        cls, column_names: Iterable[str], target_name: object, meta_features: MetaFeatures
    ) -> DatasetFingerprint:
        checksums = np.array([zlib.crc32(name.encode()) for name in column_names], dtype=np.uint32)
        target_checksum = zlib.crc32(str(target_name or "").encode())
        return cls(np.unique(checksums), target_checksum, tuple(meta_features))

    @property
    def is_classification(self) -> bool:
        return bool(MetaFeatures(*self.meta_features).n_classes)

    def is_same_dataset(self, other: DatasetFingerprint) -> bool:
        """Return whether `other` may be another version of this dataset."""
        n_shared = len(np.intersect1d(self.column_checksums, other.column_checksums))
        n_columns = max(len(self.column_checksums), len(other.column_checksums))
        has_unnamed_target = not (self.target_checksum and other.target_checksum)
        return (
            n_shared >= _MIN_SHARED_COLUMN_FRACTION * n_columns
            and (self.target_checksum == other.target_checksum or has_unnamed_target)
            and self.is_classification == other.is_classification
        )

    def compute_distance(self, other: DatasetFingerprint) -> float:
        """Return the Euclidean distance between the scaled meta-features."""
        coordinates = scale_meta_features(np.array([self.meta_features, other.meta_features]))
        return float(np.linalg.norm(np.diff(coordinates, axis=0)))


@serializable("winner", keys={"relative_training_length": "length"})
@dataclass(frozen=True)
class SelectedCandidate:
    candidate: Candidate
    weight: float  # in the ensemble
    relative_training_length: float


@serializable(
    "past_fit",
    keys={
        "fingerprint": "signature",
        "selected_candidates": "winners",
        "relative_loss": "loss",
        "search_seconds": "seconds",
    },
)
@dataclass(frozen=True)
class FitRecord:
    fingerprint: DatasetFingerprint
    selected_candidates: tuple[SelectedCandidate, ...]  # in descending order of weight
    relative_loss: float  # the ensemble's loss / the baseline loss
    search_seconds: float  # core-seconds of the search that selected the candidates


@serializable("past_study", keys={"fingerprint": "signature", "best_params": "best"})
@dataclass(frozen=True)
class StudyRecord:
    fingerprint: DatasetFingerprint
    learner: str
    best_params: tuple[dict[str, Any], ...]  # of the best Optuna trials, the best first


@dataclass(frozen=True)
class History:
    """A history directory, opened for the dataset that `fingerprint` identifies.

    `record_type` is "fit" for a `FitRecord` and "study" for a `StudyRecord`.
    """

    directory: Path
    fingerprint: DatasetFingerprint
    until_ns: float  # records with a later timestamp are ignored

    @classmethod
    def open(
        cls,
        directory: str | os.PathLike[str],
        fingerprint: DatasetFingerprint,
        until_ns: float = math.inf,
    ) -> History:
        """Open `directory`, creating it if it does not exist."""
        try:
            Path(directory).expanduser().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SettingError(
                f"history={os.fspath(directory)!r} cannot be used as a directory: {error}. "
                "Pass the path of a writable directory."
            ) from error
        return cls(Path(directory).expanduser(), fingerprint, until_ns)

    def read_records(self, record_type: str) -> list[Any]:
        """Return recent records, the latest first. Unreadable files are skipped with a warning."""
        paths = sorted(self.directory.glob(f"[0-9]*.{record_type}"), reverse=True)
        paths = [path for path in paths if int(re.split(r"\D", path.name)[0]) <= self.until_ns]
        older_matches = [path for path in paths[_MAX_RECORDS:] if self._dataset_key in path.name]
        record_class = FitRecord if record_type == "fit" else StudyRecord
        records = []
        for path in paths[:_MAX_RECORDS] + older_matches[:_MAX_RECORDS]:
            try:
                records.append(_FILE_FORMAT.read(path, record_class))
            except (MetaBaseError, OSError) as error:
                warnings.warn(str(error), ForetasteWarning, stacklevel=2)
        return records

    def generate_record_path(self, record_type: str) -> Path:
        """Return a unique path, so that concurrent processes need no lock."""
        stem = f"{time.time_ns()}-{self._dataset_key}-{uuid.uuid4().hex[:8]}"
        return self.directory / f"{stem}.{record_type}"

    def write_record(self, record: FitRecord | StudyRecord, path: Path) -> None:
        try:
            _FILE_FORMAT.write(record, path)
        except OSError as error:  # raising would discard the result of the run
            message = f"This run was not saved to history={str(self.directory)!r}: {error}."
            warnings.warn(message, ForetasteWarning, stacklevel=2)

    @property
    def _dataset_key(self) -> str:
        column_bytes = self.fingerprint.column_checksums.tobytes()
        return f"{zlib.crc32(column_bytes, self.fingerprint.target_checksum):08x}"


@dataclass(frozen=True)
class HistoryWarmStart:
    """Extends `default_warm_start` with the candidates that earlier fits selected."""

    history: History
    default_warm_start: WarmStart

    def suggest_candidates(self, query: WarmStartQuery) -> WarmStartResult:
        result = self.default_warm_start.suggest_candidates(query)
        records, fingerprint = self._read_usable_records(query), self.history.fingerprint
        if matches := [
            record for record in records if fingerprint.is_same_dataset(record.fingerprint)
        ]:
            return _add_previous_best(result, matches)
        return _add_neighbor_candidates(result, records, fingerprint)

    def _read_usable_records(self, query: WarmStartQuery) -> list[FitRecord]:
        """Return the fit records, restricted to the candidates that `query.learners` can run."""
        records = []
        for record in self.history.read_records("fit"):
            if usable_members := tuple(
                member
                for member in record.selected_candidates
                if member.candidate.learner in query.learners
                and not find_incompatibility(member.candidate)
            ):
                records.append(replace(record, selected_candidates=usable_members))
        return records


def _add_previous_best(result: WarmStartResult, records: list[FitRecord]) -> WarmStartResult:
    """Use the first of `records` whose search took at least a quarter as long as the longest."""
    max_seconds = max(record.search_seconds for record in records)
    record = next(record for record in records if record.search_seconds >= max_seconds / 4)
    previous_best = {
        member.candidate: CandidatePrior(member.weight, member.relative_training_length)
        for member in record.selected_candidates
    }
    candidates = {
        candidate: prior
        for candidate, prior in result.candidates.items()
        if not _has_equal_candidate(previous_best, candidate)
    }
    return WarmStartResult(candidates, previous_best, record.relative_loss, record.search_seconds)


def _add_neighbor_candidates(
    result: WarmStartResult, records: list[FitRecord], fingerprint: DatasetFingerprint
) -> WarmStartResult:
    """Insert the best candidate of each of the `records` that are nearest to `fingerprint`."""

    def compute_distance(record: FitRecord) -> float:
        return fingerprint.compute_distance(record.fingerprint)

    priors = dict(result.candidates)
    for record in sorted(records, key=compute_distance)[:_N_NEIGHBORS]:
        candidate = record.selected_candidates[0].candidate
        is_similar = compute_distance(record) < _MAX_NEIGHBOR_DISTANCE
        if is_similar and not _has_equal_candidate(priors, candidate):
            priors[candidate] = CandidatePrior(get_prior_priority(_NEIGHBOR_RANK))
    sorted_priors = dict(sorted(priors.items(), key=lambda item: -item[1].priority))
    return replace(result, candidates=sorted_priors)


def _has_equal_candidate(candidates: Iterable[Candidate], candidate: Candidate) -> bool:
    """Compare by value, because `Candidate` equality is identity."""
    return any(vars(candidate) == vars(other) for other in candidates)
