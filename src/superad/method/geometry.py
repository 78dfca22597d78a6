"""The scale at which a model looks at images, and the sizes that it is meant for."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from superad.errors import ImageError
from superad.method.layout import Layout, plan_layout
from superad.settings import Settings
from superad.support.arrays import Shape

# Unless told, a frame is scaled to about this many patches: the size that DINOv2 was trained at.
USUAL_PATCHES = 38 * 38
# Enlarging further shows nothing new. Shrinking further loses what a large sensor was bought for.
SCALES = (1 / 3, 2.0)
# A narrow strip keeps this many patches across, if it has the pixels.
FEWEST_ACROSS = 18
# A defect is reliably seen from about half a patch.
DEFECT_IN_PATCHES = 0.5
# Untiled, attention costs the square of the patches. Tiled, memory grows with them.
MAX_PATCHES = {False: 16_384, True: 250_000}
# How far a side may lie outside those of the good images, which is more if they vary.
SIZE_SLACK = 1.15


@dataclass(frozen=True)
class Geometry:
    scale: float | None
    """Working pixels for each image pixel. None if every image is brought to `short_side`."""
    short_side: int | None
    patch_size: int
    tiled: bool
    usual: Shape
    """The commonest size among the good images."""
    smallest: Shape
    largest: Shape

    @classmethod
    def plan(cls, shapes: Sequence[Shape], settings: Settings, patch_size: int) -> "Geometry":
        sizes = np.array(shapes)
        area, short = float(np.median(sizes.prod(axis=1))), float(np.median(sizes.min(axis=1)))
        scale: float | None
        if settings.smallest_defect:
            pixels = settings.smallest_defect / (settings.mm_per_pixel or 1)
            scale = DEFECT_IN_PATCHES * patch_size / pixels
        elif settings.short_side:
            scale = None if settings.is_paper else settings.short_side / short
        else:
            for_strips = min(1, FEWEST_ACROSS * patch_size / short)
            scale = max(patch_size * math.sqrt(USUAL_PATCHES / area), for_strips)
            scale = min(max(scale, SCALES[0]), SCALES[1])
        usual = Counter(shapes).most_common(1)[0][0]
        smallest, largest = (tuple(each.tolist()) for each in (sizes.min(0), sizes.max(0)))
        tiled = not settings.is_paper
        return cls(scale, settings.short_side, patch_size, tiled, usual, smallest, largest)

    def scale_of(self, shape: Shape) -> float:
        return self.scale or (self.short_side or 0) / min(shape)

    def layout(self, shape: Shape, name: str = "The image") -> Layout:
        scale, limit = self.scale_of(shape), MAX_PATCHES[self.tiled]
        patches = round(math.prod(shape) * (scale / self.patch_size) ** 2)
        if patches > limit:
            raise ImageError(
                f"{name} is {_size(shape)}, which makes {patches} patches at this scale. The "
                f"limit is {limit}. Fit with a smaller --short-side."
            )
        return plan_layout(shape, scale, self.patch_size, self.tiled)

    def mismatch(self, shape: Shape) -> str | None:
        """What was expected, if this size is far from all that were fitted."""
        slack = SIZE_SLACK * np.sqrt(np.divide(self.largest, self.smallest)).clip(max=1.5)
        if (shape >= self.smallest / slack).all() and (shape <= self.largest * slack).all():
            return None
        return f"is {_size(shape)}, but the good images are {self.describe()}"

    def describe(self) -> str:
        if self.smallest == self.largest:
            return _size(self.usual)
        return f"{_size(self.smallest)} to {_size(self.largest)}"

    @property
    def smallest_defect(self) -> float:
        """In the image's own pixels."""
        return DEFECT_IN_PATCHES * self.patch_size / self.scale_of(self.usual)


def _size(shape: Shape) -> str:
    return f"{shape[1]}x{shape[0]}"
