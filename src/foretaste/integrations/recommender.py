"""Hyperparameter recommendations from the meta-base, for a model that another library trains."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from foretaste.data.dataset import Dataset
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.exceptions import DataError, MetaBaseError
from foretaste.learners import boosting, kernel, linear
from foretaste.learners.boosting import BoostingLearner
from foretaste.learners.neighbors import NEIGHBOR_COUNTS
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import Candidate
from foretaste.meta_training.measurement import count_training_rows, measure_candidates
from foretaste.objectives import TargetTransformer
from foretaste.utils.arrays import Array
from foretaste.warmstart import MetaBase
from foretaste.warmstart.performance_model import Measurements, compute_weighted_mean
from foretaste.warmstart.portfolio import adapt_candidate, check_metabase_compatibility
from foretaste.warmstart.strategies import RegretMatrix, rank_adaptively

_TYPICAL_ROUNDS = 300
_TYPICAL_CORRELATION = 0.5  # between the target and its most correlated feature
_UNLIMITED_DEPTH = (-1, None, 64)


class ParameterRecommender:
    """Ranks the meta-base's candidates of `learner`, and converts them to canonical parameters.

    `sample` has some rows of the dataset that `meta_features` describes.
    """

    def __init__(
        self,
        metabase: MetaBase,
        learner: str,
        sample: Dataset,
        target_transformer: TargetTransformer,
        meta_features: MetaFeatures,
    ) -> None:
        all_measurements = check_metabase_compatibility(metabase)
        all_candidates = list(metabase.candidates.values())
        indices = _find_transferable_candidates(all_candidates, learner)
        measurements = all_measurements.select_candidates(indices)
        is_measured = np.isfinite(measurements.losses[:, 0]).any(axis=1)
        if not is_measured.any():
            raise MetaBaseError(
                f"The meta-base has no measurements of learner={learner!r}. Build one with "
                f"--learner {learner}."
            )
        measurements = measurements.take(np.flatnonzero(is_measured))
        self.candidate_names = [
            name for index, name in enumerate(metabase.candidates) if index in indices
        ]
        self._candidates = [
            adapt_candidate(all_candidates[index], meta_features) for index in indices
        ]
        self._regrets = RegretMatrix.from_losses(
            measurements.losses[:, 0], measurements.seconds[:, 0]
        )
        self._similarities = measurements.compute_similarity_weights(meta_features)
        self._meta_features, self._target_scale = meta_features, target_transformer.scale
        self._best_steps = _estimate_best_steps(measurements, self._similarities)
        # The best number of boosting rounds varies tenfold between similar datasets, so one
        # LightGBM fit on `sample` corrects the estimates.
        probe_indices = _find_transferable_candidates(all_candidates, "lightgbm")
        if isinstance(LEARNERS[learner], BoostingLearner) and len(probe_indices):
            similarities = all_measurements.compute_similarity_weights(meta_features)
            expected_step = _estimate_best_steps(all_measurements, similarities)[probe_indices[0]]
            probe = all_candidates[probe_indices[0]]
            size_factor = (meta_features.n_rows / count_training_rows(sample)) ** 0.25
            observed_step = size_factor * _measure_best_step(
                probe, sample, target_transformer, expected_step
            )
            self._best_steps *= (observed_step / expected_step) ** 0.9

    def rank_candidates(self, losses: Mapping[str, float], allow_extra_trees: bool) -> list[str]:
        """Return the names of the candidates that are not in `losses`, the best first."""
        names = self.candidate_names
        losses_by_index = {names.index(name): loss for name, loss in losses.items()}
        return [
            names[index]
            for index in rank_adaptively(self._regrets, losses_by_index, self._similarities)
            if index not in losses_by_index
            and (allow_extra_trees or not _uses_extra_trees(self._candidates[index]))
        ]

    def get_params(self, candidate_name: str) -> dict[str, Any]:
        """Return the candidate's hyperparameters, by the canonical names of `parameter_aliases`.

        A tuple lists alternatives, the best first. As in scikit-learn, a fraction is a float and a
        count is an int. Values for linear and kernel models assume standardized features.
        """
        index = self.candidate_names.index(candidate_name)
        candidate, best_step = self._candidates[index], float(self._best_steps[index])
        return _to_canonical_params(candidate, best_step, self._meta_features, self._target_scale)


def _find_transferable_candidates(candidates: list[Candidate], learner: str) -> Array:
    """Return the indices of the candidates of `learner` that a user's model can reproduce."""
    return np.flatnonzero(
        [
            candidate.learner == learner
            and not candidate.preprocessing.max_features
            and not candidate.preprocessing.add_interactions
            and candidate.params.get("shape") != "laplace"  # scikit-learn's SVMs lack this kernel
            for candidate in candidates
        ]
    )


def _uses_extra_trees(candidate: Candidate) -> bool:
    return candidate.learner == "lightgbm" and candidate.params["extra_trees"]


def _estimate_best_steps(measurements: Measurements, similarities: Array) -> Array:
    """Return each candidate's best checkpoint, as a weighted geometric mean over the datasets."""
    log_steps = np.log(measurements.best_steps, dtype=np.float32)
    return np.exp(compute_weighted_mean(log_steps, similarities))


def _measure_best_step(
    candidate: Candidate, sample: Dataset, target_transformer: TargetTransformer, default: float
) -> float:
    """Fit `candidate` and return its best checkpoint, or `default` if the fit is too expensive."""
    candidate = replace(candidate, params={**candidate.params, "log_link": False})
    try:
        measurements = measure_candidates(sample, target_transformer, [candidate], n_sizes=1)
    except DataError:
        return default
    return float(measurements.best_steps[0, 0])


def _to_canonical_params(
    candidate: Candidate, best_step: float, meta_features: MetaFeatures, target_scale: float
) -> dict[str, Any]:
    """Convert `candidate`, with training stopped at the 1-based checkpoint `best_step`."""
    params, step_index = candidate.params, round(best_step) - 1
    match candidate.learner:
        case "forest":
            return {
                "feature_fraction": (
                    float(params["max_features"]),
                    "sqrt" if params["max_features"] < 0.4 else None,
                ),
                "min_samples_leaf": params["min_samples_leaf"],
                "max_depth": _UNLIMITED_DEPTH,
                "max_leaves": (None, 10**6),
                "n_rounds": _TYPICAL_ROUNDS,
                "row_fraction": 1.0,
                "min_samples_split": 2,
                "min_split_gain": 0.0,
            }
        case "linear":
            penalty = linear.MAX_L2 * meta_features.n_columns * linear.L2_DECAY ** (best_step - 1)
            return {
                "l1_ratio": params["l1_ratio"],
                "penalty": penalty,
                "inverse_penalty": 1 / penalty,
                "l1": _TYPICAL_CORRELATION * target_scale * linear.L1_DECAY**best_step,
            }
        case "kernel":
            return {
                "kernel": "rbf",
                "gamma": (0.5 / params["bandwidth"] ** 2 / meta_features.n_columns, "scale"),
                "inverse_penalty": target_scale / kernel.ALPHAS[step_index],
            }
        case "neighbours":
            weights = "distance" if params["power"] > 0.5 else "uniform"
            return {"n_neighbors": NEIGHBOR_COUNTS[step_index], "weights": weights}
    return _to_canonical_booster_params(candidate) | {
        "cumulative_learning_rate": best_step * boosting.CUMULATIVE_RATE_PER_STEP
    }


def _to_canonical_booster_params(candidate: Candidate) -> dict[str, Any]:
    def get_param(*names: str, default: Any) -> Any:
        return next((candidate.params[name] for name in names if name in candidate.params), default)

    depth = get_param("max_depth", "depth", default=None)
    n_leaves = get_param("num_leaves", default=None)
    return {
        "max_leaves": n_leaves or 2**depth,
        "max_depth": depth or (-1, math.ceil(1.7 * math.log2(n_leaves))),
        "min_samples_leaf": get_param("min_data_in_leaf", default=1),
        "min_child_weight": get_param("min_child_weight", default=1e-3),
        "feature_fraction": get_param("feature_fraction", "colsample_bytree", "rsm", default=1.0),
        "row_fraction": get_param("bagging_fraction", "subsample", default=0.8),
        "l1": get_param("lambda_l1", "reg_alpha", default=0.0),
        "l2": get_param("lambda_l2", "reg_lambda", "l2_leaf_reg", default=1.0),
        "extra_trees": get_param("extra_trees", default=False),
        "random_strength": get_param("random_strength", default=1.0),
        "booster": ("gbdt", "gbtree", "Plain"),
        "max_bins": 254,
        "min_split_gain": 0.0,
        "node_feature_fraction": 1.0,
        "bagging_frequency": 1,
        "min_samples_split": 2,
        "bagging_temperature": 0.3,
    }
