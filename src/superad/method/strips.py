"""Tell endless material, which may come in any length, from one long part in a fixture."""

import math
from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np

from superad.support.arrays import Floats, Pixels

CELLS_ACROSS = 16
# From one image to the next, a long part may move by these shares of the frame.
PLAY_ALONG, PLAY_ACROSS = 0.12, 0.4
# Pieces of a grainy material correlate by about 0.3, and photographs of like parts by over 0.65.
SAME_LAYOUT = 0.5


def share_a_layout(images: Iterable[Pixels], length_axis: int) -> bool:
    """Whether the images show the same things at the same places along them.

    A single image is taken to, since a part that is cut short must not pass.
    """
    details = (_detail(image.swapaxes(length_axis, 1)) for image in images)
    likeness = [_best_correlation(one, other) for one, other in pairwise(details)]
    return not likeness or bool(np.median(likeness) > SAME_LAYOUT)


def _detail(lying: Pixels) -> Floats:
    """What changes along the strip. Slow changes come from the light, and are taken off."""
    height, width, _ = lying.shape
    size = (math.ceil(CELLS_ACROSS * width / height), CELLS_ACROSS)
    cells = cv2.resize(lying, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.asarray(cells - cv2.blur(cells, (2 * CELLS_ACROSS + 1, 1)), np.float32)


def _best_correlation(one: Floats, other: Floats) -> float:
    """The shorter slides along the longer, so a cropped image still matches."""
    shorter, longer = sorted((one, other), key=lambda each: each.shape[1])
    across, along = round(PLAY_ACROSS * CELLS_ACROSS), round(PLAY_ALONG * longer.shape[1])
    padded = np.pad(longer, ((across, across), (along, along), (0, 0)))
    return float(cv2.matchTemplate(padded, shorter, cv2.TM_CCORR_NORMED).max())
