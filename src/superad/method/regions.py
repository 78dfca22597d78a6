"""Connected regions of a mask."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from superad.support.arrays import Floats, Mask

Box: TypeAlias = tuple[int, int, int, int]


class Blob(NamedTuple):
    box: Box
    area: int
    peak: tuple[int, int]
    """The row and column of its highest map value."""
    pixels: Mask
    """Its pixels within its box."""


def fill_closed(mask: Mask) -> Mask:
    """Add every area that the mask cuts off from the image's border."""
    outside = np.pad(mask, 1).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return np.asarray(outside[1:-1, 1:-1] != 2)


def tidied(mask: Mask, seeds: Mask, closing: int) -> Mask:
    """Bridge narrow gaps, keep the regions that hold a seed, and fill their holes.

    A hole that is larger than all that is marked stays open: it is the inside of a marked rim.
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * closing + 1,) * 2)
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, disc)
    count, labels = cv2.connectedComponents(closed)
    is_seeded = np.bincount(labels[seeds & mask], minlength=count) > 0
    kept = is_seeded[np.asarray(labels, np.int32)]
    holes = fill_closed(kept) & ~kept
    area = int(np.count_nonzero(kept))
    return np.asarray(
        kept | (holes & ~without_specks(holes, lambda *_: area)) if holes.any() else kept
    )


def without_specks(mask: Mask, min_area: Callable[[Mask, Box], float]) -> Mask:
    """Drop the 8-connected regions that are too small. `min_area` gets each one within its box."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    large = [False] + [
        area
        >= min_area(labels[y : y + down, x : x + across] == label, (x, y, x + across, y + down))
        for label, (x, y, across, down, area) in enumerate(stats[1:].tolist(), 1)
    ]
    return np.asarray(np.array(large)[np.asarray(labels, np.int32)])


def find_blobs(mask: Mask, anomaly_map: Floats) -> list[Blob]:
    """The 8-connected regions, the highest first."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return []
    window = np.s_[top : top + height, left : left + width]
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask[window].view(np.uint8))
    blobs = []
    for label, (x, y, across, down, area) in enumerate(stats[1:].tolist(), 1):
        box = np.s_[y : y + down, x : x + across]
        pixels = np.asarray(labels[box] == label)
        values = np.where(pixels, anomaly_map[window][box], -1)
        row, column = divmod(int(values.argmax()), across)
        x0, y0 = left + x, top + y
        blobs.append(Blob((x0, y0, x0 + across, y0 + down), area, (y0 + row, x0 + column), pixels))
    return sorted(blobs, key=lambda blob: -anomaly_map[blob.peak])
