"""The warm start of a wrapped tool: LightGBM hyperparameters from the meta-base."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foretaste.data.dataset import Dataset, DataShape
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.integrations.recommender import ParameterRecommender
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import get_default_params
from foretaste.objectives import TargetTransformer
from foretaste.utils.arrays import Array
from foretaste.warmstart import MetaBase

WARM_START_TOOLS = ("flaml", "autogluon", "tpot")
_SAMPLE_ROWS = 2_000
_LEARNING_RATE_RANGE = (0.03, 0.3)
_TARGET_ROUNDS = 1_000  # the learning rate is raised rather than exceed this number of rounds
_MAX_OVERRUN_FACTOR = 1.5  # estimated training time / `seconds`


@dataclass(frozen=True)
class InitialConfig:
    params: dict[str, Any]  # by canonical name, for `n_rows` training rows
    n_rows: int

    @classmethod
    def from_metabase(
        cls,
        metabase: MetaBase,
        dataset: Dataset,
        rows: Array,
        target_transformer: TargetTransformer,
    ) -> InitialConfig:
        """Select the best candidate for `rows`, the shuffled indices of the training rows."""
        sample, n_rows = dataset.take(rows[:_SAMPLE_ROWS]), len(rows)
        recommender = ParameterRecommender(
            metabase,
            "lightgbm",
            sample,
            target_transformer,
            MetaFeatures.from_dataset(sample, n_rows),
        )
        best_name = recommender.rank_candidates({}, allow_extra_trees=False)[0]
        return cls(recommender.get_params(best_name), n_rows)

    def scale_params(
        self, shape: DataShape, seconds: float, capacity_factor: float = 1
    ) -> dict[str, Any]:
        """Return hyperparameters for data of `shape`, at the lowest learning rate within `seconds`.

        `capacity_factor` multiplies the cumulative learning rate, and its square root the leaves.
        """
        row_fraction = shape.n_rows / self.n_rows
        n_leaves = max(
            round(self.params["max_leaves"] * row_fraction**0.35 * capacity_factor**0.5), 4
        )
        cumulative_rate = (
            self.params["cumulative_learning_rate"] * row_fraction**0.25 * capacity_factor
        )
        learner = LEARNERS["lightgbm"]
        learner_params = get_default_params(learner.search_space) | {
            "num_leaves": n_leaves,
            "feature_fraction": self.params["feature_fraction"],
            "n_estimators": 1_000,
        }
        round_seconds = learner.estimate_seconds(learner_params, shape) / 1_000
        min_rate = cumulative_rate * max(round_seconds / seconds, 1 / _TARGET_ROUNDS)
        learning_rate = float(np.clip(min_rate, *_LEARNING_RATE_RANGE))
        max_rounds = _MAX_OVERRUN_FACTOR * seconds / round_seconds
        return {
            **{name: self.params[name] for name in ("min_samples_leaf", "feature_fraction", "l2")},
            "max_leaves": n_leaves,
            "learning_rate": learning_rate,
            "n_rounds": max(round(min(cumulative_rate / learning_rate, max_rounds)), 4),
        }
