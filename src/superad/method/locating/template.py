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
# A template is kept if it fits this share of the good images, and that share is moved by under
# half of the most that is allowed.
_FITTING, _NEAR = 0.9, 0.75


class TemplateRecipe(Parameters, frozen=True):
    points: Count
    """The part's box is sampled at about this many points."""
    steps: Count
    most_shift: Positive
    """A shift or a turn may move the box's corner by this many of the overview's patches."""
    least_contrast: Positive
    """A part with less than this share of the template's contrast is not like it."""


class GoodPart(NamedTuple):
    """Where the silhouette places the part in a good image's overview."""

    placement: Placement
    silhouette: Floats
    layout: Layout
    picture: Pixels


class Correction(NamedTuple):
    motion: Tensor
    """The shift in x, the shift in y and the turn, as multiples of the most that is allowed."""
    trust: Tensor
    """1 if the part is like the template and lies near. It fades to 0 if not."""


class Template(Record, frozen=True):
    recipe: TemplateRecipe
    corner: tuple[float, float]
    spacing: Positive
    """The points form a grid from this corner, in pixels from the part's centre."""
    estimators: Floats
    """(4, rows, columns). Their products with the grey levels at the points give the part's
    contrast, and that times its shift in x, its shift in y and its turn in radians."""

    def __post_init__(self) -> None:
        require(self.estimators.ndim == 3 and len(self.estimators) == 4, "Expected 4 estimators")

    def refine(self, start: Placement, overview: Layout, picture: Tensor) -> Placement:
        """A part that the template does not fit stays where its silhouette has placed it."""
        motion, trust = self.correction(start, overview, picture)
        return start.moved(trust * motion * self._limits(overview))

    def correction(self, start: Placement, overview: Layout, picture: Tensor) -> Correction:
        xp, limits = ops.namespace(picture), self._limits(overview)
        least = self.recipe.least_contrast
        grey, motion = self.blurred(overview, picture), xp.zeros(3, dtype=xp.float32)
        for _ in range(self.recipe.steps):
            seen = self.sampled(grey, overview, start.moved(motion * limits))
            estimates = ops.matmul(xp.reshape(seen, (-1,)), self.estimators.reshape(4, -1).T)
            contrast = estimates[0]
            motion = motion + estimates[1:] / xp.maximum(contrast, least / 2) / limits
            motion = xp.clip(motion, -1.5, 1.5)
        # Both fade, since at a sharp limit two engines could give poses that lie far apart.
        is_near = 3 - 2 * xp.max(xp.abs(motion))
        is_alike = 2 * contrast / least - 1
        return Correction(motion, xp.clip(xp.minimum(is_near, is_alike), 0.0, 1.0))

    def blurred(self, overview: Layout, picture: Tensor) -> Tensor:
        """The grey levels, smooth enough to change evenly from one point to the next."""
        side = 2 * math.ceil(self.spacing * overview.patch_size / overview.cell) + 1
        return ops.box_mean(ops.to_grey(picture, (1 / 3,) * 3), side)

    def sampled(self, plane: Tensor, overview: Layout, placement: Placement) -> Tensor:
        """A plane that covers the image, at the points of a part that lies here."""
        corner = placement.to_image(np.array([self.corner], np.float32))
        steps = self.spacing * placement.turning()
        matrix = ops.namespace(corner).concat([steps, corner.mT], axis=1)
        scale = np.divide(plane.shape, overview.image)[::-1, None].astype(np.float32)
        return ops.warp(plane, matrix * scale, self.estimators.shape[1:])

    def _limits(self, overview: Layout) -> Floats:
        shift = self.recipe.most_shift * overview.cell
        return np.array([shift, shift, shift / math.hypot(*self.corner)], np.float32)


def fit_template(
    recipe: TemplateRecipe, good: Sequence[GoodPart], box: Sequence[float], can_turn: bool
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
        for start, silhouette, layout, picture in good:
            placement = template.refine(start, layout, picture)
            greys.append(template.sampled(template.blurred(layout, picture), layout, placement))
            parts.append(template.sampled(silhouette.reshape(layout.grid), layout, placement))
        mean, part = np.mean(greys, axis=0), np.mean(parts, axis=0)
        template = replace(template, estimators=_estimators(template, mean, part, can_turn))
    found = [template.correction(each.placement, each.layout, each.picture) for each in good]
    fitting = np.mean([each.trust == 1 for each in found])
    near = np.mean([np.abs(each.motion).max() < 0.5 for each in found])
    return template if fitting >= _FITTING and near >= _NEAR else None


def _estimators(template: Template, mean: Floats, part: Floats, can_turn: bool) -> Floats:
    """A regression of an image on the mean picture and on the ways in which that can change."""
    y, x = (np.indices(mean.shape) + 0.5) * template.spacing
    x, y = x + template.corner[0], y + template.corner[1]
    down, across = np.gradient(mean.astype(np.float64), template.spacing)
    motions = [-across, -down, (y * across - x * down) * can_turn]
    lights = [np.ones_like(x), x, y, x * mean, y * mean]
    # The background may stay behind when the part moves. Only the part counts, and its whole rim.
    weights = np.minimum(3 * part, 1).ravel()
    changes = np.reshape([mean, *motions, *lights], (-1, mean.size)) * weights
    lengths = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
    estimators = np.linalg.pinv(changes / lengths, rcond=1e-3).T / lengths * weights
    estimators[3] *= can_turn
    return np.ascontiguousarray(estimators[:4].reshape(4, *mean.shape), np.float32)
