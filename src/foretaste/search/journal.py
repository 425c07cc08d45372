"""Persists finished trials in `run_dir`, so that an interrupted fit can be resumed."""

import dataclasses
import json
import os
import uuid
import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foretaste.exceptions import ForetasteWarning, JournalError
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.serialization.archive import FileFormat
from foretaste.utils.files import write_atomically

_FORMAT, _VERSION = "foretaste-journal", 2
_FILE_NAME = "journal.jsonl"
_FALLBACK_FILE_NAME = "journal-2.jsonl"  # used if a version 1 journal cannot be resumed
_TRIAL_FILE = FileFormat("trial", 2, JournalError, "That trial is run again.")
_HINT = "Use another run_dir, or delete that directory."
# Version 1 computed these digests with different rules for encoding and grouping rows, so a
# mismatch does not imply that the input changed.
_DIGEST_KEYS = ("data", "split")
METRIC_FINGERPRINT_KEY = "metric_fingerprint"  # absent from version 1


class Journal:
    """A JSON Lines file: a header, then one line per trial that names its `.trial` file.

    `run` identifies the fit by its parameters and data digests, and must match the stored header.
    `start` is the fit's initial state. On resuming, the stored values take precedence over it.
    """

    def __init__(self, directory: Path, run: dict[str, Any], start: dict[str, Any]) -> None:
        self._directory, self._is_writable = directory, True
        run = json.loads(json.dumps(run))
        header, lines = self._open_file(_FILE_NAME, run, start)
        if not self._check_header(header, run):
            _emit_warning(
                f"{self._path} was written by an earlier release, and its data digest does not "
                "match: the data or its encoding has changed. Its files are kept, and this fit "
                f"uses {_FALLBACK_FILE_NAME}."
            )
            header, lines = self._open_file(_FALLBACK_FILE_NAME, run, start)
            self._check_header(header, run)
        self.initial_state: dict[str, Any] = start | header["start"]
        self._results = [*filter(None, map(self._read_result, lines))]
        self.last_trial_id = max((result.trial_id for result in self._results), default=0)

    def filter_results(self, is_valid: Callable[[TrialResult], bool]) -> None:
        """Ignore the results that fail `is_valid`, so their trials rerun. No file is deleted."""
        self._results = [*filter(is_valid, self._results)]

    def pop_result(self, trial: TrialSpec) -> TrialResult | None:
        """Remove and return the stored result for the candidate and stage of `trial`, if any."""
        key = _get_trial_key(trial)
        for result in self._results:
            if _get_trial_key(result.trial) == key:
                self._results.remove(result)
                return result
        return None

    def pop_unmatched_results(self) -> list[TrialResult]:
        """Remove and return the results that this fit did not request, as its timing differed."""
        results, self._results = self._results, []
        return results

    def append_result(self, result: TrialResult) -> None:
        if not self._is_writable:
            return
        file_name = f"{result.trial_id}-{uuid.uuid4().hex[:8]}.trial"
        line = dataclasses.asdict(result.to_record()) | {"file": file_name}
        del line["weight"], line["refitted"]
        try:
            _TRIAL_FILE.write(result, self._directory / file_name)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:  # the fit continues without its journal
            self._is_writable = False
            _emit_warning(
                f"Cannot write to run_dir={str(self._directory)!r}: {error}. The fit continues, "
                f"but its journal ends before trial {result.trial_id}."
            )

    def _open_file(
        self, file_name: str, run: dict[str, Any], start: dict[str, Any]
    ) -> tuple[Any, list[Any]]:
        """Return the header and the other lines of `file_name`, creating it if necessary."""
        self._path = self._directory / file_name
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            header, *lines = self._read_lines() or [self._write_header(run, start)]
        except OSError as error:
            raise JournalError(
                f"Cannot open a journal in run_dir={str(self._directory)!r}: {error}. {_HINT}"
            ) from error
        return header, lines

    def _write_header(self, run: dict[str, Any], start: dict[str, Any]) -> Any:
        line = json.dumps({"format": _FORMAT, "version": _VERSION, "run": run, "start": start})
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(line + "\n", encoding="utf-8")
        return json.loads(line)

    def _read_lines(self) -> list[Any]:
        content = self._path.read_bytes() if self._path.exists() else b""
        *lines, partial_line = content.split(b"\n")
        prefix = json.dumps({"format": _FORMAT}).encode()[:-1]
        if not prefix.startswith(content[: len(prefix)]):
            raise JournalError(f"{self._path} is not a foretaste journal. {_HINT}")
        if partial_line:
            _emit_warning(f"The last line of {self._path} is truncated, and is discarded.")
            os.truncate(self._path, len(content) - len(partial_line))
        return [*map(_parse_line, lines)]

    def _check_header(self, header: Any, run: dict[str, Any]) -> bool:
        """Raise if `header` does not match `run`. Return False if only version 1 digests differ."""
        match header:
            case {"version": int(version)} if version > _VERSION:
                raise JournalError(
                    f"{self._path} has format version {version}, and this foretaste reads up to "
                    f"version {_VERSION}. Upgrade foretaste to resume it."
                )
            case {"version": int(version), "run": dict(stored), "start": dict()}:
                changed_keys = [key for key in run if key in stored and stored[key] != run[key]]
            case _:
                raise JournalError(f"The first line of {self._path} is not a valid header. {_HINT}")
        for key in changed_keys:
            if version == 1 and key in _DIGEST_KEYS:
                continue
            difference = f"{key}={stored[key]!r}, but this fit has {key}={run[key]!r}"
            if key == METRIC_FINGERPRINT_KEY:
                difference = "a different scorer, pos_label or threshold"
            elif key == "data":
                difference = f"different data (digest {stored[key]!r}, now {run[key]!r})"
            raise JournalError(
                f"Cannot resume from run_dir={str(self._directory)!r}: it was created with "
                f"{difference}. {_HINT}"
            )
        return not changed_keys

    def _read_result(self, line: Any) -> TrialResult | None:
        try:
            result = _TRIAL_FILE.read(self._directory / Path(line["file"]).name, TrialResult)
        except (JournalError, OSError, KeyError, TypeError) as error:
            _emit_warning(f"A trial in {self._path} cannot be read, and is skipped: {error}")
            return None
        if result.raw_predictions is None:
            return result
        # Floating-point sums are reproducible only with the original memory layout.
        return replace(result, raw_predictions=np.asfortranarray(result.raw_predictions))


def _get_trial_key(trial: TrialSpec) -> Hashable:
    candidate = trial.candidate
    size = (trial.n_rows, trial.n_folds) if trial.stage == "race" else None
    params = tuple(sorted(candidate.params.items()))
    return trial.stage, size, candidate.learner, candidate.preprocessing, params


def _parse_line(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError, RecursionError:
        return None


def _emit_warning(message: str) -> None:
    warnings.warn(message, ForetasteWarning, stacklevel=2)
