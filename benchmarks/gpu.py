"""The PyTorch engine against a plain float32 loop, from resized pixels to patch scores.

Usage: python benchmarks/gpu.py [DEVICE [LAYERS]]

The paper's size: DINOv2 large at 672x798 and 16 references. The weights are random, so nothing is
downloaded. The goal on an H100 is 15 ms, and 5 times the plain loop's speed.
"""

import sys
import tempfile
from statistics import median

import numpy as np
import torch
from common import seconds, surface
from transformers import AutoModel, Dinov2Config

from superad.engines.backbones import find_backbone
from superad.engines.devices import open_engine
from superad.model.presets import PAPER
from superad.settings import Runtime

device = (sys.argv[1:] or ["cuda"])[0]
depth = int((sys.argv[2:] or [24])[0])
place, patches = device.removeprefix("torch-"), 48 * 57
config = Dinov2Config(
    hidden_size=1024, num_hidden_layers=depth, num_attention_heads=16, image_size=518
)
model = AutoModel.from_config(config, attn_implementation="eager").eval()
with tempfile.TemporaryDirectory() as folder:
    model.save_pretrained(folder)
    engine = open_engine(find_backbone(folder), PAPER.encoding, Runtime(device=device))
plain_bank = torch.nn.functional.normalize(torch.randn(4, 16 * patches, 1024), dim=-1)
bank, plain_bank, model = (
    engine.index(plain_bank.numpy(), PAPER.search),
    plain_bank.to(place),
    model.to(place),
)
image = surface(0, 672, 798)[None]


def tuned():
    return engine.nearest(engine.encode(image, np.arange(patches)).patches, bank).distances.mean(0)


@torch.no_grad()
def plain():
    pixels = torch.from_numpy(image).to(place).permute(0, 3, 1, 2) / 255
    states = model(pixels, output_hidden_states=True).hidden_states
    distances = []
    for layer, entries in zip(
        engine.backbone.blocks_at(PAPER.encoding.depths), plain_bank, strict=True
    ):
        tokens = torch.nn.functional.normalize(model.layernorm(states[layer])[0, 1:], dim=-1)
        distances.append(1 - (tokens @ entries.T).max(dim=1).values)
    return torch.stack(distances).mean(0).cpu()


runs = [(seconds(tuned), seconds(plain)) for _ in range(2 if place == "cpu" else 30)]
fast, slow = (median(each[len(runs) // 2 :]) for each in zip(*runs, strict=True))
print(f"{engine.description}: {1000 * fast:.1f} ms, {slow / fast:.1f} times the plain loop's speed")
if place.startswith("cuda"):
    print(f"Peak on the device, both together: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
