"""An engine that computes nothing: its results are symbolic, and record the way to compute them."""

from typing import Any

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op
from numpy.typing import DTypeLike, NDArray
from spox import Var

from superad.engines.backbones import Backbone
from superad.engines.dinov2_graph import Dinov2Graph, token_groups
from superad.engines.interface import Encoding, Features, Matches, Rank, SearchRecipe
from superad.engines.positions import position_table
from superad.engines.quantisation import Quantisation
from superad.export.onnx_search import OnnxSearch
from superad.method import ops
from superad.support.arrays import Floats, Ints, Mask, Tensor


class OnnxEngine:
    description = "ONNX"

    def __init__(
        self, backbone: Backbone, encoding: Encoding, quantisation: Quantisation | None
    ) -> None:
        self.backbone = backbone
        self._network = Dinov2Graph(_OnnxGraph(), backbone, encoding, quantisation)

    def encode(self, tiles: Tensor, kept: Ints, groups: Ints | None = None) -> Features:
        backbone, network = self.backbone, self._network
        rows, columns = (side // backbone.patch_size for side in tiles.shape[1:3])
        table = network.weight("embeddings.position_embeddings")
        positions = position_table(table, (rows, columns), backbone.registers > 0)[:, 1:]
        groups = token_groups(backbone, tiles.shape[1:], groups)
        layers = network.add(tiles.unwrap_spox(), positions, groups, tiles.shape[0])
        tokens = ndx.stack([ndx.asarray(each) for each in layers])
        shape = (len(layers), -1, table.shape[-1])
        patches = self.take(ndx.reshape(tokens[:, :, -len(groups) :, :], shape), kept)
        lengths = ndx.sqrt(ndx.sum(patches * patches, axis=2))
        class_token = ndx.mean(tokens[-1, :, 0, :], axis=0)
        return Features(patches / lengths[..., None], lengths[0, :], class_token)

    def place(self, vectors: NDArray[np.floating[Any]]) -> Tensor:
        return ndx.astype(ndx.asarray(vectors), ndx.float32)  # The file keeps their 16 bits.

    def fetch(self, vectors: Tensor) -> Tensor:
        return vectors

    def take(self, vectors: Tensor, patches: Ints) -> Tensor:
        return ndx.take(vectors, ndx.asarray(patches), axis=1)

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return ndx.concat([first, second], axis=1)

    def transform(self, vectors: Tensor, matrices: Floats) -> Tensor:
        products = ops.matmul(vectors, matrices)
        return products / ndx.sqrt(ndx.sum(products * products, axis=2, keepdims=True))

    def index(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> OnnxSearch:
        return OnnxSearch(vectors, recipe)

    def nearest(
        self,
        queries: Tensor,
        bank: OnnxSearch,
        exact: int = 1,
        barred: Mask | None = None,
        rank: Rank | None = None,
    ) -> Matches:
        return bank.search(queries, exact, barred, rank)

    def similarities(self, these: Tensor, those: Tensor) -> Tensor:
        return ops.matmul(these, those.mT)


class _OnnxGraph:
    """Gives `Dinov2Graph` its operators by their ONNX names."""

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Var:
        inputs = [each if isinstance(each, Var) else _constant(each) for each in operands]
        if kind == "Concat":
            return op.concat(inputs, **attributes)
        if kind == "LayerNormalization":
            return op.layer_normalization(*inputs, **attributes)[0]
        name = {"ReduceMean": "reduce_mean"}.get(kind, kind.lower())
        result: Var = getattr(op, name)(*inputs, **attributes)
        return result

    def cast(self, value: Var, dtype: DTypeLike) -> Var:
        return op.cast(value, to=dtype)

    def levels(self, value: Var) -> Var:
        return op.quantize_linear(value, op.const(1, np.float32), op.const(0, np.uint8))

    def integer_product(self, levels: Var, weights: NDArray[np.int8], scales: Floats) -> Var:
        sums = op.matmul_integer(levels, op.const(np.ascontiguousarray(weights.T), np.int8))
        return self.op("Mul", self.cast(sums, np.float32), scales)


def _constant(value: Any) -> Var:
    array = np.asarray(value)
    return op.const(array, np.float32 if array.dtype.kind == "f" else np.int64)
