"""The fingerprint of a fit, which must match for a run to resume from its journal."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from foretaste.data.splitting import create_custom_split
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import PreparedDataset
from foretaste.metrics import Metric
from foretaste.objectives import Target, TargetTransformer
from foretaste.search.journal import METRIC_FINGERPRINT_KEY, Journal
from foretaste.utils.arrays import get_strided_slice

_N_FINGERPRINT_ROWS = 2_000
_NOISE_SCALES = (0.3, 1.0, 3.0)


def open_journal(
    config: FitConfig, prepared: PreparedDataset, initial_state: dict[str, Any]
) -> Journal | None:
    """Open the journal in `config.run_dir`, or create one that stores `initial_state`."""
    if config.run_dir is None:
        return None
    dataset, split = prepared.dataset, config.split
    if not isinstance(split, str):
        folds = create_custom_split(split, prepared.y, prepared.groups, prepared.kept_rows).folds
        split = _compute_digest(*(rows for fold in folds for rows in (fold.train, fold.validation)))
    target = dataset.target
    fingerprint = {
        "time_budget": config.time_budget and float(config.time_budget),
        "max_trials": config.max_trials and int(config.max_trials),
        "metric": config.metric.name,
        "learners": list(config.learners),
        "random_state": config.seed,
        "data": _compute_digest(
            *(dataset.X, *dataset.tfidf_matrices, dataset.cardinalities, len(prepared.kept_rows)),
            *(target.values, target.weights, 0 if dataset.groups is None else dataset.groups),
        ),
        "split": split,
        METRIC_FINGERPRINT_KEY: _compute_metric_fingerprint(
            config.metric, prepared.target_transformer, target
        ),
    }
    return Journal(Path(config.run_dir).expanduser(), fingerprint, initial_state)


def _compute_metric_fingerprint(
    metric: Metric, target_transformer: TargetTransformer, target: Target
) -> list[str]:
    """Return the metric's values on fixed, noisy predictions.

    Unlike a scorer's name or repr, they reflect its code, its closure, the positive class and the
    threshold, and are the same in every process.
    """
    task = target_transformer.task
    if task.is_classification:  # unequal class counts make the positive class observable
        values = np.arange(_N_FINGERPRINT_ROWS) % (task.n_classes + 1) % task.n_classes
    else:
        values = target.values[get_strided_slice(len(target), _N_FINGERPRINT_ROWS)]
    sample = Target(task, values, np.ones(len(values), dtype=np.float32))
    # RandomState's stream is guaranteed not to change between NumPy releases.
    noise = np.random.RandomState(0).standard_normal(sample.one_hot.shape)
    scores = [
        metric.compute_score_or_nan(target_transformer, sample, sample.one_hot + scale * noise)
        for scale in _NOISE_SCALES
    ]
    return [f"{score:.6g}" for score in scores]


def _compute_digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        for component in (
            (array.data, array.indices, array.indptr) if sparse.issparse(array) else [array]
        ):
            digest.update(np.ascontiguousarray(component).data)
    return digest.hexdigest()[:32]
