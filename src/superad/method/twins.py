"""Find photographs of the same part: copies, files saved again, and frames of a burst.

A twin left in the bank makes its sibling's held-out score near zero, and the threshold with it.
"""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from superad.support.arrays import Floats, Ints, Pixels
from superad.support.records import Count, Parameters, Positive, Share

THUMBNAIL_SIDE = 128
CANDIDATES = 3
# Among fewer images, the likest is more often the only other of its variant.
FEWEST_OTHERS = 9
_MAX_SHIFT = 6


class TwinRecipe(Parameters, frozen=True):
    correlation: Share
    """Twins' fine detail correlates above this. They share their surface's own grain, where
    different parts in one fixture share only their outlines."""
    longest_burst: Count
    """A larger group of look-alikes is a very repeatable part, not a burst. Holding it out whole
    would score it against other variants only, and lift the threshold above real defects."""
    dominance: Positive | None
    """A part that was photographed again, moved or in other light, is no twin by its pixels. It
    shows once it is held out: one image then supplies this many times as many of its nearest
    patches as the third best does. That image is held out with it."""


def thumbnail(image: Pixels) -> Pixels:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.asarray(
        cv2.resize(grey, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA), np.uint8
    )


def group_twins(recipe: TwinRecipe, thumbnails: Sequence[Pixels], digests: Sequence[int]) -> Ints:
    """For each image, the index of the first image of its group."""
    first: dict[int, int] = {}
    copies = np.array([first.setdefault(digest, index) for index, digest in enumerate(digests)])
    unique = list(first.values())
    groups = copies.copy()
    for a, b in _candidate_pairs([thumbnails[index] for index in unique]):
        one, other = sorted((groups[unique[a]], groups[unique[b]]))
        if (
            one != other
            and likeness(thumbnails[unique[a]], thumbnails[unique[b]]) > recipe.correlation
        ):
            groups[groups == other] = one
    sizes = Counter(groups[unique].tolist())
    crowds = [group for group, size in sizes.items() if size > recipe.longest_burst]
    return np.where(np.isin(groups, crowds), copies, groups)


def second_photograph(recipe: TwinRecipe, matched: Ints, offered: Ints) -> int | None:
    """The group that shows the same part, from the groups of an image's nearest entries.

    `offered` are the groups of all entries that could have been matched.
    """
    counts = np.bincount(matched, minlength=offered.max() + 1)
    if recipe.dominance is None or len(np.unique(offered)) < FEWEST_OTHERS:
        return None
    # An image with many entries is matched often for that reason alone.
    sizes = np.bincount(offered)
    favour = counts / np.maximum(sizes, np.median(sizes[sizes > 0]))
    best, _, third = np.argsort(-favour)[:3]
    is_dominant = favour[best] > recipe.dominance * favour[third]
    return int(best) if is_dominant and counts[best] > 0.1 * len(matched) else None


def likeness(first: Pixels, second: Pixels) -> float:
    """The correlation of two thumbnails' fine detail, once a small shift is undone."""
    a, b = _grain(first), _grain(second)
    inner = np.s_[_MAX_SHIFT:-_MAX_SHIFT, _MAX_SHIFT:-_MAX_SHIFT]
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(b, a[inner], cv2.TM_CCORR_NORMED))
    if best < 0.7:  # A shift by part of a pixel would not lift this to a twin's level.
        return best
    shift = np.array([[1, 0, x], [0, 1, y]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT, 5, 0.0)
    try:
        return max(best, cv2.findTransformECC(a[inner], b, shift, cv2.MOTION_TRANSLATION, stop)[0])
    except cv2.error:  # It found no better shift.
        return best


def _grain(image: Pixels) -> Floats:
    """Fine detail at even contrast, so that strong outlines do not outweigh the surface."""
    grey = image.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    return np.asarray(detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 3) + 0.5), np.float32)


def _candidate_pairs(thumbnails: Sequence[Pixels]) -> list[tuple[int, int]]:
    """Each image with the next file, and with those that look most like it from afar."""
    small = [cv2.resize(each, (24, 24), interpolation=cv2.INTER_AREA) for each in thumbnails]
    looks = np.array(small, np.float32).reshape(len(small), -1)
    looks -= looks.mean(axis=1, keepdims=True)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6
    pairs = {(index - 1, index) for index in range(1, len(looks))}
    for index, look in enumerate(looks):
        nearest = np.argsort(-(looks @ look))[: CANDIDATES + 1].tolist()
        pairs |= {(min(index, other), max(index, other)) for other in nearest if other != index}
    return sorted(pairs)
