"""Prediction with a forest of array-based decision trees, vectorized over rows and trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foretaste.inference.predictors.attribution import compute_rescale_multiplier
from foretaste.objectives import Task
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array, Matrix, RawPredictions, iterate_chunks, to_dense

LEAF_COLUMN = -1
_PATHS_PER_CHUNK = 16_000  # (tree, row) pairs: amortizes NumPy's overhead and fits the CPU cache
_MAX_DENSE_ELEMENTS = 500_000  # in one chunk of X


@serializable("tree", keys={"missing_go_to_right": "gaps_go_right"})
@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree as arrays indexed by node. The root is node 0."""

    columns: Array  # the feature index of each split; LEAF_COLUMN at a leaf
    thresholds: Array
    children: Array  # (n_nodes, 2): left and right; at a leaf, both are its index in `values`
    missing_go_to_right: Array
    values: Array  # (n_leaves, n_outputs)

    @classmethod
    def concatenate(cls, trees: Sequence[Tree]) -> tuple[Tree, Array]:
        """Merge the arrays of `trees`, and return the result with the index of each root."""
        sizes = [(len(tree.columns), len(tree.values)) for tree in trees[:-1]]
        offsets = np.cumsum([(0, 0), *sizes], axis=0)
        fields = []
        for tree, (node_offset, leaf_offset) in zip(trees, offsets.astype(np.int32), strict=True):
            child_offsets = np.where(tree.columns == LEAF_COLUMN, leaf_offset, node_offset)
            children = tree.children + child_offsets[:, None]
            fields.append(
                (tree.columns, tree.thresholds, children, tree.missing_go_to_right, tree.values)
            )
        return cls(*map(np.concatenate, zip(*fields, strict=True))), offsets[:, 0]

    def sum_leaf_values(self, X: Array, roots: Array) -> Array:
        """Return the predictions for `X`, summed over the trees that start at `roots`."""
        leaves = roots.repeat(len(X))
        for path_indices, _, children in self._traverse_levels(X, roots):
            leaves[path_indices] = children
        values = self.values.take(self.children[leaves, 0], axis=0)
        return values.reshape(len(roots), len(X), -1).sum(axis=0, dtype=np.float64)

    def add_contributions(self, X: Array, contributions: Array) -> Array:
        """Add to `contributions`, of shape (n_rows, n_features, n_outputs), in place.

        Each split contributes the change in the mean leaf value from parent to child (Saabas's
        method). Returns the mean leaf value at the root.
        """
        means = self._compute_node_means()
        for rows, parents, children in self._traverse_levels(X, np.zeros(1, dtype=np.intp)):
            contributions[rows, self.columns[parents]] += means[children] - means[parents]
        return means[0]

    def _compute_node_means(self) -> Array:
        """Return the unweighted mean of the leaf values under each node."""
        is_leaf, levels = self.columns == LEAF_COLUMN, [np.zeros(1, dtype=np.intp)]
        while len(split_nodes := levels[-1][~is_leaf[levels[-1]]]):
            levels[-1:] = split_nodes, self.children[split_nodes].ravel()
        sums = np.ones((len(is_leaf), self.values.shape[1] + 1))  # the last column counts leaves
        sums[is_leaf, :-1] = self.values
        for split_nodes in reversed(levels[:-1]):
            sums[split_nodes] = sums[self.children[split_nodes]].sum(axis=1)
        return sums[:, :-1] / sums[:, -1:]

    def _traverse_levels(self, X: Array, roots: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield `(path_indices, parents, children)` at each depth, for paths not yet at a leaf.

        There is one path per root and row, with index `root_index * len(X) + row_index`.
        """
        nodes, X_flat, has_missing = roots.repeat(len(X)), X.ravel(), np.isnan(X).any()
        path_indices = np.arange(len(nodes))
        row_offsets = np.tile(np.arange(len(X)) * X.shape[1], len(roots))
        while len(nodes):
            columns = self.columns.take(nodes)
            if columns.min() == LEAF_COLUMN:
                active_indices = np.flatnonzero(columns != LEAF_COLUMN)
                path_indices, row_offsets, nodes, columns = (
                    array.take(active_indices)
                    for array in (path_indices, row_offsets, nodes, columns)
                )
            values = X_flat.take(row_offsets + columns)
            is_right = values > self.thresholds.take(nodes)
            if has_missing:
                is_right |= np.isnan(values) & self.missing_go_to_right.take(nodes)
            parents, nodes = nodes, self.children.take(2 * nodes + is_right).astype(np.intp)
            yield path_indices, parents, nodes


@serializable("forest", keys={"epsilon": "floor"})
@dataclass(frozen=True, eq=False)
class ForestPredictor:
    task: Task
    trees: tuple[Tree, ...]
    epsilon: float  # added to class probabilities before the logarithm

    @cached_property
    def _concatenated_trees(self) -> tuple[Tree, Array]:
        return Tree.concatenate(self.trees)

    def predict_raw(self, X: Matrix) -> RawPredictions:
        merged_tree, roots = self._concatenated_trees
        sums = np.zeros((X.shape[0], self.task.n_outputs))
        chunk_size = min(_PATHS_PER_CHUNK, _MAX_DENSE_ELEMENTS // X.shape[1])
        for rows in iterate_chunks(X.shape[0], chunk_size):
            X_chunk = np.ascontiguousarray(to_dense(X[rows]))
            for tree_slice in iterate_chunks(len(roots), _PATHS_PER_CHUNK // len(X_chunk)):
                sums[rows] += merged_tree.sum_leaf_values(X_chunk, roots[tree_slice])
        return self.task.means_to_raw_predictions(sums / len(self.trees), self.epsilon)

    def compute_contributions(self, X: Matrix) -> Array:
        """Average the trees' contributions, and rescale them to the raw prediction."""
        X, n_trees = to_dense(X), len(self.trees)
        sums = np.zeros((len(X), X.shape[1], self.task.n_outputs))
        root_mean = np.mean([tree.add_contributions(X, sums) for tree in self.trees], axis=0)
        reference = self.task.means_to_raw_predictions(root_mean, self.epsilon)
        multipliers = compute_rescale_multiplier(
            self.predict_raw(X) - reference, sums.sum(axis=1) / n_trees
        )
        return sums.transpose(0, 2, 1) * multipliers[..., None] / n_trees
