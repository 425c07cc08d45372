"""The preprocessing hyperparameters of a candidate."""

from dataclasses import dataclass
from typing import Literal

from foretaste.serialization.registry import serializable

type Encoding = Literal["codes", "target", "standard", "robust", "bins"]


@serializable(
    "recipe",
    keys={
        "max_features": "n_columns",
        "scale_by_importance": "weighted",
        "add_interactions": "crosses",
    },
)
@dataclass(frozen=True)
class PreprocessingConfig:
    """Specifies the steps that turn the encoded matrix into a learner's input.

    Attributes
    ----------
    encoding : {"codes", "target", "standard", "robust", "bins"}
        "codes" leaves the matrix unchanged, and "target" target-encodes high-cardinality
        categories. "standard" also standardizes, imputes and one-hot encodes. "robust" adds
        outlier-resistant scaling to that, and "bins" adds piecewise-linear encodings as well.
    max_features : int or None
        The number of features to keep, by importance. None keeps all.
    scale_by_importance : bool
        Whether to multiply each scaled feature by the square root of its relative importance.
    add_interactions : bool
        Whether to add target-encoded feature crosses and arithmetic features.
    """

    encoding: Encoding = "codes"
    max_features: int | None = None
    scale_by_importance: bool = False
    add_interactions: bool = False

    @property
    def is_scaled(self) -> bool:
        return self.encoding not in ("codes", "target")

    def __str__(self) -> str:
        """Return the text of the leaderboard's `features` column.

        >>> print(PreprocessingConfig("robust", max_features=32, scale_by_importance=True))
        robust, top 32, weighted
        """
        options = {
            f"top {self.max_features}": self.max_features,
            "weighted": self.scale_by_importance,
            "crosses": self.add_interactions,
        }
        return ", ".join([self.encoding, *(label for label, value in options.items() if value)])
