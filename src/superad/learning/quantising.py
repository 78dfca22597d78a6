"""Decide whether a model's network runs in 8 bits, and over which ranges."""

import math
from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from superad.engines.backbones import Backbone
from superad.engines.devices import open_engine
from superad.engines.dinov2_graph import fits_graph, token_groups
from superad.engines.interface import Engine
from superad.engines.quantisation import Quantisation
from superad.inspection.prepare import Camera
from superad.learning.good_images import GoodImages
from superad.learning.views import spread
from superad.method.locating.placement import Placement
from superad.method.variation import in_other_light
from superad.model.recipe import Recipe
from superad.settings import Runtime
from superad.support.arrays import Ints, Pixels

Tile: TypeAlias = tuple[Pixels, Ints | None]
"""With the groups of patches that are merged in it."""

_MARKS = 30


def start_network(
    good: GoodImages,
    recipe: Recipe,
    camera: Camera,
    backbone: Backbone,
    plain: Callable[[], Engine],
    runtime: Runtime,
) -> tuple[Quantisation | None, Engine]:
    """The model's quantisation and its engine. `plain` gives one in floating point."""
    own, shapes = recipe.quantising, camera.tile_shapes()
    is_wanted = runtime.precision == "auto" and fits_graph(backbone)
    if own and is_wanted and _usual_patches(good, camera) >= own.fewest_patches:
        from superad.engines.ranges import measure_ranges  # It imports OpenVINO.

        tiles = _tiles(good, recipe, camera, plain(), own.images)
        quantisation = measure_ranges(own, backbone, recipe.encoding, runtime, tiles)
        engine = open_engine(backbone, recipe.encoding, runtime, quantisation, shapes)
        if _error(plain(), engine, *tiles[0]) <= own.most_error:
            return quantisation, engine
    return None, open_engine(backbone, recipe.encoding, runtime, None, shapes)


def _usual_patches(good: GoodImages, camera: Camera) -> float:
    """The median. Where sizes vary, the most common one may be that of a few small images."""
    framings = (camera.framing(shape, Placement.at(0, 0, 0)) for shape in good.shapes)
    return float(np.median([math.prod(each.main.grid) for each in framings]))


def _tiles(
    good: GoodImages, recipe: Recipe, camera: Camera, engine: Engine, count: int
) -> list[Tile]:
    """For each look: this many tiles of good images, and two spoiled ones."""
    by_look: list[list[Tile]] = [[], []]
    for image in spread(range(len(good)), count):
        view = camera.view(engine, good.read(image))
        for look, layout in enumerate(view.framing.looks):
            merging = None if look else view.framing.merging
            tiles = layout.tiles(view.shown(look))
            by_look[look] += [(tile, merging.groups if merging else None) for tile in tiles]
    chosen = []
    for shown in filter(None, by_look):
        (middle, groups), (last, _) = shown[len(shown) // 2], shown[-1]
        spoiled = [_marked(last, 0), _marked(in_other_light(recipe.lighting, middle, 1), 1)]
        chosen += [*spread(shown, count), *((each, groups) for each in spoiled)]
    return chosen


def _error(plain: Engine, quantised: Engine, tile: Pixels, groups: Ints | None) -> float:
    """The mean cosine distance between their features, on marks that the ranges did not see."""
    kept, trial = np.arange(len(token_groups(plain.backbone, tile.shape, groups))), _marked(tile, 2)
    one, other = (x.fetch(x.encode(trial[None], kept, groups).patches) for x in (plain, quantised))
    return float(1 - np.vecdot(one, other).mean())


def _marked(picture: Pixels, seed: int) -> Pixels:
    """A copy with scratches and spots of all colours, to wake channels that good parts do not."""
    random, marked = np.random.default_rng(seed), picture.copy()
    for _ in range(_MARKS):
        colour, start = random.integers(256, size=3).tolist(), random.integers(picture.shape[1::-1])
        is_spot = random.random() < 0.4
        end = start + random.integers(-40, 40, 2) * (not is_spot)
        width = int(random.integers(4, 28) if is_spot else random.integers(1, 4))
        cv2.line(marked, start.tolist(), end.tolist(), colour, width, cv2.LINE_AA)
    return marked
