"""Measure what the dense layers of a DINOv2 network are given, to quantise them by."""

from collections.abc import Sequence

import numpy as np

from superad.engines.backbones import Backbone
from superad.engines.interface import Encoding
from superad.engines.openvino_engine import Encoder
from superad.engines.openvino_runtime import Compiled, uses_bfloat16
from superad.engines.quantisation import SITES, Levels, Quantisation, QuantisingRecipe, site_name
from superad.settings import Runtime
from superad.support.arrays import Ints, Pixels

_STATISTICS = ("ReduceMin", "ReduceMax", "ReduceMean")


def measure_ranges(
    recipe: QuantisingRecipe,
    backbone: Backbone,
    encoding: Encoding,
    runtime: Runtime,
    tiles: Sequence[tuple[Pixels, Ints | None]],
) -> Quantisation:
    """Each tile comes with its tokens' groups. It runs on the CPU, whatever the fit runs on."""
    encoder, last = Encoder(backbone, encoding), max(backbone.blocks_at(encoding.depths))
    blocks, graph = range(recipe.float_blocks + 1, last + 1), encoder.graph
    names = [site_name(block, site) for block in blocks for site in dict.fromkeys(SITES)]
    inputs = encoder.network.dense_inputs
    outputs = [
        graph.op(kind, inputs[name], [0, 1], keepdims=0) for kind in _STATISTICS for name in names
    ]
    compiled, seen = Compiled(graph.model(outputs), runtime, uses_bfloat16(runtime)), []
    for tile in tiles:
        with compiled.run(*encoder.inputs(*tile)) as values:
            seen.append(np.concatenate(values).reshape(len(_STATISTICS), -1))
    ends = np.cumsum([len(each) for each in values[: len(names) - 1]])
    lows, highs, means = np.stack(seen, axis=1)
    low, high, mean = (np.split(x, ends) for x in (lows.min(0), highs.max(0), means.mean(0)))
    sites = zip(names, low, high, mean, strict=True)
    return Quantisation({site[0]: Levels.spanning(recipe, *site) for site in sites})
