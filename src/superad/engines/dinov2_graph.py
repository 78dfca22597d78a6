"""DINOv2 in ONNX's operators, built straight from the hub's safetensors file."""

from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError, safe_open

from superad.engines.backbones import Backbone
from superad.engines.interface import Encoding
from superad.engines.quantisation import Levels, Quantisation, integer_layer, site_name
from superad.errors import EngineError
from superad.support.arrays import Floats, Ints

Value: TypeAlias = Any


class Graph(Protocol):
    """OpenVINO's graph, for the CPU engine, or an ONNX file's, for export."""

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value: ...

    def cast(self, value: Value, dtype: DTypeLike) -> Value: ...

    def levels(self, value: Value) -> Value:
        """The nearest whole numbers from 0 to 255."""

    def integer_product(self, levels: Value, weights: NDArray[np.int8], scales: Floats) -> Value:
        """`(levels @ weights.T) * scales`."""


class _Input(NamedTuple):
    """What a dense layer is given: real numbers, or their levels."""

    value: Value
    levels: Levels | None


def token_groups(backbone: Backbone, shape: tuple[int, ...], groups: Ints | None) -> Ints:
    """Those that were given, or a group for each patch of a (height, width, 3) tile."""
    count = shape[0] * shape[1] // backbone.patch_size**2
    return _single_patches(count) if groups is None else groups


@lru_cache(maxsize=8)
def _single_patches(count: int) -> Ints:
    """The same array each time, which a GPU then need not be sent again."""
    return np.arange(count)[:, None]


def fits_graph(backbone: Backbone) -> bool:
    return backbone.is_dinov2 and not backbone.config.get("use_swiglu_ffn")


class Dinov2Graph:
    """Adds the network's nodes to a graph. Sizes stay free, so one graph serves every image."""

    def __init__(
        self,
        graph: Graph,
        backbone: Backbone,
        encoding: Encoding,
        quantisation: Quantisation | None = None,
    ) -> None:
        if not fits_graph(backbone):
            raise EngineError(
                f"The CPU engine runs DINOv2 small, base and large, and {backbone.name} is none of "
                "them. Run it on PyTorch with --device cuda, mps or torch-cpu."
            )
        self._graph, self._backbone, self._encoding = graph, backbone, encoding
        self._width = int(backbone.config["hidden_size"])
        self._heads = int(backbone.config["num_attention_heads"])
        self._levels = quantisation.sites if quantisation else {}
        self.dense_inputs: dict[str, Value] = {}
        """The values that could be quantised, by their sites' names."""

    def weight(self, name: str) -> Floats:
        try:
            with safe_open(self._backbone.weights, "numpy") as file:
                return np.asarray(file.get_tensor(name), np.float32)
        except SafetensorError as error:
            raise EngineError(f"{self._backbone.weights} cannot be used: {error}.") from error

    def add(self, pixels: Value, positions: Value, groups: Value, batch: int = 1) -> list[Value]:
        """From uint8 (batch, height, width, 3) to one (batch, tokens, width) value for each layer.

        Tokens are the class token, the registers, then the mean of each row of `groups`, which
        lists patches by their numbers.
        """
        tokens = self._embed(pixels, positions, groups, batch)
        layers, outputs = self._backbone.blocks_at(self._encoding.depths), {}
        for block in range(1, max(layers) + 1):
            tokens = self._block(tokens, block)
            if block in layers:
                outputs[block] = self._norm(tokens, "layernorm")
        return [outputs[layer] for layer in layers]

    def _embed(self, pixels: Value, positions: Value, groups: Value, batch: int) -> Value:
        op = self._graph.op
        # bfloat16 holds whole numbers up to 256 exactly, but would round normalised pixels by up to
        # a grey level, and the network is sensitive to that noise. So the pixels stay whole, and
        # the normalisation is folded into the projection.
        mean, deviation = (
            255 * np.reshape(each, (3, 1, 1))
            for each in (self._encoding.mean, self._encoding.deviation)
        )
        weight = self.weight("embeddings.patch_embeddings.projection.weight") / deviation
        bias = self.weight("embeddings.patch_embeddings.projection.bias")
        image = op("Sub", self._graph.cast(pixels, np.float32), 128.0)
        patches = op(
            "Conv",
            op("Transpose", image, perm=[0, 3, 1, 2]),
            weight,
            bias + (weight * (128 - mean)).sum(axis=(1, 2, 3)),
            strides=[self._backbone.patch_size] * 2,
        )
        patches = op("Transpose", op("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
        leading = self.weight("embeddings.cls_token")
        leading = leading + self.weight("embeddings.position_embeddings")[:, :1]
        if self._backbone.registers:
            leading = np.concatenate([leading, self.weight("embeddings.register_tokens")], axis=1)
        grouped = op("Gather", op("Add", patches, positions), groups, axis=1)
        return op(
            "Concat", leading.repeat(batch, 0), op("ReduceMean", grouped, [2], keepdims=0), axis=1
        )

    def _block(self, tokens: Value, block: int) -> Value:
        op, name = self._graph.op, f"encoder.layer.{block - 1}"
        normal = self._input(self._norm(tokens, f"{name}.norm1"), block, "attention")
        mixed = self._attention(normal, f"{name}.attention.attention")
        gain, given = (
            self.weight(f"{name}.layer_scale1.lambda1"),
            self._input(mixed, block, "projection"),
        )
        tokens = op("Add", tokens, self._linear(given, f"{name}.attention.output.dense", gain))
        normal = self._input(self._norm(tokens, f"{name}.norm2"), block, "expansion")
        hidden = op("Gelu", self._linear(normal, f"{name}.mlp.fc1"))
        gain, given = (
            self.weight(f"{name}.layer_scale2.lambda1"),
            self._input(hidden, block, "contraction"),
        )
        return op("Add", tokens, self._linear(given, f"{name}.mlp.fc2", gain))

    def _attention(self, tokens: _Input, name: str) -> Value:
        op = self._graph.op
        head_width = self._width // self._heads

        def heads(part: str, order: list[int], gain: float = 1.0) -> Value:
            flat = self._linear(tokens, f"{name}.{part}", gain)
            return op("Transpose", op("Reshape", flat, [0, 0, self._heads, head_width]), perm=order)

        query = heads("query", [0, 2, 1, 3], head_width**-0.5)
        attention = op("Softmax", op("MatMul", query, heads("key", [0, 2, 3, 1])), axis=-1)
        mixed = op("MatMul", attention, heads("value", [0, 2, 1, 3]))
        return op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self._width])

    def _input(self, value: Value, block: int, site: str) -> _Input:
        op, name = self._graph.op, site_name(block, site)
        self.dense_inputs[name] = value
        if (levels := self._levels.get(name)) is None:
            return _Input(value, None)
        scaled = op("Add", op("Mul", value, 1 / levels.step), -levels.low / levels.step)
        return _Input(self._graph.levels(scaled), levels)

    def _linear(self, given: _Input, name: str, gain: Floats | float = 1.0) -> Value:
        """A dense layer. The gain that follows it in the network is folded into its weights."""
        op, weight, bias = self._graph.op, *(self.weight(f"{name}.{x}") for x in ("weight", "bias"))
        if given.levels:
            integers, scales, bias = integer_layer(given.levels, weight, bias)
            product = self._graph.integer_product(given.value, integers, scales * gain)
        else:
            weight *= np.reshape(gain, (-1, 1))
            product = op("MatMul", given.value, op("Transpose", weight, perm=[1, 0]))
        return op("Add", product, bias * gain)

    def _norm(self, tokens: Value, name: str) -> Value:
        scale, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        epsilon = float(self._backbone.config["layer_norm_eps"])
        return self._graph.op("LayerNormalization", tokens, scale, bias, epsilon=epsilon)
