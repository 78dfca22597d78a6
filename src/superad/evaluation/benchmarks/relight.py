"""Seeded changes of lighting, to measure what they cost."""

import zlib

import numpy as np

from superad.support.arrays import Pixels

KINDS = ("darker", "brighter", "side lamp", "highlight")


def relight(image: Pixels, seed: str) -> Pixels:
    """One of: pixel values 30% down or up, a ramp of ±30% across the frame, or a soft highlight."""
    random = np.random.default_rng(zlib.crc32(seed.encode("utf-8", "replace")))
    kind = KINDS[random.integers(len(KINDS))]
    height, width = image.shape[:2]
    y, x = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
    if kind == "side lamp":
        angle = random.uniform(0, 2 * np.pi)
        ramp = x * np.cos(angle) + y * np.sin(angle)
        lit = image * (1 + 0.3 * ramp / np.abs(ramp).max())[..., None]
    elif kind == "highlight":
        across, down = random.uniform(-0.5, 0.5, 2)
        glow = np.exp(-((x - across) ** 2 + (y - down) ** 2) / (2 * 0.25**2))
        lit = image + (255 - image) * 0.3 * glow[..., None]
    else:
        lit = image * (0.7 if kind == "darker" else 1.3)
    return np.asarray(lit.round().clip(0, 255), np.uint8)
