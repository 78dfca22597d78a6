"""Find photographs of one part: copies, flips, frames of a video, and shots in other light.

A twin left in the bank makes its sibling's held-out score near zero, and the threshold with it.
How alike two good parts look depends on the product, so no fixed likeness marks twins. Images are
twins if their fine detail is far more alike than that of any of them and another image.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from superad.support.arrays import Floats, Ints, Pixels
from superad.support.records import Count, Parameters, Positive, Share

THUMBNAIL_SIDE = 128
_FREQUENCIES = 32
_FLIPS = (np.s_[:, :], np.s_[::-1, :], np.s_[:, ::-1], np.s_[::-1, ::-1])

Link = tuple[float, int, int]
"""How unlike two images are, from 0 to 1, and their numbers."""


class TwinRecipe(Parameters, frozen=True):
    neighbours: Count
    """Each image is compared with the next file, and with this many of the likest spectra."""
    gap: Share
    """Two twins are at most this share as unlike each other as they are unlike the next image. A
    larger group needs a clearer gap, since holding it out by mistake would lift the threshold."""
    other_product: Positive
    """Class tokens this far apart show different products, which say nothing about each other."""
    without_others: Share
    """How unlike the next image is taken to be, where the product has few or no others."""


def thumbnail(image: Pixels) -> Pixels:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def group_twins(
    recipe: TwinRecipe,
    looks: Sequence[Sequence[Pixels]],
    class_tokens: Floats,
    digests: Sequence[int],
) -> Ints:
    """For each image, the number of the first image of its group.

    `looks` holds each image's thumbnails. A close-up shows twins on a fixed background, and the
    whole frame shows flipped ones, so either is enough.
    """
    first: dict[int, int] = {}
    groups = np.array([first.setdefault(digest, image) for image, digest in enumerate(digests)])
    unique = np.array(list(first.values()))
    tokens = class_tokens[unique] / np.linalg.norm(class_tokens[unique], axis=1, keepdims=True)
    for look in range(len(looks[0])):
        thumbnails = [looks[image][look] for image in unique]
        pairs = _candidate_pairs(thumbnails, recipe.neighbours)
        alike = [(a, b) for a, b in pairs if 1 - tokens[a] @ tokens[b] < recipe.other_product]
        links = _links(thumbnails, alike)
        for members in _tight_clusters(recipe, links, len(unique)):
            labels = groups[unique[members]]
            groups[np.isin(groups, labels)] = labels.min()
    return groups


def _candidate_pairs(thumbnails: Sequence[Pixels], neighbours: int) -> list[tuple[int, int]]:
    """Comparing all pairs would take too long for thousands of images."""
    prints = np.stack([_spectrum(each) for each in thumbnails])
    prints -= prints.mean(axis=0)
    prints /= np.linalg.norm(prints, axis=1, keepdims=True) + 1e-9
    pairs = {(image - 1, image) for image in range(1, len(prints))}
    for image, own in enumerate(prints):
        likest = np.argsort(-(prints @ own))[: neighbours + 1].tolist()
        pairs |= {(min(image, other), max(image, other)) for other in likest if other != image}
    return sorted(pairs)


def _spectrum(image: Pixels) -> Floats:
    """The strengths of the fine detail's lower frequencies, which no shift or flip changes."""
    strengths = np.abs(np.fft.rfft2(_grain(image)))[:, 1:_FREQUENCIES]
    both_ways = strengths[1:_FREQUENCIES] + strengths[:-_FREQUENCIES:-1]
    return np.asarray(np.sqrt(both_ways).ravel(), np.float32)


def _links(thumbnails: Sequence[Pixels], pairs: list[tuple[int, int]]) -> list[Link]:
    """One less the correlation of fine detail, at the best of all shifts and flips."""

    @lru_cache(maxsize=256)
    def spectra(image: int) -> list[Floats]:
        grain = _grain(thumbnails[image])
        return [np.asarray(cv2.dft(grain[flip].copy()), np.float32) for flip in _FLIPS]

    def correlation(one: Floats, other: Floats) -> float:
        product = cv2.mulSpectrums(one, other, 0, conjB=True)
        return float(cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT).max())

    return [
        (1 - max(correlation(spectra(one)[0], flipped) for flipped in spectra(other)), one, other)
        for one, other in pairs
    ]


def _grain(image: Pixels) -> Floats:
    """Fine detail at even contrast, so that outlines do not outweigh the surface. Its norm is 1."""
    grey = image.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    even = detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 3) + 0.5)
    return np.asarray(even / (np.linalg.norm(even) + 1e-6), np.float32)


def _tight_clusters(recipe: TwinRecipe, links: list[Link], count: int) -> list[Ints]:
    """Single-linkage clusters whose longest link is far shorter than the one that leaves them."""
    labels = np.arange(count)
    longest = np.zeros(count)
    found = []

    def check(label: int, leaving: float) -> None:
        members = np.flatnonzero(labels == label)
        if 2 * len(members) > count:  # The few others may be strays, which make any gap look wide.
            leaving = min(leaving, recipe.without_others)
        if len(members) > 1 and longest[label] < recipe.gap * leaving / math.sqrt(len(members) - 1):
            found.append(members)

    for length, one, other in sorted(links):
        kept, merged = labels[one], labels[other]
        if kept != merged:
            check(kept, length)
            check(merged, length)
            labels[labels == merged] = kept
            longest[kept] = length
    for label in np.unique(labels):
        check(label, recipe.without_others)
    return found
