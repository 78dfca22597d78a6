"""A model's 8-bit layers in PyTorch: the CPU's rounded weights, in plain dense layers.

The layers' inputs are not rounded. Two engines soon round them differently anyway, so that would
cost time and bring their scores hardly any nearer.
"""

from typing import Any

import torch

from superad.engines.quantisation import SITES, Levels, Quantisation, integer_layer, site_name


def quantise(model: Any, quantisation: Quantisation) -> None:
    """Change the dense layers of a DINOv2 from transformers. Their names vary, their order not."""
    for number, block in enumerate(model.encoder.layer, 1):
        dense = [each for each in block.modules() if isinstance(each, torch.nn.Linear)]
        for layer, site in zip(dense, SITES, strict=True):
            if levels := quantisation.sites.get(site_name(number, site)):
                _round_weights(layer, levels)


def _round_weights(layer: torch.nn.Linear, levels: Levels) -> None:
    weight, bias = (each.detach().numpy() for each in (layer.weight, layer.bias))
    integers, scales, bias = integer_layer(levels, weight, bias)
    # An input x has the level (x - low) / step.
    weight = integers * scales[:, None] / levels.step
    layer.weight.data = torch.from_numpy(weight)
    layer.bias.data = torch.from_numpy(bias - weight @ levels.low)
