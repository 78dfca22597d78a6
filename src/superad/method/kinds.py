"""Name a defect by the taught defects that it is like.

A defect's signature is a weighted mean of the descriptions of its image's highest patches. A region
gets the kind of the nearest taught signature, unless that is far or another kind is nearly as near.
"""

from collections.abc import Sequence

import numpy as np

from superad.method.terms.known_defects import HighPatches
from superad.support.arrays import Floats, Halves, Mask
from superad.support.records import NotNegative, Parameters, Record, Share


class KindRecipe(Parameters, frozen=True):
    context: Share
    """How much the patches outside a part's main defect count. A wrong level or a bent shape shows
    in more places than the one that is marked."""
    reach: NotNegative
    """A kind reaches this many times as far as its examples lie from each other."""
    least_likeness: tuple[Share, Share]
    """That cosine similarity is kept within these bounds. A lone example gets the lower."""
    lead: Share
    """A region that is nearly as like a second kind, to within this, gets neither name."""

    def are_alike(self, one: "Signature", other: "Signature") -> bool:
        return bool(one.vector.astype(np.float32) @ other.vector >= self.least_likeness[0])


class Signature(Record, frozen=True):
    kind: str | None
    vector: Halves


def signature_of(patches: HighPatches, inside: Mask, context: float) -> Floats:
    """A unit vector. The patches that are not `inside` the defect count `context` times as much."""
    weights = np.square(patches.values) * np.where(inside, 1, context)
    mean = weights @ patches.descriptions.astype(np.float32)
    return np.asarray(mean / (np.linalg.norm(mean) + 1e-12), np.float32)


class Kinds:
    """The kinds that a model has been shown."""

    def __init__(self, recipe: KindRecipe, signatures: Sequence[Signature]) -> None:
        self.recipe = recipe
        self._names = sorted({each.kind for each in signatures if each.kind})
        self._examples = [
            np.array([each.vector for each in signatures if each.kind == name], np.float32)
            for name in self._names
        ]
        self._least = [self._least_likeness(each) for each in self._examples]

    def name(self, signature: Floats) -> str | None:
        likeness = np.array([(each @ signature).max() for each in self._examples])
        best = int(likeness.argmax())
        runner_up = np.delete(likeness, best).max(initial=0)
        is_clear = likeness[best] >= max(self._least[best], runner_up + self.recipe.lead)
        return self._names[best] if is_clear else None

    def _least_likeness(self, examples: Floats) -> float:
        likeness = examples @ examples.T
        np.fill_diagonal(likeness, -1)
        spread = 1 - np.median(likeness.max(axis=1))
        return float(np.clip(1 - self.recipe.reach * spread, *self.recipe.least_likeness))
