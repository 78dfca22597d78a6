"""The term for missing, misplaced and mismatched pieces, on parts in a fixture or a common pose.

Each patch of such a part looks normal, so the bank passes it. This term pools the features into a
coarse grid of cells, and rebuilds the whole grid from the good images' grids. That works only if
the same things are in the same places and combinations, so the residual shows where they are not.
"""

import math
from itertools import chain

import cv2
import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Shown
from superad.method.terms.rebuilding import Rebuilding, RebuildingRecipe, stored_examples
from superad.support.arrays import Floats, Ints, Shape, Tensor
from superad.support.records import Count, NotNegative, Positive, Share, require

_LEVEL_IMAGES = 24


class ArrangementRecipe(RebuildingRecipe, frozen=True, tag="arrangement"):
    cell_patches: Positive
    """A cell is about this many patches wide, which forgives the play of a fixture."""
    most_cells: Count
    fold: Count
    """Channels are summed in groups of this size, which keeps distances on average in less room."""
    power: Positive
    """The map is this power of each cell's squared residual."""
    damping: NotNegative
    """A direction that light moves by the average amount counts 1 + damping times less."""
    level_quantile: Share
    level_power: NotNegative
    """Play and light raise every cell, and a missing piece only a few. So if this quantile of an
    image's cells is some times above that of good images, its residuals are divided by that factor
    to this power."""

    def fit(self, good: GoodFeatures) -> "Arrangement":
        cells = self._cells(*next(good.examples(1)).framing.main.grid)

        def pool(shown: Shown) -> Floats:
            return np.asarray(self.pool(shown.features, cells))

        changes = [pool(lit) - pool(shot) for shot, lit in good.relit()]
        damping = self.damping_matrix(np.stack(changes)) if changes else None
        shown = chain(good.examples(self.most_examples), good.moved())
        sources, pooled = zip(*((each.image, pool(each)) for each in shown), strict=True)
        mean = np.mean(pooled, axis=0)
        centred = _centred(np.stack(pooled), mean, damping).reshape(len(pooled), -1)
        term = Arrangement(self, 1.0, *stored_examples(centred, sources), cells, mean, damping)
        as_shot = range(min(good.count, self.most_examples))
        residuals = [
            term.residual(centred[i], term.sources[[i]])
            for i in as_shot[:: 1 + len(as_shot) // _LEVEL_IMAGES]
        ]
        levels = [ops.quantile(each.ravel(), self.level_quantile) for each in residuals]
        return replace(term, level=float(np.quantile(levels, 0.75)) + 1e-12)

    def pool(self, features: Tensor, cells: Shape) -> Tensor:
        """From (layers, rows, columns, width) to (cells, layers * width / fold)."""
        xp, (layers, rows, columns, _) = ops.namespace(features), features.shape
        down, across = (
            xp.asarray(_averaging(*each)) for each in zip((rows, columns), cells, strict=True)
        )
        by_row = ops.matmul(down, xp.reshape(features, (layers, rows, -1)))
        by_cell = ops.matmul(across, xp.reshape(by_row, (layers, cells[0], columns, -1)))
        pooled = xp.reshape(xp.permute_dims(by_cell, (1, 2, 0, 3)), (-1, self.fold))
        sums = ops.matmul(pooled, np.ones(self.fold, np.float32))  # NumPy's short sums are slow.
        return xp.reshape(sums, (math.prod(cells), -1))

    def damping_matrix(self, changes: Floats) -> Floats:
        """A (channels, channels) matrix that shrinks the directions in which light moves a cell.

        `changes` are (images, cells, channels): pooled features in other light, less those as shot.
        """
        flat = changes.reshape(-1, changes.shape[-1])
        variances, directions = np.linalg.eigh(flat.T @ flat)
        shrink = (1 + self.damping * variances / (variances.mean() + 1e-12)) ** -0.5
        return np.asarray(directions * shrink @ directions.T, np.float32)

    def _cells(self, rows: int, columns: int) -> Shape:
        side = max(self.cell_patches, math.sqrt(rows * columns / self.most_cells))
        return max(1, round(rows / side)), max(1, round(columns / side))


class Arrangement(Rebuilding, frozen=True, tag="arrangement"):
    recipe: ArrangementRecipe
    cells: tuple[Count, Count]
    mean: Floats
    """(cells, channels): the mean of the good images' pooled features."""
    damping: Floats | None
    level: Positive = 1.0
    """The `level_quantile` of the residuals of held-out good images."""

    @property
    def purpose(self) -> str:
        return "missing, misplaced or mismatched pieces"

    def __post_init__(self) -> None:
        require(len(self.mean) == math.prod(self.cells), "Expected a mean for each cell")
        shape = (len(self.sources), self.mean.size)
        require(self.examples.shape == shape, f"Expected examples of the shape {shape}")

    def describe(self, evidence: Evidence) -> Tensor:
        pooled = self.recipe.pool(evidence.features, self.cells)
        return ops.namespace(pooled).reshape(_centred(pooled, self.mean, self.damping), (-1,))

    def residual(self, description: Tensor, held_out: Ints) -> Tensor:
        """For each cell, the squared length of what is left over."""
        xp = ops.namespace(description)
        rest = xp.reshape(self.left_over(description, held_out), self.mean.shape)
        rest = rest - xp.mean(rest, axis=0)  # A change that all cells share comes from the light.
        return xp.reshape(xp.sum(rest * rest, axis=1), self.cells)

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        xp, framing = ops.namespace(evidence.distance), evidence.framing
        residual = self.residual(self.describe(evidence), evidence.held_out)
        level = ops.quantile(xp.reshape(residual, (-1,)), self.recipe.level_quantile)
        residual = residual / xp.maximum(level / self.level, 1.0) ** self.recipe.level_power
        return framing.padded(ops.resize(residual**self.recipe.power, framing.main.grid))


def _averaging(patches: int, cells: int) -> Floats:
    """(cells, patches) weights that average along one axis."""
    weights = cv2.resize(np.eye(patches), (patches, cells), interpolation=cv2.INTER_AREA)
    return weights.astype(np.float32)


def _centred(pooled: Tensor, mean: Floats, damping: Floats | None) -> Tensor:
    centred = pooled - mean
    return centred if damping is None else ops.matmul(centred, damping)
