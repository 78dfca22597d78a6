"""The few picture operations that the array API lacks, and helpers built on it.

The picture operations run on Pillow and OpenCV here. `export.onnx_ops` gives each its ONNX form,
and `tests/test_export.py` holds the two together. A plane is a float32 (height, width) array.
"""

from functools import singledispatch
from typing import Any

import cv2
import numpy as np
from PIL import Image

from superad.support.arrays import Mask, Shape, Tensor


def namespace(values: Tensor) -> Any:
    """The array API's functions for these values: NumPy's or ndonnx's."""
    return values.__array_namespace__()


def resize_photograph(image: Tensor, shape: Shape) -> Tensor:
    """Resize a uint8 (height, width, 3) image with antialiased bicubic weights.

    Each axis is resized and rounded in turn. The network notices which comes first, so the order
    is fixed here, as the one that Pillow 13 would choose.
    """
    (height, width), steps = image.shape[:2], [shape]
    if height != shape[0] and width != shape[1]:
        height_first = height - shape[0] > max(0, 2 * (width - shape[1]))
        steps.insert(0, (shape[0], width) if height_first else (height, shape[1]))
    return image if (height, width) == shape else resize_in_steps(image, steps)


@singledispatch
def resize_in_steps(image: Tensor, shapes: list[Shape]) -> Tensor:
    picture = Image.fromarray(image)
    for shape in shapes:
        picture = picture.resize(shape[::-1], Image.Resampling.BICUBIC)
    return np.asarray(picture)


@singledispatch
def resize(plane: Tensor, shape: Shape) -> Tensor:
    """Resize a plane bilinearly."""
    return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_LINEAR)


@singledispatch
def block_mean(plane: Tensor, side: int) -> Tensor:
    """Shrink a plane to the means of its squares of this side."""
    size = (plane.shape[1] // side, plane.shape[0] // side)
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


@singledispatch
def box_mean(plane: Tensor, side: int) -> Tensor:
    """The mean over a square of this odd side around each value, with the border repeated."""
    return cv2.blur(plane, (side, side), borderType=cv2.BORDER_REPLICATE)


@singledispatch
def box_max(plane: Tensor, side: int) -> Tensor:
    """The maximum over a square of this odd side around each value."""
    return cv2.dilate(plane, np.ones((side, side), np.uint8))


@singledispatch
def warp(plane: Tensor, matrix: Tensor, shape: Shape) -> Tensor:
    """Sample a plane bilinearly, with its border repeated.

    The (2, 3) matrix takes x and y in the result to those in the plane. Both are counted from the
    corner of the first pixel, not from its middle.
    """
    return _warp(plane, matrix, shape, cv2.INTER_LINEAR)


@singledispatch
def resample(image: Tensor, matrix: Tensor, shape: Shape, samples: int) -> Tensor:
    """Warp a uint8 image. Each pixel is the mean of samples² bilinear ones, or one bicubic one."""
    if samples == 1:
        return _warp(image, matrix, shape, cv2.INTER_CUBIC)
    finer = matrix / np.array([samples, samples, 1], np.float32)
    large = _warp(image, finer, (samples * shape[0], samples * shape[1]), cv2.INTER_LINEAR)
    return cv2.resize(large, shape[::-1], interpolation=cv2.INTER_AREA)


@singledispatch
def shrink(image: Tensor, shape: Shape, samples: int) -> Tensor:
    """`resample` for a whole image that is not turned, which ONNX has a faster operator for."""
    return resample(image, stretching(image.shape[:2], shape), shape, samples)


def stretching(source: Shape, shape: Shape) -> Tensor:
    """The matrix with which a warp covers its whole source."""
    return np.hstack([np.diag(np.divide(source, shape)[::-1]), np.zeros((2, 1))]).astype(np.float32)


def _warp(values: Tensor, matrix: Tensor, shape: Shape, method: int) -> Tensor:
    from_middles = np.array(matrix, np.float64)
    from_middles[:, 2] += from_middles[:, :2].sum(axis=1) / 2 - 0.5
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, from_middles, shape[::-1], None, flags, cv2.BORDER_REPLICATE)


@singledispatch
def patch_colours(image: Tensor, side: int) -> Tensor:
    """(patches, 3): the mean colour of each square of this side in a uint8 image, row by row."""
    return block_mean(image.astype(np.float32), side).reshape(-1, 3)


@singledispatch
def matmul(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`. ndonnx's own operator adds branches for empty arrays, which slow the file."""
    return left @ right


@singledispatch
def to_grey(image: Tensor, weights: tuple[float, float, float]) -> Tensor:
    """A plane that mixes the three channels of an image."""
    pixels = image.reshape(-1, 3).astype(np.float32)
    return (pixels @ np.array(weights, np.float32)).reshape(image.shape[:2])


def pick(plane: Tensor, cells: Mask) -> Tensor:
    """The values of these cells, as a vector."""
    xp = namespace(plane)
    return xp.take(xp.reshape(plane, (-1,)), xp.asarray(np.flatnonzero(cells)))


def with_zero_ring(plane: Tensor) -> Tensor:
    xp = namespace(plane)
    column = xp.zeros((plane.shape[0], 1), dtype=plane.dtype)
    row = xp.zeros((1, plane.shape[1] + 2), dtype=plane.dtype)
    return xp.concat([row, xp.concat([column, plane, column], axis=1), row])


def folded(vectors: Tensor, fold: int) -> Tensor:
    """Sum the last axis in groups of this size. That keeps distances on average, in less room."""
    xp, (layers, _, width) = namespace(vectors), vectors.shape
    sums = np.eye(width // fold, dtype=np.float32).repeat(fold, axis=0)
    return matmul(xp.reshape(vectors, (layers, -1, width)), sums)


def middle(values: Tensor) -> Tensor:
    """The median along the first axis."""
    ordered, count = namespace(values).sort(values, axis=0), values.shape[0]
    return (ordered[(count - 1) // 2, ...] + ordered[count // 2, ...]) / 2


def top_mean(values: Tensor, count: int) -> Tensor:
    """The mean of a vector's highest values."""
    xp = namespace(values)
    return xp.mean(xp.sort(values)[-min(count, values.shape[0]) :])


def quantile(values: Tensor, share: float) -> Tensor:
    """The value of a vector at this share of its ranks, with no interpolation."""
    return namespace(values).sort(values)[int(share * (values.shape[0] - 1))]
