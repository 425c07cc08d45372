"""Greedy ensemble selection (Caruana et al., 2004) on the trials' validation predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foretaste.ensemble.calibration import Calibration, fit_calibration
from foretaste.ensemble.offset_tuning import OffsetTuner
from foretaste.objectives import Target
from foretaste.utils.arrays import Array, RawPredictions, get_strided_slice
from foretaste.utils.budget import Budget

_MAX_ROUNDS, _N_ITER_NO_CHANGE = 20, 3
_CALIBRATION_PRIOR_STD = 0.08
_N_FOLDS = 3


@dataclass(frozen=True, eq=False)
class EnsembleWeights:
    """A weighted sum of the members' raw predictions, followed by a calibration."""

    weights: Array
    calibration: Calibration = field(default_factory=Calibration)
    decision_offset: Array | float = 0.0  # added before the predicted class is selected

    def combine(self, members: Sequence[RawPredictions]) -> RawPredictions:
        return self.calibration(_sum_weighted(self.weights, members))


def _sum_weighted(weights: Array, members: Sequence[RawPredictions]) -> RawPredictions:
    pairs = zip(weights, members, strict=True)
    terms = (np.float32(weight) * member for weight, member in pairs if weight)
    return sum(terms, np.zeros_like(members[0]))


def _average_ensembles(ensembles: Sequence[EnsembleWeights]) -> EnsembleWeights:
    scale = np.mean([ensemble.calibration.scale for ensemble in ensembles], axis=0)
    shift = np.mean([ensemble.calibration.shift for ensemble in ensembles], axis=0)
    return EnsembleWeights(
        np.mean([ensemble.weights for ensemble in ensembles], axis=0),
        Calibration(scale, shift),
        np.mean([ensemble.decision_offset for ensemble in ensembles], axis=0),
    )


def select_greedy_weights(
    members: Sequence[RawPredictions], compute_loss: Callable[[RawPredictions], float]
) -> Array:
    """Add `members` with replacement, each time the one that minimizes the loss of the average.

    Return the weights of the best iteration, which sum to 1.
    """
    counts, prediction_sum = np.zeros(len(members)), np.zeros_like(members[0])
    best_loss, best_counts, best_size = np.inf, np.eye(len(members))[0], 0
    for size in range(1, _MAX_ROUNDS + 1):
        losses = [compute_loss((prediction_sum + member) / np.float32(size)) for member in members]
        best_index = int(np.argmin(losses))
        counts[best_index] += 1
        prediction_sum += members[best_index]
        if losses[best_index] < best_loss:
            best_loss, best_counts, best_size = losses[best_index], counts.copy(), size
        elif size - best_size >= _N_ITER_NO_CHANGE + best_size:
            break
    return best_counts / best_counts.sum()


@dataclass(frozen=True)
class EnsembleSelector:
    """Fits the ensemble's weights, calibration and decision offset within `budget`."""

    offset_tuner: OffsetTuner
    budget: Budget

    @property
    def _max_rows(self) -> int:
        """The maximum number of validation rows for weight selection, given the budget."""
        n_elements = np.clip(15_000 * self.budget.seconds, 20_000, 400_000)
        return int(n_elements) // len(self.offset_tuner.baseline_prediction)

    @property
    def _selects_by_scorer(self) -> bool:
        """A label metric is a step function, so weights selected by it would fit noise."""
        return self.offset_tuner.metric.is_scorer and not self.offset_tuner.metric.uses_labels

    @property
    def _scorer_seconds(self) -> float:
        """The time reserved for calls of a scorer. Built-in metrics take negligible time."""
        return min(0.15 * self.budget.seconds, 3.0) if self.offset_tuner.metric.is_scorer else 0.0

    def estimate_seconds(self, n_members: int, n_rows: int) -> float:
        """Estimate the runtime of `fit` for `n_members` members and `n_rows` validation rows."""
        n_elements = min(n_rows, self._max_rows) * len(self.offset_tuner.baseline_prediction)
        selection_seconds = _N_FOLDS * (2e-3 + n_members * _MAX_ROUNDS * (2e-5 + 4e-9 * n_elements))
        tuning_seconds = self.offset_tuner.is_needed * _N_FOLDS * (4e-3 + 1e-6 * n_elements)
        return selection_seconds + tuning_seconds + self._scorer_seconds

    def fit(
        self, members: Sequence[RawPredictions], target: Target, group_ids: Array
    ) -> tuple[EnsembleWeights, RawPredictions]:
        """Return the ensemble, and out-of-fold predictions that include its decision offset.

        Each of three folds is predicted with the weights, calibration and offset fitted on the
        other two. The result is their average, which has lower variance than one fit on all rows.
        Rows with the same value in `group_ids` are in the same fold.
        """
        unique_ids, codes = np.unique(group_ids, return_inverse=True)
        # Shuffled, because the target may be periodic in the row index.
        fold_ids = np.random.default_rng(0).permutation(len(unique_ids))[codes] % _N_FOLDS
        if not fold_ids.any():
            fold_ids = np.arange(len(target)) % _N_FOLDS
        ensembles, out_of_fold = [], np.empty_like(members[0])
        for fold_id in np.unique(fold_ids):
            is_test = fold_ids == fold_id
            is_train = is_test if len(target) == 1 else ~is_test
            ensemble = self._fit_fold(
                [member[is_train] for member in members], target.take(is_train)
            )
            test_members = [member[is_test] for member in members]
            out_of_fold[is_test] = ensemble.combine(test_members) + ensemble.decision_offset
            ensembles.append(ensemble)
        return _average_ensembles(ensembles), out_of_fold

    def fit_surrogate_weights(self, members: Sequence[RawPredictions], target: Target) -> Array:
        """Select weights by the objective's loss, a smooth surrogate for the metric."""
        members, target = self._subsample_rows(members, target)
        return select_greedy_weights(members, target.compute_loss)

    def tune_offset(self, raw_predictions: RawPredictions, target: Target) -> Array:
        [raw_predictions], target = self._subsample_rows([raw_predictions], target)
        is_timed = self.offset_tuner.metric.is_scorer and not self.budget.is_deterministic
        timeout = self._scorer_seconds / (_N_FOLDS + 1) if is_timed else np.inf
        return self.offset_tuner.tune(raw_predictions, target, timeout)

    def _subsample_rows(
        self, members: Sequence[RawPredictions], target: Target
    ) -> tuple[list[RawPredictions], Target]:
        rows = get_strided_slice(len(target), self._max_rows)
        return [np.asfortranarray(member[rows]) for member in members], target.take(rows)

    def _fit_fold(self, members: Sequence[RawPredictions], target: Target) -> EnsembleWeights:
        ensemble = EnsembleWeights(self.fit_surrogate_weights(members, target))
        if self._selects_by_scorer:
            return self._refine_by_scorer(ensemble, members, target)
        calibration = fit_calibration(
            ensemble.combine(members),
            target,
            self.offset_tuner.baseline_prediction,
            _CALIBRATION_PRIOR_STD,
        )
        ensemble = replace(ensemble, calibration=calibration)
        if not self.offset_tuner.is_needed:
            return ensemble
        return replace(
            ensemble, decision_offset=self.tune_offset(ensemble.combine(members), target)
        )

    def _refine_by_scorer(
        self, ensemble: EnsembleWeights, members: Sequence[RawPredictions], target: Target
    ) -> EnsembleWeights:
        members, target = self._subsample_rows(members, target)
        raw_predictions = ensemble.combine(members)
        calibration = Calibration(shift=self.tune_offset(raw_predictions, target))

        def compute_loss(raw_predictions: RawPredictions) -> float:
            if self.budget.get_remaining_seconds() <= 0:
                return np.inf
            return self.offset_tuner.metric.compute_loss(
                self.offset_tuner.target_transformer, target, calibration(raw_predictions)
            )

        # The surrogate ensemble is the first candidate, so ties and timeouts select it.
        weights = select_greedy_weights([raw_predictions, *members], compute_loss)
        return EnsembleWeights(weights[0] * ensemble.weights + weights[1:], calibration)
