"""The term for defects like those that the model was shown.

Only an image's highest patches are looked at. Each is described by its features and by the
direction in which it differs from its nearest good patch. Kernel ridge regression, which has a
closed form, maps the highest patches of good images to 0 and those of known defects to 1. A new
patch that it maps near 1 has its distance raised.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from superad.method import ops
from superad.method.terms.interface import Evidence, Term, TermRecipe
from superad.support.arrays import Floats, Halves, Ints, Tensor
from superad.support.records import Count, Positive, Record, Share, require

NO_KIND = -1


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
    marked_patches: Count
    unmarked_patches: Count
    """How many patches of a defect are learned, with and without a mask."""
    most_examples: Count
    """With more patches than this from all defects, each defect gives fewer."""
    fold: Count
    """Channels are summed in groups of this size, which keeps distances on average in less room."""
    sharpness: Positive
    """The kernel is exp(-sharpness * cosine distance)."""
    ridge: Positive
    strength: Positive
    """An output of 1 adds this many times the bank's usual score of a good image."""
    lookalike_below: Share
    """A good image holds a taught defect too, if its highest patches are at most this share as far
    from that defect's image as from the bank."""
    kind_lead: Share
    """A region that is nearly as like a second kind, to within this, gets neither name."""
    kind_share: Share
    kind_above: tuple[Share, Share]
    """A region is of a known kind if it is this share as like the kind's examples as they are like
    each other. That cosine similarity is kept within these bounds, and a lone example gets their
    middle."""

    def values(self, evidence: Evidence) -> Tensor:
        return evidence.distance * evidence.weights * self.edge_weights(evidence.framing)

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


class KnownDefects(Term, frozen=True, tag="known"):
    recipe: KnownDefectsRecipe
    support: tuple[Halves, ...]
    """The descriptions that it was fitted on. A model file holds each only once."""
    weights: Floats
    kinds: tuple[str, ...]
    kind_of: Ints
    """For each description, its place in `kinds`, or NO_KIND."""
    kind_bars: Floats
    usual_score: Positive

    def __post_init__(self) -> None:
        count = sum(map(len, self.support))
        require(self.weights.shape == self.kind_of.shape == (count,), "Expected their weights")

    @property
    def purpose(self) -> str:
        return "defects like those that were taught"

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        xp, (places, similarities) = ops.namespace(evidence.distance), self._compared(evidence)
        outputs = ops.matmul(ops.matmul(self.recipe.kernel(similarities), self.weights), places)
        # The patches' weights are applied to every map afterwards.
        return self.raised(evidence.distance, xp.maximum(outputs, 0.0))

    def raised(self, values: Tensor, outputs: Tensor) -> Tensor:
        """A patch that is like no known defect gets 0, and is left to the other terms."""
        xp = ops.namespace(outputs)
        lift = self.recipe.strength * self.usual_score * xp.maximum(outputs, 0.0)
        return lift + values * xp.clip(20 * outputs, 0.0, 1.0)

    def kind_likeness(self, evidence: Evidence) -> Tensor:
        """(kinds, patches): each high patch's best similarity to each kind, and 0 elsewhere."""
        xp, (places, similarities) = ops.namespace(evidence.distance), self._compared(evidence)
        own = (xp.asarray(np.flatnonzero(self.kind_of == k)) for k in range(len(self.kinds)))
        best = [xp.max(xp.take(similarities, each, axis=1), axis=1) for each in own]
        return ops.matmul(xp.stack(best), places)

    def score_of(self, patches: HighPatches, outputs: Floats | None = None) -> float:
        """The term's score for an image of which only these patches were kept."""
        if outputs is None:
            similarities = patches.descriptions.astype(np.float32) @ self._support.T
            outputs = self.recipe.kernel(similarities) @ self.weights
        return float(ops.top_mean(self.raised(patches.values, outputs), self.recipe.top_patches))

    def _compared(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        """The highest patches as one-hot rows, and their similarities to the support."""
        xp, count = ops.namespace(evidence.distance), len(evidence.framing.inspected)
        highest = xp.argsort(-self.recipe.values(evidence))[: min(count, self.recipe.looked_at)]
        places = xp.astype(highest[:, None] == np.arange(count), xp.float32)
        return places, ops.matmul(self.recipe.describe(evidence, highest), self._support.T)

    @cached_property
    def _support(self) -> Floats:
        return np.concatenate(self.support).astype(np.float32)


def fit_known_defects(
    recipe: KnownDefectsRecipe,
    good: Sequence[HighPatches],
    defects: Sequence[tuple[HighPatches, Sequence[str | None]]],
    usual_score: float,
) -> tuple[KnownDefects, list[Floats]]:
    """Each defect comes with its patches' kinds. Also returns the regression's outputs for each
    good image and then each defect, as they are when that image is left out."""
    each = max(1, recipe.most_examples // len(defects))
    examples = [
        x.descriptions if len(x.values) <= each else x.descriptions[:each] for x, _ in defects
    ]
    support = (*(patches.descriptions for patches in good), *examples)
    rows, named = (
        np.concatenate(support).astype(np.float32),
        [k for _, x in defects for k in x[:each]],
    )
    kinds, negatives = tuple(sorted({kind for kind in named if kind})), len(rows) - len(named)
    kind_of = [NO_KIND] * negatives + [kinds.index(k) if k else NO_KIND for k in named]
    targets = (np.arange(len(rows)) >= negatives).astype(np.float32)
    kernel = recipe.kernel(rows @ rows.T)
    kernel[np.diag_indices(len(rows))] += recipe.ridge
    inverse = np.linalg.inv(kernel)
    weights, ends = np.asarray(inverse @ targets, np.float32), np.cumsum([0, *map(len, support)])
    held_out = [
        targets[own] - np.linalg.solve(inverse[own, own], weights[own])
        for own in map(slice, ends[:-1], ends[1:])
    ]
    owners = np.repeat(np.arange(len(support)), np.diff(ends))
    members = (np.equal(kind_of, kind) for kind in range(len(kinds)))
    bars = np.array([_kind_bar(recipe, rows[own], owners[own]) for own in members], np.float32)
    term = KnownDefects(recipe, 1.0, support, weights, kinds, np.array(kind_of), bars, usual_score)
    return term, held_out


def _kind_bar(recipe: KnownDefectsRecipe, rows: Floats, owners: Ints) -> float:
    if len(set(owners.tolist())) < 2:
        return sum(recipe.kind_above) / 2
    likeness = np.where(owners[:, None] != owners, rows @ rows.T, -1).max(axis=1)
    return float(np.clip(recipe.kind_share * np.median(likeness), *recipe.kind_above))
