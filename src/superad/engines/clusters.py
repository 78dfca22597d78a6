"""The CPU's neighbour search: look in the few likeliest clusters, and check what matters in full.

A match that the clusters miss makes a distance too large, never too small. So once the farthest
queries have been searched in full, no other can be farther, and an image's score is exact.
"""

import math
from concurrent.futures import Executor
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.interface import Matches, Rank
from superad.support.arrays import Floats, Ints, Mask

# The number of clusters is CLUSTERS_PER_ROOT times the square root of the number of entries.
# A query is looked up in its PROBES nearest clusters.
CLUSTERS_PER_ROOT, PROBES = 0.6, 4
ROUNDS, SAMPLED_PER_CLUSTER = 2, 32
# At least this share of the queries is searched in full, so that a map's peaks are true.
EXACT_SHARE = 0.01
# This many more are searched with them, so that one round is nearly always enough.
SPARE = 12
# With fewer pairs of queries and entries than this, a full search is the faster.
SMALL = 300_000
# Rows that are multiplied at once, which bounds the memory.
BLOCK = 4096


class Clusters:
    """One layer's entries, sorted so that those of a cluster lie together."""

    def __init__(self, entries: NDArray[np.floating[Any]]) -> None:
        self._centres, parts = _centres(entries), _blocks(len(entries))
        self._vectors = np.array(entries, np.float32)
        labels = np.concatenate(
            [(self._vectors[p] @ self._centres.T).argmax(axis=1) for p in parts]
        )
        self._order = np.argsort(labels, kind="stable")
        for part in parts:  # In place, since a bank can take a quarter of the machine's memory.
            self._vectors[part] = entries[self._order[part]]
        self._edges = np.searchsorted(labels[self._order], np.arange(len(self._centres) + 1))

    def __len__(self) -> int:
        return len(self._order)

    def likely(self, queries: Floats, barred: Mask | None) -> tuple[Floats, Ints]:
        """Each query's distance and entry. The distance is infinite if all it met were barred."""
        probes = min(PROBES, len(self._centres))
        visits = np.argpartition(queries @ self._centres.T, -probes, axis=1)[:, -probes:].ravel()
        by_cluster = np.argsort(visits, kind="stable")
        visitors = np.split(by_cluster, np.bincount(visits).cumsum()[:-1])
        best, places = np.full(len(visits), -np.inf, np.float32), np.zeros(len(visits), np.int64)
        for own, (start, stop) in zip(visitors, pairwise(self._edges), strict=False):
            if len(own) and stop > start:
                best[own], places[own] = self._best(queries[own // probes], start, stop, barred)
        winners = best.reshape(-1, probes).argmax(axis=1) + probes * np.arange(len(queries))
        return self._measured(queries, best[winners], places[winners])

    def exact(self, queries: Floats, barred: Mask | None) -> tuple[Floats, Ints]:
        found = [
            self._best(queries, part.start, part.stop, barred) for part in _blocks(len(self._order))
        ]
        best, places = (np.stack(each) for each in zip(*found, strict=True))
        winners = (best.argmax(axis=0), np.arange(len(queries)))
        return self._measured(queries, best[winners], places[winners])

    def _best(
        self, queries: Floats, start: int, stop: int, barred: Mask | None
    ) -> tuple[Floats, Ints]:
        similarities = queries @ self._vectors[start:stop].T
        if barred is not None:
            similarities[:, barred[self._order[start:stop]]] = -np.inf
        places = similarities.argmax(axis=1)
        return similarities[np.arange(len(queries)), places], places + start

    def _measured(self, queries: Floats, best: Floats, places: Ints) -> tuple[Floats, Ints]:
        # Entries are stored in 16 bits, so 1 - similarity would be off for the closest matches.
        gaps = self._vectors[places] - queries
        distances = np.einsum("pw,pw->p", gaps, gaps) / 2
        distances[best == -np.inf] = np.inf
        return distances, self._order[places]


def search(
    layers: list[Clusters],
    queries: Floats,
    exact: int,
    barred: Mask | None,
    pool: Executor,
    rank: Rank | None = None,
) -> Matches:
    """For (layers, patches, width) queries. Each layer is a task for the pool."""
    count = queries.shape[1]
    distances = np.full(queries.shape[:2], np.inf, np.float32)
    entries = np.zeros(queries.shape[:2], np.int64)

    def look_up(method: Any, patches: Ints | slice) -> None:
        found = pool.map(lambda each, own: method(each, own[patches], barred), layers, queries)
        distances[:, patches], entries[:, patches] = zip(*found, strict=True)

    needed, is_exact = max(exact, int(EXACT_SHARE * count)), np.zeros(count, bool)
    at_once = count if count * len(layers[0]) < SMALL else needed + SPARE
    if count > at_once:
        for part in _blocks(count):
            look_up(Clusters.likely, part)

    def farthest_first() -> Ints:
        """A query that has met only barred entries comes first, whatever its rank would be."""
        finite = distances.clip(max=1e9)
        ranks = rank(finite) if rank else finite.mean(axis=0)
        return np.argsort(-np.where(np.isinf(distances).any(axis=0) & ~is_exact, np.inf, ranks))

    while not is_exact[(farthest := farthest_first())[:needed]].all():
        checked = farthest[~is_exact[farthest]][:at_once]
        look_up(Clusters.exact, checked)
        is_exact[checked], at_once = True, min(2 * at_once, BLOCK)
    return Matches(distances, entries)


def _centres(vectors: NDArray[np.floating[Any]]) -> Floats:
    """Spherical k-means on a sample."""
    count = math.ceil(CLUSTERS_PER_ROOT * math.sqrt(len(vectors)))
    drawn = np.random.default_rng(0).permutation(len(vectors))
    sample = vectors[drawn[: count * SAMPLED_PER_CLUSTER]].astype(np.float32)
    centres = sample[:count]
    for _ in range(ROUNDS):
        members = np.arange(count)[:, None] == (sample @ centres.T).argmax(axis=1)
        centres = members.astype(np.float32) @ sample + 1e-3 * centres  # None may be left empty.
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return centres


def _blocks(count: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]
