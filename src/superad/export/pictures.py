"""Image operations as ONNX nodes, computing what Pillow and OpenCV do.

A plane is a float (1, 1, height, width) value.
"""

import numpy as np

from superad.export.graph import Graph
from superad.support.arrays import Mask, Shape


def resize_like_pillow(graph: Graph, image: str, source: Shape, target: Shape) -> str:
    """Antialiased bicubic on (1, 3, height, width): across, then down, rounding after each."""
    cubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    for size in ((source[0], target[1]), target):
        resized = graph.op("Resize", image, "", "", [1, 3, *size], **cubic)
        image = graph.chain(resized, ("Add", 0.5), ("Floor",), ("Clip", 0.0, 255.0))
    return image


def enlarge(graph: Graph, plane: str, shape: Shape) -> str:
    return graph.op("Resize", plane, "", "", [1, 1, *shape], mode="linear")


def box(graph: Graph, plane: str, side: int) -> str:
    """The mean over a square, with the border repeated."""
    padded = graph.op("Pad", plane, [0, 0, side // 2, side // 2] * 2, mode="edge")
    rows = graph.op("AveragePool", padded, kernel_shape=[1, side])
    return graph.op("AveragePool", rows, kernel_shape=[side, 1])


def shrink(graph: Graph, plane: str, factor: int) -> str:
    return graph.op("AveragePool", plane, kernel_shape=[factor] * 2, strides=[factor] * 2)


def pick(graph: Graph, plane: str, cells: Mask) -> str:
    """The values of some cells, as a vector."""
    return graph.chain(plane, ("Reshape", [-1]), ("Gather", np.flatnonzero(cells)))


def mean(graph: Graph, values: str) -> str:
    return graph.op("ReduceMean", values, keepdims=0)


def rank_value(graph: Graph, values: str, count: int, share: float) -> str:
    highest = graph.ops(2, "TopK", values, [count - int(share * (count - 1))])[0]
    return graph.op("ReduceMin", highest, keepdims=0)
