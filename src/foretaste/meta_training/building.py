"""Incremental construction of a meta-base from a corpus of datasets."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from pathlib import Path

from joblib import Parallel, delayed

from foretaste.data.dataset import Dataset
from foretaste.embeddings import Encoder
from foretaste.embeddings.sample import DatasetSample
from foretaste.exceptions import DataError, ForetasteError, MetaBaseError, format_names
from foretaste.learners.registry import resolve_learners
from foretaste.learners.search_space import Candidate
from foretaste.meta_training.candidate_configs import build_candidate_configs
from foretaste.meta_training.corpus import CorpusEntry
from foretaste.meta_training.measurement import count_training_rows, measure_candidates
from foretaste.objectives import TargetTransformer
from foretaste.utils.threads import limit_threads
from foretaste.warmstart.metabase import MetaBase
from foretaste.warmstart.performance_model import Measurements
from foretaste.warmstart.portfolio import check_metabase_compatibility

# A dataset with its target transformer, or the message of the error that loading it raised.
type _LoadResult = tuple[Dataset, TargetTransformer] | str


def build_metabase(
    entries: Sequence[CorpusEntry],
    path: Path,
    learners: Sequence[str] | None,
    encoders: Iterable[Encoder],
    n_jobs: int,
    log: Callable[[str], None],
    executor: str = "local",
) -> MetaBase:
    """Measure the `entries` that the meta-base at `path` lacks, then embed all of its datasets.

    The file is saved after each dataset, so another call resumes an interrupted build.
    """
    metabase = MetaBase.load(path) if path.exists() else None
    candidates = _resolve_candidates(metabase, learners)
    pending_entries = [
        entry for entry in entries if not metabase or entry.name not in metabase.tasks
    ]
    # A pseudorandom order makes an incomplete meta-base an unbiased sample of the corpus.
    pending_entries.sort(key=lambda entry: zlib.crc32(entry.name.encode()))
    # Load in this process, because the nodes of a cluster may have no access to the files.
    arguments = (
        (entry, _load_entry(entry), list(candidates.values())) for entry in pending_entries
    )
    if executor == "ray":
        from foretaste.execution.ray import map_unordered

        results = map_unordered(_measure_entry, arguments, n_jobs)
    else:
        parallel = Parallel(n_jobs, return_as="generator_unordered")
        results = parallel(starmap(delayed(_measure_entry), arguments))
    for n_finished, (entry, result) in enumerate(results, start=1):
        if isinstance(result, Measurements):
            metabase = _append_task(metabase, entry, candidates, result)
            metabase.save(path)
        status = f"skipped. {result}" if isinstance(result, str) else "measured"
        log(f"{n_finished} of {len(pending_entries)}: {entry.name} {status}")
    if metabase is None:
        raise DataError("None of the datasets could be measured. Correct the errors above.")
    entries_by_name = {entry.name: entry for entry in entries}
    if missing_tasks := [task for task in metabase.tasks if task not in entries_by_name]:
        log(
            "No embeddings were computed, because the selected datasets do not include "
            f"{format_names(missing_tasks)}."
        )
        return metabase
    samples = [_load_sample(entries_by_name[task]) for task in metabase.tasks]
    metabase = metabase.with_samples(samples, encoders)
    metabase.save(path)
    return metabase


def _resolve_candidates(
    metabase: MetaBase | None, learners: Sequence[str] | None
) -> dict[str, Candidate]:
    """Return the candidates of an existing `metabase`, or else new ones for `learners`."""
    if metabase is None:
        return build_candidate_configs(resolve_learners(learners))
    check_metabase_compatibility(metabase)
    stored_names = sorted({candidate.learner for candidate in metabase.candidates.values()})
    stored_learners = resolve_learners(stored_names)
    if learners is not None and set(learners) != set(stored_learners):
        raise MetaBaseError(
            f"The meta-base was built with {format_names(stored_learners, 8)}, and cannot change "
            f"its learners to {format_names(learners, 8)}. Choose another file with --out."
        )
    return metabase.candidates


def _load_entry(entry: CorpusEntry) -> _LoadResult:
    try:
        return entry.load()
    except ForetasteError as error:
        return str(error)


def _measure_entry(
    entry: CorpusEntry, load_result: _LoadResult, candidates: list[Candidate]
) -> tuple[CorpusEntry, Measurements | str]:
    """Return `entry` with its measurements, or with an error message."""
    if isinstance(load_result, str):
        return entry, load_result
    try:
        with limit_threads(1):
            return entry, measure_candidates(*load_result, candidates)
    except ForetasteError as error:
        return entry, str(error)


def _append_task(
    metabase: MetaBase | None,
    entry: CorpusEntry,
    candidates: dict[str, Candidate],
    measurements: Measurements,
) -> MetaBase:
    """Add the `measurements` of `entry`, and drop the embeddings, which have no row for it."""
    if metabase and metabase.measurements:
        measurements = metabase.measurements.concatenate(measurements)
    return MetaBase(
        tasks=(*(metabase.tasks if metabase else ()), entry.name),
        families=(*(metabase.families if metabase else ()), entry.family),
        configs=tuple(candidates),
        scores=measurements.losses[:, 0],
        higher_is_better=False,
        seconds=measurements.seconds[:, 0],
        candidates=candidates,
        measurements=measurements,
    )


def _load_sample(entry: CorpusEntry) -> DatasetSample:
    dataset, _ = entry.load()
    return DatasetSample.from_dataset(dataset, count_training_rows(dataset))
