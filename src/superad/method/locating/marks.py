"""Describe what is printed on or cut into a round part, whose silhouette has no direction.

The part is divided into rings, and each ring's grey levels are described by Fourier terms over the
directions. They turn as a silhouette's terms do, so the same search finds the angle.
"""

from functools import cache

import numpy as np

from superad.method import ops
from superad.method.layout import Layout
from superad.support.arrays import Floats, Tensor
from superad.support.records import Count, Parameters, Positive, Share


class MarksRecipe(Parameters, frozen=True):
    side: Count
    """The part is sampled on a square of this many points a side."""
    rings: Count
    harmonics: tuple[Count, Count]
    """The first and the last order that count. Lower ones come from the light's direction."""
    faintest: Positive
    """Terms that are shorter than this many times the mean grey are taken for noise."""
    agreement: Share
    """A part has marks if the good images' terms, once aligned, have a mean of this length."""

    def describe(self, picture: Tensor, overview: Layout, centre: Tensor, reach: float) -> Tensor:
        """(rings, cosines and then sines), of at most unit length. `picture` is the overview's."""
        xp, scale = ops.namespace(centre), np.divide(overview.working, overview.image)[::-1]
        steps = np.diag(scale * 2 * reach / self.side).astype(np.float32)
        corner = (centre - reach) * scale.astype(np.float32)
        matrix = xp.concat([xp.asarray(steps), corner[:, None]], axis=1)
        grey = ops.box_mean(ops.to_grey(picture, (1 / 3,) * 3), int(steps[0, 0]) | 1)
        square = ops.warp(grey, matrix, (self.side, self.side))
        terms = ops.matmul(xp.reshape(square, (-1,)), _basis(self))
        length = xp.sqrt(xp.sum(terms * terms) + xp.square(self.faintest * xp.mean(square)) + 1e-6)
        return xp.reshape(terms / length, (self.rings, -1))


@cache
def _basis(recipe: MarksRecipe) -> Floats:
    """(points, rings * terms). A ring that is the same all round gives 0."""
    first, last = recipe.harmonics
    y, x = (np.mgrid[: recipe.side, : recipe.side].reshape(2, -1, 1) + 0.5) * 2 / recipe.side - 1
    radius, orders = np.hypot(x, y), np.arange(1, last + 1)
    rings = (1 - np.abs(radius * (recipe.rings + 1) - np.arange(1, recipe.rings + 1))).clip(0)
    # Near the middle, a ring has too few points for the higher orders.
    waves = np.exp(1j * orders * np.arctan2(y, x)) * (first <= orders)
    waves = waves * (orders <= radius * recipe.side / 2)
    terms = rings[:, :, None] * np.hstack([waves.real, waves.imag])[:, None]
    return np.asarray((terms - terms.mean(axis=0)).reshape(len(terms), -1), np.float32)
