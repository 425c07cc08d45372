"""Converts LightGBM and random forest trees to the ONNX TreeEnsembleRegressor operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foretaste.export.graph import Tensor
from foretaste.inference.predictors.forest import Tree
from foretaste.utils.arrays import Array


class _Node(NamedTuple):
    """One entry of each of the operator's `nodes_*` attributes. The defaults describe a leaf."""

    treeids: int
    nodeids: int
    modes: str = "LEAF"
    featureids: int = 0
    values: float = 0.0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


class _LeafValue(NamedTuple):
    """One entry of each of the operator's `target_*` attributes."""

    treeids: int
    nodeids: int
    ids: int  # the output index
    weights: float


def convert_forest_trees(trees: Sequence[Tree], X: Tensor, n_outputs: int) -> Tensor:
    """Return the sum of the leaf values of `trees`, of shape (rows, `n_outputs`)."""
    nodes, leaf_values = [], []
    for tree_id, tree in enumerate(trees):
        splits = zip(tree.columns.tolist(), tree.thresholds, tree.children.tolist(), strict=True)
        for node_id, (column, threshold, (left, right)) in enumerate(splits):
            if column >= 0:
                missing_goes_left = int(not tree.missing_go_to_right[node_id])
                split = "BRANCH_LEQ", column, threshold, left, right, missing_goes_left
                nodes.append(_Node(tree_id, node_id, *split))
                continue
            nodes.append(_Node(tree_id, node_id))
            # Zeros are omitted, except that each leaf keeps its first output.
            leaf_values += [
                _LeafValue(tree_id, node_id, output_index, value)
                for output_index, value in enumerate(tree.values[left].tolist())
                if value or not output_index
            ]
    return _add_tree_ensemble(nodes, leaf_values, X, n_outputs)


def convert_lightgbm_trees(model_dump: dict[str, Any], X: Tensor, n_outputs: int) -> Tensor:
    """Return the sum of the leaf values of `model_dump`, the result of `Booster.dump_model`."""
    nodes, leaf_values = [], []
    for tree_id, tree in enumerate(model_dump["tree_info"]):
        queue, n_nodes = [(0, tree["tree_structure"])], 1
        for node_id, node in queue:
            if "leaf_value" in node:
                output_index, value = tree_id % n_outputs, float(node["leaf_value"])
                nodes.append(_Node(tree_id, node_id))
                leaf_values.append(_LeafValue(tree_id, node_id, output_index, value))
                continue
            column, threshold = node["split_feature"], node["threshold"]
            left, right = n_nodes, n_nodes + 1
            queue += [(left, node["left_child"]), (right, node["right_child"])]
            n_nodes += 2
            if node["decision_type"] == "<=":
                # If training had no missing values, LightGBM treats NaN as 0.
                has_default = node["missing_type"] == "NaN"
                missing_goes_left = int(node["default_left"] if has_default else threshold >= 0)
                split = "BRANCH_LEQ", column, threshold, left, right, missing_goes_left
                nodes.append(_Node(tree_id, node_id, *split))
                continue
            # The operator has no set membership test, so chain one equality test per category.
            categories = [float(code) for code in str(threshold).split("||")]
            chain = [node_id, *range(n_nodes, n_nodes + len(categories) - 1), right]
            n_nodes += len(categories) - 1
            nodes += [
                _Node(tree_id, test_id, "BRANCH_EQ", column, category, left, next_id)
                for category, test_id, next_id in zip(categories, chain, chain[1:], strict=False)
            ]
    return _add_tree_ensemble(nodes, leaf_values, X, n_outputs)


def _add_tree_ensemble(
    nodes: list[_Node], leaf_values: list[_LeafValue], X: Tensor, n_outputs: int
) -> Tensor:
    names = [f"nodes_{name}" for name in _Node._fields]
    names += [f"target_{name}" for name in _LeafValue._fields]
    columns = *zip(*nodes, strict=True), *zip(*leaf_values, strict=True)
    attributes = dict(zip(names, map(list, columns), strict=True))
    thresholds = np.array(attributes["nodes_values"])
    attributes["nodes_values"] = _round_down_to_float32(thresholds).tolist()
    return X.apply_op("TreeEnsembleRegressor", n_targets=n_outputs, **attributes).astype(np.float64)


def _round_down_to_float32(thresholds: Array) -> Array:
    """Round toward negative infinity, which preserves `x <= threshold` for each float32 `x`."""
    max_float32 = np.finfo(np.float32).max
    rounded_thresholds = thresholds.clip(-max_float32, max_float32).astype(np.float32)
    return np.where(
        rounded_thresholds > thresholds,
        np.nextafter(rounded_thresholds, -max_float32),
        rounded_thresholds,
    )
