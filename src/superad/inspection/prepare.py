"""The one step from an image to what the network sees. Its framing maps places back again."""

import math
from dataclasses import dataclass

import numpy as np

from superad.engines.interface import Engine, Features, TileShape
from superad.imaging.masks import cells_touched, scale_mask
from superad.imaging.window import Window
from superad.method import ops
from superad.method.framing import Framing, PartFraming
from superad.method.geometry import Geometry
from superad.method.layout import Layout, plan_layout
from superad.method.locating.locator import Locator
from superad.method.locating.placement import Placement
from superad.method.merging import Merging
from superad.method.zones import Zones
from superad.support.arrays import Mask, Shape, Tensor

BLANK = 124
"""The grey that the network sees outside the region of interest, so nothing there sways a score."""
FEWEST_TOKENS = 400
"""With fewer in an image, products share one engine that takes any shape."""


@dataclass(frozen=True, eq=False)
class View:
    """An image that is ready for the network."""

    framing: Framing
    pictures: tuple[Tensor, ...]
    """A uint8 RGB picture for each look."""
    strays: Tensor | None = None
    """The `stray_map`, if the model has a window."""
    overview: Features | None = None
    """The overview's features, if finding the part has needed them already."""

    def shown(self, look: int) -> Tensor:
        """A look's picture, blanked outside the region of interest."""
        return only_patches(self.pictures[look], self.framing.inspected_by_look[look])


@dataclass(frozen=True, eq=False)
class Camera:
    """How a model looks at images."""

    geometry: Geometry
    roi: Mask | None
    window: Window | None
    locator: Locator | None
    zones: Zones | None = None

    def view(
        self,
        engine: Engine,
        image: Tensor,
        shape: Shape | None = None,
        placement: Placement | None = None,
    ) -> View:
        """`shape` is the original's size, if `image` is a stored copy at the working size."""
        shape, locator, features = shape or image.shape[:2], self.locator, None
        frame, strays = self.geometry.layout(shape), None
        if self.window and image.shape[:2] == shape:
            strays = stray_map(image, frame, self.roi, self.window)
        if locator is None:
            return View(self.framing(shape), (self._calmed(frame.to_working(image)),), strays)
        image, layout = self.blanked(image), self.overview(shape, locator.overview_scale)
        overview = layout.sampled(image, locator.recipe.stride)
        if placement is None:
            features = encode_look(engine, layout, only_patches(overview, self.cells(layout)))
            silhouette = locator.silhouette(engine.fetch(features.patches))
            placement = locator.place(silhouette * self.cells(layout).ravel(), layout, overview)
        framing = self.framing(shape, placement)
        assert isinstance(framing, PartFraming)
        return View(
            framing, (self._calmed(_closeup_picture(image, framing)), overview), strays, features
        )

    def framing(self, shape: Shape, placement: Placement | None = None) -> Framing:
        geometry, locator, frame = self.geometry, self.locator, self.geometry.layout(shape)
        if locator is None or placement is None:
            return Framing(frame, self.cells(frame))
        scale, tiling = geometry.scale_of(shape), geometry.recipe.tiling
        closeup = plan_layout(locator.box_shape, scale, geometry.patch_size, tiling)
        overview = self.overview(shape, locator.overview_scale)
        cells = self.cells(frame)
        return PartFraming(
            frame, cells, closeup, overview, self.cells(overview), locator, placement
        )

    def usual_framing(self) -> Framing:
        return self.framing(self.geometry.usual, Placement.at(0, 0, 0))

    def tile_shapes(self) -> tuple[TileShape, ...]:
        """What every image gives the network, if that is much enough to prepare an engine for."""
        framing, size, shapes = self.usual_framing(), self.geometry.patch_size, []
        for look, merging in zip(framing.looks, (framing.merging, None), strict=False):
            tokens = merging.groups.shape if merging else (math.prod(look.tile), 1)
            shapes.append(TileShape(look.tile[0] * size, look.tile[1] * size, *tokens))
        is_fixed = self.geometry.smallest == self.geometry.largest
        return tuple(shapes) if is_fixed and sum(x.tokens for x in shapes) >= FEWEST_TOKENS else ()

    def overview(self, shape: Shape, scale: float) -> Layout:
        return plan_layout(shape, scale, self.geometry.patch_size, None)

    def cells(self, layout: Layout) -> Mask:
        """(rows, columns): the patches that touch the region of interest."""
        roi = self.roi
        return np.ones(layout.grid, bool) if roi is None else cells_touched(roi, layout.grid)

    def _calmed(self, picture: Tensor) -> Tensor:
        return self.zones.calmed(picture, self.geometry.patch_size) if self.zones else picture

    def blanked(self, image: Tensor) -> Tensor:
        """A close-up's patches lie anywhere, so the region of interest is applied to the pixels."""
        if self.roi is None:
            return image
        xp = ops.namespace(image)
        return xp.where(xp.asarray(scale_mask(self.roi, image.shape[:2])[..., None]), image, BLANK)


def encode_look(
    engine: Engine, layout: Layout, picture: Tensor, merging: Merging | None = None
) -> Features:
    if merging:
        return engine.encode(layout.tiles(picture), merging.tokens, merging.groups)
    return engine.encode(layout.tiles(picture), layout.kept())


def _closeup_picture(image: Tensor, framing: PartFraming) -> Tensor:
    closeup, stride = framing.closeup, framing.locator.recipe.stride
    copied = np.divide(image.shape[:2], framing.frame.image)[::-1, None].astype(np.float32)
    samples = math.ceil(copied.max() * closeup.cell / closeup.patch_size / stride)
    return ops.resample(image, framing.matrix(closeup.working) * copied, closeup.working, samples)


def stray_map(image: Tensor, layout: Layout, roi: Mask | None, window: Window) -> Tensor:
    """(rows, columns): the least score of each patch, for values that the window cannot show.

    It is taken from the full-size image, because resizing could hide a single pixel.
    """
    xp = ops.namespace(image)
    strays = window.excess_strays(image, None if roi is None else scale_mask(roi, layout.image))
    counts = xp.astype(strays, xp.float32)
    for pixels, patches in zip(layout.image[::-1], layout.grid[::-1], strict=True):
        patch_of = np.arange(pixels) * patches // pixels
        counts = ops.matmul(counts, np.eye(patches, dtype=np.float32)[patch_of]).mT
    return window.stray_score * xp.astype(counts > 0, xp.float32)


def only_patches(picture: Tensor, kept: Mask) -> Tensor:
    """A look's picture, blank but for these (rows, columns) patches."""
    if kept.all():
        return picture
    xp, size = ops.namespace(picture), picture.shape[0] // len(kept)
    return xp.where(xp.asarray(kept.repeat(size, 0).repeat(size, 1)[..., None]), picture, BLANK)
