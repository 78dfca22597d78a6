"""A bank's products with queries in 8 bits, as nodes of a graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.dinov2_graph import Graph, Value
from superad.engines.quantisation import TOP_LEVEL, integer_rows
from superad.support.arrays import Floats
from superad.support.halves import to_floats

MIDDLE_LEVEL = TOP_LEVEL / 2


class Products:
    """Multiplies levels, counted from the middle one, with some rows, which are used up."""

    def __init__(self, graph: Graph, rows: Floats, bias: Floats | float = 0.0) -> None:
        self._graph, (self._integers, self._scales) = graph, integer_rows(rows)
        sums = self._integers.sum(axis=1, dtype=np.int32)
        self._offsets = bias - MIDDLE_LEVEL * self._scales * sums

    def __call__(self, centred: Value) -> Value:
        """`centred` is (queries, channels), and lies within the middle level on either side."""
        graph = self._graph
        levels = graph.levels(graph.op("Add", centred, MIDDLE_LEVEL))
        product = graph.integer_product(levels, self._integers, self._scales)
        return graph.op("Add", product, self._offsets)


def ranking_products(graph: Graph, entries: NDArray[np.floating[Any]]) -> Products:
    """Its results grow with the similarity, for queries that are `full_scale`."""
    rows = to_floats(entries)
    rows -= rows.mean(axis=0)  # This keeps their order, and leaves finer steps.
    return Products(graph, rows)


def full_scale(queries: Floats) -> Floats:
    """Each query, scaled to use all the levels."""
    return np.asarray(queries * (MIDDLE_LEVEL / np.abs(queries).max(axis=-1, keepdims=True)))
