"""Random forests and extremely randomized trees, fitted by scikit-learn and stored as arrays."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from foretaste.data.dataset import DataShape
from foretaste.inference.predictors.forest import LEAF_COLUMN, ForestPredictor, Tree
from foretaste.learners.base import Checkpoint, Fidelity, FitContext, FittedCostMixin
from foretaste.learners.search_space import Choice, Interval, Params, SearchSpace
from foretaste.objectives import Task
from foretaste.preprocessing.config import PreprocessingConfig
from foretaste.utils.costs import CostTerms

_TREES_PER_BATCH = 8
_MAX_LEAF_VALUES = 60_000  # per tree; min_samples_leaf is increased to bound the memory


class ForestLearner(FittedCostMixin):
    name = "forest"
    search_space: SearchSpace = {
        "extra_trees": Choice(True, (False, True)),
        "max_features": Interval(0.5, 0.05, 1.0),
        "min_samples_leaf": Interval(2, 1, 50, log=True),
    }
    preprocessing_configs: Sequence[PreprocessingConfig] = (PreprocessingConfig("target"),)
    n_iter_no_change = math.inf
    is_calibrated = False
    reads_in_batches = False
    parallel_fraction = 0.8
    is_gil_bound = False

    def get_fidelity_levels(
        self, params: Params, shape: DataShape, relative_training_length: float
    ) -> Sequence[Fidelity]:
        return [Fidelity({"n_estimators": n}, n / (n + 24)) for n in (16, 32, 48, 64, 96)]

    def compute_cost_terms(self, params: Params, shape: DataShape) -> CostTerms:
        n_leaves = shape.n_rows / _get_min_samples_leaf(params, shape.n_rows, shape.n_outputs)
        n_row_levels = params["n_estimators"] * math.log2(n_leaves + 2) * shape.n_rows
        n_split_elements = n_row_levels * _get_max_features(params, shape.n_columns)
        return {
            "trees": params["n_estimators"],
            "row_levels": n_row_levels,
            "split_elements": n_split_elements,
            "sorted_elements": n_split_elements * (not params["extra_trees"]),
            "split_outputs": n_split_elements * shape.n_outputs,
            "validation_rows": params["n_estimators"] * shape.n_validation,
        }

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        from sklearn import ensemble  # deferred because the import takes about 0.1 s

        fold_data, params, target = context.fold_data, context.params, context.fold_data.target
        task, n_estimators = target.task, params["n_estimators"]
        # The squared error of one-hot targets is the Gini impurity, so a regressor fits both tasks.
        estimator_class = (
            ensemble.ExtraTreesRegressor
            if params["extra_trees"]
            else ensemble.RandomForestRegressor
        )
        X = fold_data.X
        X = sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)
        y = target.one_hot if task.n_outputs > 1 else target.one_hot[:, 0]
        trees: list[Tree] = []
        prediction_sums = np.zeros((len(fold_data.validation_target), task.n_outputs))
        while len(trees) < n_estimators:
            context.check_deadline()
            forest = estimator_class(
                _TREES_PER_BATCH,
                max_features=_get_max_features(params, X.shape[1]),
                min_samples_leaf=_get_min_samples_leaf(params, X.shape[0], task.n_outputs),
                n_jobs=context.count_available_threads(),
                random_state=context.seed + len(trees),
            ).fit(X, y, target.nonuniform_weights)
            for estimator in forest.estimators_:
                trees.append(_convert_tree(estimator.tree_, task))
                if len(prediction_sums):
                    predictions = estimator.tree_.predict(fold_data.X_validation)
                    prediction_sums += predictions.reshape(prediction_sums.shape)
            if len(trees) in (_TREES_PER_BATCH, n_estimators // 2, n_estimators):
                epsilon = 0.5 / len(trees) / max(task.n_classes, 1)
                yield Checkpoint(
                    task.means_to_raw_predictions(prediction_sums / len(trees), epsilon),
                    len(trees) / n_estimators,
                    partial(ForestPredictor, task, tuple(trees), epsilon),
                )


def _get_max_features(params: Params, n_columns: int) -> int:
    """Convert the fraction `max_features` to a count that is sublinear in large `n_columns`."""
    return max(1, round(params["max_features"] * min(n_columns, 6 * math.sqrt(n_columns))))


def _get_min_samples_leaf(params: Params, n_rows: int, n_outputs: int) -> int:
    return max(params["min_samples_leaf"], n_rows * (4 + n_outputs) // (8 * _MAX_LEAF_VALUES))


def _convert_tree(sklearn_tree: Any, task: Task) -> Tree:
    """Convert the `tree_` attribute of a scikit-learn regressor."""
    left, right = sklearn_tree.children_left, sklearn_tree.children_right
    is_leaf = left < 0
    children = np.column_stack([left, right]).astype(np.int32)
    children[is_leaf] = np.arange(is_leaf.sum())[:, None]
    return Tree(
        columns=np.where(is_leaf, LEAF_COLUMN, sklearn_tree.feature).astype(np.int32),
        thresholds=sklearn_tree.threshold.copy(),
        children=children,
        missing_go_to_right=sklearn_tree.missing_go_to_left == 0,
        values=sklearn_tree.value[is_leaf].reshape(-1, task.n_outputs).astype(np.float32),
    )
