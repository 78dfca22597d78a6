"""Bring samples of any depth to 8-bit RGB, by one white level for all of a model's images."""

from collections.abc import Sequence

import cv2
import numpy as np

from superad.errors import ImageError
from superad.imaging.decoding import Decoded
from superad.support.arrays import Pixels
from superad.support.records import Count, Record

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
# A glint may pass a white level that was settled on dull parts. More than this is another depth.
MAX_SHARE_ABOVE_WHITE = 0.01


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


def to_rgb(image: Decoded, depth: Depth | None) -> Pixels:
    """A contiguous uint8 (height, width, 3) array. No image is stretched by its own range."""
    # An alpha channel that is the same everywhere is padding, as frame grabbers write it.
    if image.alpha is not None and image.alpha.min() != image.alpha.max():
        raise ImageError(
            f"{image.name} is partly transparent, so what it shows depends on the background. "
            "Save it without transparency, and use --roi to leave areas out."
        )
    white = image.white or _white_level(image, depth)
    samples = np.ascontiguousarray(image.colour)
    if white != 255 or samples.dtype != np.uint8:
        samples = np.atleast_3d(cv2.convertScaleAbs(samples, alpha=255 / white))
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
