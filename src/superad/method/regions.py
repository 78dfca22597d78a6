"""Connected regions of a mask."""

from typing import NamedTuple

import cv2
import numpy as np

from superad.support.arrays import Floats, Mask


class Blob(NamedTuple):
    box: tuple[int, int, int, int]
    area: int
    peak: tuple[int, int]
    """The row and column of its highest map value."""


def fill_closed(mask: Mask) -> Mask:
    """Add every area that the mask cuts off from the image's border."""
    outside = np.pad(mask, 1).astype(np.uint8)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return np.asarray(outside[1:-1, 1:-1] != 2)


def without_specks(mask: Mask, min_area: float) -> Mask:
    """Drop the 8-connected regions of fewer than `min_area` pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    large = stats[:, cv2.CC_STAT_AREA] >= min_area
    large[0] = False
    return np.asarray(large[np.asarray(labels, np.int32)])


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
        values = np.where(labels[box] == label, anomaly_map[window][box], -1)
        row, column = divmod(int(values.argmax()), across)
        x0, y0 = left + x, top + y
        blobs.append(Blob((x0, y0, x0 + across, y0 + down), area, (y0 + row, x0 + column)))
    return sorted(blobs, key=lambda blob: -anomaly_map[blob.peak])
