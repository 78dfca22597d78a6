"""An inspection as one ONNX graph for one frame size.

The network and all constants are those that predict uses. The steps around the network restate
`measuring` and `judging`; export's own check and the parity tests hold the two together.
"""

import numpy as np

from superad.engines.backbones import Backbone
from superad.engines.dinov2_graph import Dinov2Graph
from superad.engines.positions import position_table
from superad.export import pictures
from superad.export.graph import Graph
from superad.export.mask_graph import add_map_and_mask
from superad.inspection.measure import BLANK, inspected_cells
from superad.method import arrangement as arranging
from superad.method import frames, scoring
from superad.model.learned import Model
from superad.support.arrays import Shape

QUERY_BLOCK = 1024


def input_type(model: Model) -> np.dtype[np.unsignedinteger]:
    return np.dtype(np.uint16 if model.depth else np.uint8)


def build_graph(model: Model, backbone: Backbone, shape: Shape) -> Graph:
    return _Builder(model, shape).build(backbone)


class _Builder:
    def __init__(self, model: Model, shape: Shape) -> None:
        self.graph, self.model = Graph("superad"), model
        self.layout = model.geometry.layout(shape, "The frame")
        self.inspected = inspected_cells(self.layout, model.roi)

    def build(self, backbone: Backbone) -> Graph:
        graph, model, shape = self.graph, self.model, self.layout.image
        working = self._working(graph.input("image", input_type(model), [*shape, 3]))
        shown = self._blanked(working)
        layers = self._encode(shown, backbone)
        score, patch_scores, shift = self._score(self._distances(layers), layers)
        # Written so that a score that is not a number fails.
        fail = graph.chain(score, ("LessOrEqual", model.threshold), ("Not",))
        fault = None if model.settings.is_paper else self._frame_fault(working, layers[-1], fail)
        add_map_and_mask(graph, model, self.layout, shown, patch_scores, shift, fail, fault)
        graph.output("score", score, np.float32, [])
        graph.output("fail", graph.op("Or", fail, fault) if fault else fail, bool, [])
        for key, value in (("model", model.id), ("threshold", repr(model.threshold))):
            graph.model.metadata_props.add(key=key, value=value)
        return graph

    def _working(self, image: str) -> str:
        """(1, 3, height, width) at the working size, from 0 to 255."""
        graph, layout = self.graph, self.layout
        values = graph.op("Transpose", graph.cast(image, np.float32), perm=[2, 0, 1])
        if depth := self.model.depth:
            values = graph.chain(
                values, ("Mul", 255 / depth.white_level), ("Round",), ("Min", 255.0)
            )
        planes = graph.op("Unsqueeze", values, [0])
        return pictures.resize_like_pillow(graph, planes, layout.image, layout.working)

    def _blanked(self, working: str) -> str:
        if self.model.roi is None:
            return working
        size = self.layout.patch_size
        return self.graph.op(
            "Where", self.inspected.repeat(size, 0).repeat(size, 1), working, float(BLANK)
        )

    def _encode(self, working: str, backbone: Backbone) -> list[str]:
        """One (patches, width) value of unit vectors for each layer."""
        graph, layout = self.graph, self.layout
        size = np.multiply(layout.tile, layout.patch_size)
        corners = [
            np.array([y, x]) * layout.patch_size for y in layout.starts(0) for x in layout.starts(1)
        ]
        tiles = graph.op(
            "Concat", *(graph.op("Slice", working, c, c + size, [2, 3]) for c in corners), axis=0
        )
        network = Dinov2Graph(graph, backbone)
        table = network.weight("embeddings.position_embeddings")
        positions = graph.constant(
            position_table(table, layout.tile, backbone.registers > 0)[:, 1:]
        )
        layers = network.add(graph.op("Transpose", tiles, perm=[0, 2, 3, 1]), positions)
        steps = (
            ("Slice", [1 + backbone.registers], [2**31], [1]),
            ("Reshape", [-1, table.shape[-1]]),
            ("Gather", layout.kept()),
            ("LpNormalization",),
        )
        return [graph.chain(tokens, *steps) for tokens in layers]

    def _distances(self, layers: list[str]) -> str:
        graph, per_layer = self.graph, []
        for queries, vectors in zip(layers, self.model.bank.vectors, strict=True):
            bank, nearest = graph.cast(graph.constant(vectors), np.float32), []
            for start in range(0, self.inspected.size, QUERY_BLOCK):
                block = graph.op("Slice", queries, [start], [start + QUERY_BLOCK], [0])
                similarity = graph.op("Gemm", block, bank, transB=1)
                nearest.append(graph.op("ArgMax", similarity, axis=1, keepdims=0))
            gaps = graph.op(
                "Sub", graph.op("Gather", bank, graph.op("Concat", *nearest, axis=0)), queries
            )
            per_layer.append(graph.op("ReduceSumSquare", gaps, [1]))
        plane = [1, 1, *self.layout.grid]
        return graph.chain(graph.op("Mean", *per_layer), ("Mul", 0.5), ("Reshape", plane))

    def _score(self, distances: str, layers: list[str]) -> tuple[str, str, str]:
        """As `score_patches`."""
        graph, inspected, known = self.graph, self.inspected, self.model.scoring

        def top_mean(plane: str) -> str:
            count = [scoring.top_count(inspected, known is None)]
            return pictures.mean(
                graph, graph.ops(2, "TopK", pictures.pick(graph, plane, inspected), count)[0]
            )

        score = top_mean(graph.op("Mul", distances, scoring.score_weights(self.layout.grid, known)))
        values = pictures.pick(graph, distances, inspected)
        median = pictures.rank_value(graph, values, int(inspected.sum()), 0.5)
        shift = graph.chain(median, ("Sub", known.usual_distance if known else np.inf), ("Relu",))
        if known and known.arrangement:
            misplaced = pictures.enlarge(
                graph, self._left_over(layers, known.arrangement), self.layout.grid
            )
            score = graph.op("Max", score, top_mean(misplaced))
            excess = (("Sub", distances), ("Relu",), ("Mul", scoring.ARRANGEMENT_SHARE))
            distances = graph.chain(misplaced, *excess, ("Add", distances))
        removed = graph.op("Mul", shift, scoring.SHIFT_REMOVED)
        steps = (("Sub", removed), ("Relu",), ("Mul", inspected.astype(np.float32)))
        return score, graph.chain(distances, *steps), shift

    def _left_over(self, layers: list[str], known: arranging.Arrangement) -> str:
        graph, (rows, columns), cells = self.graph, self.layout.grid, known.cells
        folded = graph.chain(
            graph.op("Concat", *layers, axis=1),
            ("Reshape", [rows, -1, arranging.FOLD]),
            ("ReduceSum", [2]),
            ("Reshape", [rows, -1]),
        )
        by_row = graph.op("MatMul", arranging.pooling(rows, cells[0]), folded)
        by_row = graph.op("Reshape", by_row, [cells[0], columns, -1])
        pooled = graph.op("MatMul", arranging.pooling(columns, cells[1]), by_row)
        centred = graph.chain(pooled, ("Reshape", known.mean.shape), ("Sub", known.mean))
        if known.damping is not None:
            centred = graph.op("MatMul", centred, known.damping)
        centred = graph.op("Reshape", centred, [1, -1])
        basis = graph.cast(graph.constant(known.examples), np.float32)
        mixed = graph.chain(
            graph.op("Gemm", centred, basis, transB=1, alpha=1 / known.length),
            ("Add", arranging.OFFSET),
            ("MatMul", np.linalg.inv(known.kernel.astype(np.float64))),
            ("MatMul", basis),
        )
        rest = graph.chain(centred, ("Sub", mixed), ("Reshape", known.mean.shape))
        return graph.chain(
            rest,
            ("Sub", graph.op("ReduceMean", rest, [0])),
            ("ReduceSumSquare", [1]),
            ("Pow", known.power),
            ("Mul", known.gain),
            ("Reshape", [1, 1, *cells]),
        )

    def _frame_fault(self, working: str, last_layer: str, has_defect: str) -> str:
        """As `FrameLimits.fault`, without naming it."""
        graph, limits = self.graph, self.model.frames

        def inspected_mean(plane: str) -> str:
            cells = pictures.shrink(graph, plane, self.layout.patch_size)
            return graph.op("ReduceMean", pictures.pick(graph, cells, self.inspected))

        grey = graph.op("ReduceMean", working, [1])
        detail = graph.op("Sub", *(pictures.box(graph, grey, side) for side in frames.DETAIL_BOXES))
        brightness = inspected_mean(grey)
        energy = inspected_mean(graph.op("Mul", detail, detail))
        sharpness = graph.chain(energy, ("Sqrt",), ("Div", graph.op("Add", brightness, 1.0)))
        clipped = inspected_mean(
            graph.cast(graph.op("Greater", grey, frames.CLIPPED_ABOVE), np.float32)
        )
        frame, (least, most) = (
            graph.op("Concat", brightness, sharpness, clipped, axis=0),
            limits.bounds,
        )
        outside = graph.op("Or", graph.op("Less", frame, least), graph.op("Greater", frame, most))
        glaring = graph.op("Equal", self._count(graph.op("LessOrEqual", frame, limits.glare)), 0.0)
        fault = graph.chain(self._count(outside), ("Greater", 0.0), ("Or", glaring))
        if not len(limits.floors):
            return fault
        lost = graph.chain(
            last_layer,
            ("Gather", np.flatnonzero(self.inspected)),
            ("MatMul", limits.landmarks.T.astype(np.float32)),
            ("ReduceMax", [0]),
            ("Less", limits.floors),
        )
        needed = graph.op(
            "Where", has_defect, float(limits.lost_needed(True)), float(limits.lost_needed(False))
        )
        return graph.chain(self._count(lost), ("GreaterOrEqual", needed), ("Or", fault))

    def _count(self, flags: str) -> str:
        return self.graph.op("ReduceSum", self.graph.cast(flags, np.float32), keepdims=0)
