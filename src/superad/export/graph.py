"""A thin way to write an ONNX graph as ordinary expressions."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSET = 20
IR_VERSION = 9


class Graph:
    """Collects nodes. A value is its name; any other operand becomes a constant."""

    def __init__(self, name: str) -> None:
        opsets = [helper.make_opsetid("", OPSET)]
        self.model = onnx.ModelProto(ir_version=IR_VERSION, opset_import=opsets)
        self.model.graph.name = name
        self._count = 0

    def input(self, name: str, dtype: DTypeLike, shape: list[int | str]) -> str:
        self.model.graph.input.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: list[int | str]) -> None:
        self.model.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.model.graph.output.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = self._name("constant")
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        return self.ops(1, kind, *operands, **attributes)[0]

    def ops(self, outputs: int, kind: str, *operands: Any, **attributes: Any) -> list[str]:
        """Add a node with several outputs."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        names = [self._name(kind) for _ in range(outputs)]
        self.model.graph.node.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def chain(self, value: str, *steps: tuple[Any, ...]) -> str:
        """Apply (kind, further operands...) steps in turn."""
        for kind, *operands in steps:
            value = self.op(kind, value, *operands)
        return value

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=onnx_type(dtype))

    def _name(self, kind: str) -> str:
        self._count += 1
        return f"{kind}_{self._count}"


def onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
