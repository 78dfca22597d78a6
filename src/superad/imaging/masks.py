"""Read a mask as labelling tools and paint programs save it."""

import cv2
import numpy as np

from superad.errors import SettingsError
from superad.imaging.decoding import MAX_PIXELS, ImageSource, decode
from superad.support.arrays import Mask, Shape

# More levels than this are soft edges or compression noise, not class numbers.
MAX_LABELS = 32


def read_mask(source: ImageSource, max_pixels: int = MAX_PIXELS) -> Mask:
    """The upright (height, width) area that is painted on black or on transparency."""
    if isinstance(source, np.ndarray) and source.dtype == bool:
        source = source.astype(np.uint8)
    image = decode(source, max_pixels)
    paint = image.colour.sum(axis=2, dtype=np.float32)
    if image.alpha is not None and image.alpha.min() != image.alpha.max():
        opacity = image.alpha.astype(np.float32)
        # Black strokes on a transparent layer are all in the alpha channel.
        paint = paint * opacity if (paint * opacity).any() else opacity
    painted = paint[paint > 0]
    if image.is_jpeg or len(np.unique(painted)) > MAX_LABELS:
        return np.asarray(paint > paint.max() / 2)
    return np.asarray(paint > 0)


def read_roi(source: ImageSource, max_pixels: int) -> Mask:
    roi = read_mask(source, max_pixels)
    if not roi.any():
        raise SettingsError(
            "The region of interest has no white area, so nothing would be inspected."
        )
    return roi


def scale_mask(mask: Mask, shape: Shape) -> Mask:
    """Stretch a mask over an image of another size."""
    if mask.shape == shape:
        return mask
    values = mask.astype(np.uint8)
    return np.asarray(cv2.resize(values, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0)


def cells_touched(mask: Mask, grid: Shape) -> Mask:
    """The cells of a grid laid over the mask that hold any of it, however thin."""
    for axis, count in enumerate(grid):
        edges = np.arange(count + 1) * mask.shape[axis] / count
        last = np.take(mask, np.ceil(edges[1:]).astype(int).clip(1, mask.shape[axis]) - 1, axis)
        mask = np.logical_or.reduceat(mask, edges[:-1].astype(int), axis) | last
    return mask
