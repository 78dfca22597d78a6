"""The GPU engine: the network, the bank and the search on a device of PyTorch's."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from superad.engines.backbones import Backbone
from superad.engines.dinov2_graph import token_groups
from superad.engines.interface import Encoding, Features, Matches, Rank, SearchRecipe
from superad.engines.quantisation import Quantisation
from superad.engines.torch_network import TorchNetwork
from superad.errors import EngineError
from superad.settings import Runtime
from superad.support.arrays import Floats, Ints, Mask, Pixels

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
        self.backbone, self._device = backbone, torch.device(device)
        self._lock = threading.RLock()  # MPS must not be used from two threads at once.
        if runtime.threads:
            torch.set_num_threads(runtime.threads)
        if dtype is None:
            halved = device != "cpu" and runtime.precision == "auto"
            bfloat16 = self._device.type == "cuda" and torch.cuda.is_bf16_supported(False)
            dtype = safe_half(backbone, bfloat16) if halved else torch.float32
        self.description = f"PyTorch on {device}, {str(dtype).removeprefix('torch.')}"
        self.description += " that follows int8" if quantisation else ""
        # Unit vectors cannot overflow, so every 16-bit search is in the finer float16.
        self._vector_type = torch.float32 if dtype == torch.float32 else torch.float16
        self._constants: dict[int, torch.Tensor] = {}
        with self._on_device():
            self._network = TorchNetwork(backbone, encoding, self._device, dtype, quantisation)

    def encode(self, tiles: Pixels, kept: Ints, groups: Ints | None = None) -> Features:
        groups = token_groups(self.backbone, tiles.shape[1:], groups)
        with self._on_device():
            pixels = torch.from_numpy(tiles).to(self._device)
            return Features(*self._network.encode(pixels, *map(self._constant, (kept, groups))))

    def place(self, vectors: NDArray[np.floating[Any]]) -> torch.Tensor:
        with self._on_device():
            return torch.tensor(vectors, dtype=self._vector_type, device=self._device)

    def fetch(self, vectors: torch.Tensor) -> Floats:
        with self._on_device():
            return vectors.float().cpu().numpy()

    def take(self, vectors: torch.Tensor, patches: Ints) -> torch.Tensor:
        with self._on_device():
            return vectors[:, self._constant(patches)]

    def join(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        with self._on_device():
            return torch.cat([first, second], dim=1)

    def transform(self, vectors: torch.Tensor, matrices: Floats) -> torch.Tensor:
        with self._on_device():
            products = vectors.float() @ self._constant(matrices)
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
            # Taking 1 off each similarity puts the best matches near zero, where 16-bit floats are
            # finest. Taking 4 off puts a barred entry below every other.
            offsets = bank.new_full(bank.shape[1:2], -1)
            if barred is not None:
                offsets.masked_fill_(self._constant(barred), -4)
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

    def _constant(self, array: NDArray[Any]) -> torch.Tensor:
        """The device's copy of an array that never changes. It lives as long as the array."""
        if id(array) not in self._constants:
            self._constants[id(array)] = torch.tensor(array, device=self._device)
            weakref.finalize(array, self._constants.pop, id(array))
        return self._constants[id(array)]

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            # What is kept from a call in a program's inference mode could not be written later.
            with self._lock, torch.inference_mode(False), torch.no_grad():
                yield
        except RuntimeError as error:
            # Only CUDA has an error type of its own for this.
            if not any(text in str(error) for text in ("out of memory", "DefaultCPUAllocator")):
                raise
            raise EngineError(
                f"The device {self._device} ran out of memory. Free it, or use a smaller "
                "--backbone, --short-side or --references, or --device cpu."
            ) from error
