"""The one step from an image to what the network sees. Its layout maps places back again."""

from dataclasses import dataclass

import numpy as np

from superad.imaging.masks import cells_touched
from superad.method import ops
from superad.method.layout import Layout
from superad.support.arrays import Mask, Tensor

BLANK = 124
"""The grey that the network sees outside the region of interest, so nothing there sways a score."""


@dataclass(frozen=True, eq=False)
class View:
    """An image that is ready for the network."""

    layout: Layout
    inspected: Mask
    """(rows, columns): the patches in the region of interest."""
    working: Tensor
    """The uint8 RGB image at the working size."""

    def shown(self) -> Tensor:
        """The working image, blanked outside the region of interest."""
        return only_patches(self.working, self.inspected)


def prepare(image: Tensor, layout: Layout, roi: Mask | None) -> View:
    """`image` is of the layout's size, or is a stored copy of such an image."""
    return View(layout, inspected_cells(layout, roi), layout.to_working(image))


def inspected_cells(layout: Layout, roi: Mask | None) -> Mask:
    return np.ones(layout.grid, bool) if roi is None else cells_touched(roi, layout.grid)


def only_patches(working: Tensor, kept: Mask) -> Tensor:
    """An image at the working size, blank but for these patches."""
    if kept.all():
        return working
    xp, size = ops.namespace(working), working.shape[0] // len(kept)
    return xp.where(xp.asarray(kept.repeat(size, 0).repeat(size, 1)[..., None]), working, BLANK)
