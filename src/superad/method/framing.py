"""What the network is shown of an image, and the way from its patches back to the image.

It is shown either the whole frame, or a close-up of the part and then an overview of the frame.
Each of those pictures is a look. Values for patches are kept as one vector, look after look and
row by row. The first look is the main one.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from superad.method import ops
from superad.method.layout import Layout
from superad.method.locating.locator import Locator
from superad.method.locating.placement import Placement
from superad.method.merging import Merging
from superad.method.regions import fill_closed
from superad.support.arrays import Floats, Ints, Mask, Shape, Tensor


@dataclass(frozen=True, eq=False)
class Framing:
    """The whole frame as the only look."""

    frame: Layout
    """The whole image at the working scale. Maps are drawn on its grid."""
    cells: Mask
    """The cells of that grid that lie in the region of interest."""

    @property
    def looks(self) -> tuple[Layout, ...]:
        return (self.frame,)

    @property
    def main(self) -> Layout:
        return self.looks[0]

    @property
    def inspected_by_look(self) -> tuple[Mask, ...]:
        return (self.cells,)

    @property
    def merging(self) -> Merging | None:
        """How the main look's patches share tokens, if any do."""
        return None

    @cached_property
    def tokens(self) -> Ints:
        """Each patch's token. Patches of one token have the same features."""
        if self.merging is None:
            return np.arange(len(self.inspected))
        others = np.arange(len(self.inspected) - len(self.merging.tokens))
        return np.concatenate([self.merging.tokens, others + len(self.merging.groups)])

    def highest_by_token(self, values: Tensor) -> Tensor:
        """From a value for each patch to the highest among each token's patches."""
        if self.merging is None:
            return values
        xp, groups = ops.namespace(values), self.merging.groups
        grouped = xp.reshape(xp.take(values, xp.asarray(groups.ravel())), groups.shape)
        return xp.concat([xp.max(grouped, axis=1), values[len(self.merging.tokens) :]])

    @cached_property
    def inspected(self) -> Mask:
        """The patches that can count, wherever the part lies."""
        return np.concatenate([each.ravel() for each in self.inspected_by_look])

    @cached_property
    def edge(self) -> Mask:
        """The main look's outermost patches."""
        edge = np.ones(self.main.grid, bool)
        edge[1:-1, 1:-1] = False
        return np.asarray(self.padded(edge))

    @cached_property
    def border(self) -> Mask:
        """The outermost inspected patches of the look that shows the whole frame."""
        ring = border_of(self.inspected_by_look[-1]).ravel()
        return np.concatenate([np.zeros(len(self.inspected) - len(ring), bool), ring])

    def coverage(self) -> Tensor:
        """How far each patch shows something that it is responsible for, from 0 to 1."""
        return self.inspected.astype(np.float32)

    def weights(self) -> Tensor:
        """How much each patch's anomaly counts."""
        return self.coverage()

    def usual_part(self) -> Floats:
        """(rows, columns) of the main look: 1 where good images show the part, 0 beside it."""
        return np.ones(self.main.grid, np.float32)

    def main_grid(self, values: Tensor) -> Tensor:
        """From (patches, ...) to the main look's (rows, columns, ...)."""
        own = values[: math.prod(self.main.grid), ...]
        return ops.namespace(values).reshape(own, (*self.main.grid, *values.shape[1:]))

    def padded(self, main: Tensor) -> Tensor:
        """From the main look's (rows, columns) to all patches, with 0 for the others."""
        xp, others = ops.namespace(main), sum(math.prod(each.grid) for each in self.looks[1:])
        flat = xp.reshape(main, (-1,))
        return xp.concat([flat, xp.zeros(others, dtype=flat.dtype)]) if others else flat

    def to_frame(self, main: Tensor, values: Tensor) -> Tensor:
        """One map of the whole frame, from a map of the main look and all patches' values.

        It has as many values along a patch as `main` has.
        """
        return main

    def place_of(self, patch: int) -> tuple[int, int, int]:
        """A patch's look, row and column."""
        look, rest = (
            (0, patch) if patch < (first := math.prod(self.main.grid)) else (1, patch - first)
        )
        return look, *divmod(rest, self.looks[look].grid[1])

    def centres(self) -> Floats:
        """(patches, 2): x and y of each patch's middle in the image."""
        return self.frame.centres()

    def points_at(self, shares: Floats) -> Floats:
        """From (points, 2) shares of the main look's width and height to the image's pixels."""
        return np.asarray(shares * self.frame.image[::-1], np.float32)

    def shares_of(self, points: Floats) -> Floats:
        """The way back."""
        corner, right, below = self.points_at(np.array([(0, 0), (1, 0), (0, 1)], np.float32))
        sides = np.stack([right - corner, below - corner])
        return np.asarray((points - corner) @ np.linalg.inv(sides), np.float32)

    def patch_at(self, x: int, y: int) -> int:
        """The patch that is responsible for a pixel of the image."""
        distances = np.abs(self.centres() - (x + 0.5, y + 0.5)).sum(axis=1)
        return int(np.where(self.coverage() > 0, distances, np.inf).argmin())

    def box_of(self, patch: int) -> tuple[int, int, int, int]:
        """x0, y0, x1, y1 of a patch in the image."""
        look, size = self.looks[self.place_of(patch)[0]], np.array(self.frame.image[::-1])
        centre, half = self.centres()[patch], np.divide(look.image, look.grid)[::-1] / 2
        x0, y0 = (centre - half).round().clip(0, size - 1).astype(int).tolist()
        x1, y1 = (centre + half).round().clip(1, size).astype(int).tolist()
        return x0, y0, x1, y1


@dataclass(frozen=True, eq=False)
class PartFraming(Framing):
    """A close-up of the part in its common pose, and an overview for the rest of the frame."""

    closeup: Layout
    overview: Layout
    overview_cells: Mask
    locator: Locator
    placement: Placement

    @property
    def looks(self) -> tuple[Layout, ...]:
        return self.closeup, self.overview

    @property
    def inspected_by_look(self) -> tuple[Mask, ...]:
        return np.ones(self.closeup.grid, bool), self.overview_cells

    @property
    def merging(self) -> Merging | None:
        return self.locator.merging(self.closeup)

    def matrix(self, shape: Shape) -> Tensor:
        """The (2, 3) matrix from a picture of this size that covers the close-up, to the image."""
        steps = np.diag(np.divide(self.closeup.image, shape)[::-1]).astype(np.float32)
        corner = self.placement.to_image(np.array([self.locator.box[:2]], np.float32))
        linear = ops.matmul(self.placement.turning(), steps)
        return ops.namespace(linear).concat([linear, corner.mT], axis=1)

    def beyond_frame(self) -> Tensor:
        """How far each of the close-up's patches lies outside the frame, in patches."""
        places, size = self._closeup_centres(), np.array(self.frame.image[::-1], np.float32)
        xp = ops.namespace(places)
        return xp.max(xp.maximum(-places, places - size), axis=1) / self.closeup.cell

    def coverage(self) -> Tensor:
        return self._coverage

    @cached_property
    def _coverage(self) -> Tensor:
        """The close-up covers what it shows of the frame, and the overview all the rest."""
        xp, box = ops.namespace(self.placement.values), np.array(self.locator.box, np.float32)
        close = xp.clip(0.5 - self.beyond_frame(), 0.0, 1.0)
        if not self.cells.all():
            steps = np.divide(self.frame.grid, self.frame.image)[::-1, None].astype(np.float32)
            cells, matrix = self.cells.astype(np.float32), self.matrix(self.closeup.grid) * steps
            in_region = ops.warp(xp.asarray(cells), matrix, self.closeup.grid)
            close = close * xp.reshape(xp.minimum(2 * in_region, 1.0), (-1,))
        offsets = self.placement.to_part(self.overview.centres())
        outside = xp.max(xp.maximum(-offsets + box[:2], offsets - box[2:]), axis=1)
        far = xp.clip(1 + 2 * outside / self.overview.cell, 0.0, 1.0)
        return xp.concat([close, far * self.overview_cells.ravel().astype(np.float32)])

    def weights(self) -> Tensor:
        """Lint beside the part counts less than a mark on it."""
        least = self.locator.recipe.background_weight
        return self.coverage() * (least + (1 - least) * self.padded(self.usual_part()))

    def usual_part(self) -> Floats:
        return np.asarray(
            cv2.resize(self.locator.usual_silhouette, self.closeup.grid[::-1]), np.float32
        )

    def silhouette(self, features: Tensor) -> Tensor:
        """From the close-up's (layers, rows, columns, width) to each patch's share of part."""
        xp, (layers, _, _, width) = ops.namespace(features), features.shape
        return self.main_grid(self.locator.silhouette(xp.reshape(features, (layers, -1, width))))

    def share_outside(self, silhouette: Tensor) -> Tensor:
        """The close-up repeats the frame's outermost pixels, so a cut-off part goes on there."""
        xp = ops.namespace(silhouette)
        outside = xp.clip(self.beyond_frame(), 0.0, 1.0)
        return xp.sum(xp.reshape(silhouette, (-1,)) * outside) / (xp.sum(silhouette) + 1)

    def is_symmetric(self, area: Mask) -> bool:
        """Whether this area of the close-up covers the same of the part in each of its equal poses,
        to within a patch."""
        x0, y0, _, _ = self.locator.box
        side = 2 * math.ceil(self.closeup.cell * len(area) / self.closeup.image[0]) + 1
        scale = np.divide(area.shape, self.closeup.image)[::-1]
        part = fill_closed(ops.resize(self.usual_part(), area.shape) > 0.5)
        near = (ops.box_max(area.astype(np.float32), side) > 0) | ~part
        offsets = (np.argwhere(area & part)[:, ::-1] + 0.5) / scale + (x0, y0)
        for angle in self.locator.equal_turns:
            moved = Placement.at(-x0, -y0, math.degrees(angle)).to_image(offsets) * scale
            columns, rows = moved.astype(int).clip(0, np.subtract(area.shape[::-1], 1)).T
            if not near[rows, columns].all():
                return False
        return True

    def near_part(self, silhouette: Tensor) -> Tensor:
        """1 for the patches on the part or beside its rim, and 0 for those apart from it.

        The part is all that good images show of it, and whatever hangs on to that in this image's
        (rows, columns) `silhouette` of the close-up, such as a burr or a loose wire.
        """
        xp = ops.namespace(silhouette)
        seen = xp.astype(silhouette > 0, xp.float32)
        part = xp.asarray((self.usual_part() > 0).astype(np.float32))
        for _ in range(max(self.closeup.grid) // 2):
            part = xp.maximum(part, seen * ops.box_max(part, 3))
        # The part was placed by the overview, so its rim is known to about one of those patches.
        reach = math.ceil(self.overview.cell / self.closeup.cell)
        rings = reach + 1  # The outermost stays 0, and stands for all that lies further out.
        for _ in range(rings):
            part = ops.with_zero_ring(part)
        near = ops.box_max(part, 2 * reach + 1)
        grid = self.overview.grid
        far = ops.warp(near, self._to_closeup(grid, self.closeup.grid, rings), grid)
        close = near[rings:-rings, rings:-rings]
        return xp.concat([xp.reshape(close, (-1,)), xp.reshape(far, (-1,))])

    def to_frame(self, main: Tensor, values: Tensor) -> Tensor:
        xp, zoom = ops.namespace(main), main.shape[0] // self.closeup.grid[0]
        shape = (zoom * self.frame.grid[0], zoom * self.frame.grid[1])
        far = xp.reshape(values[math.prod(self.closeup.grid) :], self.overview.grid)
        matrix = self._to_closeup(shape, main.shape, 1)
        return xp.maximum(ops.warp(ops.with_zero_ring(main), matrix, shape), ops.resize(far, shape))

    def _to_closeup(self, shape: Shape, closeup_shape: Shape, rings: int) -> Tensor:
        """The matrix from a map of the frame to one of the close-up that has rings around it."""
        xp = ops.namespace(self.placement.values)
        shrink = np.divide(closeup_shape, self.closeup.image)[::-1, None].astype(np.float32)
        steps = np.divide(self.frame.image, shape)[::-1].astype(np.float32)
        origin = self.placement.to_part(np.zeros((1, 2), np.float32)).mT
        corner = np.array(self.locator.box[:2], np.float32)[:, None]
        linear = self.placement.turning().mT * steps * shrink
        return xp.concat([linear, (origin - corner) * shrink + rings], axis=1)

    def centres(self) -> Floats:
        return np.concatenate([self._closeup_centres(), self.overview.centres()])

    def points_at(self, shares: Floats) -> Floats:
        matrix = self.matrix((1, 1))
        return np.asarray(shares @ matrix[:, :2].T + matrix[:, 2], np.float32)

    def _closeup_centres(self) -> Tensor:
        corner = np.array(self.locator.box[:2], np.float32)
        return self.placement.to_image(self.closeup.centres() + corner)


def border_of(cells: Mask) -> Mask:
    """The outermost of these cells."""
    inner = cv2.erode(cells.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,)) > 0
    return np.asarray(cells & ~inner)
