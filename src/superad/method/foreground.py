"""The paper's foreground mask (its equations 1 to 4)."""

import cv2
import numpy as np

from superad.support.arrays import Floats, Mask, Shape
from superad.support.records import Count, Parameters


class ForegroundRecipe(Parameters, frozen=True):
    projection_above: float
    """Patches whose first principal component exceeds this are one side of the split."""
    kernel: Count
    """The side of the square that grows and closes the mask."""


def foreground_mask(recipe: ForegroundRecipe, tokens: Floats, grid: Shape) -> Mask:
    """From the first layer's (patches, width) tokens, at their own lengths, to a patch mask."""
    centred = tokens - tokens.mean(axis=0)
    component = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    component *= np.sign(component[np.abs(component).argmax()])  # Its sign is arbitrary.
    kept = centred @ component > recipe.projection_above
    if kept.all() or not kept.any():  # Nothing stands out, and ignoring everything would pass.
        return np.ones(grid, bool)
    if np.median(tokens[kept].var(axis=0)) < np.median(tokens[~kept].var(axis=0)):
        kept = ~kept
    kernel = np.ones((recipe.kernel, recipe.kernel), np.uint8)
    dilated = cv2.dilate(kept.reshape(grid).astype(np.uint8), kernel)
    return np.asarray(cv2.morphologyEx(dilated, cv2.MORPH_CLOSE, kernel) > 0)
