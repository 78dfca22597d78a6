"""Missing, misplaced and mismatched pieces, on parts that lie in a fixture.

Each patch of such a part looks normal, so the bank passes it. But a coarse sketch of the whole
frame can be mixed from the good images' sketches only if the same things are in the same places,
in the same combinations. What the best mix leaves over shows where they are not.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from superad.support.arrays import Floats, Halves, Ints, Mask, Shape

# A cell is about this many patches wide, which forgives the play of a fixture.
CELL_PATCHES = 3
MOST_CELLS = 256
# Neighbouring channels are summed in groups. That keeps distances, on average, in less room.
FOLD = 4
# Both in units of the sketches' mean squared length. The offset makes the weights sum to about 1.
RIDGE, OFFSET = 0.3, 10.0
# What good images leave over varies far more than their patch distances. This power evens that out.
POWER = 0.7
# A direction that light moves by the average amount counts 1 + DAMPING times less.
DAMPING = 8


def cells_for(grid: Shape) -> Shape:
    side = max(CELL_PATCHES, math.sqrt(math.prod(grid) / MOST_CELLS))
    return max(1, round(grid[0] / side)), max(1, round(grid[1] / side))


def pooling(patches: int, cells: int) -> Floats:
    """(cells, patches) weights that average along one axis."""
    weights = cv2.resize(np.eye(patches), (patches, cells), interpolation=cv2.INTER_AREA)
    return weights.astype(np.float32)


def sketch(vectors: Floats, grid: Shape, cells: Shape) -> Floats:
    """From (layers, patches, width) to (cells, layers * width / FOLD)."""
    rows = pooling(grid[0], cells[0]) @ vectors.reshape(len(vectors), grid[0], -1)
    pooled = pooling(grid[1], cells[1]) @ rows.reshape(len(vectors), cells[0], grid[1], -1)
    by_cell = pooled.transpose(1, 2, 0, 3).reshape(math.prod(cells), -1, FOLD)
    return np.asarray(by_cell.sum(axis=2), np.float32)


def damping_for(changes: Floats) -> Floats:
    """A (channels, channels) matrix that shrinks the directions in which light moves a sketch.

    `changes` are (images, cells, channels): sketches in other light, less the same ones as shot.
    """
    flat = changes.reshape(-1, changes.shape[-1])
    variances, directions = np.linalg.eigh(flat.T @ flat)
    shrink = (1 + DAMPING * variances / (variances.mean() + 1e-12)) ** -0.5
    return np.asarray(directions * shrink @ directions.T, np.float32)


@dataclass(frozen=True, eq=False)
class Arrangement:
    cells: Shape
    mean: Floats
    """(cells, channels)"""
    examples: Halves
    """(examples, cells * channels) sketches of good images, less the mean."""
    length: float
    """Their mean squared length."""
    gain: float = 1.0
    """Brings what is left over to the scale of the patch distances."""
    power: float = 1.0
    damping: Floats | None = None
    """Multiplies a sketch once the mean is taken off. The examples have had it."""

    @classmethod
    def of(cls, sketches: Floats, cells: Shape, damping: Floats | None = None) -> "Arrangement":
        mean = sketches.mean(axis=0)
        examples = _centred(sketches, mean, damping).reshape(len(sketches), -1)
        length = float(np.square(examples).sum(axis=1).mean()) + 1e-6
        return cls(cells, mean, examples.astype(np.float16), length, damping=damping)

    @cached_property
    def basis(self) -> Floats:
        return self.examples.astype(np.float32)

    @cached_property
    def kernel(self) -> Floats:
        products = self.basis @ self.basis.T / self.length
        return np.asarray(products + OFFSET + RIDGE * np.eye(len(products)), np.float32)

    def left_over(self, image: Floats, barred: Mask | None = None) -> Floats:
        """From a sketch to a map of the cells. The barred examples are not mixed in."""
        used: Ints = np.arange(len(self.basis)) if barred is None else np.flatnonzero(~barred)
        centred = _centred(image, self.mean, self.damping).ravel()
        weights = np.zeros(len(self.basis), np.float32)
        likeness = (self.basis @ centred)[used] / self.length + OFFSET
        weights[used] = np.linalg.solve(self.kernel[np.ix_(used, used)], likeness)
        rest = (centred - weights @ self.basis).reshape(self.mean.shape)
        rest -= rest.mean(axis=0)  # What all cells share is light, not arrangement.
        energy = np.square(rest).sum(axis=1).reshape(self.cells)
        return np.asarray(self.gain * energy**self.power, np.float32)

    def knowing(self, image: Floats) -> "Arrangement":
        """With one more example, unless the sketch is nearly one already."""
        centred = _centred(image, self.mean, self.damping).ravel()
        if np.square(self.basis - centred).sum(axis=1).min() < 1e-3 * self.length:
            return self
        return replace(self, examples=np.vstack([self.examples, centred.astype(np.float16)]))


def unexplained_share(sketches: Floats, cells: Shape) -> float:
    """How much of a frame's variety is usually left when each sketch is mixed from the others."""
    arrangement, alone = Arrangement.of(sketches, cells), np.eye(len(sketches), dtype=bool)
    left = [arrangement.left_over(*each).mean() for each in zip(sketches, alone, strict=True)]
    return float((np.median(left) + 1e-12) / (sketches.var(axis=(0, 1)).sum() + 1e-12))


def _centred(sketches: Floats, mean: Floats, damping: Floats | None) -> Floats:
    return sketches - mean if damping is None else (sketches - mean) @ damping
