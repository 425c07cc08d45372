"""Validation strategies: cross-validation, holdout, time-ordered and user-defined splits."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from foretaste.data.dataset import Dataset, RepeatedKey, TimeColumn
from foretaste.exceptions import DataError, SettingError, format_names
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, to_int32

type SplitKind = Literal["random", "new_groups", "later_rows", "given_rows"]

_HOLDOUT_ROWS = (1_500, 25_000)  # fewer rows rank models unreliably; more waste training data
_MAX_HOLDOUT_PREDICTIONS = 1_000_000  # bounds memory: each ensemble candidate stores a copy
_TRAIN_ONLY = -1  # the fold index of a row that is never validated


@dataclass(frozen=True, eq=False)
class Fold:
    train: Array
    validation: Array


@dataclass(frozen=True, eq=False)
class Split:
    description: str
    folds: tuple[Fold, ...]
    refit_rows: Array | None = None  # the training rows of the final refit
    refit_time_fraction: float = 0.0  # the fraction of the budget reserved for the refit
    refit_weight: float = 0.5  # the weight of the refit model relative to the fold models
    kind: SplitKind = "random"  # the kind of new data that the validation rows represent
    times: Array | None = None  # time rank per row, for a time-ordered split


def create_cross_validation_split(
    dataset: Dataset, n_folds: int, rng: np.random.Generator
) -> Split:
    fold_ids = _assign_folds(dataset, n_folds, rng)
    folds = tuple(
        _create_fold(fold_ids == fold_id)
        for fold_id in np.unique(fold_ids[fold_ids != _TRAIN_ONLY])
    )
    description = f"{len(folds)}-fold cross-validation"
    return Split(description, folds, np.arange(len(dataset)), 0.6 / len(folds))


def create_holdout_split(dataset: Dataset, rng: np.random.Generator) -> Split:
    size = _get_holdout_size(dataset)
    fold_ids = _assign_folds(dataset, max(round(len(dataset) / size), 2), rng)
    sizes = np.bincount(fold_ids[fold_ids != _TRAIN_ONLY])  # groups can make them very uneven
    is_holdout = fold_ids == np.where(sizes, np.abs(sizes - size), np.inf).argmin()
    if dataset.target.task.is_classification:
        is_holdout = _add_rare_classes(dataset, is_holdout, fold_ids != _TRAIN_ONLY)
    fold = _create_fold(is_holdout)
    description = f"a holdout of {len(fold.validation):,} rows"
    return Split(description, (fold,), to_int32(np.arange(len(dataset))))


def create_time_split(dataset: Dataset, time_column: TimeColumn | None) -> Split:
    """Validate on the latest rows by `time_column`, or without one, on the last rows.

    Rows with equal times are never separated, and rows with a missing time are training rows.
    Groups that appear in the validation rows are excluded from training.
    """
    times = np.arange(len(dataset))
    if time_column is not None:
        times = np.unique(np.nan_to_num(time_column.values, nan=-np.inf), return_inverse=True)[1]
    # The number of validation rows for each possible cutoff.
    validation_counts = len(dataset) - np.cumsum(np.bincount(times))[:-1]
    is_validation = times > np.abs(np.log(validation_counts / _get_holdout_size(dataset))).argmin()
    fold = _create_fold(is_validation)
    if dataset.groups is not None:
        is_disjoint = ~np.isin(dataset.groups, dataset.groups[is_validation])
        if not is_disjoint.any():
            raise DataError(
                "Every group also appears in the latest rows, so a split cannot keep both time "
                "order and groups. Pass either groups or split='time', not both."
            )
        fold = Fold(np.flatnonzero(is_disjoint), fold.validation)
    order = "in row order" if time_column is None else f"by {time_column.name!r}"
    return Split(
        f"the latest {len(fold.validation):,} rows {order}",
        (fold,),
        np.arange(len(dataset)),
        refit_time_fraction=0.4,
        refit_weight=1.0,  # only the refit is trained on the rows most similar to future ones
        kind="later_rows",
        times=times,
    )


def create_predefined_split(n_train: int, n_validation: int) -> Split:
    fold = _create_fold(np.arange(n_train + n_validation) >= n_train)
    return Split(f"the {n_validation:,} validation rows given", (fold,), kind="given_rows")


def create_custom_split(splitter: Any, y: Array, groups: Array | None, kept_rows: Array) -> Split:
    """Run a scikit-learn `splitter` on all input rows, and reindex its folds to `kept_rows`."""
    new_indices = np.full(len(y), -1)
    new_indices[kept_rows] = np.arange(len(kept_rows))
    try:
        pairs = list(splitter.split(np.empty((len(y), 0)), y, groups))
    except (TypeError, ValueError) as error:
        raise SettingError(f"The splitter {splitter!r} cannot split these rows: {error}") from error
    folds = []
    for pair in pairs:
        train, validation = (new_indices[rows][new_indices[rows] >= 0] for rows in pair)
        if len(train) and len(validation):
            folds.append(Fold(train, validation))
    if not folds:
        raise SettingError(
            f"split={splitter!r} produced no fold with both training and validation rows."
        )
    description = f"{len(folds)} folds of {type(splitter).__name__}"
    rows = np.arange(len(kept_rows))
    split = Split(description, tuple(folds), rows, 0.8 / (1 + len(folds)), 0.7)
    # Splitters do not declare time order or grouping, so infer both from the folds.
    if all(fold.train.max() < fold.validation.min() for fold in folds):
        return replace(split, kind="later_rows", times=rows)
    if groups is not None:
        codes = pd.factorize(groups)[0][kept_rows]
        if not any(np.isin(codes[fold.validation], codes[fold.train]).any() for fold in folds):
            return replace(split, kind="new_groups")
    return split


def describe_key(key: RepeatedKey) -> str:
    return ("" if len(key.names) == 1 else "rows that agree on ") + format_names(key.names)


def _assign_stratified_folds(target: Target, n_folds: int, rng: np.random.Generator) -> Array:
    """Return each row's fold index, stratified by class or by quantile of the target."""
    order = rng.permutation(len(target))
    strata = target.values[order]
    if not target.task.is_classification:
        strata = np.searchsorted(np.quantile(strata[:5_000], np.arange(1, 20) / 20), strata)
    order = order[np.argsort(strata.astype(np.min_scalar_type(strata.max())), kind="stable")]
    fold_ids = np.empty(len(target), dtype=np.int32)
    fold_ids[order] = np.arange(len(target)) % n_folds
    return fold_ids


def assign_group_folds(
    groups: Array, n_folds: int, rng: np.random.Generator, strata: Array | None = None
) -> Array:
    """Return each row's fold index. Groups are assigned round-robin, the largest first.

    Strata are assigned in turn, and a group's stratum is the lowest among its rows.
    """
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    keys = -(sizes + rng.random(len(sizes)))
    if strata is not None:
        group_strata = np.full(len(sizes), strata.max())
        np.minimum.at(group_strata, codes, strata)
        keys += group_strata * (sizes.max() + 1.0)
    order = np.argsort(keys)
    fold_ids = np.empty(len(sizes), dtype=np.int32)
    fold_ids[order] = (np.arange(len(sizes))[::-1]) % n_folds
    return fold_ids[codes]


def _assign_folds(dataset: Dataset, n_folds: int, rng: np.random.Generator) -> Array:
    if dataset.groups is not None:
        if np.ptp(dataset.groups) == 0:
            raise DataError(
                "All rows are in one group, but validation needs at least 2. Omit groups."
            )
        if not dataset.target.task.is_classification:
            return assign_group_folds(dataset.groups, n_folds, rng)
        return _assign_stratified_group_folds(dataset.groups, dataset.target.values, n_folds, rng)
    fold_ids = _assign_stratified_folds(dataset.target, n_folds, rng)
    if dataset.target.task.is_classification:
        is_singleton = (np.bincount(dataset.target.values) == 1)[dataset.target.values]
        if is_singleton.all():
            raise DataError(
                "Every class has a single row, so none can be validated. Check that the target "
                "is not an identifier, or use regression."
            )
        fold_ids[is_singleton] = _TRAIN_ONLY
    return fold_ids


def _assign_stratified_group_folds(
    groups: Array, classes: Array, n_folds: int, rng: np.random.Generator
) -> Array:
    """Assign the rarest classes first. A class confined to one fold is marked `_TRAIN_ONLY`."""
    frequency_ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    fold_ids = assign_group_folds(groups, n_folds, rng, frequency_ranks[classes])
    class_fold_counts = np.bincount(
        classes * n_folds + fold_ids, minlength=len(frequency_ranks) * n_folds
    )
    is_in_single_fold = np.count_nonzero(class_fold_counts.reshape(-1, n_folds), axis=1) == 1
    is_train_only = np.isin(groups, groups[is_in_single_fold[classes]])
    # If that would leave too few validation rows, accept folds that lack the class.
    return (
        np.where(is_train_only, _TRAIN_ONLY, fold_ids) if is_train_only.mean() < 0.5 else fold_ids
    )


def _add_rare_classes(dataset: Dataset, is_holdout: Array, is_eligible: Array) -> Array:
    """Add one group of each absent class to the holdout, so that its predictions are scored."""
    classes, n_classes = dataset.target.values, dataset.target.task.n_classes
    is_absent = np.bincount(classes[is_holdout], minlength=n_classes) == 0
    rows = np.flatnonzero(is_absent[classes] & is_eligible)
    if not len(rows):
        return is_holdout
    groups = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    first_rows = rows[np.unique(classes[rows], return_index=True)[1]]
    is_extended_holdout = is_holdout | np.isin(groups, groups[first_rows])
    is_trained = np.bincount(classes[~is_extended_holdout], minlength=n_classes) > 0
    return (
        is_extended_holdout
        if is_trained[classes].all() and is_extended_holdout.mean() < 0.5
        else is_holdout
    )


def _get_holdout_size(dataset: Dataset) -> int:
    requested_size = min(
        len(dataset) // 10, _MAX_HOLDOUT_PREDICTIONS // dataset.target.task.n_outputs
    )
    return max(1, min(len(dataset) // 5, int(np.clip(requested_size, *_HOLDOUT_ROWS))))


def _create_fold(is_validation: Array) -> Fold:
    return Fold(to_int32(np.flatnonzero(~is_validation)), np.flatnonzero(is_validation))
