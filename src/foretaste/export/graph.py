"""An ONNX graph builder whose tensors support Python's arithmetic operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from foretaste.version import __version__

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_OPSET_VERSIONS, _IR_VERSION = {"": 17, _ML_DOMAIN: 3}, 8


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._unique_names = (f"foretaste/{index}" for index in count())

    def add_input(self, name: str, dtype: Any, width: int = 1, default: Any = None) -> Tensor:
        """Add an input of shape (rows, `width`). An input with a `default` is optional."""
        shape: list[str | int | None] = ["rows" if default is None else None, width]
        self._inputs.append(helper.make_tensor_value_info(name, _to_element_type(dtype), shape))
        if default is not None:
            self._initializers.append(numpy_helper.from_array(np.asarray(default, dtype), name))
        return Tensor(self, name, dtype)

    def add_output(self, name: str, tensor: Tensor, row_shape: Sequence[int] = ()) -> None:
        """Add an output of shape (rows, *`row_shape`). "_" is appended to a `name` in use."""
        while any(name == graph_input.name for graph_input in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        shape: list[str | int] = ["rows", *row_shape]
        element_type = _to_element_type(tensor.dtype)
        self._outputs.append(helper.make_tensor_value_info(name, element_type, shape))

    def add_constant(self, array: Any, dtype: Any) -> Tensor:
        name = next(self._unique_names)
        self._initializers.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return Tensor(self, name, dtype)

    def add_node(
        self, operator: str, inputs: list[Tensor], dtype: Any, **attributes: Any
    ) -> Tensor:
        name, domain = next(self._unique_names), _ML_DOMAIN if operator in _ML_OPERATORS else ""
        input_names = [tensor.name for tensor in inputs]
        node = helper.make_node(operator, input_names, [name], domain=domain, **attributes)
        self._nodes.append(node)
        return Tensor(self, name, dtype)

    def build_model(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "model", self._inputs, self._outputs, self._initializers
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSET_VERSIONS.items()],
            ir_version=_IR_VERSION,
            producer_name="foretaste",
            producer_version=__version__,
        )


@dataclass(frozen=True)
class Tensor:
    """A symbolic tensor of `graph`. Scalar and array operands become constants of its `dtype`."""

    graph: Graph
    name: str
    dtype: Any

    def apply_op(
        self, operator: str, *operands: Any, dtype: Any = None, **attributes: Any
    ) -> Tensor:
        """Add an `operator` node whose first input is this tensor. `dtype` is its output type."""
        inputs = [self, *map(self._to_tensor, operands)]
        return self.graph.add_node(operator, inputs, dtype or self.dtype, **attributes)

    def apply_predicate(self, operator: str, *operands: Any) -> Tensor:
        return self.apply_op(operator, *operands, dtype=bool)

    def __add__(self, other: Any) -> Tensor:
        return self.apply_op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.apply_op("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.apply_op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.apply_op("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply_op("MatMul", other)

    def astype(self, dtype: Any) -> Tensor:
        return self.apply_op("Cast", dtype=dtype, to=_to_element_type(dtype))

    def clip_magnitude(self, max_magnitude: float) -> Tensor:
        return self.apply_op("Clip", -max_magnitude, max_magnitude)

    def fill_masked(self, mask: Tensor, fill_value: Any) -> Tensor:
        return self.graph.add_node("Where", [mask, self._to_tensor(fill_value), self], self.dtype)

    def take_columns(self, indices: Any) -> Tensor:
        """Return `self[:, indices]`. A scalar index removes the axis, as in NumPy."""
        return self.apply_op("Gather", self.graph.add_constant(indices, np.int64), axis=1)

    def compute_row_sums(self, keepdims: bool = True) -> Tensor:
        axes = self.graph.add_constant([1], np.int64)
        return self.apply_op("ReduceSum", axes, keepdims=int(keepdims))

    def _to_tensor(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else self.graph.add_constant(value, self.dtype)


def concatenate_columns(blocks: Sequence[Tensor]) -> Tensor:
    first, *other_blocks = blocks
    return first.apply_op("Concat", *other_blocks, axis=1) if other_blocks else first


def _to_element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
