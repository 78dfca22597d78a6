"""Good images of several products in one model.

A regular product scores far lower than an irregular one, so one threshold would pass its defects.
Each product's maps are therefore scaled until its good images score as the others' do.
"""

import numpy as np

from superad.method import ops
from superad.support.arrays import Floats, Ints, Tensor
from superad.support.records import Count, Parameters, Positive, Record, require


class GroupRecipe(Parameters, frozen=True):
    apart: Positive
    """Images of different groups have class tokens at least this far apart, in cosine distance."""
    fewest_images: Count
    unequal_above: Positive
    """Groups are kept apart only if their usual scores differ by more than this factor."""


class Groups(Record, frozen=True):
    centres: Floats
    """(groups, width) mean class tokens."""
    gains: Floats
    sizes: tuple[int, ...]
    examples: tuple[str, ...]
    """The name of one image of each."""

    def __post_init__(self) -> None:
        require(len(self.centres) == len(self.gains) and self.gains.min() > 0, "Expected gains")

    def gain_of(self, class_token: Tensor) -> Tensor:
        xp = ops.namespace(class_token)
        nearest = xp.reshape(xp.argmax(ops.matmul(class_token, self.centres.T)), (1,))
        return xp.take(xp.asarray(self.gains), nearest)[0]


def find_groups(
    recipe: GroupRecipe, class_tokens: Floats, scores: Floats, names: list[str]
) -> Groups | None:
    tokens = class_tokens / np.linalg.norm(class_tokens, axis=1, keepdims=True)
    labels = _linked(tokens, recipe.apart)
    members = [np.flatnonzero(labels == each) for each in np.unique(labels)]
    members = [each for each in members if len(each) >= recipe.fewest_images]
    usual = np.array([np.median(scores[each]) + 1e-9 for each in members], np.float32)
    if len(members) < 2 or usual.max() < recipe.unequal_above * usual.min():
        return None
    centres = np.stack([tokens[each].mean(axis=0) for each in members])
    return Groups(
        centres / np.linalg.norm(centres, axis=1, keepdims=True),
        usual.max() / usual,
        tuple(len(each) for each in members),
        tuple(names[each[0]] for each in members),
    )


def _linked(tokens: Floats, distance: float) -> Ints:
    """Single-linkage clusters: a chain of near images is one group."""
    labels = np.arange(len(tokens))
    for index, token in enumerate(tokens):
        near = np.unique(labels[: index + 1][tokens[: index + 1] @ token > 1 - distance])
        labels[np.isin(labels, near)] = near[0]
    return labels
