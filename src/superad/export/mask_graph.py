"""The `anomaly_map` and `mask` outputs, as `method.outlines` and `judging.outline` make them."""

import numpy as np

from superad.export import pictures
from superad.export.graph import Graph
from superad.imaging.masks import scale_mask
from superad.inspection.measure import inspected_cells
from superad.method import outlines
from superad.method.layout import Layout
from superad.model.learned import Model

_LUMA = np.array([0.299, 0.587, 0.114]).reshape(1, 3, 1, 1)


def add_map_and_mask(
    graph: Graph,
    model: Model,
    layout: Layout,
    working: str,
    patch_scores: str,
    shift: str,
    has_defect: str,
    fault: str | None,
) -> None:
    fine = _sharpen(graph, layout, patch_scores, working) if model.scoring else patch_scores
    anomaly_map = pictures.enlarge(graph, fine, layout.image)
    roi = None if model.roi is None else graph.constant(scale_mask(model.roi, layout.image))
    if roi:
        anomaly_map = graph.op("Where", roi, anomaly_map, 0.0)
    levels = _levels(graph, model, layout, fine, patch_scores, shift)
    levels = graph.op("Mul", levels, model.mask_gain)
    highest = graph.chain(anomaly_map, ("ReduceMax",), ("Mul", outlines.HIGHEST_SHARE))
    levels = pictures.enlarge(graph, graph.op("Min", levels, highest), layout.image)
    mask = graph.chain(anomaly_map, ("GreaterOrEqual", levels), ("And", has_defect))
    if fault:
        mask = graph.op("Or", mask, fault)
    for name, value, kind in (("anomaly_map", anomaly_map, np.float32), ("mask", mask, np.bool_)):
        graph.output(name, graph.op("Reshape", value, layout.image), kind, list(layout.image))


def _sharpen(graph: Graph, layout: Layout, patch_scores: str, working: str) -> str:
    op = graph.op

    def box(plane: str, side: int = outlines.GUIDE_BOX) -> str:
        return pictures.box(graph, plane, side)

    def covariance(a: str, a_mean: str, b: str, b_mean: str) -> str:
        return op("Sub", box(op("Mul", a, b)), op("Mul", a_mean, b_mean))

    grey = graph.chain(working, ("Mul", _LUMA / 255), ("ReduceSum", [1]))
    guide = pictures.shrink(graph, grey, layout.patch_size // outlines.FINE)
    size = (outlines.FINE * layout.grid[0], outlines.FINE * layout.grid[1])
    coarse = pictures.enlarge(graph, patch_scores, size)
    guide_mean, coarse_mean = box(guide), box(coarse)
    variance = op("Add", covariance(guide, guide_mean, guide, guide_mean), outlines.FLAT)
    slope = op("Div", covariance(guide, guide_mean, coarse, coarse_mean), variance)
    offset = box(op("Sub", coarse_mean, op("Mul", slope, guide_mean)))
    spots = op("Sub", box(guide, outlines.SPOT_BOX), box(guide, outlines.SURROUND_BOX))
    contrast = box(op("Abs", spots), outlines.SPOT_BOX)
    gain = graph.chain(
        contrast,
        ("Div", op("Add", box(contrast, outlines.NORM_BOX), outlines.NOISE)),
        ("Min", outlines.MOST_SALIENCE),
        ("Mul", outlines.SALIENCE_GAIN),
        ("Add", 1 - outlines.SALIENCE_GAIN),
    )
    guided = graph.chain(box(slope), ("Mul", guide), ("Add", offset))
    blend = (("Sub", coarse), ("Mul", outlines.GUIDED_SHARE), ("Add", coarse))
    return graph.chain(guided, *blend, ("Mul", gain), ("Relu",))


def _levels(
    graph: Graph, model: Model, layout: Layout, fine: str, patch_scores: str, shift: str
) -> str:
    base = model.mask_level or model.threshold
    if not model.scoring:
        return graph.constant(np.full((1, 1, *layout.grid), base))
    inspected, side = inspected_cells(layout, model.roi), outlines.PEAK_BOX
    values = pictures.pick(graph, patch_scores, inspected)
    own = pictures.rank_value(graph, values, int(inspected.sum()), outlines.OWN_QUANTILE)
    highest = graph.op(
        "MaxPool", fine, kernel_shape=[outlines.FINE] * 2, strides=[outlines.FINE] * 2
    )
    risen = graph.chain(shift, ("Sub", model.scoring.usual_distance / 2), ("Relu",))
    peaks = graph.op("MaxPool", highest, kernel_shape=[side] * 2, pads=[side // 2] * 4)
    return graph.chain(
        peaks,
        ("Sub", graph.op("Mul", own, outlines.TOWERING)),
        ("Mul", outlines.PEAK_GAIN),
        ("Add", base),
        ("Min", graph.op("Mul", peaks, outlines.TIGHTEST)),
        ("Max", base, graph.chain(fine, ("ReduceMax",), ("Mul", outlines.LOWEST_SHARE))),
        ("Add", graph.op("Mul", risen, outlines.SHIFT_GAIN)),
    )
