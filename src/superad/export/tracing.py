"""Run an inspection on a symbolic image, which records it as an ONNX graph for one frame size."""

import operator
from functools import reduce
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx

import superad.export.onnx_ops  # noqa: F401
from superad.engines.backbones import Backbone
from superad.export.onnx_engine import OnnxEngine
from superad.inspection.drawing import Drawing
from superad.inspection.judge import frame_faults, part_score
from superad.inspection.measure import Scorer
from superad.method.scoring import exceeds
from superad.model.learned import Model
from superad.support.arrays import Shape

# ndonnx writes opset 21. Its operators are the same in opset 20, which older runtimes can load.
OPSET, IR_VERSION = 20, 9


def input_type(model: Model) -> np.dtype[Any]:
    return np.dtype(np.float32 if model.window else np.uint16 if model.depth else np.uint8)


def trace(model: Model, backbone: Backbone, shape: Shape, threshold: float) -> bytes:
    image = pixels = ndx.argument(shape=(*shape, 3), dtype=ndx.from_numpy_dtype(input_type(model)))
    if model.window:
        pixels = model.window.to_pixels(image)
    elif model.depth:
        scaled = ndx.astype(image, ndx.float32) * (255 / model.depth.white_level)
        pixels = ndx.astype(ndx.minimum(ndx.round(scaled), 255.0), ndx.uint8)

    scorer = Scorer(model, OnnxEngine(backbone, model.recipe.encoding, model.quantisation))
    measurement = scorer.measure(scorer.encode(scorer.prepare(pixels)))
    drawing = Drawing(model, shape, measurement)
    fail = exceeds(measurement.score, threshold)
    mask = drawing.mask(threshold) & fail
    if model.recipe.frames.rejects:
        has_defect = exceeds(part_score(model, drawing.framing, measurement), threshold)
        faults = frame_faults(model, shape, measurement, has_defect)
        faulty = reduce(operator.or_, (fired for _, fired in faults))
        fail, mask = fail | faulty, mask | faulty

    maps = {"anomaly_map": drawing.anomaly_map, "mask": mask}
    graph = ndx.build({"image": image}, maps | {"score": measurement.score, "fail": fail})
    graph.opset_import[0].version, graph.ir_version = OPSET, IR_VERSION
    # Opset 21 gave this operator attributes that opset 20 lacks. All are at their defaults.
    for node in graph.graph.node:
        if node.op_type == "QuantizeLinear":
            node.ClearField("attribute")
    onnx.helper.set_model_props(graph, {"model": model.id, "threshold": repr(threshold)})
    content: bytes = graph.SerializeToString()
    return content
