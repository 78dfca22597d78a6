"""The network from transformers, as one function from tensors on a device to tensors there."""

from functools import lru_cache, partial
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModel
from transformers.utils import logging

from superad.engines.backbones import DINOV2_TYPES, Backbone
from superad.engines.cuda_graphs import Replays, Tensors
from superad.engines.interface import Encoding
from superad.engines.positions import position_table
from superad.engines.quantisation import Quantisation
from superad.engines.torch_quantised import quantise
from superad.errors import EngineError
from superad.support.arrays import Floats, Shape

MODEL_TYPES = (*DINOV2_TYPES, "dinov3_vit", "vit")
# Tiles are batched up to this many patches, which keeps a large model's activations under 3 GB.
BATCH_PATCHES = 16384


class TorchNetwork:
    """For one thread at a time."""

    def __init__(
        self,
        backbone: Backbone,
        encoding: Encoding,
        device: torch.device,
        dtype: torch.dtype,
        quantisation: Quantisation | None,
    ) -> None:
        self._backbone, self._layers = backbone, backbone.blocks_at(encoding.depths)
        # bfloat16 is too coarse for the residual stream, so there only the products use it.
        self._autocast = dtype == torch.bfloat16
        self._dtype = torch.float32 if self._autocast else dtype
        model = _load(backbone, max(self._layers))
        self._positions = None
        if backbone.is_dinov2:
            table = model.embeddings.position_embeddings.detach().numpy().copy()
            resampled = partial(_positions, table, backbone.registers > 0, device, self._dtype)
            self._positions = lru_cache(maxsize=4)(resampled)
        if quantisation:
            quantise(model, quantisation)
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Conv2d):
                model.set_submodule(name, _PatchProjection(module))
        self._model = model.to(device, self._dtype)
        self._mean = 255 * torch.tensor(encoding.mean, device=device)
        self._deviation = 255 * torch.tensor(encoding.deviation, device=device)
        # Other networks keep caches of their own, which a graph could outlive.
        self._replays = Replays() if device.type == "cuda" and backbone.is_dinov2 else None

    def encode(self, tiles: torch.Tensor, kept: torch.Tensor, groups: torch.Tensor) -> Tensors:
        """The kept tokens as unit vectors, the first layer's lengths, and the class token."""
        inputs = [tiles, kept, groups]
        if self._positions:
            rows, columns = (side // self._backbone.patch_size for side in tiles.shape[1:3])
            inputs.append(self._positions((rows, columns)))
        if self._replays and len(tiles) * len(groups) <= BATCH_PATCHES:
            return self._replays.run(self._encode, tuple(inputs))
        return self._encode(*inputs)

    def _encode(
        self,
        tiles: torch.Tensor,
        kept: torch.Tensor,
        groups: torch.Tensor,
        positions: torch.Tensor | None = None,
    ) -> Tensors:
        embeddings, count = self._model.embeddings, len(groups)
        if positions is not None:  # transformers would resample them in another way than training.
            embeddings.interpolate_pos_encoding = lambda *_: positions
        with embeddings.register_forward_hook(lambda _, __, tokens: self._merged(tokens, groups)):
            batches = torch.split(tiles, max(1, BATCH_PATCHES // count))
            tokens = torch.cat([self._forward(batch) for batch in batches], dim=1)
        patches = tokens[:, :, -count:].flatten(1, 2)[:, kept].float()
        lengths = patches.norm(dim=-1, keepdim=True)
        return patches / lengths, lengths[0, :, 0], tokens[-1, :, 0].float().mean(dim=0)

    def _merged(self, tokens: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
        if groups.shape[1] == 1:
            return tokens
        leading = 1 + self._backbone.registers
        return torch.cat([tokens[:, :leading], tokens[:, leading:][:, groups].mean(dim=2)], dim=1)

    def _forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """(layers, tiles, tokens, width), each layer through the model's final norm."""
        pixels = ((tiles - self._mean) / self._deviation).permute(0, 3, 1, 2).to(self._dtype)
        is_plain_vit = self._backbone.config["model_type"] == "vit"
        options = {"interpolate_pos_encoding": True} if is_plain_vit else {}
        with torch.autocast(tiles.device.type, torch.bfloat16, enabled=self._autocast):
            output = self._model(pixel_values=pixels, output_hidden_states=True, **options)
        norm = self._model.layernorm if hasattr(self._model, "layernorm") else self._model.norm
        earlier = [norm(output.hidden_states[layer]) for layer in self._layers[:-1]]
        return torch.stack([*earlier, output.last_hidden_state])


class _PatchProjection(torch.nn.Module):
    """The patches' convolution as a plain product. cuDNN would run float32 in the coarser TF32."""

    def __init__(self, convolution: torch.nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        side = self.weight.shape[-1]
        patches = pixels.unfold(2, side, side).unfold(3, side, side)
        rows = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
        products = torch.nn.functional.linear(rows, self.weight.flatten(1), self.bias)
        return products.permute(0, 3, 1, 2)


def _positions(
    table: Floats, has_registers: bool, device: torch.device, dtype: torch.dtype, grid: Shape
) -> torch.Tensor:
    return torch.from_numpy(position_table(table, grid, has_registers)).to(device, dtype)


def _load(backbone: Backbone, blocks: int) -> Any:
    """The network up to this block."""
    if backbone.config.get("model_type") not in MODEL_TYPES:
        raise EngineError(
            f"{backbone.name} is a {backbone.config.get('model_type')} model. "
            f"Supported are {', '.join(MODEL_TYPES)}."
        )
    showed_progress, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.set_verbosity_error()  # It would list the weights of the later blocks as unused.
    logging.disable_progress_bar()
    try:
        model, report = AutoModel.from_pretrained(
            backbone.folder,
            num_hidden_layers=blocks,
            local_files_only=True,
            use_safetensors=True,
            attn_implementation="sdpa",
            dtype=torch.float32,
            output_loading_info=True,
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise EngineError(f"{backbone.weights} cannot be used: {error}") from error
    finally:
        logging.set_verbosity(verbosity)
        if showed_progress:
            logging.enable_progress_bar()
    # transformers fills missing weights with random numbers and only logs it.
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise EngineError(f"{backbone.weights} lacks the weights {sorted(missing)[0]}.")
    return model.eval()
