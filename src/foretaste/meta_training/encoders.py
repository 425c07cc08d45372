"""Entry points that train an encoder with its default schedule."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from foretaste.embeddings.networks import Dataset2VecEncoder, LiltabEncoder, TransferEncoder
from foretaste.embeddings.sample import DatasetSample
from foretaste.meta_training import dataset2vec, liltab, transfer
from foretaste.meta_training.corpus import CorpusEntry
from foretaste.meta_training.training_loop import TrainingSchedule
from foretaste.warmstart.metabase import MetaBase


def train_encoder_on_corpus(
    encoder_name: str,
    entries: Sequence[CorpusEntry],
    max_epochs: int | None = None,
    seed: int = 0,
    log: Callable[[str], None] = lambda message: None,
) -> LiltabEncoder | Dataset2VecEncoder:
    """Train the "liltab" or "dataset2vec" encoder to distinguish the datasets in `entries`."""
    datasets = (entry.load()[0] for entry in entries)
    samples = [DatasetSample.from_dataset(dataset, len(dataset)) for dataset in datasets]
    families = tuple(sorted({entry.family for entry in entries}))
    if encoder_name == LiltabEncoder.name:
        schedule = _override_max_epochs(liltab.SCHEDULE, max_epochs)
        return LiltabEncoder(liltab.train_liltab(samples, schedule, seed, log), families)
    schedule = _override_max_epochs(dataset2vec.SCHEDULE, max_epochs)
    return Dataset2VecEncoder(dataset2vec.train_dataset2vec(samples, schedule, seed, log), families)


def train_encoder_on_metabase(
    metabase: MetaBase,
    max_epochs: int | None = None,
    seed: int = 0,
    log: Callable[[str], None] = lambda message: None,
) -> TransferEncoder:
    """Train the "transfer" encoder on the scores and "statistics" embeddings of `metabase`."""
    schedule = _override_max_epochs(transfer.SCHEDULE, max_epochs)
    weights = transfer.train_transfer(metabase, schedule, seed, log)
    return TransferEncoder(weights, tuple(dict.fromkeys(metabase.families)))


def _override_max_epochs(schedule: TrainingSchedule, max_epochs: int | None) -> TrainingSchedule:
    return replace(schedule, max_epochs=max_epochs or schedule.max_epochs)
