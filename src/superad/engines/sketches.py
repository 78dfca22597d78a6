"""Short forms of a bank's entries, from which each query's shortlist is drawn up.

A sketch is a vector's few principal components. One product compares a query's sketch with
those of all entries, and the best of each section of the bank go on its shortlist.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.interface import SearchRecipe
from superad.engines.products import MIDDLE_LEVEL
from superad.support.arrays import Floats, Ints
from superad.support.halves import to_floats

# At least this share of the queries is searched in full, so that a map's peaks are true.
EXACT_SHARE = 0.01
# With fewer pairs of queries and entries than this, a plain product is the faster.
SMALL = 100_000
# The principal components are found from about this many entries.
SAMPLE = 2000
# Entries that are converted at once, which bounds the memory.
CHUNK = 4096


class Sketches:
    def __init__(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> None:
        layers, count, width = vectors.shape
        self._vectors, self._width = vectors, min(recipe.sketch, width)
        self.groups = [slice(0, layers)]
        """The layers that share a shortlist."""
        if not recipe.joint:
            self.groups = [slice(layer, layer + 1) for layer in range(layers)]
        places = recipe.shortlist * math.ceil(count / recipe.shortlist)
        self.order = np.resize(np.random.default_rng(0).permutation(count), places)
        """Each place's entry. Shuffled, so that lookalikes lie in different sections. A few repeat,
        to fill the last."""
        self.sections = self.order.reshape(recipe.shortlist, -1)

    def of(self, group: slice) -> tuple[Floats, Floats, Floats]:
        """The basis, the centre and each place's sketch. With the group's layers side by side, a
        vector's sketch is `vector @ basis - centre`, in 8-bit levels."""

        def side_by_side(entries: Ints) -> Floats:
            return np.hstack([to_floats(each.take(entries, 0)) for each in self._vectors[group]])

        sample = side_by_side(self.order[:SAMPLE])
        mean = sample.mean(axis=0)
        basis = _principal_space(sample - mean, self._width)
        chunks = np.split(self.order, range(CHUNK, len(self.order), CHUNK))
        sketches = np.vstack([side_by_side(each) @ basis for each in chunks]) - mean @ basis
        scale = MIDDLE_LEVEL / (np.abs(sketches).max() + np.float32(1e-3))
        return scale * basis, scale * mean @ basis, scale * sketches


def _principal_space(centred: Floats, width: int) -> Floats:
    """Orthonormal columns, by power iteration. They are turned at random, to vary alike."""
    random = np.random.default_rng(0)
    basis = random.standard_normal((centred.shape[1], width), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return np.asarray(basis @ np.linalg.qr(random.standard_normal((width, width)))[0], np.float32)
