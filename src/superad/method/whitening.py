"""A metric in which the ways that good patches usually differ count less.

A good patch differs from its nearest neighbour mostly in a few directions, which come from the
surface's grain, its place in the patch and the light. Shrinking those lets a defect stand out.
"""

import numpy as np

from superad.support.arrays import Floats
from superad.support.records import Count, Parameters, Positive


class WhiteningRecipe(Parameters, frozen=True):
    power: Positive
    """Each direction is divided by its variance to this power. 0.5 would whiten fully."""
    floor: Positive
    few_images: Positive
    few_patches: Positive
    """Variances count as at least `floor` of their mean. The other two add to that for a small
    set of good images, which says little about the rare directions."""
    images: Count
    patches: Count
    """This many patches are taken from each of this many images, and as many in other light."""


def whitening_matrix(recipe: WhiteningRecipe, residuals: Floats, images: int) -> Floats:
    """From (layers, patches, width) differences of good patches to (layers, width, width)."""
    variances, directions = np.linalg.eigh(residuals.mT @ residuals)
    relative = variances.clip(0) / (variances.mean(axis=1, keepdims=True) + 1e-12)
    # Few patches would have their own chance directions damped, and score too low when held out.
    scarcity = recipe.few_patches * (residuals.shape[2] / residuals.shape[1]) ** 2
    scales = (relative + recipe.floor + recipe.few_images / images + scarcity) ** -recipe.power
    return np.asarray(directions * scales[:, None] @ directions.mT, np.float32)
