"""Tell the part from its background in the good images' overviews, with no labels."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from superad.method.framing import border_of
from superad.method.locating.locator import LocatorRecipe
from superad.support.arrays import Floats, Mask, Pixels

TEXTURE = "No part stands out from a background"
REACHES_BORDER = "The part reaches the frame's border"
SEVERAL = "The frames hold several separate pieces"
BUSY = "What lies around the part has detail of its own"
_BORDER_PATCHES = 2000
_ROUNDS = 4


class NoSinglePart(Exception):
    """The good images do not show one part on a background. The message says why."""


class PartFillsFrame(NoSinglePart):
    """There is one part, but too little that is surely background."""


class Overview(NamedTuple):
    features: Floats
    """(layers, rows, columns, width)."""
    inspected: Mask
    contrast: Floats
    """(rows, columns): the deviation of each patch's grey levels, over the frame's mean."""
    picture: Pixels


def part_patches(recipe: LocatorRecipe, overviews: Sequence[Overview]) -> list[Mask]:
    """For each overview, the (rows, columns) patches of the part.

    Patches on the border stand for the background. Those farthest from all of them seed the part,
    and two-means clustering grows that seed. The distance alone would not do, since DINOv2's
    features also say where in the frame a patch lies.
    """
    vectors = [flat(each.features)[each.inspected.ravel()] for each in overviews]
    rings = [border_of(each.inspected)[each.inspected] for each in overviews]
    patches, on_border = np.concatenate(vectors), np.concatenate(rings)
    border = patches[on_border][:: 1 + on_border.sum() // _BORDER_PATCHES | 1]
    distances = [1 - (each @ border.T).max(axis=1) for each in vectors]
    distance = np.concatenate(distances)
    is_part = distance > 0.8 * np.median([each.max() for each in distances])
    for _ in range(_ROUNDS):
        if is_part.all() or not is_part.any():
            raise NoSinglePart(TEXTURE)
        part, ground = patches[is_part].mean(axis=0), patches[~is_part].mean(axis=0)
        is_part = patches @ (part - ground) > (part @ part - ground @ ground) / 2
    if not is_part.any() or np.median(distance[is_part]) < recipe.distinct_above:
        raise NoSinglePart(TEXTURE)
    if is_part[on_border].mean() > recipe.most_on_border:
        raise NoSinglePart(REACHES_BORDER)
    masks = [np.zeros_like(each.inspected) for each in overviews]
    pieces = np.split(is_part, np.cumsum([len(each) for each in vectors])[:-1])
    for mask, overview, piece in zip(masks, overviews, pieces, strict=True):
        mask[overview.inspected] = piece
    shares = [largest_piece(each).sum() / max(1, each.sum()) for each in masks]
    if np.quantile(shares, 0.25) < recipe.one_piece:
        raise NoSinglePart(SEVERAL)
    busy = [x.contrast[x.inspected & ~m] for x, m in zip(overviews, masks, strict=True)]
    if (np.concatenate(busy) > recipe.busy_above).mean() > recipe.most_busy:
        raise PartFillsFrame(BUSY)
    return masks


def fit_probe(recipe: LocatorRecipe, patches: Floats, shares: Floats) -> tuple[Floats, float]:
    """Ridge regression from (patches, channels) features to their share of part."""
    mean = patches.mean(axis=0)
    centred = patches - mean
    penalty = recipe.ridge * len(patches) * np.eye(len(mean), dtype=np.float32)
    weights = np.linalg.solve(centred.T @ centred + penalty, centred.T @ (shares - shares.mean()))
    return weights.astype(np.float32), float(shares.mean() - mean @ weights)


def flat(features: Floats) -> Floats:
    """From (layers, ..., width) unit vectors to (patches, layers * width) unit vectors."""
    layers, width = len(features), features.shape[-1]
    patches = features.reshape(layers, -1, width).transpose(1, 0, 2)
    return np.asarray(patches.reshape(-1, layers * width) / np.float32(layers**0.5), np.float32)


def largest_piece(mask: Mask) -> Mask:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)
    return mask if count == 1 else labels == 1 + np.bincount(labels.ravel())[1:].argmax()
