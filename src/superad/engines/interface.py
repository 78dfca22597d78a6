"""What an engine does: it encodes pixels and finds nearest neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from superad.engines.backbones import Backbone
from superad.support.arrays import Floats, Ints, Mask, Tensor
from superad.support.records import Count, Parameters, Positive, Share

ENGINE_MARGIN = 0.05
"""How far two engines' scores may differ, as `disagreement` measures it."""
LOCATED_MARGIN = 0.15
"""The same for a part with no template, of which each engine cuts a different close-up."""
WIDE_MARGIN = 0.3
"""The same for the terms of colours and of taught defects. They read a patch's nearest entry, and
two entries that are equally near may be very different."""

Vectors: TypeAlias = Any
"""(layers, count, width) unit vectors in an engine's own memory, which may be a GPU's."""
Index: TypeAlias = Any
"""A bank in the form in which an engine searches it."""
Rank: TypeAlias = Callable[[Tensor], Tensor]
"""From (layers, queries) distances to a value for each query, which grows with each distance."""


def disagreement(score: float, other: float, threshold: float) -> float:
    """The gap between two engines' scores as a share of the threshold, or of a higher score."""
    return abs(score - other) / max(threshold, score, other)


class Encoding(Parameters, frozen=True):
    """How the network is fed, and where it is read."""

    depths: Annotated[tuple[Share, ...], Meta(min_length=2)]
    """The layers that are compared, as shares of the network's depth. It stops after the last."""
    mean: tuple[float, float, float]
    deviation: tuple[Positive, Positive, Positive]
    """These two normalise red, green and blue, once those run from 0 to 1."""


class TileShape(NamedTuple):
    """The size of what the network is given."""

    height: int
    width: int
    tokens: int
    group: int
    """How many patches are listed for each token."""


class SearchRecipe(Parameters, frozen=True):
    """How the CPU finds the neighbours of ordinary patches. It does not change the bank's score."""

    joint: bool
    """Whether all layers share one shortlist, which is faster and less often right."""
    sketch: Count
    """How many principal components choose the shortlist. It is an even number."""
    shortlist: Count


@dataclass(frozen=True)
class Features:
    """All lie in the engine's memory, until they are fetched."""

    patches: Vectors
    lengths: Tensor
    """(patches,) lengths of the first layer's tokens before they were made unit vectors."""
    class_token: Tensor
    """(width,) from the last layer, averaged over the tiles."""


@dataclass(frozen=True)
class Matches:
    distances: Tensor
    """(layers, patches) cosine distances, computed in float32."""
    entries: Tensor
    """(layers, patches) indices of the nearest bank entries."""


class Engine(Protocol):
    """Engines may be called from several threads."""

    backbone: Backbone
    description: str

    def encode(self, tiles: Tensor, kept: Ints, groups: Ints | None = None) -> Features:
        """Encode (tiles, height, width, 3) RGB, and keep these of all the tiles' tokens.

        A token is a patch or, with (tokens, size) `groups`, the mean of a group of patches.
        """

    def place(self, vectors: NDArray[np.floating[Any]]) -> Vectors:
        """Move vectors into the engine's memory."""

    def fetch(self, vectors: Vectors) -> Tensor:
        """Move vectors out of the engine's memory."""

    def take(self, vectors: Vectors, patches: Ints) -> Vectors:
        """Only these of the vectors, in every layer."""

    def join(self, first: Vectors, second: Vectors) -> Vectors:
        """Both sets of vectors, in every layer."""

    def transform(self, vectors: Vectors, matrices: Floats) -> Vectors:
        """Multiply each layer's vectors by its matrix, and bring them to unit length again."""

    def index(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> Index:
        """Make a bank's (layers, entries, width) vectors ready to be searched."""

    def nearest(
        self,
        queries: Vectors,
        bank: Index,
        exact: int = 1,
        barred: Mask | None = None,
        rank: Rank | None = None,
    ) -> Matches:
        """Search each layer of the bank, leaving out the barred entries.

        The `exact` queries that rank highest get their true nearest entries. Another may get one
        that is slightly farther. Unless a rank is given, it is the mean over the layers.
        """

    def similarities(self, these: Vectors, those: Vectors) -> Tensor:
        """The (layers, these, those) products."""
