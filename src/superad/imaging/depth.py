"""Bring samples of any depth to 8-bit RGB, by one white level for all of a model's images."""

from collections.abc import Sequence

import cv2
import numpy as np

from superad.errors import ImageError
from superad.imaging.decoding import Decoded
from superad.imaging.window import Extent, Window, common_range
from superad.support.arrays import Pixels
from superad.support.records import Count, Record

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
# A glint may pass a white level that was settled on dull parts. More than this is another depth.
MAX_SHARE_ABOVE_WHITE = 0.01
# Grey 16-bit images that would get fewer of the 256 grey levels than this get a window.
FEWEST_GREYS = 42
BACKGROUND = 128
"""The grey behind transparent pixels. Both dark and light parts stand out from it."""


class Depth(Record, frozen=True):
    """How a camera fills its 16-bit files, as the good images showed."""

    white_level: Count
    usual_peak: int
    """The median of the good images' brightest values."""

    @classmethod
    def settle(cls, peaks: Sequence[int], white_level: int | None) -> "Depth | None":
        """From the brightest value of each 16-bit good image. None if there were none."""
        if not peaks:
            return Depth(white_level, 0) if white_level else None
        usual = sorted(peaks)[len(peaks) // 2]
        # A stray file of a greater depth must not turn all the others dark.
        highest = max(peak for peak in peaks if peak <= 3 * usual)
        return cls(white_level or _level_above(highest), usual)


def is_narrow(extents: Sequence[Extent]) -> bool:
    """Whether a white level would merge these 16-bit images' many values into a few greys."""
    low, high = common_range(extents)
    greys = 255 * (high - low) / _level_above(int(high))
    return bool(greys < FEWEST_GREYS and np.median([each.levels for each in extents]) > 2 * greys)


def to_rgb(image: Decoded, depth: Depth | Window | None) -> Pixels:
    """A contiguous uint8 (height, width, 3) array. No image is stretched by its own range."""
    if isinstance(depth, Window):
        return depth.read(image)
    if not image.is_picture:
        raise ImageError(
            f"{image.name} holds {image.colour.dtype} samples, but the model was fitted on "
            f"{16 if depth else 8}-bit images. Convert it as those were, or fit on images like it."
        )
    white = image.white or _white_level(image, depth)
    samples = np.ascontiguousarray(image.colour)
    if white != 255 or samples.dtype != np.uint8:
        samples = np.atleast_3d(cv2.convertScaleAbs(samples, alpha=255 / white))
    if (opacity := image.opacity) is not None:
        share = opacity[..., None]
        samples = (samples * share + BACKGROUND * (1 - share)).round().astype(np.uint8)
    if samples.shape[2] == 1:
        samples = cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB)
    return np.asarray(samples, np.uint8)


def _white_level(image: Decoded, depth: Depth | None) -> int:
    peak = int(image.colour.max())
    own = _level_above(peak)
    got = f"{image.name} is a 16-bit file with values up to {peak} ({own.bit_length()} bits)"
    if depth is None:
        if own == WHITE_LEVELS[-1]:
            return own
        raise ImageError(
            f"{got}, but the model was fitted on 8-bit images, so its white level is unknown. "
            "Fit on images in this format, or with --white-level."
        )
    white = depth.white_level
    too_deep = peak > white and np.mean(image.colour > white) > MAX_SHARE_ABOVE_WHITE
    # A frame with the lamp off has low values too, but no picture in them.
    too_shallow = (
        own < white
        and 2 * peak < depth.usual_peak
        and peak - int(image.colour.min()) > max(own // 4, 64)
    )
    if too_deep or too_shallow:
        raise ImageError(
            f"{got}, but the good images have {white.bit_length()} bits (white is {white}). "
            "Check the camera's pixel format and its exposure, or fit with --white-level."
        )
    return white


def _level_above(peak: int) -> int:
    return next(level for level in WHITE_LEVELS if peak <= level)
