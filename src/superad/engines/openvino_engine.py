"""The CPU engine: the encoder on OpenVINO, and a search by clusters."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.backbones import Backbone
from superad.engines.clusters import Clusters, search
from superad.engines.dinov2_graph import Dinov2Graph
from superad.engines.interface import Encoding, Features, Matches, Rank
from superad.engines.openvino_graph import OpenVinoGraph
from superad.engines.openvino_import import import_openvino
from superad.engines.positions import position_table
from superad.settings import Runtime
from superad.support.arrays import Floats, Ints, Mask, Pixels
from superad.support.blas import one_blas_thread

# OpenVINO keeps the kernels that it generates for each shape. Unbounded, many sizes grow memory.
KERNEL_CACHE_ENTRIES = 128


class OpenVinoEngine:
    def __init__(self, backbone: Backbone, encoding: Encoding, runtime: Runtime) -> None:
        self.backbone, self._layers = backbone, len(encoding.depths)
        core = import_openvino().Core()
        # A processor may list bfloat16 and still be faster without it, so OpenVINO chooses.
        preferred = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        halved = preferred == "bf16" and runtime.precision == "auto"
        self.description = f"OpenVINO on the CPU, {'bfloat16' if halved else 'float32'}"
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if halved else "f32",
            # On ARM, f32 still allows fast, inexact products unless the mode is ACCURACY.
            "EXECUTION_MODE_HINT": "PERFORMANCE" if halved else "ACCURACY",
            "INFERENCE_NUM_THREADS": runtime.threads or 0,
            "ENABLE_CPU_PINNING": False,  # Pinned, two processes would fight for the same cores.
            "CPU_RUNTIME_CACHE_CAPACITY": KERNEL_CACHE_ENTRIES,
        }
        model, table = _encoder(backbone, encoding)
        self._encoder = core.compile_model(model, "CPU", options).create_infer_request()
        self._positions = lru_cache(maxsize=4)(partial(position_table, table))
        self._threads = runtime.threads or os.cpu_count()
        self._lock = threading.Lock()

    def encode(self, tiles: Pixels, kept: Ints) -> Features:
        rows, columns = (side // self.backbone.patch_size for side in tiles.shape[1:3])
        positions = self._positions((rows, columns), self.backbone.registers > 0)[:, 1:]
        width = positions.shape[-1]
        patches = np.empty((self._layers, len(kept), width), np.float32)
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

    def take(self, vectors: Floats, patches: Ints) -> Floats:
        return vectors[:, patches]

    def join(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate([first, second], axis=1)

    def transform(self, vectors: Floats, matrices: Floats) -> Floats:
        result = np.empty_like(vectors)

        def one_layer(layer: int) -> None:
            own = np.matmul(vectors[layer], matrices[layer], out=result[layer])
            own /= np.sqrt(np.vecdot(own, own))[:, None]

        with self._pool() as pool:
            list(pool.map(one_layer, range(len(vectors))))
        return result

    def index(self, vectors: NDArray[np.floating[Any]]) -> list[Clusters]:
        with self._pool() as pool:
            return list(pool.map(Clusters, vectors))

    def nearest(
        self,
        queries: Floats,
        bank: list[Clusters],
        exact: int = 1,
        barred: Mask | None = None,
        rank: Rank | None = None,
    ) -> Matches:
        with self._pool() as pool:
            return search(bank, queries, exact, barred, pool, rank)

    def similarities(self, these: Floats, those: Floats) -> Floats:
        with one_blas_thread():
            return these @ those.mT

    @contextmanager
    def _pool(self) -> Iterator[Executor]:
        """Each layer of a search is one task."""
        with self._lock, one_blas_thread(), ThreadPoolExecutor(self._threads) as pool:
            yield pool


def _encoder(backbone: Backbone, encoding: Encoding) -> tuple[Any, Floats]:
    """The network, and the position table that it needs resampled for each size."""
    graph = OpenVinoGraph()
    network = Dinov2Graph(graph, backbone, encoding)
    pixels = graph.input(np.uint8, [1, -1, -1, 3])
    positions = graph.input(np.float32, [1, -1, backbone.config["hidden_size"]])
    model = graph.model(network.add(pixels, positions))
    return model, network.weight("embeddings.position_embeddings")
