"""Selection of a portfolio of complementary candidates for one dataset, metric and budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foretaste.data.dataset import get_data_shape
from foretaste.embeddings.meta_features import MetaFeatures
from foretaste.exceptions import MetaBaseError
from foretaste.learners.registry import LEARNERS
from foretaste.learners.search_space import Candidate, find_invalid_param, get_default_params
from foretaste.preprocessing.cost_estimates import estimate_fold_data, simplify_config
from foretaste.utils.arrays import Array
from foretaste.warmstart.base import (
    CandidatePrior,
    WarmStartQuery,
    WarmStartResult,
    get_prior_priority,
)
from foretaste.warmstart.ensemble_sketches import (
    compute_mean_log_losses,
    iterate_complementary_candidates,
)
from foretaste.warmstart.metabase import MetaBase
from foretaste.warmstart.performance_model import (
    Measurements,
    compute_dataset_weights,
    compute_feature_selection_penalties,
    predict_learning_curve_slopes,
    predict_losses,
    predict_runtime_ratios,
    predict_training_lengths,
)

# Beyond _MIN_CANDIDATES, the portfolio grows only while it costs at most _MAX_BUDGET_FRACTION.
_MIN_CANDIDATES, _MAX_CANDIDATES = 11, 28
_MAX_BUDGET_FRACTION = 0.7
_N_INITIAL_CANDIDATES = 2
_WIDE_COLUMN_COUNT = 100
_MAX_SELECTED_FEATURES = 40  # for the initial candidates with feature selection, on wide data
_CANDIDATE_BUDGET_FRACTION = 0.3  # a more expensive candidate is expected to run at lower fidelity
# A candidate's gain is divided by (budget_fraction + _COST_OFFSET) ** _COST_EXPONENT.
_COST_OFFSET, _COST_EXPONENT = 0.1, 0.5
_LEAF_SCALING_ROW_COUNT = 25_000  # num_leaves grows with the row count above this
_MAX_LEAVES = 400


@dataclass(frozen=True)
class Portfolio:
    """A warm start that selects candidates from `metabase` for their gain in an ensemble."""

    metabase: MetaBase

    def suggest_candidates(self, query: WarmStartQuery) -> WarmStartResult:
        meta_features = MetaFeatures.from_dataset(query.dataset, query.n_rows)
        stored_candidates = list(self.metabase.candidates.values())
        indices = np.flatnonzero(
            [candidate.learner in query.learners for candidate in stored_candidates]
        )
        measurements = check_metabase_compatibility(self.metabase).select_candidates(indices)
        priors = {}
        if len(indices):
            candidates = [
                adapt_candidate(_fill_default_params(stored_candidates[index]), meta_features)
                for index in indices
            ]
            priors = _select_portfolio(candidates, measurements, meta_features, query)
        for name in query.learners:
            if not any(candidate.learner == name for candidate in priors):
                preprocessing = LEARNERS[name].preprocessing_configs[0]
                default_candidate = _fill_default_params(Candidate(name, preprocessing, {}))
                priors[default_candidate] = CandidatePrior(get_prior_priority(len(priors)))
        return WarmStartResult(priors)


def check_metabase_compatibility(metabase: MetaBase) -> Measurements:
    """Return the measurements of `metabase`, or raise if the learners cannot run its candidates."""
    hint = "Build one with this version's `foretaste metabase build`."
    if metabase.measurements is None:
        raise MetaBaseError(
            f"The meta-base has scores only for other search spaces than foretaste's. {hint}"
        )
    for config_id, candidate in metabase.candidates.items():
        if incompatibility := find_incompatibility(candidate):
            raise MetaBaseError(
                "The meta-base was built for other search spaces: "
                f"{config_id!r} has {incompatibility}. {hint}"
            )
    return metabase.measurements


def find_incompatibility(candidate: Candidate) -> str | None:
    """Describe the unknown learner or invalid hyperparameter of a stored `candidate`, if any."""
    if candidate.learner not in LEARNERS:
        return f"the learner {candidate.learner!r}"
    return find_invalid_param(candidate.params, LEARNERS[candidate.learner].search_space)


def adapt_candidate(candidate: Candidate, meta_features: MetaFeatures) -> Candidate:
    """Scale LightGBM's `num_leaves` with the row count; keep `log_link` only for skewed targets."""
    if candidate.learner != "lightgbm":
        return candidate
    # With many rows, larger trees overfit less and take little extra time.
    leaf_factor = max(1, meta_features.n_rows / _LEAF_SCALING_ROW_COUNT) ** 0.3
    overrides = {
        "num_leaves": min(round(candidate.params["num_leaves"] * leaf_factor), _MAX_LEAVES),
        "log_link": bool(candidate.params["log_link"] and meta_features.is_skewed),
    }
    return replace(candidate, params={**candidate.params, **overrides})


def _fill_default_params(candidate: Candidate) -> Candidate:
    default_params = get_default_params(LEARNERS[candidate.learner].search_space)
    return replace(candidate, params={**default_params, **candidate.params})


def _select_portfolio(
    candidates: list[Candidate],
    measurements: Measurements,
    meta_features: MetaFeatures,
    query: WarmStartQuery,
) -> dict[Candidate, CandidatePrior]:
    """Select from `candidates`, which are the last axis of `measurements`, in priority order."""
    similarities = measurements.compute_similarity_weights(meta_features)
    training_lengths = predict_training_lengths(measurements, similarities)
    runtime_ratios = predict_runtime_ratios(
        measurements, similarities, [candidate.learner for candidate in candidates]
    )
    seconds = runtime_ratios * _estimate_fold_seconds(candidates, training_lengths, query)
    budget_fractions = seconds / max(query.budget_seconds, 1e-3)

    log_cost_reductions = np.log1p(budget_fractions / _CANDIDATE_BUDGET_FRACTION)
    losses = predict_losses(measurements, query.metric, log_cost_reductions)
    max_features = np.array(
        [candidate.preprocessing.max_features or np.inf for candidate in candidates]
    )
    n_columns = meta_features.n_columns
    losses *= compute_feature_selection_penalties(measurements, max_features, n_columns)
    dataset_weights = similarities * compute_dataset_weights(measurements)
    mean_losses = compute_mean_log_losses(losses, dataset_weights)

    # A short budget runs only the first few candidates, so those must be good individually.
    best_per_learner = _get_best_per_learner(candidates, mean_losses)
    initial_indices = best_per_learner[:_N_INITIAL_CANDIDATES]
    if n_columns > _WIDE_COLUMN_COUNT:
        # Feature selection matters most on wide data, and no meta-feature predicts if it helps.
        masked_losses = np.where(max_features <= _MAX_SELECTED_FEATURES, mean_losses, np.inf)
        feature_selection_indices = _get_best_per_learner(candidates, masked_losses)[
            :_N_INITIAL_CANDIDATES
        ]
        initial_indices = list(
            dict.fromkeys(
                [
                    initial_indices[0],
                    feature_selection_indices[0],
                    *initial_indices,
                    *feature_selection_indices,
                ]
            )
        )

    costs = (budget_fractions + _COST_OFFSET) ** _COST_EXPONENT
    ranking = iterate_complementary_candidates(
        losses, measurements.sketches, dataset_weights, costs, initial_indices
    )
    selected_indices = _truncate_ranking(ranking, budget_fractions)
    # Include every learner, because the dataset may differ from all those in the meta-base.
    selected_learners = {candidates[index].learner for index in selected_indices}
    selected_indices += [
        index for index in best_per_learner if candidates[index].learner not in selected_learners
    ]

    slopes = predict_learning_curve_slopes(measurements.losses[..., selected_indices], similarities)
    return {
        candidates[index]: CandidatePrior(
            priority=get_prior_priority(rank),
            relative_training_length=float(training_lengths[index]),
            runtime_ratio=float(runtime_ratios[index]),
            learning_curve_slope=float(slopes[rank]),
        )
        for rank, index in enumerate(selected_indices)
    }


def _truncate_ranking(ranking: Iterable[int], budget_fractions: Array) -> list[int]:
    """Take candidate indices from `ranking` up to the limits on portfolio size and total cost."""
    selected_indices: list[int] = []
    for index in ranking:
        if len(selected_indices) >= _MAX_CANDIDATES or (
            len(selected_indices) >= _MIN_CANDIDATES
            and budget_fractions[[*selected_indices, index]].sum() > _MAX_BUDGET_FRACTION
        ):
            break
        selected_indices.append(index)
    return selected_indices


def _get_best_per_learner(candidates: list[Candidate], losses: Array) -> list[int]:
    """Return the index of each learner's best candidate, in ascending order of loss."""
    best_indices: dict[str, int] = {}
    for index in np.argsort(losses).tolist():
        best_indices.setdefault(candidates[index].learner, index)
    return list(best_indices.values())


def _estimate_fold_seconds(
    candidates: Sequence[Candidate], training_lengths: Array, query: WarmStartQuery
) -> Array:
    """Estimate each candidate's time to preprocess and train one fold at its median fidelity."""
    dataset = query.dataset
    input_shape = get_data_shape(dataset, query.n_rows, len(dataset) - query.n_rows)
    fold_estimates = {
        preprocessing: estimate_fold_data(
            simplify_config(preprocessing, dataset), dataset, input_shape
        )
        for preprocessing in {candidate.preprocessing for candidate in candidates}
    }
    seconds = []
    for candidate, training_length in zip(candidates, training_lengths.tolist(), strict=True):
        learner = query.learners[candidate.learner]
        shape, preprocessing_seconds = fold_estimates[candidate.preprocessing]
        fidelities = learner.get_fidelity_levels(candidate.params, shape, training_length)
        params = {**candidate.params, **fidelities[len(fidelities) // 2].params}
        seconds.append(preprocessing_seconds + learner.estimate_seconds(params, shape))
    return np.array(seconds)
