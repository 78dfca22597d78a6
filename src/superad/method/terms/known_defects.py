"""The term for defects like those that the model was shown.

Only an image's highest patches are looked at. Each is described by its features and by the
direction in which it differs from its nearest good patch. Every taught defect gets a kernel ridge
regression of its own, an exemplar, which maps the highest patches of good images to 0 and those of
that defect to 1. A new patch that an exemplar maps near 1 has its distance raised.

The highest exemplar counts, and none changes once it is learned. So a further defect can only
raise a score.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.terms.interface import Evidence, Term, TermRecipe
from superad.support.arrays import Floats, Halves, Ints, Tensor
from superad.support.halves import to_floats
from superad.support.records import Count, NotNegative, Positive, Record, Share, require


class HighPatches(Record, frozen=True):
    """Some of an image's patches that are far from the bank, the farthest first."""

    descriptions: Halves
    """(patches, channels) unit vectors."""
    values: Floats
    """Their distances, as they count in the score."""

    def __post_init__(self) -> None:
        require(self.descriptions.shape[:1] == self.values.shape, "Expected a value for each patch")

    def times(self, gain: float) -> Self:
        return replace(self, values=self.values * np.float32(gain))


class KnownDefectsRecipe(TermRecipe, frozen=True, tag="known"):
    looked_at: Count
    """How many of an image's highest patches are compared with the known defects."""
    good_images: Count
    good_patches: Count
    """The model keeps this many patches of each of this many good images, to learn against."""
    fold: Count
    """Channels are summed in groups of this size, which keeps distances on average in less room."""
    sharpness: Positive
    """The kernel is exp(-sharpness * cosine distance)."""
    ridge: Positive
    chance: NotNegative
    """Ordinary patches get some output by chance, and more so after few good images. So this many
    deviations of the held-out good patches' outputs are taken off each output."""
    strength: Positive
    """An output of 1 adds this many times the bank's usual score of a good image."""
    room: Positive
    """An exemplar is weakened until the threshold is this many times every good image's score."""
    lookalike_below: Share
    """A good image holds a taught defect too, if its highest patches are at most this share as far
    from that defect's image as from the bank."""
    most_lookalikes: Share
    """What more than this share of the good images show is normal for the product."""

    def values(self, evidence: Evidence) -> Tensor:
        return evidence.distance * evidence.weights * self.edge_weights(evidence.framing)

    def highest(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """The patches that are looked at, the highest first, and their descriptions."""

        def find(evidence: Evidence) -> tuple[Tensor, Tensor]:
            xp, count = ops.namespace(evidence.distance), len(evidence.framing.inspected)
            patches = xp.argsort(-self.values(evidence))[: min(count, self.looked_at)]
            return patches, self.describe(evidence, patches)

        found: tuple[Tensor, Tensor] = evidence.once(self, find)
        return found

    def high_patches(self, evidence: Evidence, patches: Ints | None = None) -> HighPatches:
        values = self.values(evidence)
        patches = np.argsort(-values)[: self.good_patches] if patches is None else patches
        return HighPatches(self.describe(evidence, patches).astype(np.float16), values[patches])

    def describe(self, evidence: Evidence, patches: Tensor) -> Tensor:
        """(patches, channels) unit vectors: each layer's features, then each layer's residual."""
        xp, entries = ops.namespace(patches), evidence.entries
        own = ops.folded(xp.take(evidence.fetch_queries(), patches, axis=1), self.fold)
        bank = evidence.bank.folded(self.fold)
        nearest = [
            xp.take(xp.asarray(layer), xp.take(entries[index, :], patches), axis=0)
            for index, layer in enumerate(bank)
        ]
        both = xp.concat([own, own - xp.astype(xp.stack(nearest), xp.float32)])
        lengths = xp.sqrt(xp.sum(both * both, axis=2, keepdims=True) * both.shape[0] + 1e-9)
        channels = both.shape[0] * bank.shape[2]
        return xp.reshape(xp.permute_dims(both / lengths, (1, 0, 2)), (-1, channels))

    def folded_units(self, vectors: Floats) -> Floats:
        """(layers, count, width) vectors as `gaps` takes them."""
        folded = ops.folded(vectors, self.fold)
        return np.asarray(folded / np.linalg.norm(folded, axis=2, keepdims=True))

    def gaps(self, patches: HighPatches, count: int, units: Floats) -> Floats:
        """(layers, count): how far the highest of these patches are from their nearest units."""
        top, layers = patches.descriptions[:count].astype(np.float32), len(units)
        own = top.reshape(len(top), 2 * layers, -1)[:, :layers].transpose(1, 0, 2)
        return np.asarray((1 - np.sqrt(2 * layers) * own @ units.mT).min(axis=2).clip(0))

    def kernel(self, similarities: Tensor) -> Tensor:
        return ops.namespace(similarities).exp(self.sharpness * (similarities - 1))


class Exemplar(Record, frozen=True):
    """What was learned from one defect."""

    examples: Halves
    weights: Floats
    """The descriptions of the defect's patches, and their weights in the regression."""
    good_weights: Floats
    """Those of the good images' patches. Models of format 3 have them among the examples."""
    dead_zone: NotNegative
    """What is taken off its outputs."""
    gain: NotNegative
    held_out: Floats
    """Its outputs for the good images' patches, with each image left out of the regression."""

    def __post_init__(self) -> None:
        require(self.weights.shape == self.examples.shape[:1], "Expected a weight for each example")


class KnownDefects(Term, frozen=True, tag="known"):
    recipe: KnownDefectsRecipe
    good: tuple[HighPatches, ...]
    """What the exemplars were learned against. A model file holds these only once."""
    exemplars: tuple[Exemplar, ...]
    usual_score: Positive

    @property
    def purpose(self) -> str:
        return "defects like those that were taught"

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        xp, count = ops.namespace(evidence.distance), len(evidence.framing.inspected)
        patches, descriptions = self.recipe.highest(evidence)
        # The patches' weights are applied to every map afterwards.
        raised = self._raised_by_all(xp.take(evidence.distance, patches), descriptions)
        return ops.matmul(raised, xp.astype(patches[:, None] == np.arange(count), xp.float32))

    def learn(self, examples: Halves) -> Exemplar:
        """An exemplar with the gain 1. The good patches' part of the work is shared by all."""
        recipe, (good, inverse) = self.recipe, _inverse_kernel(self.recipe, self.good)
        own = to_floats(examples)
        across = recipe.kernel(good @ own.T)
        solved = inverse @ across
        within = recipe.kernel(own @ own.T) + recipe.ridge * np.eye(len(own), dtype=np.float32)
        own_inverse = np.linalg.inv(within - across.T @ solved)  # The Schur complement.
        weights = own_inverse.sum(axis=1)
        good_weights = -solved @ weights
        # Leaving an image out needs only its own block of the whole inverse.
        held_out = np.empty_like(good_weights)
        ends = np.cumsum([0, *(len(each.values) for each in self.good)])
        for rows in map(slice, ends[:-1], ends[1:]):
            block = inverse[rows, rows] + solved[rows] @ own_inverse @ solved[rows].T
            held_out[rows] = -np.linalg.solve(block, good_weights[rows])
        dead_zone = recipe.chance * float(held_out.std())
        return Exemplar(examples, weights, good_weights, dead_zone, 1.0, held_out)

    def scores_of(self, images: Sequence[HighPatches]) -> list[float]:
        """The term's scores for images of which only these patches were kept."""
        maps = (self._raised_by_all(x.values, to_floats(x.descriptions)) for x in images)
        return [float(ops.top_mean(each, self.recipe.top_patches)) for each in maps]

    @cached_property
    def held_out(self) -> list[Floats]:
        """At least the term's map on each good image's highest patches.

        A strengthened exemplar also answers to lower patches, which were not kept. So its whole
        gain counts here.
        """
        if not (exemplars := [each for each in self.exemplars if each.held_out.size]):
            return []
        values = np.concatenate([each.values for each in self.good])
        maps = [x.gain * self._raised(values, x.held_out - x.dead_zone) for x in exemplars]
        ends = np.cumsum([len(each.values) for each in self.good])
        return np.split(np.max(maps, axis=0), ends[:-1])

    def _raised_by_all(self, values: Tensor, descriptions: Tensor) -> Tensor:
        support, weights, dead_zones, gains = self._stacked
        outputs = ops.matmul(self.recipe.kernel(ops.matmul(descriptions, support.T)), weights)
        raised = self._raised(values[:, None], outputs - dead_zones, gains)
        return ops.namespace(raised).max(raised, axis=1)

    def _raised(self, values: Tensor, outputs: Tensor, gains: Floats | float = 1.0) -> Tensor:
        """A patch that is like no known defect gets 0, and is left to the other terms.

        A gain above 1 strengthens only the lift, or the faintest likeness would fail a good part.
        """
        xp = ops.namespace(outputs)
        lift = self.recipe.strength * self.usual_score * xp.maximum(outputs, 0.0)
        own = values * xp.clip(20 * outputs, 0.0, 1.0)
        return lift * gains + own * np.minimum(gains, 1, dtype=np.float32)

    @cached_property
    def _stacked(self) -> tuple[Floats, Floats, Floats, Floats]:
        """All descriptions, their (descriptions, exemplars) weights, the dead zones, the gains."""
        good, exemplars = [each.descriptions for each in self.good], self.exemplars
        support = to_floats(np.concatenate([*good, *(each.examples for each in exemplars)]))
        weights = np.zeros((len(support), len(exemplars)), np.float32)
        start = sum(map(len, good))
        for column, each in zip(weights.T, exemplars, strict=True):
            column[: len(each.good_weights)] = each.good_weights
            column[start : start + len(each.weights)] = each.weights
            start += len(each.weights)
        dead_zones = np.array([each.dead_zone for each in exemplars], np.float32)
        return support, weights, dead_zones, np.array([x.gain for x in exemplars], np.float32)


@lru_cache(maxsize=1)
def _inverse_kernel(
    recipe: KnownDefectsRecipe, good: tuple[HighPatches, ...]
) -> tuple[Floats, Floats]:
    rows = to_floats(np.concatenate([each.descriptions for each in good]))
    kernel = recipe.kernel(rows @ rows.T)
    kernel[np.diag_indices(len(rows))] += recipe.ridge
    return rows, np.asarray(np.linalg.inv(kernel), np.float32)
