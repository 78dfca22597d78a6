"""The way from an image to patches and back: one resize, then overlapping tiles."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from superad.support.arrays import Floats, Ints, Pixels, Shape

# Attention costs the square of a tile's patches; up to here it is under half of the work.
MAX_TILE_PATCHES = 2048
# Twice the side of the backbone's position table, which is stretched over each tile.
MAX_TILE_SIDE = 74
# Patches that neighbouring tiles share. Each keeps its half, so no patch lacks context.
OVERLAP = 8


@dataclass(frozen=True)
class Layout:
    """Where each patch of the working grid lies in an image, and which tile supplies it."""

    image: Shape
    grid: Shape
    """Rows and columns of patches. They cover the whole image."""
    tile: Shape
    """Rows and columns of patches in each tile."""
    patch_size: int

    @property
    def working(self) -> Shape:
        return self.grid[0] * self.patch_size, self.grid[1] * self.patch_size

    def starts(self, axis: int) -> Ints:
        """The first patch of each tile along one axis."""
        length, side = self.grid[axis], self.tile[axis]
        count = 1 if side == length else math.ceil((length - OVERLAP) / (side - OVERLAP))
        return np.linspace(0, length - side, count).round().astype(np.int64)

    def resize(self, image: Pixels) -> Pixels:
        """The (height, width, 3) image at the working size."""
        resized = Image.fromarray(image).resize(self.working[::-1], Image.Resampling.BICUBIC)
        return np.asarray(resized)

    def tiles(self, working: Pixels) -> Pixels:
        """Cut an image at the working size into (tiles, height, width, 3), row by row."""
        height, width = (side * self.patch_size for side in self.tile)
        tops, lefts = (self.starts(axis) * self.patch_size for axis in (0, 1))
        return np.stack([working[y : y + height, x : x + width] for y in tops for x in lefts])

    def kept(self) -> Ints:
        """For each patch of the grid, its index among all the tiles' patches."""
        (tile_row, row), (tile_column, column) = self._owners(0), self._owners(1)
        tile = tile_row[:, None] * len(self.starts(1)) + tile_column
        index: Ints = (tile * self.tile[0] + row[:, None]) * self.tile[1] + column
        return index.ravel()

    def to_image(self, values: Floats) -> Floats:
        """Enlarge a map that covers the image to the image's size."""
        enlarged = cv2.resize(values, self.image[::-1], interpolation=cv2.INTER_LINEAR)
        return np.asarray(enlarged, np.float32)

    def _owners(self, axis: int) -> tuple[Ints, Ints]:
        """Per patch along an axis: the tile whose middle is nearest, and the place in it."""
        starts, places = self.starts(axis), np.arange(self.grid[axis])
        owner = np.abs(places[:, None] - (starts + (self.tile[axis] - 1) / 2)).argmin(axis=1)
        return owner, places - starts[owner]


def plan_layout(image: Shape, scale: float, patch_size: int, tiled: bool) -> Layout:
    """Scale an image to the nearest whole number of patches, so that no pixel is cropped."""
    rows, columns = (max(1, round(side * scale / patch_size)) for side in image)
    grid = (rows, columns)
    return Layout(image, grid, _tile_shape(grid) if tiled else grid, patch_size)


def _tile_shape(grid: Shape) -> Shape:
    def side(length: int, count: int) -> int:
        return math.ceil((length + (count - 1) * OVERLAP) / count)

    down = across = 1
    while True:
        rows, columns = side(grid[0], down), side(grid[1], across)
        if rows * columns <= MAX_TILE_PATCHES and max(rows, columns) <= MAX_TILE_SIDE:
            return rows, columns
        if rows > columns:
            down += 1
        else:
            across += 1
