"""The picture operations of `method.ops` for symbolic arrays. Importing this enables them."""

from collections.abc import Callable

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op
from spox import Var

from superad.method import ops
from superad.support.arrays import Shape, Tensor


@ops.resize_in_steps.register(ndx.Array)
def _resize_in_steps(image: Tensor, shapes: list[Shape]) -> Tensor:
    values = ndx.permute_dims(ndx.astype(image, ndx.float32), (2, 0, 1))[None, ...]
    for size in shapes:
        resized = op.resize(
            values.unwrap_spox(),
            sizes=op.const([1, 3, *size]),
            mode="cubic",
            cubic_coeff_a=-0.5,
            antialias=1,
            exclude_outside=1,
        )
        values = ndx.clip(ndx.floor(ndx.asarray(resized) + 0.5), 0.0, 255.0)
    return ndx.astype(ndx.permute_dims(values[0, ...], (1, 2, 0)), ndx.uint8)


@ops.resize.register(ndx.Array)
def _resize(plane: Tensor, shape: Shape) -> Tensor:
    return _apply(plane, lambda x: op.resize(x, sizes=op.const([1, 1, *shape]), mode="linear"))


@ops.block_mean.register(ndx.Array)
def _block_mean(plane: Tensor, side: int) -> Tensor:
    return _apply(plane, lambda x: op.average_pool(x, kernel_shape=[side] * 2, strides=[side] * 2))


@ops.box_mean.register(ndx.Array)
def _box_mean(plane: Tensor, side: int) -> Tensor:
    def blur(x: Var) -> Var:
        padded = op.pad(x, op.const(np.array([0, 0, side // 2, side // 2] * 2)), mode="edge")
        rows = op.average_pool(padded, kernel_shape=[1, side])
        return op.average_pool(rows, kernel_shape=[side, 1])

    return _apply(plane, blur)


@ops.box_max.register(ndx.Array)
def _box_max(plane: Tensor, side: int) -> Tensor:
    return _apply(plane, lambda x: op.max_pool(x, kernel_shape=[side] * 2, pads=[side // 2] * 4)[0])


@ops.matmul.register(ndx.Array)
def _matmul(left: Tensor, right: Tensor) -> Tensor:
    return ndx.asarray(op.matmul(left.unwrap_spox(), ndx.asarray(right).unwrap_spox()))


def _apply(plane: Tensor, operation: Callable[[Var], Var]) -> Tensor:
    """ONNX's picture operators take (images, channels, height, width)."""
    return ndx.asarray(operation(plane[None, None, ...].unwrap_spox()))[0, 0, ...]
