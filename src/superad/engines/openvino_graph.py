"""The ONNX operators that DINOv2 and the search need, as OpenVINO nodes.

Going through an ONNX file would take longer than a first inspection: its library is slow to
import, and the weights would be copied three times.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from superad.engines.openvino_import import import_openvino
from superad.engines.quantisation import TOP_LEVEL
from superad.support.arrays import Floats


class OpenVinoGraph:
    def __init__(self) -> None:
        self._openvino = import_openvino()
        self._ops = ops = self._openvino.opset13
        self._inputs: list[Any] = []
        self._kinds: dict[str, Any] = {
            "Add": ops.add,
            "Concat": lambda *parts, axis: ops.concat(list(parts), axis),
            "Conv": self._convolve,
            "Gather": lambda x, indices, axis: ops.gather(x, indices, axis),
            "Gelu": lambda x: ops.gelu(x, "erf"),
            "LayerNormalization": self._normalise,
            "MatMul": lambda a, b: ops.matmul(a, b, False, False),
            "Mul": ops.multiply,
            "ReduceMax": lambda x, axes, keepdims: ops.reduce_max(x, axes, bool(keepdims)),
            "ReduceMean": lambda x, axes, keepdims: ops.reduce_mean(x, axes, bool(keepdims)),
            "ReduceMin": lambda x, axes, keepdims: ops.reduce_min(x, axes, bool(keepdims)),
            "Reshape": lambda x, shape: ops.reshape(x, shape, special_zero=True),
            "Softmax": ops.softmax,
            "Sub": ops.subtract,
            "Transpose": lambda x, perm: ops.transpose(x, perm),
        }

    def input(self, dtype: DTypeLike, shape: list[int]) -> Any:
        """A size of -1 is free."""
        self._inputs.append(self._ops.parameter(shape, dtype))
        return self._inputs[-1]

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Any:
        return self._kinds[kind](*map(self._node, operands), **attributes)

    def cast(self, value: Any, dtype: DTypeLike) -> Any:
        return self._ops.convert(value, dtype)

    def levels(self, value: Any) -> Any:
        ends = [self._ops.constant(each, np.float32) for each in (0, TOP_LEVEL) * 2]
        return self._ops.fake_quantize(value, *ends, TOP_LEVEL + 1)

    def integer_product(self, levels: Any, weights: NDArray[np.int8], scales: Floats) -> Any:
        """OpenVINO recognises this pattern, and multiplies the integers themselves."""
        integers = self.cast(self._openvino.op.Constant(weights, shared_memory=True), np.float32)
        return self._ops.matmul(levels, self.op("Mul", integers, scales[:, None]), False, True)

    def model(self, outputs: list[Any]) -> Any:
        return self._openvino.Model(outputs, self._inputs)

    def _node(self, operand: Any) -> Any:
        if isinstance(operand, self._openvino.Node):
            return operand
        array = np.asarray(operand)
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else np.int64)
        return self._openvino.op.Constant(array, shared_memory=True)

    def _convolve(self, image: Any, weight: Any, bias: Any, strides: list[int]) -> Any:
        product = self._ops.convolution(image, weight, strides, [0, 0], [0, 0], [1, 1])
        return self._ops.add(product, self.op("Reshape", bias, [1, -1, 1, 1]))

    def _normalise(self, tokens: Any, scale: Any, bias: Any, epsilon: float) -> Any:
        normal = self._ops.mvn(tokens, self._node([-1]), True, epsilon, "inside_sqrt")
        return self._ops.add(self._ops.multiply(normal, scale), bias)
