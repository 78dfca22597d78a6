"""What the terms that judge an image as a whole have in common.

Such a term describes an image by one vector, and rebuilds that as a weighted sum of the good
images' vectors, by ridge regression. Whatever good images vary in can be rebuilt, so what is left
over is new.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.terms.interface import Evidence, GoodFeatures, Term, TermRecipe
from superad.support.arrays import Floats, Halves, Ints, Tensor
from superad.support.records import Count, NotNegative, Positive

NO_GOOD_IMAGE = -1
"""The source of an example that is never held out, such as a lesson."""


class RebuildingRecipe(TermRecipe, frozen=True):
    fewest_examples: Count
    most_examples: Count
    ridge: Positive
    """The regression's penalty, in units of the examples' mean squared length."""
    offset: NotNegative
    """A constant in the regression's kernel, in the same units. It makes the weights sum to 1."""

    def suits(self, good: GoodFeatures) -> bool:
        return good.count >= self.fewest_examples and not good.are_strips


class Rebuilding(Term, frozen=True):
    recipe: RebuildingRecipe
    examples: Halves
    """(examples, width) descriptions of good images."""
    sources: Ints
    """The number of the good image that each example comes from."""
    length: Positive
    """The examples' mean squared length."""

    def describe(self, evidence: Evidence) -> Tensor:
        """The image's vector, less the mean of the good images' vectors."""
        raise NotImplementedError

    def left_over(self, description: Tensor, held_out: Ints) -> Tensor:
        """The description, less the best sum of the examples that are not held out."""
        basis = ops.namespace(description).asarray(self._basis)
        inverse = self._inverse_without(held_out) if len(held_out) else self._inverse
        likeness = ops.matmul(basis, description) / self.length + self.recipe.offset
        return description - ops.matmul(ops.matmul(likeness, inverse), basis)

    def with_example(self, evidence: Evidence) -> Self:
        """The same example again counts twice as much."""
        examples = np.vstack([self.examples, self.describe(evidence).astype(np.float16)])
        return replace(self, examples=examples, sources=np.append(self.sources, NO_GOOD_IMAGE))

    @property
    def taught_examples(self) -> int:
        return int((self.sources == NO_GOOD_IMAGE).sum())

    def with_first_examples(self, taught: int) -> Self:
        end = len(self.sources) - self.taught_examples + taught
        return replace(self, examples=self.examples[:end], sources=self.sources[:end])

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
        inverse = np.zeros_like(self._kernel)
        block = np.ix_(kept, kept)
        inverse[block] = np.linalg.inv(self._kernel[block].astype(np.float64))
        return inverse


def stored_examples(descriptions: Floats, sources: Sequence[int]) -> tuple[Halves, Ints, float]:
    """The first fields of a `Rebuilding` term."""
    length = float(np.square(descriptions).sum(axis=1).mean()) + 1e-6
    return descriptions.astype(np.float16), np.array(sources, np.int64), length
