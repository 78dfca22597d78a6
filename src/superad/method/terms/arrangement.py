"""The term for missing, misplaced and mismatched pieces, on parts in a fixture or a common pose.

Each patch of such a part looks normal, so the bank passes it. This term pools the features into a
coarse grid of cells, and rebuilds the whole grid as a weighted sum of the good images' grids, by
ridge regression. That works only if the same things are in the same places and combinations, so the
residual shows where they are not.
"""

import math
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Term, TermRecipe
from superad.support.arrays import Floats, Halves, Ints, Shape, Tensor
from superad.support.records import Count, NotNegative, Positive, Share, require

NO_GOOD_IMAGE = -1
"""The source of an example that is never held out, such as a lesson."""


class ArrangementRecipe(TermRecipe, frozen=True, tag="arrangement"):
    cell_patches: Positive
    """A cell is about this many patches wide, which forgives the play of a fixture."""
    most_cells: Count
    fold: Count
    """Channels are summed in groups of this size, which keeps distances on average in less room."""
    fewest_examples: Count
    most_examples: Count
    aligned_below: Positive
    """On a whole frame, the term is used if other good images leave less than this share of a good
    image's variance unexplained. Fixtures leave 1 to 3%, and loose parts and textures over 5%."""
    ridge: Positive
    """The regression's penalty, in units of the examples' mean squared length."""
    offset: NotNegative
    """A constant in the regression's kernel, in the same units. It makes the weights sum to 1."""
    power: Positive
    """Good images' residuals vary far more than their distances. This power evens that out."""
    damping: NotNegative
    """A direction that light moves by the average amount counts 1 + damping times less."""
    level_quantile: Share
    level_power: NotNegative
    """Play and light raise every cell. So if this quantile of an image's cells is some times above
    that of good images, its residuals are divided by that factor to this power."""

    def suits(self, good: GoodFeatures) -> bool:
        cells, sources, pooled = self._pooled_examples(good)
        if len(sources) < self.fewest_examples:
            return False
        if good.is_located:
            return True
        term = Arrangement.of(self, cells, sources, pooled, None)
        left = [term.residual(x, sources[[i]]).mean() for i, x in enumerate(pooled)]
        variance = pooled.var(axis=(0, 1)).sum()
        return bool((np.median(left) + 1e-12) / (variance + 1e-12) < self.aligned_below)

    def fit(self, good: GoodFeatures) -> "Arrangement":
        cells, sources, pooled = self._pooled_examples(good)
        changes = [self.pool(lit, cells) - self.pool(shot, cells) for shot, lit in good.relit()]
        damping = self.damping_matrix(np.stack(changes)) if changes else None
        shot = list(zip(sources, pooled, strict=True))
        numbers, every = zip(
            *shot, *((i, self.pool(x, cells)) for i, x in good.moved()), strict=True
        )
        term = Arrangement.of(self, cells, np.array(numbers), np.stack(every), damping)
        residuals = [term.residual(x, np.array([i])) for i, x in shot[:: 1 + len(shot) // 24]]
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
        pooled = xp.permute_dims(by_cell, (1, 2, 0, 3))
        return xp.sum(xp.reshape(pooled, (math.prod(cells), -1, self.fold)), axis=2)

    def damping_matrix(self, changes: Floats) -> Floats:
        """A (channels, channels) matrix that shrinks the directions in which light moves a cell.

        `changes` are (images, cells, channels): pooled features in other light, less those as shot.
        """
        flat = changes.reshape(-1, changes.shape[-1])
        variances, directions = np.linalg.eigh(flat.T @ flat)
        shrink = (1 + self.damping * variances / (variances.mean() + 1e-12)) ** -0.5
        return np.asarray(directions * shrink @ directions.T, np.float32)

    def _pooled_examples(self, good: GoodFeatures) -> tuple[Shape, Ints, Floats]:
        cells, pooled = None, {}
        for image, features in good.examples(self.most_examples):
            cells = cells or self._cells(*features.shape[1:3])
            pooled[image] = self.pool(features, cells)
        assert cells, "There is always a good image."
        return cells, np.array(list(pooled), np.int64), np.stack(list(pooled.values()))

    def _cells(self, rows: int, columns: int) -> Shape:
        side = max(self.cell_patches, math.sqrt(rows * columns / self.most_cells))
        return max(1, round(rows / side)), max(1, round(columns / side))


class Arrangement(Term, frozen=True, tag="arrangement"):
    recipe: ArrangementRecipe
    cells: tuple[Count, Count]
    mean: Floats
    """(cells, channels): the mean of the good images' pooled features."""
    damping: Floats | None
    examples: Halves
    """(examples, cells * channels) pooled features of good images, centred and damped."""
    sources: Ints
    """The number of the good image that each example comes from."""
    length: Positive
    """The examples' mean squared length."""
    level: Positive = 1.0
    """The `level_quantile` of the residuals of held-out good images."""

    @property
    def purpose(self) -> str:
        return "missing, misplaced or mismatched pieces"

    @property
    def needs_fitted_size(self) -> bool:
        return True

    def __post_init__(self) -> None:
        require(len(self.mean) == math.prod(self.cells), "Expected a mean for each cell")
        shape = (len(self.sources), self.mean.size)
        require(self.examples.shape == shape, f"Expected examples of the shape {shape}")

    @classmethod
    def of(
        cls,
        recipe: ArrangementRecipe,
        cells: Shape,
        sources: Ints,
        pooled: Floats,
        damping: Floats | None,
    ) -> Self:
        mean = pooled.mean(axis=0)
        examples = _centred(pooled, mean, damping).reshape(len(pooled), -1)
        length = float(np.square(examples).sum(axis=1).mean()) + 1e-6
        return cls(recipe, 1.0, cells, mean, damping, examples.astype(np.float16), sources, length)

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        pooled = self.recipe.pool(evidence.features, self.cells)
        xp, residual = ops.namespace(pooled), self.residual(pooled, evidence.held_out)
        level = ops.quantile(xp.reshape(residual, (-1,)), self.recipe.level_quantile)
        residual = residual / xp.maximum(level / self.level, 1.0) ** self.recipe.level_power
        framing = evidence.framing
        return framing.padded(ops.resize(residual**self.recipe.power, framing.main.grid))

    def residual(self, pooled: Tensor, held_out: Ints) -> Tensor:
        """For each cell, the squared length of what the best sum of the examples leaves over."""
        xp = ops.namespace(pooled)
        basis = xp.asarray(self._basis)
        centred = xp.reshape(_centred(pooled, self.mean, self.damping), (-1,))
        inverse = self._inverse_without(held_out) if len(held_out) else self._inverse
        likeness = ops.matmul(basis, centred) / self.length + self.recipe.offset
        weights = ops.matmul(likeness, inverse)
        rest = xp.reshape(centred - ops.matmul(weights, basis), self.mean.shape)
        rest = rest - xp.mean(rest, axis=0)  # A change that all cells share comes from the light.
        return xp.reshape(xp.sum(rest * rest, axis=1), self.cells)

    def with_example(self, evidence: Evidence) -> Self:
        pooled = self.recipe.pool(evidence.features, self.cells)
        centred = _centred(pooled, self.mean, self.damping).ravel()
        if np.square(self._basis - centred).sum(axis=1).min() < 1e-3 * self.length:
            return self  # It is an example already.
        examples = np.vstack([self.examples, centred.astype(np.float16)])
        return replace(self, examples=examples, sources=np.append(self.sources, NO_GOOD_IMAGE))

    def without_examples(self) -> Self:
        fitted = self.sources != NO_GOOD_IMAGE
        return replace(self, examples=self.examples[fitted], sources=self.sources[fitted])

    @cached_property
    def _basis(self) -> Floats:
        return self.examples.astype(np.float32)

    @cached_property
    def _kernel(self) -> Floats:
        products = self._basis @ self._basis.T / self.length + self.recipe.offset
        return np.asarray(products + self.recipe.ridge * np.eye(len(products)), np.float32)

    @cached_property
    def _inverse(self) -> Floats:
        return self._inverse_without(np.zeros(0, np.int64))

    def _inverse_without(self, held_out: Ints) -> Floats:
        """The kernel's inverse, with zeros that give the held-out examples no weight."""
        kept = np.flatnonzero(~np.isin(self.sources, held_out))
        inverse, block = np.zeros_like(self._kernel), np.ix_(kept, kept)
        inverse[block] = np.linalg.inv(self._kernel[block].astype(np.float64))
        return inverse


def _averaging(patches: int, cells: int) -> Floats:
    """(cells, patches) weights that average along one axis."""
    weights = cv2.resize(np.eye(patches), (patches, cells), interpolation=cv2.INTER_AREA)
    return weights.astype(np.float32)


def _centred(pooled: Tensor, mean: Floats, damping: Floats | None) -> Tensor:
    centred = pooled - mean
    return centred if damping is None else ops.matmul(centred, damping)
