"""Seeded changes to test images, to measure what other light, play and a wrong colour do."""

import zlib
from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from superad.method.regions import fill_closed
from superad.support.arrays import Floats, Pixels

Change: TypeAlias = Callable[[Pixels, str], Pixels]
"""From an image and a name that seeds the change, to the changed image."""

LIGHTS = ("darker", "brighter", "side lamp", "highlight")
COLOURS = ("hue", "opposite hue", "grey", "burnt")


def relight(image: Pixels, seed: str) -> Pixels:
    """One of: pixel values 30% down or up, a ramp of ±30% across the frame, or a soft highlight."""
    random = _random(seed)
    kind = LIGHTS[random.integers(len(LIGHTS))]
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


def move(image: Pixels, seed: str) -> Pixels:
    """One of: a shift by 2% or by 5% of the frame, in any direction, or a turn by 5°.

    A strip turns only until its ends have moved by a tenth of its width. What comes into the frame
    is a mirror image of what is beside it.
    """
    random, (height, width) = _random(seed), image.shape[:2]
    shift, degrees = ((0.02, 0), (0.05, 0), (0, 5))[random.integers(3)]
    degrees = min(degrees, np.degrees(0.2 * min(height, width) / max(height, width)))
    heading = random.uniform(0, 2 * np.pi)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees * random.choice([-1, 1]), 1)
    matrix[:, 2] += shift * width * np.cos(heading), shift * height * np.sin(heading)
    moved = cv2.warpAffine(
        image, matrix, (width, height), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    return np.asarray(moved, np.uint8)


def recolour(image: Pixels, seed: str) -> Pixels:
    """The part with its hue turned by 60° or 180°, with no colour, or half as bright.

    A change that would not show, such as a turn of the hue on steel, becomes a brown tint.
    """
    kind, part = COLOURS[_random(seed).integers(len(COLOURS))], _part(image)[..., None]
    colours = image.astype(np.float32)
    if kind == "grey":
        changed = colours.mean(axis=2, keepdims=True)
    elif kind == "burnt":
        changed = colours / 2
    else:
        hsv = cv2.cvtColor(colours / 255, cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0] + (60 if kind == "hue" else 180)) % 360
        changed = 255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    if (part * np.abs(changed - colours)).sum() < 0.1 * (part * colours).sum():
        changed = colours * np.array([1.2, 0.9, 0.6], np.float32)
    return np.asarray((colours + part * (changed - colours)).round().clip(0, 255), np.uint8)


def _part(image: Pixels) -> Floats:
    """The largest piece that differs from the border's colour, or the middle of a texture."""
    smooth = cv2.blur(image, (5, 5))
    border = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
    gaps = cv2.absdiff(smooth, np.full_like(smooth, np.median(border, axis=0))).max(axis=2)
    level, differs = cv2.threshold(gaps, 0, 1, cv2.THRESH_OTSU)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(differs)
    if len(stats) > 1 and level > 3 * np.median(np.abs(border - np.median(border, axis=0))):
        part = fill_closed(labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())
        if part.mean() > 0.03:
            return np.asarray(cv2.GaussianBlur(part.astype(np.float32), (0, 0), 1.2), np.float32)
    y, x = np.ogrid[-1 : 1 : len(image) * 1j, -1 : 1 : image.shape[1] * 1j]
    return np.asarray((10 * (0.7 - np.hypot(x, y))).clip(0, 1), np.float32)


def _random(seed: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(seed.encode("utf-8", "replace")))


CHANGES: dict[str, Change] = {"relit": relight, "moved": move, "recoloured": recolour}
