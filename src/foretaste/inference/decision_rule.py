"""Converts raw predictions to labels or target values, for native and wrapped models."""

from dataclasses import Field, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from foretaste.exceptions import SettingError
from foretaste.objectives import TargetTransformer
from foretaste.utils.arrays import Array, RawPredictions


class DecisionRuleMixin:
    """Mixin for a frozen dataclass with the fields `target_transformer` and `decision_offset`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    target_transformer: TargetTransformer
    decision_offset: Array  # tuned for the metric, and added to the raw predictions

    def to_predictions(self, raw_predictions: RawPredictions) -> Array:
        return self.target_transformer.to_predictions(raw_predictions + self.decision_offset)

    def predict_codes(self, raw_predictions: RawPredictions) -> Array:
        """Return each row's predicted class as an index into `target_transformer.classes`."""
        return self.target_transformer.predict_codes(raw_predictions + self.decision_offset)

    @property
    def probability_threshold(self) -> float | None:
        """The positive class is predicted above this probability. None unless binary."""
        if self.target_transformer.task.n_classes != 2:
            return None
        if self.target_transformer.fixed_threshold is not None:
            return self.target_transformer.fixed_threshold
        offset = self.decision_offset.item()  # on the logit of the second class
        return float(expit(-offset if self.target_transformer.positive_index == 1 else offset))

    def with_probability_threshold(self, threshold: object) -> Self:
        target_transformer = set_fixed_threshold(self.target_transformer, threshold)
        return replace(self, target_transformer=target_transformer, decision_offset=np.zeros(1))


def set_fixed_threshold(
    target_transformer: TargetTransformer, threshold: object
) -> TargetTransformer:
    """Return `target_transformer` with a validated `fixed_threshold`."""
    if not is_probability(threshold):
        raise SettingError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    if target_transformer.task.n_classes != 2:
        raise SettingError(
            f"threshold={threshold!r} needs a binary target, but the task is "
            f"{target_transformer.task.name}. Omit threshold."
        )
    return replace(target_transformer, fixed_threshold=float(threshold))  # type: ignore[arg-type]


def is_probability(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
