"""The CPU's neighbour search: measure a shortlist of entries, and search what matters in full.

A match that the shortlist misses makes a distance too large, never too small. So once the farthest
queries have been searched in full, no other can be farther, and an image's score is exact.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.interface import Matches, Rank, SearchRecipe
from superad.engines.openvino_graph import OpenVinoGraph
from superad.engines.openvino_runtime import Compiled
from superad.engines.products import Products, full_scale, ranking_products
from superad.engines.sketches import CHUNK, EXACT_SHARE, SMALL, Sketches
from superad.settings import Runtime
from superad.support.arrays import Floats, Ints, Mask
from superad.support.blas import one_blas_thread
from superad.support.halves import to_floats

# This many more are searched with them, so that one round is nearly always enough.
SPARE = 13
# A full search is in 8 bits too, so this many of its best entries are measured.
RUNNERS_UP = 6
# Queries that are compared with the bank at once. Their products should stay in the cache.
BLOCK = 96
_ROUND = 16


class Shortlists:
    """A bank, made ready for searches."""

    @one_blas_thread()
    def __init__(
        self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe, runtime: Runtime
    ) -> None:
        self._vectors = vectors if vectors.dtype == np.float16 else vectors.astype(np.float32)
        self._sketches, self._runtime = Sketches(self._vectors, recipe), runtime
        _, self._count, self._width = vectors.shape
        if self._count >= CHUNK:  # This takes a while, so the first part should not wait for it.
            _ = self._nearness, self._whole

    def search(
        self, queries: Floats, exact: int, barred: Mask | None, rank: Rank | None
    ) -> Matches:
        """For (layers, patches, width) queries. With an `exact` of 0, shortlists are enough."""
        count, barred = queries.shape[1], np.zeros(self._count, bool) if barred is None else barred
        if count * self._count < SMALL:
            return Matches(*self._plain(queries, barred))
        distances, entries = self._shortlisted(queries, barred)
        needed, is_exact = exact and max(exact, int(EXACT_SHARE * count)), np.zeros(count, bool)
        at_once = min(needed + SPARE, BLOCK)
        while True:
            # A query that has met only barred entries comes first, whatever its rank would be.
            is_lost, finite = np.isinf(distances).any(axis=0) & ~is_exact, distances.clip(max=1e9)
            ranks = rank(finite) if rank else finite.mean(axis=0)
            farthest = np.argsort(-np.where(is_lost, np.inf, ranks))
            if is_exact[farthest[:needed]].all() and not is_lost.any():
                return Matches(distances, entries)
            checked = farthest[~is_exact[farthest]][:at_once]
            own = queries[:, checked]
            found = self._nearest(own, self._in_full(own, np.flatnonzero(barred)), barred)
            distances[:, checked], entries[:, checked] = found
            is_exact[checked], at_once = True, min(2 * at_once, BLOCK)

    def _plain(self, queries: Floats, barred: Mask) -> tuple[Floats, Ints]:
        products = queries @ to_floats(self._vectors).mT
        products[..., barred] = -np.inf
        return self._nearest(queries, products.argmax(axis=2)[..., None], barred)

    def _shortlisted(self, queries: Floats, barred: Mask) -> tuple[Floats, Ints]:
        """One block after another. A second thread would take a core from OpenVINO's products."""
        count, places = queries.shape[1], np.flatnonzero(barred[self._sketches.order])
        distances, entries = (np.empty(queries.shape[:2], x) for x in (np.float32, np.int64))
        for start in range(0, count, BLOCK):
            # Each size of block needs kernels of its own, so the last overlaps to a round size.
            size = min(BLOCK, _ROUND * math.ceil((count - start) / _ROUND))
            block = slice(max(0, min(start, count - size)), start + size)
            listed = self._likely(queries[:, block], places)
            distances[:, block], entries[:, block] = self._nearest(
                queries[:, block], listed, barred
            )
        return distances, entries

    def _likely(self, queries: Floats, barred_places: Ints) -> Ints:
        """The (layers, queries, entries) shortlists. A joint one stands for all layers."""
        sections, listed = self._sketches.sections, []
        for group, compiled in zip(self._sketches.groups, self._nearness, strict=True):
            with compiled.run(np.hstack([*queries[group]])) as (nearness,):
                nearness[:, barred_places] = -np.inf
                best = nearness.reshape(-1, *sections.shape).argmax(axis=2)
            listed.append(sections[np.arange(len(sections)), best])
        return np.stack(listed)

    def _in_full(self, queries: Floats, barred_entries: Ints) -> Ints:
        """Shortlists from all channels of all entries."""
        listed = np.empty((*queries.shape[:2], RUNNERS_UP), np.int64)
        with self._whole.run(*full_scale(queries)) as by_layer:
            for own, products in zip(listed, by_layer, strict=True):
                products[:, barred_entries] = -np.inf
                for best in own.T:
                    best[:] = products.argmax(axis=1)
                    products[np.arange(len(best)), best] = -np.inf
        return listed

    def _nearest(self, queries: Floats, listed: Ints, barred: Mask) -> tuple[Floats, Ints]:
        """Each query's best among its listed entries. It is infinitely far if all are barred."""
        listed = np.broadcast_to(listed, (len(queries), *listed.shape[1:]))
        rows = np.arange(listed.shape[1])
        gaps, entries = np.empty_like(queries), np.empty(queries.shape[:2], np.int64)
        for layer, own in enumerate(listed):
            vectors = to_floats(self._vectors[layer].take(own, axis=0))
            products = np.vecdot(vectors, queries[layer, :, None])
            best = np.where(barred[own], -np.inf, products).argmax(axis=1)
            # Entries are stored in 16 bits, so 1 - similarity would be off for the closest matches.
            np.subtract(vectors[rows, best], queries[layer], out=gaps[layer])
            entries[layer] = own[rows, best]
        return np.where(barred[entries], np.inf, np.vecdot(gaps, gaps) / 2), entries

    @cached_property
    def _nearness(self) -> list[Compiled]:
        """For each group, from its layers' queries side by side to (queries, places) nearness."""
        compiled = []
        for basis, centre, sketches in map(self._sketches.of, self._sketches.groups):
            graph = OpenVinoGraph()
            own = graph.op("MatMul", graph.input(np.float32, [-1, len(basis)]), basis)
            products = Products(graph, sketches, -np.vecdot(sketches, sketches) / 2)
            nearness = products(graph.op("Sub", own, centre))
            compiled.append(Compiled(graph.model([nearness]), self._runtime))
        return compiled

    @cached_property
    def _whole(self) -> Compiled:
        """From each layer's scaled queries to their products with all entries."""
        graph = OpenVinoGraph()
        outputs = [
            ranking_products(graph, vectors)(graph.input(np.float32, [-1, self._width]))
            for vectors in self._vectors
        ]
        return Compiled(graph.model(outputs), self._runtime)
