"""From the overview's features to the part's pose.

A linear probe says how much of each patch is part. The centre of that silhouette is the part's
place, and the way in which its mass is spread over the directions gives the part's angle.
"""

from functools import cached_property, lru_cache

import numpy as np

from superad.method import ops
from superad.method.layout import Layout
from superad.method.locating.marks import MarksRecipe
from superad.method.locating.placement import Placement
from superad.method.locating.template import Template, TemplateRecipe
from superad.method.merging import Merging, merge_background
from superad.support.arrays import Floats, Mask, Shape, Tensor
from superad.support.records import Count, NotNegative, Parameters, Positive, Record, Share, require

CIRCLE = np.radians(np.arange(-180, 180), dtype=np.float32)


class LocatorRecipe(Parameters, frozen=True):
    overview_patches: Count
    closeup_patches: Count
    """Unless the user sets the scale, the close-up has about this many patches."""
    filling_patches: Count
    """A frame that one part fills is a close-up already, and gets about this many."""
    least_scale: Share
    """A close-up's scale is at least this share of the one that the whole frame would get."""
    most_frame_patches: Count
    """A small part is enlarged only until the whole frame would have this many."""
    stride: Positive
    """Both pictures sample the image at least every this many pixels, and average the samples."""
    fewest_across: Count
    """An image whose overview has fewer patches across is a strip."""
    images: Count
    """How many good images the locator is learned from."""
    moved_images: int
    """This many are also shown moved, so that the probe cannot go by a patch's place."""
    distinct_above: Positive
    """There is a part if its patches lie this far from all patches of the frames' borders."""
    most_on_border: Share
    """A part may cover this share of the border. More is a strip, or fills the frame."""
    one_piece: Share
    """The largest piece must hold this share of the silhouette. If not, there are several parts."""
    busy_above: Positive
    most_busy: Share
    """A patch is busy if its grey levels deviate by more than `busy_above` of the frame's mean. If
    more than `most_busy` of the background is, it may belong to the product."""
    most_frame_share: Share
    """A part whose box usually takes more than this share of the frame is taken to fill it."""
    ridge: Positive
    dead_zone: Share
    """The probe's output counts as 0 or 1 once it is this near, so that its noise moves nothing."""
    harmonics: Count
    """The silhouette's spread over the directions is described by this many Fourier terms."""
    round_below: Share
    """A part whose harmonics are shorter than this is round, and is turned only by its marks."""
    marks: MarksRecipe | None
    prefer_usual: Share
    """The usual angle's match counts this share more, which decides between the equal poses of a
    symmetric part."""
    softness: Positive
    """Angles whose match is within about this share of the best are averaged."""
    spare_degrees: NotNegative
    """A part may turn this much further than the good ones did. Beyond that it lies wrongly."""
    margin: NotNegative
    """The close-up reaches this many overview patches beyond the good silhouettes, divided by the
    number of good images, since a few do not show how large the part can be."""
    merging_from: Count
    """A close-up of at least this many patches has its background merged."""
    merging_images: Count
    """A patch is background if it lies beside no part in this many good close-ups."""
    background_weight: Share
    """How much a patch counts where good images show no part."""
    missing_below: Share
    """A silhouette with less than this share of the usual area is no part."""
    most_cut_off: Share
    """A part is cut off if this much more of it lies outside the frame than in any good image."""
    template: TemplateRecipe | None = None


class Locator(Record, frozen=True):
    recipe: LocatorRecipe
    overview_scale: Positive
    probe: Floats
    """(layers, width) weights whose product with a patch, plus `bias`, is its share of part."""
    bias: float
    reach: Positive
    """No good silhouette reaches further than this from its centre. Lengths are in pixels."""
    shape: Floats
    """The harmonics of the good silhouettes in the common pose: all cosines, then all sines."""
    angles: Floats
    """The angles in radians at which the part may lie. The middle one is the usual."""
    usual_area: Positive
    box: tuple[int, int, int, int]
    """x0, y0, x1, y1 of all good silhouettes, from their centres and in the common pose."""
    usual_silhouette: Floats
    """From 0 to 1 over the close-up: where good images show the part."""
    most_outside: Share
    """The share of the part that may lie outside the frame."""
    background: Mask | None = None
    """The close-up's patches that are merged."""
    marks: Floats | None = None
    """For a round part, their terms in the common pose. They then stand in for the `shape`."""
    symmetries: tuple[float, ...] = ()
    """The turns in radians that the good images do not clearly tell from no turn."""
    template: Template | None = None

    def __post_init__(self) -> None:
        require(self.shape.shape == (2 * self.recipe.harmonics,), "Expected each harmonic twice")
        require(self.box[0] < self.box[2] and self.box[1] < self.box[3], "Expected a box")
        require(len(self.angles) and self.usual_silhouette.ndim == 2, "Expected a silhouette")

    @property
    def box_shape(self) -> Shape:
        return self.box[3] - self.box[1], self.box[2] - self.box[0]

    def merging(self, closeup: Layout) -> Merging | None:
        """A close-up that is cut into tiles is not merged."""
        if self.background is None or closeup.tile != closeup.grid:
            return None
        if (grid := closeup.grid) not in self._mergings:
            self._mergings[grid] = merge_background(
                ops.resize(np.float32(self.background), grid) > 0.99
            )
        return self._mergings[grid]

    @cached_property
    def _mergings(self) -> dict[Shape, Merging]:
        return {}

    def silhouette(self, features: Tensor) -> Tensor:
        """From (layers, patches, width) features to each patch's share of part."""
        xp, dead = ops.namespace(features), self.recipe.dead_zone
        share = xp.sum(ops.matmul(features, self.probe[..., None]), axis=0)[:, 0] + self.bias
        return xp.clip((share - dead) / (1 - 2 * dead), 0.0, 1.0)

    def place(self, silhouette: Tensor, overview: Layout, picture: Tensor) -> Placement:
        xp = ops.namespace(silhouette)
        centre, mass = main_mass(silhouette, overview, self.reach)
        if self.marks is None or (marks := self.recipe.marks) is None:
            spread = harmonics(mass, xp.asarray(overview.centres()) - centre, self.recipe.harmonics)
        else:
            spread = xp.reshape(marks.describe(picture, overview, centre, self.reach), (-1,))
        area = xp.sum(mass, keepdims=True) * overview.cell**2
        rough = Placement(xp.concat([centre, self._best_axis(spread), area]))
        return self.template.refine(rough, overview, picture) if self.template else rough

    @property
    def equal_turns(self) -> Floats:
        """The angles in radians by which a part may be turned without the locator noticing."""
        return CIRCLE[::5] if len(self.angles) == 1 else np.array(self.symmetries, np.float32)

    @property
    def _pattern(self) -> Floats:
        return self.shape if self.marks is None else self.marks

    def _best_axis(self, spread: Tensor) -> Tensor:
        """A mean around the best angle, so that a small change of the image moves it little."""
        xp, (shapes, axes) = ops.namespace(spread), self._turned
        match = ops.matmul(spread, shapes)
        best = xp.take(xp.asarray(axes), xp.reshape(xp.argmax(match), (1,)), axis=0)[0, :]
        is_near = xp.astype(ops.matmul(best, axes.T) > 0.95, xp.float32)
        weights = is_near * xp.exp((match - xp.max(match)) / self.recipe.softness)
        axis = ops.matmul(weights, axes)
        return axis / xp.sqrt(xp.sum(axis * axis))

    @cached_property
    def _turned(self) -> tuple[Floats, Floats]:
        """The shape's (2 * harmonics, angles) at each angle, and the (angles, 2) unit vectors."""
        usual = self.angles[len(self.angles) // 2]
        favour = 1 + self.recipe.prefer_usual * np.cos(self.angles - usual)
        shapes = (
            turned(self._pattern, self.angles) * favour / (np.square(self._pattern).sum() + 1e-9)
        )
        return shapes.astype(np.float32), np.stack([np.cos(self.angles), np.sin(self.angles)], 1)


def main_mass(silhouette: Tensor, overview: Layout, reach: float) -> tuple[Tensor, Tensor]:
    """The centre of the densest piece, and the silhouette without what lies beyond its reach."""
    xp, centres = ops.namespace(silhouette), overview.centres()
    density = ops.matmul(silhouette, _nearness(overview, reach))
    points = xp.asarray(centres)
    centre = xp.take(points, xp.reshape(xp.argmax(density), (1,)), axis=0)[0, :]
    for _ in range(3):  # Mean shift.
        distances = xp.sqrt(xp.sum(xp.square(points - centre), axis=1))
        mass = silhouette * xp.clip(1 + (reach - distances) / overview.cell, 0.0, 1.0) + 1e-6
        centre = ops.matmul(mass, centres) / xp.sum(mass)
    return centre, mass


@lru_cache(maxsize=8)
def _nearness(overview: Layout, reach: float) -> Floats:
    centres = overview.centres()
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
    return np.asarray((1 - gaps / reach).clip(0), np.float32)


def harmonics(mass: Tensor, offsets: Tensor, count: int) -> Tensor:
    """The Fourier terms of the moment of inertia over the directions: cosines, then sines."""
    xp = ops.namespace(mass)
    squares = xp.sum(offsets * offsets, axis=1) + 1e-6
    x, y = (offsets[:, axis] / xp.sqrt(squares) for axis in (0, 1))
    cosines, sines = [x], [y]
    while len(cosines) < count:
        cos, sin = cosines[-1], sines[-1]
        cosines.append(cos * x - sin * y)
        sines.append(sin * x + cos * y)
    inertia = mass * squares
    return ops.matmul(xp.stack(cosines + sines), inertia / xp.sum(inertia))


def turned(shape: Floats, angles: Floats) -> Floats:
    """The (terms, angles) of a shape once it is turned by each angle. It may have several rings."""
    cosines, sines = np.split(np.atleast_2d(shape)[..., None], 2, axis=1)
    orders = np.arange(1, cosines.shape[1] + 1)[:, None]
    terms = (cosines + 1j * sines) * np.exp(1j * orders * angles)
    return np.hstack([terms.real, terms.imag]).reshape(-1, len(angles)).astype(np.float32)
