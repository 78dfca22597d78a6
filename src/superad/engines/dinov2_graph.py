"""DINOv2 in ONNX's operators, built straight from the hub's safetensors file."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open

from superad.engines.backbones import Backbone
from superad.engines.interface import Encoding
from superad.errors import EngineError
from superad.support.arrays import Floats

Value: TypeAlias = Any


class Graph(Protocol):
    """OpenVINO's graph, for the CPU engine, or an ONNX file's, for export."""

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value: ...

    def cast(self, value: Value, dtype: DTypeLike) -> Value: ...


class Dinov2Graph:
    """Adds the network's nodes to a graph. Sizes stay free, so one graph serves every image."""

    def __init__(self, graph: Graph, backbone: Backbone, encoding: Encoding) -> None:
        if not backbone.is_dinov2 or backbone.config.get("use_swiglu_ffn"):
            raise EngineError(
                f"The CPU engine runs DINOv2 small, base and large, and {backbone.name} is none of "
                "them. Run it on PyTorch with --device cuda, mps or torch-cpu."
            )
        self._graph, self._backbone, self._encoding = graph, backbone, encoding
        self._width = int(backbone.config["hidden_size"])
        self._heads = int(backbone.config["num_attention_heads"])

    def weight(self, name: str) -> Floats:
        try:
            with safe_open(self._backbone.weights, "numpy") as file:
                return np.asarray(file.get_tensor(name), np.float32)
        except SafetensorError as error:
            raise EngineError(f"{self._backbone.weights} cannot be used: {error}.") from error

    def add(self, pixels: Value, positions: Value, batch: int = 1) -> list[Value]:
        """From uint8 (batch, height, width, 3) to one (batch, tokens, width) value for each layer.

        Tokens are the class token, the registers, then the patches row by row.
        """
        tokens = self._embed(pixels, positions, batch)
        layers, outputs = self._backbone.blocks_at(self._encoding.depths), {}
        for block in range(1, max(layers) + 1):
            tokens = self._block(tokens, f"encoder.layer.{block - 1}")
            if block in layers:
                outputs[block] = self._norm(tokens, "layernorm")
        return [outputs[layer] for layer in layers]

    def _embed(self, pixels: Value, positions: Value, batch: int) -> Value:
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
        return op("Concat", leading.repeat(batch, 0), op("Add", patches, positions), axis=1)

    def _block(self, tokens: Value, name: str) -> Value:
        op = self._graph.op
        mixed = self._attention(self._norm(tokens, f"{name}.norm1"), f"{name}.attention.attention")
        gain = self.weight(f"{name}.layer_scale1.lambda1")
        tokens = op("Add", tokens, self._linear(mixed, f"{name}.attention.output.dense", gain))
        hidden = op("Gelu", self._linear(self._norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"))
        gain = self.weight(f"{name}.layer_scale2.lambda1")
        return op("Add", tokens, self._linear(hidden, f"{name}.mlp.fc2", gain))

    def _attention(self, tokens: Value, name: str) -> Value:
        op = self._graph.op
        head_width = self._width // self._heads

        def heads(part: str, order: list[int], gain: float = 1.0) -> Value:
            flat = self._linear(tokens, f"{name}.{part}", gain)
            return op("Transpose", op("Reshape", flat, [0, 0, self._heads, head_width]), perm=order)

        query = heads("query", [0, 2, 1, 3], head_width**-0.5)
        attention = op("Softmax", op("MatMul", query, heads("key", [0, 2, 3, 1])), axis=-1)
        mixed = op("MatMul", attention, heads("value", [0, 2, 1, 3]))
        return op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self._width])

    def _linear(self, tokens: Value, name: str, gain: Floats | float = 1.0) -> Value:
        """A dense layer. The gain that follows it in the network is folded into its weights."""
        op, weight = self._graph.op, self.weight(f"{name}.weight")
        weight *= np.reshape(gain, (-1, 1))
        product = op("MatMul", tokens, op("Transpose", weight, perm=[1, 0]))
        return op("Add", product, self.weight(f"{name}.bias") * gain)

    def _norm(self, tokens: Value, name: str) -> Value:
        scale, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        epsilon = float(self._backbone.config["layer_norm_eps"])
        return self._graph.op("LayerNormalization", tokens, scale, bias, epsilon=epsilon)
