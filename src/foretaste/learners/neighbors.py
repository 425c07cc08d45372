"""The k-nearest neighbors learner, with a checkpoint for each of several values of k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.neighbors import NeighborsPredictor
from foretaste.learners.base import Checkpoint, Fidelity, FitContext, FittedCostMixin
from foretaste.learners.search_space import Interval, Params, SearchSpace
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.utils.costs import CostTerms

NEIGHBOR_COUNTS = (100, 40, 15, 5)  # n_neighbors at each checkpoint


class NeighborsLearner(FittedCostMixin):
    name = "neighbours"
    search_space: SearchSpace = {"power": Interval(2.0, 0.0, 6.0)}  # weight = 1 / distance**power
    preprocessing_configs: Sequence[PreprocessingConfig] = (
        PreprocessingConfig("robust"),
        PreprocessingConfig("robust", 32, scale_by_importance=True),
    )
    n_iter_no_change: float = 1
    is_calibrated = False
    reads_in_batches = False
    parallel_fraction = 0.0
    is_gil_bound = False

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        counts = sorted({min(count, shape.n_rows) for count in (2_000, 6_000, 20_000)})
        return [Fidelity({"max_rows": count}, (count / shape.n_rows) ** 0.5) for count in counts]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_pairs = min(shape.n_rows, params["max_rows"]) * shape.n_validation
        return {
            "fits": 1,
            "queries": shape.n_validation,
            "outputs": shape.n_validation * shape.n_outputs,
            "pairs": n_pairs,
            "pair_products": n_pairs * shape.n_columns,
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        fold_data, rows = context.fold_data, slice(context.params["max_rows"])
        target = fold_data.target.take(rows)
        predictor = NeighborsPredictor(
            target.task,
            fold_data.X[rows].copy(),
            target.one_hot,
            target.weights,
            n_neighbors=max(NEIGHBOR_COUNTS),
            power=context.params["power"],
            max_neighbors=max(NEIGHBOR_COUNTS),
        )
        neighbors = predictor.find_neighbors(fold_data.X_validation, context.check_deadline)
        for n_neighbors in NEIGHBOR_COUNTS:
            build_predictor = partial(replace, predictor, n_neighbors=n_neighbors)
            yield Checkpoint(build_predictor().average_neighbors(*neighbors), 1.0, build_predictor)
