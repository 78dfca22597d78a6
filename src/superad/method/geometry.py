"""The scale at which a model looks at images, and the sizes that it is meant for."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from superad.errors import ImageError
from superad.method.layout import Layout, Tiling, plan_layout
from superad.settings import Settings
from superad.support.arrays import Doubles, Mask, Shape
from superad.support.records import Count, Parameters, Positive, Record, require

STRIP_ASPECT = 4
"""An image that is this many times as long as it is wide is a strip, not a camera's frame."""


class ScaleRecipe(Parameters, frozen=True):
    patches: Count
    """Unless the user sets the scale, an image is scaled to about this many patches."""
    fewest_patches: Count
    """A smaller image is enlarged only until it has this many."""
    scales: tuple[Positive, Positive]
    """The limits of that scale. Shrinking further loses what a large sensor was bought for, and
    enlarging further shows nothing new."""
    fewest_across: Count
    """A long, narrow image is scaled so that its short side has at least this many patches."""
    defect_in_patches: Positive
    """The width of the smallest defect that is reliably seen."""
    stride: Positive | None
    """See `Layout`. None always resizes with antialiased bicubic weights, as the paper does."""
    tiling: Tiling | None
    most_patches: Count
    """Larger images are refused, since they would exhaust the memory."""
    size_slack: Positive
    """A side may be this many times outside those of the good images."""
    most_extra_slack: Positive
    """The slack grows if the good images vary in size, by up to this factor."""
    takes_any_size: bool
    """Bring every image to the same short side, and only warn of an unusual size."""


class Geometry(Record, frozen=True):
    recipe: ScaleRecipe
    scale: Positive | None
    """Working pixels for each image pixel. None if every image is brought to `short_side`."""
    short_side: Count | None
    patch_size: Count
    usual: tuple[Count, Count]
    """The commonest size among the good images."""
    smallest: tuple[Count, Count]
    largest: tuple[Count, Count]
    length_axis: Literal[0, 1] | None = None
    """The axis along which the good images run, if they are strips of any length."""

    def __post_init__(self) -> None:
        require(self.scale or self.short_side, "Expected a scale or a short side")

    @classmethod
    def plan(
        cls, shapes: Sequence[Shape], recipe: ScaleRecipe, settings: Settings, patch_size: int
    ) -> "Geometry":
        sizes = np.array(shapes)
        area, short = float(np.median(sizes.prod(axis=1))), float(np.median(sizes.min(axis=1)))
        scale: float | None
        if settings.smallest_defect:
            pixels = settings.smallest_defect / (settings.mm_per_pixel or 1)
            scale = recipe.defect_in_patches * patch_size / pixels
        elif settings.short_side:
            scale = None if recipe.takes_any_size else settings.short_side / short
        else:
            for_strips = min(1, recipe.fewest_across * patch_size / short)
            usual_scale, enlarged = (
                patch_size * math.sqrt(count / area)
                for count in (recipe.patches, recipe.fewest_patches)
            )
            scale = max(min(usual_scale, 1), enlarged, for_strips)
            scale = min(max(scale, recipe.scales[0]), recipe.scales[1])
        usual = Counter(shapes).most_common(1)[0][0]
        smallest, largest = (tuple(each.tolist()) for each in (sizes.min(0), sizes.max(0)))
        low, high = np.quantile(sizes, (0.1, 0.9), axis=0)  # One cropped image says nothing.
        axis = _length_axis(recipe, usual, high / low)
        return cls(recipe, scale, settings.short_side, patch_size, usual, smallest, largest, axis)

    def zoomed(self, zoom: float) -> "Geometry":
        return self if zoom == 1 else replace(self, scale=zoom * self.scale_of(self.usual))

    def scale_of(self, shape: Shape) -> float:
        return self.scale or (self.short_side or 0) / min(shape)

    def layout(self, shape: Shape, name: str = "The image") -> Layout:
        scale, limit = self.scale_of(shape), self.recipe.most_patches
        patches = round(math.prod(shape) * (scale / self.patch_size) ** 2)
        if patches > limit:
            raise ImageError(
                f"{name} is {_size(shape)}, which makes {patches} patches at this scale. The "
                f"limit is {limit}. Fit with a smaller --short-side."
            )
        layout = plan_layout(shape, scale, self.patch_size, self.recipe.tiling, self.recipe.stride)
        if not self._has_new_length(shape):
            return layout
        # A patch's features depend on how much lies around it, so the tiles are those of the fit.
        is_upright = self.length_axis == 0
        fitted = (self.usual[0], shape[1]) if is_upright else (shape[0], self.usual[1])
        rows, columns = self.layout(fitted).tile
        least = 2 * layout.overlap  # Shorter tiles would hardly get along the strip.
        tile = (max(rows, least), columns) if is_upright else (rows, max(columns, least))
        return dataclasses.replace(layout, tile=tile)

    def mismatch(self, shape: Shape) -> str | None:
        """What was expected, if this size is far from all that were fitted."""
        if self._sides_near_fitted(shape).all():
            return None
        return f"is {_size(shape)}, but the good images are {self.describe()}"

    def is_strip(self, shape: Shape) -> bool:
        """Whether the good images are strips, and this is one of their width and any length."""
        axis = self.length_axis
        return axis is not None and bool(self._sides_near_fitted(shape)[1 - axis])

    def is_short_strip(self, shape: Shape) -> bool:
        """Whether it is such a strip, and much shorter than all that were fitted."""
        return self._has_new_length(shape) and math.prod(shape) < math.prod(self.usual)

    def _has_new_length(self, shape: Shape) -> bool:
        return self.is_strip(shape) and not self._sides_near_fitted(shape).all()

    def _sides_near_fitted(self, shape: Shape) -> Mask:
        variety = np.sqrt(np.divide(self.largest, self.smallest))
        slack = self.recipe.size_slack * variety.clip(max=self.recipe.most_extra_slack)
        return np.asarray((shape >= self.smallest / slack) & (shape <= self.largest * slack))

    def describe(self) -> str:
        if self.smallest == self.largest:
            return _size(self.usual)
        return f"{_size(self.smallest)} to {_size(self.largest)}"

    @property
    def smallest_defect(self) -> float:
        """The width of the smallest defect that is reliably seen, in the image's own pixels."""
        return self.recipe.defect_in_patches * self.patch_size / self.scale_of(self.usual)


def _length_axis(recipe: ScaleRecipe, usual: Shape, variety: Doubles) -> Literal[0, 1] | None:
    """`variety` is how many times longer each side is in some good images than in others."""
    if recipe.takes_any_size:  # It has its own way with other sizes.
        return None
    # A line-scan camera fixes one side and leaves the other free, which may be the shorter.
    if variety.min() == 1 and variety.max() > recipe.size_slack:
        return 0 if variety[0] > 1 else 1
    if max(usual) >= STRIP_ASPECT * min(usual):
        return 0 if usual[0] > usual[1] else 1
    return None


def _size(shape: Shape) -> str:
    return f"{shape[1]}x{shape[0]}"
