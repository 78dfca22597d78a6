"""The GPU engine: the network from transformers, with the bank and the search on the device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from transformers import AutoModel
from transformers.utils import logging

from superad.engines.backbones import DINOV2_TYPES, Backbone
from superad.engines.dinov2_graph import token_groups
from superad.engines.interface import Encoding, Features, Matches, Rank, SearchRecipe
from superad.engines.positions import position_table
from superad.engines.quantisation import (
    Quantisation,
)
from superad.engines.torch_quantised import quantise
from superad.errors import EngineError
from superad.settings import Runtime
from superad.support.arrays import Floats, Ints, Mask, Pixels

MODEL_TYPES = (*DINOV2_TYPES, "dinov3_vit", "vit")
# Tiles are batched up to this many patches, which keeps a large model's activations under 3 GB.
BATCH_PATCHES = 16384
# Similarities held at once for each layer.
SEARCH_BLOCK = 1 << 26


def safe_half(backbone: Backbone, has_bfloat16: bool) -> torch.dtype:
    """The 16-bit type that a model can run in, or float32 if the device has none."""
    if backbone.is_dinov2:  # Trained in float16, which is eight times as fine as bfloat16.
        return torch.float16
    return torch.bfloat16 if has_bfloat16 else torch.float32  # DINOv3 overflows in float16.


class TorchEngine:
    def __init__(
        self,
        backbone: Backbone,
        encoding: Encoding,
        device: str,
        runtime: Runtime,
        dtype: torch.dtype | None = None,
        quantisation: Quantisation | None = None,
    ) -> None:
        self.backbone, self._layers = backbone, backbone.blocks_at(encoding.depths)
        self._device = torch.device(device)
        self._lock = threading.RLock()  # MPS must not be used from two threads at once.
        if runtime.threads:
            torch.set_num_threads(runtime.threads)
        if dtype is None:
            halved = device != "cpu" and runtime.precision == "auto"
            bfloat16 = self._device.type == "cuda" and torch.cuda.is_bf16_supported(False)
            dtype = safe_half(backbone, bfloat16) if halved else torch.float32
        self.description = f"PyTorch on {device}, {str(dtype).removeprefix('torch.')}"
        self.description += " that follows int8" if quantisation else ""
        # bfloat16 is too coarse for the residual stream, so there only the products use it.
        self._autocast = dtype == torch.bfloat16
        self._model_type = torch.float32 if self._autocast else dtype
        # Unit vectors cannot overflow, so every 16-bit search is in the finer float16.
        self._vector_type = torch.float32 if dtype == torch.float32 else torch.float16
        with self._on_device():
            model = _load(backbone, max(self._layers))
            if backbone.is_dinov2:
                self._use_original_positions(model.embeddings)
            if quantisation:
                quantise(model, quantisation)
            self._model = model.to(self._device, self._model_type)
            self._mean = 255 * torch.tensor(encoding.mean, device=self._device)
            self._deviation = 255 * torch.tensor(encoding.deviation, device=self._device)

    def encode(self, tiles: Pixels, kept: Ints, groups: Ints | None = None) -> Features:
        count = len(token_groups(self.backbone, tiles.shape[1:], groups))
        with self._on_device(), self._merging(groups):
            batches = torch.split(torch.from_numpy(tiles), max(1, BATCH_PATCHES // count))
            tokens = torch.cat([self._forward(batch) for batch in batches], dim=1)
            patches = tokens[:, :, -count:].flatten(1, 2)[:, torch.from_numpy(kept)].float()
            lengths = patches.norm(dim=-1, keepdim=True)
            class_token = tokens[-1, :, 0].float().mean(dim=0)
            return Features(
                patches / lengths, self.fetch(lengths[0, :, 0]), self.fetch(class_token)
            )

    def place(self, vectors: NDArray[np.floating[Any]]) -> torch.Tensor:
        with self._on_device():
            return torch.tensor(vectors, dtype=self._vector_type, device=self._device)

    def fetch(self, vectors: torch.Tensor) -> Floats:
        with self._on_device():
            return vectors.float().cpu().numpy()

    def take(self, vectors: torch.Tensor, patches: Ints) -> torch.Tensor:
        with self._on_device():
            return vectors[:, torch.from_numpy(patches)]

    def join(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        with self._on_device():
            return torch.cat([first, second], dim=1)

    def transform(self, vectors: torch.Tensor, matrices: Floats) -> torch.Tensor:
        with self._on_device():
            products = vectors.float() @ torch.tensor(matrices, device=self._device)
            return torch.nn.functional.normalize(products, dim=-1)

    def index(self, vectors: NDArray[np.floating[Any]], recipe: SearchRecipe) -> torch.Tensor:
        return self.place(vectors)

    def similarities(self, these: torch.Tensor, those: torch.Tensor) -> Floats:
        with self._on_device():
            return self.fetch(these.float() @ those.float().mT)

    def nearest(
        self,
        queries: torch.Tensor,
        bank: torch.Tensor,
        exact: int = 1,
        barred: Mask | None = None,
        rank: Rank | None = None,
    ) -> Matches:
        with self._on_device():
            offsets = torch.from_numpy(_offsets(bank.shape[1], barred)).to(bank)
            rounded = queries.to(bank)
            best = rounded.new_full(queries.shape[:2], -torch.inf)
            entries = torch.zeros_like(best, dtype=torch.int64)
            step = max(1024, SEARCH_BLOCK // queries.shape[1] // 1024 * 1024)
            for start in range(0, bank.shape[1], step):
                block = slice(start, start + step)
                value, index = torch.baddbmm(offsets[block], rounded, bank[:, block].mT).max(dim=-1)
                entries = torch.where(value > best, index + start, entries)
                best = torch.maximum(value, best)
            gaps = bank.take_along_dim(entries[..., None], dim=1).float() - queries.float()
            return Matches(self.fetch(gaps.square().sum(dim=-1) / 2), entries.cpu().numpy())

    def _forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """(layers, tiles, tokens, width), each layer through the model's final norm."""
        pixels = (tiles.to(self._device) - self._mean) / self._deviation
        pixels = pixels.permute(0, 3, 1, 2).to(self._model_type)
        is_plain_vit = self.backbone.config["model_type"] == "vit"
        options = {"interpolate_pos_encoding": True} if is_plain_vit else {}
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._autocast):
            output = self._model(pixel_values=pixels, output_hidden_states=True, **options)
        norm = self._model.layernorm if hasattr(self._model, "layernorm") else self._model.norm
        earlier = [norm(output.hidden_states[layer]) for layer in self._layers[:-1]]
        return torch.stack([*earlier, output.last_hidden_state])

    @contextmanager
    def _merging(self, groups: Ints | None) -> Iterator[None]:
        leading = 1 + self.backbone.registers

        def merged(_module: Any, _inputs: Any, tokens: torch.Tensor) -> torch.Tensor:
            if groups is None:
                return tokens
            means = tokens[:, leading:][:, torch.from_numpy(groups)].mean(dim=2)
            return torch.cat([tokens[:, :leading], means], dim=1)

        with self._model.embeddings.register_forward_hook(merged):
            yield

    def _use_original_positions(self, embeddings: Any) -> None:
        """transformers resamples the table in another way than the model was trained with."""
        table = embeddings.position_embeddings.detach().numpy().copy()
        patch_size, has_registers = self.backbone.patch_size, self.backbone.registers > 0
        device, dtype = self._device, self._model_type

        @lru_cache(maxsize=4)
        def resampled(height: int, width: int) -> torch.Tensor:
            grid = (height // patch_size, width // patch_size)
            return torch.from_numpy(position_table(table, grid, has_registers)).to(device, dtype)

        embeddings.interpolate_pos_encoding = lambda _, height, width: resampled(height, width)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with self._lock, torch.no_grad():
                yield
        except RuntimeError as error:
            # Only CUDA has an error type of its own for this.
            if not any(text in str(error) for text in ("out of memory", "DefaultCPUAllocator")):
                raise
            raise EngineError(
                f"The device {self._device} ran out of memory. Free it, or use a smaller "
                "--backbone, --short-side or --references, or --device cpu."
            ) from error


def _offsets(count: int, barred: Mask | None) -> Floats:
    """What the search adds to each entry's similarity before it takes the largest.

    Taking 1 off puts the best matches near zero, where 16-bit floats are finest. Taking 4 off
    puts a barred entry below every other.
    """
    offsets = np.full(count, -1, np.float32)
    if barred is not None:
        offsets[barred] = -4
    return offsets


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
