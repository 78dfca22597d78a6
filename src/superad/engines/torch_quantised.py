"""A model's 8-bit layers in PyTorch."""

from typing import Any

import numpy as np
import torch

from superad.engines.quantisation import (
    SITES,
    TOP_LEVEL,
    Levels,
    Quantisation,
    integer_layer,
    site_name,
)


class _IntegerLinear(torch.nn.Module):
    """A quantised layer in floating point: its input and weights are rounded as on the CPU."""

    def __init__(self, layer: torch.nn.Linear, levels: Levels) -> None:
        super().__init__()
        weight, bias = (each.detach().numpy() for each in (layer.weight, layer.bias))
        integers, scales, bias = integer_layer(levels, weight, bias)
        # Counted from the usual level and scaled down, the terms are small enough for 16 bits.
        usual, weight = (
            np.rint((levels.mean - levels.low) / levels.step),
            integers * scales[:, None],
        )
        values = {
            "gain": 1 / levels.step,
            "offset": -levels.low / levels.step,
            "usual": usual,
            "weight": weight * 64,
            "bias": bias + weight @ usual,
        }
        self.values = torch.nn.ParameterDict({k: torch.tensor(x) for k, x in values.items()})

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        own = self.values
        levels = torch.addcmul(own["offset"], tokens, own["gain"]).round_().clamp_(0, TOP_LEVEL)
        return torch.nn.functional.linear((levels - own["usual"]) / 64, own["weight"], own["bias"])


def quantise(model: Any, quantisation: Quantisation) -> None:
    """Replace the dense layers of a DINOv2 from transformers. Their names vary, their order not."""
    for number, block in enumerate(model.encoder.layer, 1):
        dense = [pair for pair in block.named_modules() if isinstance(pair[1], torch.nn.Linear)]
        for (name, layer), site in zip(dense, SITES, strict=True):
            if levels := quantisation.sites.get(site_name(number, site)):
                block.set_submodule(name, _IntegerLinear(layer, levels))
