"""The CPU engine: the encoder and the neighbour search as ONNX graphs on OpenVINO."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.arrays import Floats, Ints, Mask, Pixels
from superad.engines.backbones import Backbone
from superad.engines.dinov2_graph import Dinov2Graph
from superad.engines.graph import Graph
from superad.engines.interface import Features, Matches, similarity_offsets
from superad.engines.openvino_import import import_openvino
from superad.engines.positions import position_table
from superad.settings import Runtime

# A block of similarities of this size stays in the processor's cache until it is reduced.
BANK_BLOCK = 1024
QUERY_BLOCK = 2048
# OpenVINO keeps the kernels that it generates for each shape. Unbounded, many sizes grow memory.
KERNEL_CACHE_ENTRIES = 128


class OpenVinoEngine:
    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        self.backbone = backbone
        core = import_openvino().Core()
        has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        halved = has_bfloat16 and runtime.precision == "auto"
        self.description = f"OpenVINO on the CPU, {'bfloat16' if halved else 'float32'}"
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if halved else "f32",
            "INFERENCE_NUM_THREADS": runtime.threads or 0,
            "ENABLE_CPU_PINNING": False,  # Pinned, two processes would fight for the same cores.
            "CPU_RUNTIME_CACHE_CAPACITY": KERNEL_CACHE_ENTRIES,
        }

        def start(graph: Graph) -> Any:
            model = core.read_model(graph.model.SerializeToString())
            return core.compile_model(model, "CPU", options).create_infer_request()

        encoder, self._table = _encoder_graph(backbone)
        self._encoder, self._search = start(encoder), start(_search_graph())
        self._lock = threading.Lock()

    def encode(self, tiles: Pixels, kept: Ints) -> Features:
        rows, columns = (side // self.backbone.patch_size for side in tiles.shape[1:3])
        positions = position_table(self._table, (rows, columns), self.backbone.registers > 0)[:, 1:]
        width = positions.shape[-1]
        patches = np.empty((len(self.backbone.layers), len(kept), width), np.float32)
        class_token = np.zeros(width, np.float32)
        owners, places = np.divmod(kept, rows * columns)
        places += 1 + self.backbone.registers
        for index, tile in enumerate(tiles):
            own = owners == index
            with self._lock:
                layers = self._encoder.infer([tile[None], positions], share_outputs=True).to_tuple()
                for layer, tokens in enumerate(layers):
                    patches[layer, own] = tokens[0, places[own]]
                class_token += layers[-1][0, 0] / len(tiles)
        lengths = np.sqrt(np.einsum("lpw,lpw->lp", patches, patches))
        patches /= lengths[..., None]
        return Features(patches, lengths[0], class_token)

    def place(self, vectors: NDArray[np.floating[Any]]) -> Floats:
        return np.ascontiguousarray(vectors, np.float32)

    def fetch(self, vectors: Floats) -> Floats:
        return vectors

    def nearest(self, queries: Floats, bank: Floats, barred: Mask | None = None) -> Matches:
        offsets = similarity_offsets(bank.shape[1], barred)
        distances = np.empty(queries.shape[:2], np.float32)
        entries = np.empty(queries.shape[:2], np.int64)
        for layer in range(len(bank)):
            for start in range(0, queries.shape[1], QUERY_BLOCK):
                block = (layer, slice(start, start + QUERY_BLOCK))
                entries[block] = self._best_entries(queries[block], bank[layer], offsets)
                # The search may be in bfloat16, which is too coarse for the distance itself.
                gaps = bank[layer, entries[block]] - queries[block]
                distances[block] = np.einsum("pw,pw->p", gaps, gaps) / 2
        return Matches(distances, entries)

    def _best_entries(self, queries: Floats, bank: Floats, offsets: Floats) -> Ints:
        best = np.full(len(queries), -np.inf, np.float32)
        entries = np.zeros(len(queries), np.int64)
        with self._lock:
            for start in range(0, len(bank), BANK_BLOCK):
                inputs = [queries, *(each[start : start + BANK_BLOCK] for each in (bank, offsets))]
                value, index = self._search.infer(inputs, share_inputs=True).to_tuple()
                better = value[:, 0] > best
                best[better], entries[better] = value[better, 0], index[better, 0] + start
        return entries


def _encoder_graph(backbone: Backbone) -> tuple[Graph, Floats]:
    """The network, and the position table that it needs resampled for each size."""
    graph = Graph("encoder")
    network = Dinov2Graph(graph, backbone)
    width = backbone.config["hidden_size"]
    pixels = graph.input("pixels", np.uint8, [1, "height", "width", 3])
    positions = graph.input("positions", np.float32, [1, "patches", width])
    for index, tokens in enumerate(network.add(pixels, positions)):
        graph.output(f"layer_{index}", tokens, np.float32, [1, "tokens", width])
    return graph, network.weight("embeddings.position_embeddings")


def _search_graph() -> Graph:
    graph = Graph("search")
    queries = graph.input("queries", np.float32, ["patches", "width"])
    bank = graph.input("bank", np.float32, ["entries", "width"])
    offsets = graph.input("offsets", np.float32, ["entries"])
    similarity = graph.op("MatMul", queries, graph.op("Transpose", bank, perm=[1, 0]))
    value, index = graph.ops(2, "TopK", graph.op("Add", similarity, offsets), [1])
    graph.output("value", value, np.float32, ["patches", 1])
    graph.output("index", index, np.int64, ["patches", 1])
    return graph
