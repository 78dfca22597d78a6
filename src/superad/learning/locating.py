"""Decide from the good images whether to find the part first, and learn how."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np
from msgspec.structs import replace

from superad.engines.backbones import Backbone
from superad.engines.interface import Engine
from superad.inspection.measure import closeup_silhouette
from superad.inspection.prepare import Camera, encode_look, only_patches
from superad.learning.good_images import GoodImages
from superad.learning.views import Views, spread
from superad.method import ops
from superad.method.framing import PartFraming
from superad.method.geometry import Geometry
from superad.method.layout import Layout
from superad.method.locating.fitting import fit_locator
from superad.method.locating.locator import Locator, LocatorRecipe
from superad.method.locating.silhouettes import NoSinglePart, Overview, PartFillsFrame, part_patches
from superad.method.regions import fill_closed
from superad.method.strips import share_a_layout
from superad.method.variation import PlayRecipe, motion, moved
from superad.model.recipe import Recipe
from superad.settings import Settings
from superad.support.arrays import Mask, Pixels
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

SILHOUETTES = 48
LAYOUT_IMAGES = 8


def plan_camera(
    good: GoodImages,
    roi: Mask | None,
    settings: Settings,
    recipe: Recipe,
    backbone: Backbone,
    engine: Callable[[], Engine],
    zoom: float,
    progress: Progress | None,
) -> tuple[Camera, str | None]:
    """How the images are looked at, and why the whole frame is, if a part was looked for."""
    geometry = Geometry.plan(good.shapes, recipe.scale, settings, backbone.patch_size)
    for shape, image in zip(good.shapes, good.images, strict=True):
        geometry.zoomed(zoom).layout(shape, image.name)  # Refuses one that is too large at once.
    if _is_one_long_part(good, geometry):
        geometry = replace(geometry, length_axis=None)
    whole = Camera(geometry, roi, None, None)
    is_free = not (settings.short_side or settings.smallest_defect)
    if (own := recipe.locator) is None:
        return dataclasses.replace(whole, geometry=geometry.zoomed(zoom)), None
    try:
        locator = _locator(whole, own, recipe.play, good, settings, engine(), progress)
    except NoSinglePart as reason:
        if is_free and isinstance(reason, PartFillsFrame):
            fewer = replace(recipe.scale, patches=own.filling_patches)
            coarser = Geometry.plan(good.shapes, fewer, settings, geometry.patch_size)
            geometry = replace(geometry, scale=coarser.scale)
        return dataclasses.replace(whole, geometry=geometry.zoomed(zoom)), str(reason)
    geometry = replace(geometry, length_axis=None)
    if is_free:
        geometry = replace(geometry, scale=_closeup_scale(geometry, locator))
    camera = Camera(geometry.zoomed(zoom), roi, None, locator)
    # Turned copies would bring the part onto its background. DINOv3 turns each token by its place.
    can_merge = backbone.is_dinov2 and not settings.rotate
    if can_merge and math.prod(camera.usual_framing().main.grid) >= own.merging_from:
        images = map(good.read, spread(range(len(good)), own.merging_images))
        locator = replace(locator, background=_background(camera, engine(), images))
    return dataclasses.replace(camera, locator=locator), None


def _is_one_long_part(good: GoodImages, geometry: Geometry) -> bool:
    if geometry.length_axis is None:
        return False
    images = map(good.read, spread(range(len(good)), LAYOUT_IMAGES))
    return share_a_layout(images, geometry.length_axis)


def _locator(
    camera: Camera,
    recipe: LocatorRecipe,
    play: PlayRecipe | None,
    good: GoodImages,
    settings: Settings,
    engine: Engine,
    progress: Progress | None,
) -> Locator:
    """Raises NoSinglePart, whose message says why there is none."""
    geometry, by_area = camera.geometry, sorted(good.shapes, key=math.prod)
    shape = by_area[len(by_area) // 2]
    if settings.locate == "off" or settings.foreground:
        raise NoSinglePart("--foreground was given" if settings.foreground else "--locate is off")
    scale = geometry.patch_size * math.sqrt(recipe.overview_patches / math.prod(shape))
    scale = min(scale, geometry.scale_of(shape))
    if min(camera.overview(shape, scale).grid) < recipe.fewest_across:
        raise NoSinglePart("The images are too narrow to hold a part and a background")
    images = spread(range(len(good)), recipe.images)
    layouts = [camera.overview(good.shapes[image], scale) for image in images]

    def picture(pair: tuple[int, Layout]) -> Pixels:
        image = camera.blanked(good.read(pair[0]))
        return np.asarray(pair[1].sampled(image, recipe.stride))

    pictures = list(ahead(picture, zip(images, layouts, strict=True), 2))
    steps = zip(track(layouts, "Looking for the part", progress), pictures, strict=True)
    overviews = [_overview(camera, engine, *each) for each in steps]
    shares = [each.astype(np.float32) for each in part_patches(recipe, overviews)]
    for number in range(recipe.moved_images if play else 0):
        assert play
        at = number % len(layouts)
        layout = layouts[at]
        # These are not the motions that the threshold is tried on, which the probe must not know.
        matrix = motion(play, layout.working, play.images + number)
        overviews.append(_overview(camera, engine, layout, moved(pictures[at], matrix)))
        part = moved(cv2.resize(255 * shares[at], layout.working[::-1]).astype(np.uint8), matrix)
        shares.append(ops.block_mean(part / np.float32(255), layout.patch_size))
    return fit_locator(recipe, list(zip(overviews, shares, strict=True)), layouts, scale)


def finish_locator(views: Views) -> Camera:
    """Add what only the close-ups show: where the part is in them, and how much is cut off."""
    if (locator := views.camera.locator) is None:
        return views.camera
    silhouettes, outside = [], []
    for view in views.each(spread(range(len(views)), SILHOUETTES)):
        framing = view.encoded.framing
        assert isinstance(framing, PartFraming)
        silhouettes.append(closeup_silhouette(views.engine, view.encoded))
        outside.append(framing.share_outside(silhouettes[-1]))
    usual = (2 * np.mean(silhouettes, axis=0) - 0.3).clip(0, 1)
    solid = fill_closed(usual > 0.5)
    holes = cv2.erode(solid.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    most = float(np.quantile(outside, 0.97, method="lower")) + locator.recipe.most_cut_off
    locator = replace(locator, usual_silhouette=np.maximum(usual, holes), most_outside=min(most, 1))
    return dataclasses.replace(views.camera, locator=locator)


def _background(camera: Camera, engine: Engine, images: Iterable[Pixels]) -> Mask:
    """The close-up's patches that the part neither covers, borders on nor encloses in any image."""
    locator, parts = camera.locator, []
    assert locator
    for view in ahead(partial(camera.view, engine), images):
        features = encode_look(engine, view.framing.main, view.shown(0))
        parts.append(view.framing.main_grid(locator.silhouette(engine.fetch(features.patches))))
    part = fill_closed(np.max(parts, axis=0) > 0.5).astype(np.uint8)
    return np.asarray(cv2.dilate(part, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) == 0)


def _closeup_scale(geometry: Geometry, locator: Locator) -> float:
    recipe, (lowest, highest) = locator.recipe, geometry.recipe.scales
    wanted = math.sqrt(recipe.closeup_patches / math.prod(locator.box_shape))
    limit = math.sqrt(recipe.most_frame_patches / math.prod(geometry.largest))
    whole = recipe.least_scale * geometry.scale_of(geometry.usual)
    return max(min(geometry.patch_size * min(wanted, limit), highest), whole, lowest)


def _overview(camera: Camera, engine: Engine, layout: Layout, picture: Pixels) -> Overview:
    cells, side = camera.cells(layout), layout.patch_size
    features = engine.fetch(encode_look(engine, layout, only_patches(picture, cells)).patches)
    grey = ops.box_mean(ops.to_grey(picture, (1 / 3,) * 3), 3)
    variance = ops.block_mean(grey**2, side) - ops.block_mean(grey, side) ** 2
    contrast = np.sqrt(variance.clip(0)) / (grey.mean() + 1)
    return Overview(features.reshape(len(features), *layout.grid, -1), cells, contrast, picture)
