"""Refine a part's pose on the overview's pixels, by the method of Lucas and Kanade.

The silhouette places a part to about half a patch of the close-up, and on each engine a little
differently. The pixels are the same everywhere, and place it to a fraction of one of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.layout import Layout
from superad.method.locating.placement import Placement
from superad.support.arrays import Floats, Pixels, Tensor
from superad.support.records import Count, Parameters, Positive, Record, require

# The mean picture gets sharper as the good images are aligned with it, so it is made this often.
_ROUNDS = 3


class TemplateRecipe(Parameters, frozen=True):
    points: Count
    """The part's box is sampled at about this many points."""
    steps: Count
    most_shift: Positive
    """A shift or a turn moves the box's corner by at most this many of the overview's patches."""


class Located(NamedTuple):
    """A good image's overview."""

    placement: Placement
    silhouette: Floats
    overview: Layout
    picture: Pixels


class Template(Record, frozen=True):
    recipe: TemplateRecipe
    corner: tuple[float, float]
    spacing: Positive
    """The points form a grid from this corner, in pixels from the part's centre."""
    readers: Floats
    """(4, rows, columns). Their products with the grey levels at the points give the part's
    contrast, and that times its shift in x, its shift in y and its turn in radians."""

    def __post_init__(self) -> None:
        require(self.readers.ndim == 3 and len(self.readers) == 4, "Expected four readers")

    def refine(self, start: Placement, overview: Layout, picture: Tensor) -> Placement:
        return start.moved(self.correction(start, overview, picture) * self._limits(overview))

    def correction(self, start: Placement, overview: Layout, picture: Tensor) -> Tensor:
        """The shifts and the turn that bring the pixels onto the template, from -1 to 1 of the
        most that is allowed."""
        xp, limits = ops.namespace(picture), self._limits(overview)
        grey, shares = self.blurred(overview, picture), xp.zeros(3, dtype=xp.float32)
        for _ in range(self.recipe.steps):
            seen = self.sampled(grey, overview, start.moved(shares * limits))
            read = ops.matmul(xp.reshape(seen, (-1,)), self.readers.reshape(4, -1).T)
            contrast = xp.maximum(read[0], 1e-3)  # A frame without a part has none.
            shares = xp.clip(shares + read[1:] / contrast / limits, -1.0, 1.0)
        return shares

    def _limits(self, overview: Layout) -> Floats:
        shift = self.recipe.most_shift * overview.cell
        return np.array([shift, shift, shift / math.hypot(*self.corner)], np.float32)

    def blurred(self, overview: Layout, picture: Tensor) -> Tensor:
        """The grey levels, smooth enough to change evenly from one point to the next."""
        side = 2 * math.ceil(self.spacing * overview.patch_size / overview.cell) + 1
        return ops.box_mean(ops.to_grey(picture, (1 / 3,) * 3), side)

    def sampled(self, plane: Tensor, overview: Layout, placement: Placement) -> Tensor:
        """A plane that covers the image, at the points of a part that lies here."""
        corner = placement.to_image(np.array([self.corner], np.float32))
        matrix = ops.namespace(corner).concat(
            [self.spacing * placement.turning(), corner.mT], axis=1
        )
        scale = np.divide(plane.shape, overview.image)[::-1, None].astype(np.float32)
        return ops.warp(plane, matrix * scale, self.readers.shape[1:])


def fit_template(
    recipe: TemplateRecipe, good: Sequence[Located], box: Sequence[float], can_turn: bool
) -> Template | None:
    """`box` is x0, y0, x1, y1 of the part from its centre.

    Parts that vary in shape, such as nuts, get none. Their pixels and their silhouettes disagree.
    """
    height, width = box[3] - box[1], box[2] - box[0]
    spacing = math.sqrt(height * width / recipe.points)
    shape = (math.ceil(height / spacing), math.ceil(width / spacing))
    template = Template(recipe, (box[0], box[1]), spacing, np.zeros((4, *shape), np.float32))
    for _ in range(_ROUNDS):
        greys, parts = [], []
        for start, silhouette, overview, picture in good:
            placement = template.refine(start, overview, picture)
            greys.append(template.sampled(template.blurred(overview, picture), overview, placement))
            parts.append(template.sampled(silhouette.reshape(overview.grid), overview, placement))
        mean, part = np.mean(greys, axis=0), np.mean(parts, axis=0)
        template = replace(template, readers=_readers(template, mean, part, can_turn))
    shares = [np.abs(template.correction(x.placement, x.overview, x.picture)).max() for x in good]
    return template if np.quantile(shares, 0.75) < 0.5 else None


def _readers(template: Template, mean: Floats, part: Floats, can_turn: bool) -> Floats:
    """A regression of an image on the mean picture and on the ways in which that can change.

    The background may stay behind when the part moves, so only the part and its rim count.
    """
    y, x = (np.indices(mean.shape) + 0.5) * template.spacing
    x, y = x + template.corner[0], y + template.corner[1]
    down, across = np.gradient(mean.astype(np.float64), template.spacing)
    motions = [-across, -down, (y * across - x * down) * can_turn]
    lights = [np.ones_like(x), x, y, x * mean, y * mean]
    weights = np.minimum(3 * part, 1).ravel()
    changes = np.reshape([mean, *motions, *lights], (-1, mean.size)) * weights
    lengths = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
    readers = np.linalg.pinv(changes / lengths, rcond=1e-3).T / lengths * weights
    readers[3] *= can_turn
    return np.ascontiguousarray(readers[:4].reshape(4, *mean.shape), np.float32)
