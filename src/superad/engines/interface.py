"""The one seam in superad: an engine encodes pixels and finds nearest neighbours."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from superad.engines.backbones import Backbone
from superad.support.arrays import Floats, Ints, Mask, Pixels

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

Vectors: TypeAlias = Any
"""(layers, count, width) unit vectors in an engine's own memory, which may be a GPU's."""
Index: TypeAlias = Any
"""A bank in the form in which an engine searches it."""


@dataclass(frozen=True)
class Features:
    patches: Vectors
    lengths: Floats
    """(patches,) lengths of the first layer's tokens before they were made unit vectors."""
    class_token: Floats
    """(width,) from the last layer, averaged over the tiles."""


@dataclass(frozen=True)
class Matches:
    distances: Floats
    """(layers, patches) cosine distances, computed in float32."""
    entries: Ints
    """(layers, patches) indices of the nearest bank entries."""


class Engine(Protocol):
    """Engines may be called from several threads."""

    backbone: Backbone
    description: str

    def encode(self, tiles: Pixels, kept: Ints) -> Features:
        """Encode (tiles, height, width, 3) RGB, and keep these of all the tiles' patches."""

    def place(self, vectors: NDArray[np.floating[Any]]) -> Vectors:
        """Move vectors into the engine's memory."""

    def fetch(self, vectors: Vectors) -> Floats:
        """Move vectors out of the engine's memory."""

    def index(self, vectors: NDArray[np.floating[Any]]) -> Index:
        """Make a bank's (layers, entries, width) vectors ready to be searched."""

    def nearest(self, queries: Vectors, bank: Index, barred: Mask | None = None) -> Matches:
        """Search each layer of the bank, leaving out the barred entries.

        Of the queries that are farthest on average over the layers, `exact_count` get their true
        nearest entries. Another may get one that is slightly farther.
        """

    def similarities(self, these: Vectors, those: Vectors) -> Floats:
        """The (layers, these, those) products."""


def exact_count(queries: int) -> int:
    """At least as many patches as either recipe makes its score of."""
    return max(3, queries // 100)
