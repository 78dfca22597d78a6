"""The paper's foreground mask (its equations 1 to 4)."""

import cv2
import numpy as np

from superad.support.arrays import Floats, Mask, Shape

PROJECTION_THRESHOLD = 1.0
_KERNEL = np.ones((3, 3), np.uint8)


def foreground_mask(tokens: Floats, grid: Shape) -> Mask:
    """From the first layer's (patches, width) tokens, at their own lengths, to a patch mask."""
    centred = tokens - tokens.mean(axis=0)
    component = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    component *= np.sign(component[np.abs(component).argmax()])  # Its sign is arbitrary.
    kept = centred @ component > PROJECTION_THRESHOLD
    if kept.all() or not kept.any():  # Nothing stands out, and ignoring everything would pass.
        return np.ones(grid, bool)
    if np.median(tokens[kept].var(axis=0)) < np.median(tokens[~kept].var(axis=0)):
        kept = ~kept
    dilated = cv2.dilate(kept.reshape(grid).astype(np.uint8), _KERNEL)
    return np.asarray(cv2.morphologyEx(dilated, cv2.MORPH_CLOSE, _KERNEL) > 0)
