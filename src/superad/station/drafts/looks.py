"""Hints on a photograph's focus and exposure, before there is a model to judge it."""

from collections.abc import Iterator, Sequence
from statistics import median

import cv2
import numpy as np

from superad.imaging.drawing import shrink
from superad.station.drafts.schemas import Look
from superad.support.arrays import Pixels

_SIDE, _WHITE = 1024, 250
DIMMEST_HIGHLIGHTS, MOST_CLIPPED = 70, 0.2
# These compare an image with the median of the good ones.
SOFTEST, BRIGHTNESS_FACTOR, SHAPE_FACTOR = 0.6, 1.35, 1.25


def look_at(image: Pixels) -> Look:
    grey = cv2.cvtColor(shrink(image, _SIDE), cv2.COLOR_RGB2GRAY).astype(np.float32)
    # The finest detail is left out, because a dim picture's noise would pass for sharpness.
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 1.6)
    return Look(
        size=(image.shape[1], image.shape[0]),
        brightness=float(grey.mean()),
        highlights=float(np.quantile(grey, 0.99)),
        clipped=float((grey > _WHITE).mean()),
        sharpness=float(100 * detail.std() / (grey.mean() + 1)),
    )


def hints_for(looks: Sequence[Look], good: Sequence[Look]) -> Iterator[list[str]]:
    """For each of `looks`. It takes three good images to say what is usual."""
    usual = [median(each) for each in zip(*map(_compared, good), strict=True)]
    for look in looks:
        hints = {
            "Too dark. Add light or exposure.": look.highlights < DIMMEST_HIGHLIGHTS,
            "Much of it is pure white. If the part is, lower the exposure.": look.clipped
            > MOST_CLIPPED,
        }
        if len(good) >= 3:
            sharp, bright, wide = (a / b for a, b in zip(_compared(look), usual, strict=True))
            hints |= {
                "Less sharp than the others. Check the focus.": sharp < SOFTEST,
                "Darker than the others.": bright < 1 / BRIGHTNESS_FACTOR,
                "Brighter than the others.": bright > BRIGHTNESS_FACTOR,
                "Of another shape than the others.": max(wide, 1 / wide) > SHAPE_FACTOR,
            }
        yield [hint for hint, applies in hints.items() if applies]


def _compared(look: Look) -> tuple[float, float, float]:
    return look.sharpness + 1e-6, look.brightness + 1, look.size[0] / look.size[1]
