"""Read a mask as labelling tools and paint programs save it."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.errors import ImageError, SettingsError
from superad.imaging.decoding import MAX_PIXELS, Decoded, ImageSource, decode
from superad.support.arrays import Floats, Mask, Shape

# More levels than this are soft edges or compression noise, unless each fills an area of its own.
MAX_LABELS = 32
# Up to this share of the strongest paint is the noise that JPEG leaves on a plain background.
_NOISE = 0.04


def read_mask(source: ImageSource, max_pixels: int = MAX_PIXELS) -> Mask:
    """The upright (height, width) area that is painted on black or on transparency."""
    image = _decode(source, max_pixels)
    return _painted(_paint(image), image)


def read_defect_mask(source: ImageSource, max_pixels: int = MAX_PIXELS) -> Mask:
    """The area that is painted on a plain background of any colour."""
    image = _decode(source, max_pixels)
    paint = _paint(image, _background(image))
    if _is_photograph(paint, image):
        raise ImageError(
            f"{image.name} looks like a photograph, not a mask. Paint the defect in one colour on "
            "a plain background."
        )
    return _painted(paint, image)


def read_painted_region(source: ImageSource, max_pixels: int) -> Mask:
    """A region of interest. It may be most of the frame, so the border tells nothing about it."""
    image = _decode(source, max_pixels)
    paint = _paint(image)
    has_shades = _has_shades(paint, image)
    if has_shades and (opacity := image.opacity) is not None and opacity.min() < 0.5:
        return np.asarray(opacity > 0.5)  # What was erased from a photograph is not inspected.
    if has_shades:
        raise SettingsError(
            f"{image.name} looks like a photograph or has wide soft edges, so the region of "
            "interest is not clear. Paint the region white and all else black, erase the rest to "
            "transparency, or outline the region in LabelMe."
        )
    if _NOISE * paint.max() < paint.min() < (1 - _NOISE) * paint.max():
        raise SettingsError(
            f"{image.name} has several colours but no black, so the region of interest is not "
            "clear. Paint the region white and all else black."
        )
    return _painted(paint, image)


def looks_like_mask(path: Path) -> bool:
    """Whether a picture is plain paint on a plain background."""
    try:
        image = decode(path)
    except ImageError:
        return False
    paint = _paint(image, _background(image))
    return bool(_in_flat_areas(paint).mean() > 0.8) and not _has_shades(paint, image)


def _decode(source: ImageSource, max_pixels: int) -> Decoded:
    if isinstance(source, np.ndarray) and source.dtype == bool:
        source = source.astype(np.uint8)
    return decode(source, max_pixels)


def _background(image: Decoded) -> NDArray[np.float32] | None:
    """The colour that means no defect. None for black, or for transparency."""
    colour = image.colour
    if (opacity := image.opacity) is not None and opacity.min() == 0:
        return None
    border = np.concatenate([colour[0], colour[-1], colour[:, 0], colour[:, -1]])
    if image.palette_start and (border == image.palette_start).all(axis=1).mean() > 0.25:
        return np.array(image.palette_start, np.float32)
    colours, counts = np.unique(border, axis=0, return_counts=True)
    usual, tolerance = colours[counts.argmax()].astype(np.float32), 16 * image.is_jpeg
    if usual.max() <= tolerance:
        return None
    is_black = colour.max(axis=2) <= tolerance
    is_grey = np.ptp(usual) <= tolerance
    if not is_black.any():
        # A picture that is all white, or all 1, marks the whole frame.
        return None if is_grey and np.ptp(colour) <= tolerance else usual
    # Black is paint only where it is the smaller part, and another colour surrounds it.
    surrounded = (np.abs(border - usual).max(axis=1) <= tolerance).mean()
    return usual if surrounded >= (0.98 if is_grey else 0.75) and is_black.mean() < 0.5 else None


def _paint(image: Decoded, background: NDArray[np.float32] | None = None) -> Floats:
    """How far each pixel is from the background."""
    colour = image.colour if background is None else np.abs(image.colour - background)
    paint = np.nan_to_num(colour.sum(axis=2, dtype=np.float32))
    if (opacity := image.opacity) is not None:
        # Black strokes on a transparent layer are all in the alpha channel.
        paint = paint * opacity if (paint * opacity).any() or opacity.min() > 0 else opacity
    return np.asarray(paint)


def _painted(paint: Floats, image: Decoded) -> Mask:
    return np.asarray(paint > (0 if _is_exact(paint, image) else paint.max() / 2))


def _is_exact(paint: Floats, image: Decoded) -> bool:
    """Whether each level is the number of a class or an instance, however dark it is."""
    if image.is_jpeg:
        return False
    levels = np.unique(paint[paint > 0])
    if len(levels) <= MAX_LABELS:
        return True
    faint = (paint > 0) & (paint <= levels[-1] / 2)
    is_counted = levels[-1] == len(levels) * levels[0] and len(levels) < 255
    flat = _in_flat_areas(paint)
    return bool(faint.any() and flat[faint].mean() > 0.9) or bool(is_counted and flat.mean() > 0.9)


def _in_flat_areas(paint: Floats) -> Mask:
    """The pixels that lie in a square of 2x2 equal ones."""
    corner, flat = paint[:-1, :-1], np.zeros(paint.shape, np.uint8)
    flat[:-1, :-1] = (corner == paint[1:, :-1]) & (corner == paint[:-1, 1:])
    flat[:-1, :-1] &= corner == paint[1:, 1:]
    return np.asarray(cv2.dilate(flat, np.ones((2, 2), np.uint8)) > 0)


def _has_shades(paint: Floats, image: Decoded) -> bool:
    """Whether the paint has a texture, or more of it is faint than a soft edge explains."""
    if _is_exact(paint, image):
        return False
    strong = paint > paint.max() / 2
    faint = (paint > _NOISE * paint.max()) & ~strong
    edge = np.ones((max(5, min(paint.shape) // 50),) * 2, np.uint8)
    wide, core = (cv2.erode(each.astype(np.uint8), edge) > 0 for each in (faint, strong))
    if wide.sum() > 0.01 * strong.sum() or faint.sum() > 0.25 * strong.sum():
        return True
    return bool(
        core.any()
        and paint[core].std() > _NOISE * paint.max()
        and _in_flat_areas(paint)[core].mean() < 0.5
    )


def _is_photograph(paint: Floats, image: Decoded) -> bool:
    return _has_shades(paint, image) and bool(_in_flat_areas(paint).mean() < 0.5)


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
