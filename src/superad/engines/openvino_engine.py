"""The CPU engine: the encoder and the search, on OpenVINO."""

import threading
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from superad.engines.backbones import Backbone
from superad.engines.dinov2_graph import Dinov2Graph, token_groups
from superad.engines.interface import Encoding, Features, Matches, Rank, SearchRecipe, TileShape
from superad.engines.openvino_graph import OpenVinoGraph
from superad.engines.openvino_runtime import Compiled, uses_bfloat16
from superad.engines.positions import position_table
from superad.engines.quantisation import Quantisation
from superad.engines.shortlists import Shortlists
from superad.settings import Runtime
from superad.support.arrays import Floats, Ints, Mask, Pixels
from superad.support.blas import one_blas_thread
from superad.support.halves import to_floats
from superad.support.prefetch import ahead

# Vectors that are multiplied at once. OpenVINO keeps the memory of its largest run.
BLOCK = 2048


class Encoder:
    """DINOv2's graph for one tile, and the inputs that it needs."""

    @one_blas_thread()
    def __init__(
        self, backbone: Backbone, encoding: Encoding, quantisation: Quantisation | None = None
    ) -> None:
        self.graph = graph = OpenVinoGraph()
        self.network = network = Dinov2Graph(graph, backbone, encoding, quantisation)
        pixels = graph.input(np.uint8, [1, -1, -1, 3])
        positions = graph.input(np.float32, [1, -1, backbone.config["hidden_size"]])
        self.layers = network.add(pixels, positions, graph.input(np.int64, [-1, -1]))
        table = network.weight("embeddings.position_embeddings")
        self.inputs = partial(_inputs, backbone, lru_cache(8)(partial(position_table, table)))


def _inputs(
    backbone: Backbone, positions: Any, tile: Pixels, groups: Ints | None
) -> tuple[Pixels, Floats, Ints]:
    grid = tuple(side // backbone.patch_size for side in tile.shape[:2])
    table = positions(grid, backbone.registers > 0)[:, 1:]
    return tile[None], table, token_groups(backbone, tile.shape, groups)


class OpenVinoEngine:
    def __init__(
        self,
        backbone: Backbone,
        encoding: Encoding,
        runtime: Runtime,
        quantisation: Quantisation | None = None,
        shapes: tuple[TileShape, ...] = (),
    ) -> None:
        self.backbone, self._layers, self._runtime = backbone, len(encoding.depths), runtime
        self._halved = uses_bfloat16(runtime)
        floats = "bfloat16" if self._halved else "float32"
        self.description = f"OpenVINO on the CPU, {'int8 and ' if quantisation else ''}{floats}"
        self._network = partial(Encoder, backbone, encoding, quantisation)
        encoder = self._network()
        self._inputs = encoder.inputs
        wanted = shapes or (None,)
        models = [_model_for(encoder, shape) for shape in wanted]
        compiled = ahead(self._compile, models, len(models))  # Each takes about half a second.
        self._encoders = dict(zip(wanted, compiled, strict=True))
        self._lock = threading.Lock()

    def encode(self, tiles: Pixels, kept: Ints, groups: Ints | None = None) -> Features:
        groups = token_groups(self.backbone, tiles.shape[1:], groups)
        shape = TileShape(*tiles.shape[1:3], *groups.shape)
        width = self.backbone.config["hidden_size"]
        patches = np.empty((self._layers, len(kept), width), np.float32)
        class_token = np.zeros(width, np.float32)
        owners, places = np.divmod(kept, shape.tokens)
        places += 1 + self.backbone.registers
        for index, tile in enumerate(tiles):
            own = np.flatnonzero(owners == index) if len(tiles) > 1 else slice(None)
            with self._encoder_for(shape).run(*self._inputs(tile, groups)) as layers:
                for layer, tokens in enumerate(layers):
                    patches[layer, own] = tokens[0].take(places[own], axis=0)
                class_token += layers[-1][0, 0] / len(tiles)
        lengths = np.sqrt(np.vecdot(patches, patches))
        patches *= 1 / lengths[..., None]
        return Features(patches, lengths[0], class_token)

    def place(self, vectors: NDArray[np.floating[Any]]) -> Floats:
        return to_floats(vectors)

    def fetch(self, vectors: Floats) -> Floats:
        return vectors

    def take(self, vectors: Floats, patches: Ints) -> Floats:
        return vectors.take(patches, axis=1)

    def join(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate([first, second], axis=1)

    def transform(self, vectors: Floats, matrices: Floats) -> Floats:
        result = np.empty(vectors.shape, np.float32)
        for block in _blocks(vectors):
            with self._transform.run(vectors[:, block], matrices) as (products,):
                scales = np.vecdot(products, products)[..., None] ** -0.5
                np.multiply(products, scales, out=result[:, block])
        return result

    def index(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> Shortlists:
        return Shortlists(vectors, recipe, self._runtime)

    def nearest(
        self,
        queries: Floats,
        bank: Shortlists,
        exact: int = 1,
        barred: Mask | None = None,
        rank: Rank | None = None,
    ) -> Matches:
        with one_blas_thread():
            return bank.search(queries, exact, barred, rank)

    def similarities(self, these: Floats, those: Floats) -> Floats:
        result = np.empty((*these.shape[:2], those.shape[1]), np.float32)
        for block in _blocks(those):
            with self._similarities.run(these, those[:, block]) as (products,):
                result[..., block] = products
        return result

    def _encoder_for(self, shape: TileShape) -> Compiled:
        with self._lock:
            if shape not in self._encoders and None not in self._encoders:
                self._encoders[None] = self._compile(_model_for(self._network(), None))
        return self._encoders.get(shape) or self._encoders[None]

    def _compile(self, model: Any) -> Compiled:
        return Compiled(model, self._runtime, self._halved)

    @cached_property
    def _transform(self) -> Compiled:
        graph, (vectors, matrices) = _with_two_stacks()
        products = graph.op("MatMul", vectors, matrices)
        return self._compile(graph.model([products]))

    @cached_property
    def _similarities(self) -> Compiled:
        graph, (these, those) = _with_two_stacks()
        products = graph.op("MatMul", these, graph.op("Transpose", those, perm=[0, 2, 1]))
        return Compiled(graph.model([products]), self._runtime)


def _model_for(encoder: Encoder, shape: TileShape | None) -> Any:
    """For one shape, or with None for any."""
    model = encoder.graph.model(encoder.layers).clone()
    if shape:
        blank = np.zeros((shape.height, shape.width, 3), np.uint8)
        given: Any = encoder.inputs(blank, np.zeros((shape.tokens, shape.group), np.int64))
        model.reshape({place: list(each.shape) for place, each in enumerate(given)})
    return model


def _blocks(vectors: Floats) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, vectors.shape[1], BLOCK)]


def _with_two_stacks() -> tuple[OpenVinoGraph, list[Any]]:
    """A graph whose inputs are two stacks of matrices. NumPy's products would use one core."""
    graph = OpenVinoGraph()
    return graph, [graph.input(np.float32, [-1, -1, -1]) for _ in range(2)]
