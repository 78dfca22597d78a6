"""The CPU's neighbour search in ONNX's operators: shortlists, and a full search of what matters.

A file cannot search on until it is sure, so it searches a fixed number of the highest queries in
full. If more of them had missed their entry, the bank's score would be too high, never too low.
"""

from collections.abc import Callable
from typing import Any

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op
from numpy.typing import NDArray

from superad.engines.interface import Matches, Rank, SearchRecipe
from superad.engines.sketches import EXACT_SHARE, SMALL, Sketches
from superad.method import ops
from superad.support.arrays import Mask, Tensor
from superad.support.blas import one_blas_thread

# Queries that are compared with the bank at once, which bounds the memory that the file needs.
QUERY_BLOCK = 1024
# This many times as many queries are searched in full as must be exact. On good parts of ten
# products, five times left a score up to 2% too high, and ten times left none.
ROOM = 10
# The term for known defects reads the entries of many high patches.
FEWEST_CHECKED = 96
# A distance is 2 at most, so with this added a barred entry is never the nearest.
_BARRED = 4


class OnnxSearch:
    @one_blas_thread()
    def __init__(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> None:
        self._sketches = sketches = Sketches(vectors, recipe)
        self._sketched = [sketches.of(group) for group in sketches.groups]
        # The file keeps their 16 bits.
        self._layers = [ndx.astype(ndx.asarray(each), ndx.float32) for each in vectors]

    def search(
        self, queries: Tensor, exact: int, barred: Mask | None, rank: Rank | None
    ) -> Matches:
        count, entries = queries.shape[1], self._layers[0].shape[0]
        checked = max(FEWEST_CHECKED, ROOM * max(exact, int(EXACT_SHARE * count)))
        if count * (entries or 0) < SMALL or checked >= count:
            return self._in_blocks(self._in_full, queries, barred)
        likely = self._in_blocks(self._shortlisted, queries, barred)
        ranks = rank(likely.distances) if rank else ndx.mean(likely.distances, axis=0)
        highest = ndx.asarray(op.top_k(ranks.unwrap_spox(), op.const([checked]))[1])
        found = self._in_blocks(self._in_full, ndx.take(queries, highest, axis=1), barred)
        places = ndx.stack([highest] * len(self._layers)).unwrap_spox()

        def corrected(values: Tensor, true: Tensor) -> Tensor:
            pair = values.unwrap_spox(), places, true.unwrap_spox()
            return ndx.asarray(op.scatter_elements(*pair, axis=1))

        return Matches(
            corrected(likely.distances, found.distances), corrected(likely.entries, found.entries)
        )

    def _in_blocks(
        self, find: Callable[..., Tensor], queries: Tensor, barred: Mask | None
    ) -> Matches:
        count = queries.shape[1]
        starts = range(0, count, QUERY_BLOCK)
        blocks = [find(queries[:, x : min(x + QUERY_BLOCK, count), :], barred) for x in starts]
        entries = ndx.concat(blocks, axis=1)
        nearest = [ndx.take(x, entries[i, :], axis=0) for i, x in enumerate(self._layers)]
        gaps = ndx.stack(nearest) - queries
        distances = ndx.sum(gaps * gaps, axis=2) / 2
        if barred is not None:  # A query that has met only barred entries ranks high.
            distances = distances + _BARRED * _looked_up(barred.astype(np.float32), entries)
        return Matches(distances, entries)

    def _in_full(self, queries: Tensor, barred: Mask | None) -> Tensor:
        """(layers, queries) entries."""
        penalty = None if barred is None else op.const(barred * np.float32(-_BARRED))
        products = (
            op.gemm(queries[layer, ...].unwrap_spox(), vectors.unwrap_spox(), penalty, transB=1)
            for layer, vectors in enumerate(self._layers)
        )
        return ndx.stack([_best(ndx.asarray(each)) for each in products])

    def _shortlisted(self, queries: Tensor, barred: Mask | None) -> Tensor:
        """(layers, queries): each one's best entry among those of its shortlist."""
        sketches, count, entries = self._sketches, queries.shape[1], []
        sections, places = sketches.sections.shape
        for group, (basis, centre, table) in zip(sketches.groups, self._sketched, strict=True):
            layers = range(group.start, group.stop)
            joined = ndx.concat([queries[layer, ...] for layer in layers], axis=1)
            own, bias = ops.matmul(joined, basis) - centre, -np.vecdot(table, table) / 2
            if barred is not None:
                bias[barred[sketches.order]] = -1e30
            halves = op.cast(op.const(table.astype(np.float16)), to=np.float32)
            nearness = ndx.asarray(op.gemm(own.unwrap_spox(), halves, op.const(bias), transB=1))
            best = _best(ndx.reshape(nearness, (count, sections, places)))
            listed = _looked_up(sketches.order, best + places * np.arange(sections))
            entries += [self._nearest(layer, queries, listed, barred) for layer in layers]
        return ndx.stack(entries)

    def _nearest(self, layer: int, queries: Tensor, listed: Tensor, barred: Mask | None) -> Tensor:
        vectors = op.gather(self._layers[layer].unwrap_spox(), listed.unwrap_spox())
        own = queries[layer, ...][..., None].unwrap_spox()
        products = ndx.asarray(op.matmul(vectors, own))[..., 0]
        if barred is not None:
            products = products - _BARRED * _looked_up(barred.astype(np.float32), listed)
        best = _best(products)[:, None].unwrap_spox()
        return ndx.asarray(op.gather_elements(listed.unwrap_spox(), best, axis=1))[:, 0]


def _best(values: Tensor) -> Tensor:
    return ndx.asarray(op.arg_max(values.unwrap_spox(), axis=-1, keepdims=0))


def _looked_up(table: NDArray[Any], places: Tensor) -> Tensor:
    return ndx.asarray(op.gather(op.const(table), places.unwrap_spox()))
