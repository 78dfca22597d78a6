"""The way from an image to a grid of patches, and back: one resize, then overlapping tiles."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from superad.method import ops
from superad.support.arrays import Floats, Ints, Shape, Tensor
from superad.support.records import Count, Parameters


class Tiling(Parameters, frozen=True):
    """How a large image is cut up for the network."""

    most_patches: Count
    """The most patches in a tile. The cost of attention grows with their square."""
    longest_side: Count
    """The most patches along a tile's side, over which the position table is stretched."""
    overlap: int
    """Patches that neighbouring tiles share. Each keeps its half, so no patch lacks context."""

    def tile_shape(self, grid: Shape) -> Shape:
        def side(length: int, count: int) -> int:
            return math.ceil((length + (count - 1) * self.overlap) / count)

        down = across = 1
        while True:
            rows, columns = side(grid[0], down), side(grid[1], across)
            if rows * columns <= self.most_patches and max(rows, columns) <= self.longest_side:
                return rows, columns
            if rows > columns:
                down += 1
            else:
                across += 1

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < min(self.longest_side, math.isqrt(self.most_patches)):
            raise ValueError("The overlap must be smaller than a tile")


@dataclass(frozen=True)
class Layout:
    """Where each patch of the working grid lies in an image, and which tile supplies it."""

    image: Shape
    grid: Shape
    """Rows and columns of patches. They cover the whole image."""
    tile: Shape
    """Rows and columns of patches in each tile. Mirror images fill one that exceeds the grid."""
    overlap: int
    patch_size: int
    stride: float | None = None
    """If given, an image that shrinks to under half is sampled at least every this many pixels."""

    @property
    def working(self) -> Shape:
        """The size in pixels at which the network sees the image."""
        return self.grid[0] * self.patch_size, self.grid[1] * self.patch_size

    @property
    def cell(self) -> float:
        """The side of a patch in the image's pixels."""
        return math.sqrt(math.prod(self.image) / math.prod(self.grid))

    def centres(self) -> Floats:
        """(patches, 2): x and y of each patch's middle in the image's pixels, row by row."""
        return _centres(self.image, self.grid)

    def to_working(self, image: Tensor) -> Tensor:
        """The (height, width, 3) image, or a stored copy of it, at the working size."""
        if self.stride and np.divide(image.shape[:2], self.working).min() > 2:
            return self.sampled(image, self.stride)
        return ops.resize_photograph(image, self.working)

    def sampled(self, image: Tensor, stride: float) -> Tensor:
        """The same as the means of samples, which is several times as fast on a large image."""
        samples = math.ceil(np.divide(image.shape[:2], self.working).max() / stride)
        return ops.shrink(image, self.working, samples)

    def starts(self, axis: int) -> Ints:
        """The first patch of each tile along one axis."""
        length, side = self.grid[axis], self.tile[axis]
        count = 1 if side >= length else math.ceil((length - self.overlap) / (side - self.overlap))
        return np.linspace(0, max(0, length - side), count).round().astype(np.int64)

    def tiles(self, working: Tensor) -> Tensor:
        """Cut an image at the working size into (tiles, height, width, 3), row by row."""
        height, width = (side * self.patch_size for side in self.tile)
        working = _mirrored_to(working, (height, width))
        tops, lefts = ((self.starts(axis) * self.patch_size).tolist() for axis in (0, 1))
        pieces = [working[y : y + height, x : x + width, ...] for y in tops for x in lefts]
        return ops.namespace(working).stack(pieces)

    def kept(self) -> Ints:
        """For each patch of the grid, its index among all the tiles' patches."""
        return _kept(self)


@lru_cache(maxsize=16)
def _centres(image: Shape, grid: Shape) -> Floats:
    places = np.argwhere(np.ones(grid, bool)) + 0.5
    centres = np.asarray((places * image / grid)[:, ::-1], np.float32, order="C")
    centres.flags.writeable = False
    return centres


@lru_cache(maxsize=16)
def _kept(layout: Layout) -> Ints:
    (tile_row, row), (tile_column, column) = _owners(layout, 0), _owners(layout, 1)
    tile = tile_row[:, None] * len(layout.starts(1)) + tile_column
    index: Ints = ((tile * layout.tile[0] + row[:, None]) * layout.tile[1] + column).ravel()
    index.flags.writeable = False
    return index


def _owners(layout: Layout, axis: int) -> tuple[Ints, Ints]:
    """For each patch along an axis: the tile whose middle is nearest, and the place in it."""
    starts, places = layout.starts(axis), np.arange(layout.grid[axis])
    owner = np.abs(places[:, None] - (starts + (layout.tile[axis] - 1) / 2)).argmin(axis=1)
    return owner, places - starts[owner]


def _mirrored_to(picture: Tensor, least: Shape) -> Tensor:
    """A picture of at least this size, which goes on below and to the right as its mirror image."""
    xp = ops.namespace(picture)
    for axis, side in enumerate(least):
        length = picture.shape[axis]
        if length < side:
            places = np.pad(np.arange(length), (0, side - length), "symmetric")
            picture = xp.take(picture, xp.asarray(places), axis=axis)
    return picture


def plan_layout(
    image: Shape, scale: float, patch_size: int, tiling: Tiling | None, stride: float | None = None
) -> Layout:
    """Scale an image to the nearest whole number of patches, so that no pixel is cropped."""
    rows, columns = (max(1, round(side * scale / patch_size)) for side in image)
    grid = (rows, columns)
    if tiling is None:
        return Layout(image, grid, grid, 0, patch_size, stride)
    return Layout(image, grid, tiling.tile_shape(grid), tiling.overlap, patch_size, stride)
