"""Assembly of the fitted `Model` from a search result."""

import math
from collections import defaultdict
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from foretaste.data.splitting import Split
from foretaste.fitting.input_validation import PreparedDataset
from foretaste.inference.background import BackgroundSample
from foretaste.inference.intervals import ConformalResiduals
from foretaste.inference.model import Member, MemberGroup, Model
from foretaste.inference.preprocessor import FittedPreprocessor
from foretaste.search.search_loop import SearchResult

# Divided among members by weight. More fold models would only slow down prediction.
_MAX_MODEL_COUNT = 12


def assemble_model(search_result: SearchResult, prepared: PreparedDataset, split: Split) -> Model:
    """Build the model, folding ensemble weights and affine calibrations into one linear form."""
    ensemble, baseline_prediction = search_result.ensemble, search_result.baseline_prediction
    members: defaultdict[FittedPreprocessor, list[Member]] = defaultdict(list)
    offset = ensemble.weights[0] * baseline_prediction
    for trial_result, weight in zip(search_result.pool, ensemble.weights[1:], strict=True):
        offset = offset + weight * trial_result.calibration.shift
        refit = search_result.refits.get(trial_result.trial_id)
        n_models = min(
            math.ceil(_MAX_MODEL_COUNT * weight),
            search_result.max_models_per_member or _MAX_MODEL_COUNT,
        )
        # Prefer the last folds, which have the most training rows in a time split.
        fold_models = trial_result.fold_models[::-1][: n_models - (refit is not None)]
        weighted_groups = [(fold_models, 1.0)]
        if refit is not None:
            refit_weight = split.refit_weight if fold_models else 1.0
            weighted_groups = [(fold_models, 1 - refit_weight), (refit.fold_models, refit_weight)]
        scale = weight * trial_result.calibration.scale * ensemble.calibration.scale
        for models, fraction in weighted_groups:
            for preprocessor, predictor in models if scale * fraction else ():
                # Grouping by identity would make the order of the sum depend on the fold cache.
                key = next((key for key in members if _is_equal(key, preprocessor)), preprocessor)
                members[key].append(Member(predictor, scale * fraction / len(models)))
    offset = ensemble.calibration.scale * offset + ensemble.calibration.shift
    residuals = None
    if not prepared.target_transformer.task.is_classification:
        residuals = ConformalResiduals.from_predictions(
            search_result.validation_predictions[:, 0], search_result.target.values
        )
    return Model(
        prepared.schema,
        prepared.target_transformer,
        tuple(MemberGroup(preprocessor, tuple(group)) for preprocessor, group in members.items()),
        np.asarray(offset, dtype=np.float64),
        np.zeros_like(baseline_prediction) + ensemble.decision_offset,
        BackgroundSample.from_dataset(prepared.dataset),
        residuals,
    )


def _is_equal(left: Any, right: Any) -> bool:
    """Compare nested dataclasses, tuples and arrays by value."""
    if left is right or type(left) is not type(right):
        return left is right
    if is_dataclass(left):
        return all(
            _is_equal(getattr(left, field.name), getattr(right, field.name))
            for field in fields(left)
        )
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(_is_equal, left, right, strict=True))
    return np.array_equal(left, right, equal_nan=np.asarray(left).dtype.kind == "f")
