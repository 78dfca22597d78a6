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
    values = ndx.asarray(_planes(image))
    for size in shapes:
        resized = op.resize(
            values.unwrap_spox(),
            sizes=op.const([1, 3, *size]),
            mode="cubic",
            cubic_coeff_a=-0.5,
            antialias=1,
            exclude_outside=1,
        )
        values = _whole(resized)
    return _image(values)


@ops.resize.register(ndx.Array)
def _resize(plane: Tensor, shape: Shape) -> Tensor:
    return _apply(plane, lambda x: op.resize(x, sizes=op.const([1, 1, *shape]), mode="linear"))


@ops.block_mean.register(ndx.Array)
def _block_mean(plane: Tensor, side: int) -> Tensor:
    return _apply(plane, lambda x: _means(x, side))


@ops.box_mean.register(ndx.Array)
def _box_mean(plane: Tensor, side: int) -> Tensor:
    def blur(x: Var) -> Var:
        padded = op.pad(x, op.const(np.array([0, 0, side // 2, side // 2] * 2)), mode="edge")
        # ONNX Runtime's convolution is several times as fast as its pooling.
        weights = np.full((1, 1, 1, side), 1 / side, np.float32)
        return op.conv(op.conv(padded, op.const(weights)), op.const(weights.mT))

    return _apply(plane, blur)


@ops.box_max.register(ndx.Array)
def _box_max(plane: Tensor, side: int) -> Tensor:
    return _apply(plane, lambda x: op.max_pool(x, kernel_shape=[side] * 2, pads=[side // 2] * 4)[0])


@ops.warp.register(ndx.Array)
def _warp(plane: Tensor, matrix: Tensor, shape: Shape) -> Tensor:
    grid = _sampling_grid(matrix, plane.shape, shape)
    return _apply(plane, lambda x: op.grid_sample(x, grid, padding_mode="border"))


@ops.resample.register(ndx.Array)
def _resample(image: Tensor, matrix: Tensor, shape: Shape, samples: int) -> Tensor:
    finer = matrix / np.array([samples, samples, 1], np.float32)
    grid = _sampling_grid(finer, image.shape[:2], (samples * shape[0], samples * shape[1]))
    mode = "cubic" if samples == 1 else "linear"
    large = _whole(op.grid_sample(_planes(image), grid, mode=mode, padding_mode="border"))
    return _image(_whole(_means(large.unwrap_spox(), samples)))


@ops.shrink.register(ndx.Array)
def _shrink(image: Tensor, shape: Shape, samples: int) -> Tensor:
    if samples == 1:  # Resize's bicubic weights treat the border otherwise.
        return _resample(image, ndx.asarray(ops.stretching(image.shape[:2], shape)), shape, 1)
    sizes = op.const([1, 3, samples * shape[0], samples * shape[1]])
    large = _whole(op.resize(_planes(image), sizes=sizes, mode="linear"))
    return _image(_whole(_means(large.unwrap_spox(), samples)))


@ops.patch_colours.register(ndx.Array)
def _patch_colours(image: Tensor, side: int) -> Tensor:
    return ndx.reshape(ndx.asarray(_means(_planes(image), side)), (3, -1)).mT


@ops.to_grey.register(ndx.Array)
def _to_grey(image: Tensor, weights: tuple[float, float, float]) -> Tensor:
    mixing = op.const(np.reshape(weights, (1, 3, 1, 1)), np.float32)
    return ndx.asarray(op.conv(_planes(image), mixing))[0, 0, ...]


@ops.matmul.register(ndx.Array)
def _matmul(left: Tensor, right: Tensor) -> Tensor:
    return ndx.asarray(op.matmul(left.unwrap_spox(), ndx.asarray(right).unwrap_spox()))


def _sampling_grid(matrix: Tensor, source: Shape, shape: Shape) -> Var:
    """The places that a warp samples, from -1 to 1 across the source."""
    # ONNX Runtime is slow to broadcast along an axis of two, so x and y are interleaved in rows.
    linear = matrix * (2 / np.array(source[::-1], np.float32))[:, None]
    x, y = (np.arange(side, dtype=np.float32)[:, None] + 0.5 for side in shape[::-1])
    along = ndx.reshape(linear[:, 0] * x, (1, -1))
    down = ndx.tile(linear[:, 1] * y + linear[:, 2] - 1, (1, shape[1]))
    grid: Var = ndx.reshape(along + down, (1, *shape, 2)).unwrap_spox()
    return grid


def _planes(image: Tensor) -> Var:
    return ndx.permute_dims(ndx.astype(image, ndx.float32), (2, 0, 1))[None, ...].unwrap_spox()


def _image(planes: Tensor) -> Tensor:
    return ndx.astype(ndx.permute_dims(planes[0, ...], (1, 2, 0)), ndx.uint8)


def _whole(planes: Var) -> Tensor:
    return ndx.clip(ndx.floor(ndx.asarray(planes) + 0.5), 0.0, 255.0)


def _means(planes: Var, side: int) -> Var:
    return op.average_pool(planes, kernel_shape=[side] * 2, strides=[side] * 2)


def _apply(plane: Tensor, operation: Callable[[Var], Var]) -> Tensor:
    """ONNX's picture operators take (images, channels, height, width)."""
    return ndx.asarray(operation(plane[None, None, ...].unwrap_spox()))[0, 0, ...]
