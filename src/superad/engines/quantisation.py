"""The network's dense layers in 8-bit integers, as a part of the model.

A layer's input is brought to 256 levels, channel by channel, over a range that `fit` measures. Its
weights follow from those ranges alone, so every engine on every PC has the very same integers.
"""

import hashlib
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from superad.support.arrays import Floats
from superad.support.records import Count, Parameters, Positive, Record, require

TOP_LEVEL = 255
SITES = ("attention", "attention", "attention", "projection", "expansion", "contraction")
"""The input of each of a block's dense layers, in order. Query, key and value share theirs."""
_LEAST_GELU = -0.17


class QuantisingRecipe(Parameters, frozen=True):
    fewest_patches: Count
    """With fewer patches in an image, 8 bits would save too little time to be worth their noise."""
    images: Count
    """The ranges are measured on this many good images, and on a few spoiled copies."""
    float_blocks: int
    """The first blocks stay in floating point. On a plain surface their rounding makes up a
    pattern, which all later blocks amplify."""
    headroom: Positive
    """A range is this many times the measured one. A clipped defect would look less unusual."""
    narrowest: Positive
    """No channel's range is below this share of the layer's median, as a defect may wake it."""
    most_error: Positive
    """If the features move by more than this cosine distance, the backbone is not quantised."""


class Levels(Record, frozen=True):
    """For each channel of an input: level n stands for `low + n * step`."""

    low: Floats
    step: Floats
    mean: Floats
    """The usual input, for which the weights' rounding is made up in the bias."""

    def __post_init__(self) -> None:
        require(self.low.shape == self.step.shape == self.mean.shape, "Expected equal shapes")
        require((self.step > 0).all(), "Expected steps above 0")

    @classmethod
    def spanning(
        cls, recipe: QuantisingRecipe, site: str, low: Floats, high: Floats, mean: Floats
    ) -> Self:
        follows_gelu = site.endswith(SITES[-1])
        if follows_gelu:
            low = np.full_like(low, _LEAST_GELU)
        span = recipe.headroom * (high - low) + np.float32(1e-6)
        span = np.maximum(span, recipe.narrowest * np.median(span))
        start = low if follows_gelu else (low + high - span) / 2
        return cls(start.astype(np.float32), (span / TOP_LEVEL).astype(np.float32), mean)


class Quantisation(Record, frozen=True):
    sites: dict[str, Levels]
    """By `site_name`. A layer whose input is not here stays in floating point."""

    @cached_property
    def digest(self) -> bytes:
        arrays = (x for each in self.sites.values() for x in (each.low, each.step, each.mean))
        return hashlib.sha256(
            repr(list(self.sites)).encode() + b"".join(map(bytes, arrays))
        ).digest()


class IntegerLayer(NamedTuple):
    """Its output is `(levels @ weights.T) * scales + bias`."""

    weights: NDArray[np.int8]
    scales: Floats
    bias: Floats


def site_name(block: int, site: str) -> str:
    """Blocks are counted from 1."""
    return f"{block}.{site}"


def integer_layer(levels: Levels, weight: Floats, bias: Floats) -> IntegerLayer:
    """A dense layer with (outputs, inputs) weights, for an input that comes as its levels."""
    integers, scales = integer_rows(weight * levels.step)
    usual = (levels.mean - levels.low) / levels.step
    rounded = (integers.astype(np.float32) @ usual) * scales
    return IntegerLayer(integers, scales, bias + weight @ levels.mean - rounded)


def integer_rows(rows: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Integers, and each row's scale. The rows are of even length, and are overwritten.

    A processor without VNNI adds two neighbouring products in 16 bits. That cannot overflow here,
    because neighbouring weights never sum to more than 128.
    """
    pairs = rows[:, ::2] + rows[:, 1::2]
    extremes = [x for each in (rows, pairs) for x in (each.max(axis=1), -each.min(axis=1))]
    scales = np.max(extremes, axis=0) / np.float32(127) + np.float32(1e-30)
    rows /= scales[:, None]
    return np.rint(rows, out=rows).astype(np.int8), scales
