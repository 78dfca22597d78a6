"""The term for wrong amounts: too much or too little of something, wherever it lies.

The patches are sorted into kinds, and an image is described by how much of each kind it shows.
Places play no part, so this also works where the pieces lie loose.
"""

import math
from itertools import chain
from typing import Annotated

import numpy as np
from msgspec import Meta

from superad.method import ops
from superad.method.framing import Framing
from superad.method.terms.interface import Evidence, GoodFeatures, Shown
from superad.method.terms.rebuilding import Rebuilding, RebuildingRecipe, stored_examples
from superad.support.arrays import Floats, Tensor
from superad.support.records import Count, Positive, require

_ROUNDS = 4


class CompositionRecipe(RebuildingRecipe, frozen=True, tag="composition"):
    layer: Annotated[int, Meta(ge=0)]
    """Which of the bank's layers sorts the patches. The last one is swayed by light and place."""
    kinds: Count
    """The kinds are this many k-means centres of the bank's entries."""
    sharpness: Positive
    """A patch is shared among the kinds by the softmax of this many times its cosines."""

    def fit(self, good: GoodFeatures) -> "Composition":
        centres = _k_means(good.bank.vectors[self.layer].astype(np.float32), self.kinds)

        def amounts(shown: Shown) -> Floats:
            shares = self.shares(centres, shown.framing, shown.fetch_queries())
            return np.asarray(np.sqrt(shares.sum(axis=0)))

        relit = (lit for _, lit in good.relit())
        shown = chain(good.examples(self.most_examples), good.moved(), relit)
        sources, described = zip(*((each.image, amounts(each)) for each in shown), strict=True)
        mean = np.mean(described, axis=0)
        examples = stored_examples(np.stack(described) - mean, sources)
        return Composition(self, 1.0, *examples, centres, mean)

    def shares(self, centres: Floats, framing: Framing, queries: Tensor) -> Tensor:
        """(patches, kinds) of the main look, which sum to 1. Only the part's patches count."""
        xp = ops.namespace(queries)
        patches = queries[self.layer, : math.prod(framing.main.grid), :]
        likeness = xp.exp(self.sharpness * (ops.matmul(patches, centres.T) - 1))
        # With a margin, a part that is placed a little differently still shows the same amounts.
        part = ops.box_max(framing.usual_part(), 5) + 1e-6
        counted = (framing.inspected_by_look[0] * part).reshape(-1, 1)
        return likeness * (counted / counted.sum() / xp.sum(likeness, axis=1, keepdims=True))


class Composition(Rebuilding, frozen=True, tag="composition"):
    recipe: CompositionRecipe
    centres: Floats
    """(kinds, width) unit vectors."""
    mean: Floats
    """The good images' mean square root of each kind's amount. The root evens out their noise."""

    @property
    def purpose(self) -> str:
        return "too much or too little of something"

    @property
    def has_area(self) -> bool:
        return False

    def __post_init__(self) -> None:
        require(self.mean.shape == self.centres.shape[:1], "Expected a mean for each kind")
        shape = (len(self.sources), len(self.mean))
        require(self.examples.shape == shape, f"Expected examples of the shape {shape}")

    def describe(self, evidence: Evidence) -> Tensor:
        shares = evidence.once(self.name, self._shares)
        xp = ops.namespace(shares)
        return xp.sqrt(xp.sum(shares, axis=0)) - self.mean

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        """Its score is the length of what is left over. It shows on the kinds that are off."""
        shares = evidence.once(self.name, self._shares)
        xp, framing = ops.namespace(shares), evidence.framing
        errors = xp.square(self.left_over(self.describe(evidence), evidence.held_out))
        blame = xp.sqrt(ops.matmul(shares, errors / (xp.sum(shares, axis=0) + 1e-4)))
        blame = framing.padded(blame)
        highest = self.recipe.score(blame * evidence.weights, framing)
        return blame * xp.sqrt(xp.sum(errors)) / (highest + 1e-12)

    def _shares(self, evidence: Evidence) -> Tensor:
        return self.recipe.shares(self.centres, evidence.framing, evidence.fetch_queries())


def _k_means(vectors: Floats, count: int) -> Floats:
    """At most this many unit centres of unit vectors."""
    centres = vectors[:: max(1, len(vectors) // count)][:count]
    for _ in range(_ROUNDS):
        nearest = (vectors @ centres.T).argmax(axis=1)
        members = np.eye(len(centres), dtype=np.float32)[:, nearest]
        sums = members @ vectors + 1e-3 * centres  # A centre with no members stays where it is.
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return centres
