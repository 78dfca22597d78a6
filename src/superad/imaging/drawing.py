"""Heat maps, outlines, and the image files that carry them."""

import io
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from superad.errors import OutputError
from superad.support.arrays import Floats, Mask, Pixels

# One scale for every picture, in multiples of the threshold: nothing shows until CALM, so that a
# good part looks like itself, and the colour is yellow, then orange at the threshold, then red.
CALM, HOT = 0.7, 1.6
_STOPS = (CALM, 1.0, HOT)
_COLOURS = ((255, 230, 60), (255, 140, 0), (215, 0, 40))
_OPACITIES = (0.0, 0.45, 0.6)
_LEVELS = np.linspace(0, HOT, 256)
_COLOUR_TABLE = np.stack([np.interp(_LEVELS, _STOPS, c) for c in np.transpose(_COLOURS)], axis=1)
_OPACITY_TABLE = np.interp(_LEVELS, _STOPS, _OPACITIES).astype(np.float32)

MASK_OUTLINE = (255, 255, 255)
TRUTH_OUTLINE = (0, 220, 255)


def shrink(image: Pixels, longest: int) -> Pixels:
    """The image, made smaller if a side is longer than `longest`."""
    scale = longest / max(image.shape[:2])
    if scale >= 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def with_heat(image: Pixels, anomaly_map: Floats, threshold: float) -> Pixels:
    """Blend a map of any size over an RGB image."""
    levels = cv2.convertScaleAbs(np.maximum(anomaly_map, 0), alpha=255 / (HOT * threshold))
    levels = cv2.resize(levels, image.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    colours = cv2.applyColorMap(levels, _COLOUR_TABLE.astype(np.uint8)[:, None])
    opacity = cv2.LUT(levels, _OPACITY_TABLE)
    return np.asarray(cv2.blendLinear(colours, image, opacity, 1 - opacity), np.uint8)


def with_outline(image: Pixels, mask: Mask, colour: tuple[int, int, int]) -> Pixels:
    """Outline a mask of any size. Even a region of one pixel stays visible."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scale = np.divide(image.shape[1::-1], mask.shape[::-1])
    scaled = [((contour + 0.5) * scale).astype(np.int32) for contour in contours]
    width = max(1, round((image.shape[0] * image.shape[1]) ** 0.5 / 500))
    outlined = image.copy()
    cv2.drawContours(outlined, scaled, -1, (0, 0, 0), width + 2, cv2.LINE_AA)
    cv2.drawContours(outlined, scaled, -1, colour, width, cv2.LINE_AA)
    return outlined


def encode_png(image: Pixels) -> bytes:
    return _encode(".png", image[..., ::-1])


def encode_jpeg(image: Pixels) -> bytes:
    return _encode(".jpg", image[..., ::-1], cv2.IMWRITE_JPEG_QUALITY, 88)


def encode_mask(mask: Mask) -> bytes:
    """A grey PNG of 0 and 255."""
    return (
        _encode(".png", mask.astype(np.uint8) * np.uint8(255)) if mask.any() else _blank(mask.shape)
    )


@lru_cache(maxsize=4)
def _blank(shape: tuple[int, ...]) -> bytes:
    """Most parts pass, and their masks are all the same file."""
    return _encode(".png", np.zeros(shape, np.uint8))


def encode_map(anomaly_map: Floats | NDArray[np.float16]) -> bytes:
    """A TIFF of the map's own float type."""
    import tifffile

    file = io.BytesIO()
    tifffile.imwrite(file, anomaly_map, photometric="minisblack")
    return file.getvalue()


def _encode(suffix: str, image: Pixels, *options: int) -> bytes:
    done, content = cv2.imencode(suffix, image, options)
    if not done:
        raise OutputError(f"A {image.shape[1]}x{image.shape[0]} picture does not fit a {suffix}.")
    return content.tobytes()


def encode_webp(image: Pixels) -> bytes:
    """Lossy. Unlike JPEG, it spends next to nothing on blank areas."""
    file = io.BytesIO()
    Image.fromarray(shrink(image, 16383)).save(file, "WEBP", quality=80, method=1)
    return file.getvalue()
