"""The one step from an image to what the network sees. Its layout maps places back again."""

from dataclasses import dataclass

import numpy as np

from superad.imaging.masks import cells_touched, scale_mask
from superad.imaging.window import Window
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
    strays: Tensor | None = None
    """The `stray_map`, if the model has a window."""

    def shown(self) -> Tensor:
        """The working image, blanked outside the region of interest."""
        return only_patches(self.working, self.inspected)


def prepare(image: Tensor, layout: Layout, roi: Mask | None, window: Window | None = None) -> View:
    """`image` is of the layout's size, or is a stored copy of such an image."""
    strays = stray_map(image, layout, roi, window) if window else None
    return View(layout, inspected_cells(layout, roi), layout.to_working(image), strays)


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


def inspected_cells(layout: Layout, roi: Mask | None) -> Mask:
    return np.ones(layout.grid, bool) if roi is None else cells_touched(roi, layout.grid)


def only_patches(working: Tensor, kept: Mask) -> Tensor:
    """An image at the working size, blank but for these patches."""
    if kept.all():
        return working
    xp, size = ops.namespace(working), working.shape[0] // len(kept)
    return xp.where(xp.asarray(kept.repeat(size, 0).repeat(size, 1)[..., None]), working, BLANK)
