"""From good images to a model."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from superad.engines.backbones import Backbone, find_backbone, own_normalisation
from superad.engines.devices import open_engine
from superad.engines.interface import Engine
from superad.imaging.drawing import encode_png
from superad.inspection.explain import source_picture
from superad.learning.audit import Audit, audit, oddest_images, shown_images
from superad.learning.bank_building import build_bank, pick_references
from superad.learning.calibration import HeldOut
from superad.learning.good_images import GoodImages
from superad.learning.locating import finish_locator, plan_camera
from superad.learning.quantising import start_network
from superad.learning.views import Views, spread
from superad.method import frames
from superad.method.bank import Bank
from superad.method.thresholds import threshold_for
from superad.method.twins import group_twins
from superad.method.variation import play_matters_at
from superad.model.learned import BackboneId, GoodMaps, GoodSet, Model
from superad.model.pictures import Picture
from superad.model.presets import PRESETS, TOP_TAIL
from superad.model.recipe import Recipe
from superad.settings import Runtime, Settings
from superad.support.arrays import Ints, Mask
from superad.support.blas import one_blas_thread
from superad.support.prefetch import ahead
from superad.support.progress import Progress
from superad.support.records import Content

SAMPLES = 3
MASK_LEVEL_IMAGES = 500
# The maps that zones are calibrated on may take this much of the file.
MAP_BYTES, FEWEST_MAPS = 4_000_000, 50

Wrap: TypeAlias = Callable[[Engine], Engine]


def recipe_for(settings: Settings) -> tuple[Settings, Recipe, Backbone]:
    """The settings with their recipe's values filled in, that recipe, and its backbone."""
    recipe = PRESETS[settings.recipe]
    settings = recipe.complete(settings)
    backbone = find_backbone(str(settings.backbone))
    encoding = replace(recipe.encoding, **own_normalisation(backbone))
    if settings.cycle_time and recipe.quantising:  # Then every millisecond counts.
        recipe = replace(recipe, quantising=replace(recipe.quantising, fewest_patches=1))
    if not settings.audit:  # The user vouches for every image.
        recipe = replace(
            recipe,
            audit=replace(recipe.audit, left_out=0.0),
            tail=TOP_TAIL,
        )
    return settings, replace(recipe, encoding=encoding), backbone


@one_blas_thread()
def fit_model(
    good: GoodImages,
    roi: Mask | None,
    settings: Settings,
    runtime: Runtime,
    progress: Progress | None,
    wrap: Wrap = lambda engine: engine,
    zoom: float = 1.0,
) -> tuple[Model, Engine]:
    """The engine that encodes the good images goes through `wrap`. `zoom` multiplies the scale."""
    settings, recipe, backbone = recipe_for(settings)
    plain = cache(partial(open_engine, backbone, recipe.encoding, runtime))
    camera, not_located = plan_camera(good, roi, settings, recipe, backbone, plain, zoom, progress)
    quantisation, engine = start_network(good, recipe, camera, backbone, plain, runtime)
    plain.cache_clear()  # This frees its weights.
    engine = wrap(engine)
    with tempfile.TemporaryFile() as store:
        views = Views(good, recipe, camera, engine, store, runtime.threads, progress)
        views.camera = camera = finish_locator(views)
        references = pick_references(views, settings.references)
        twins = _twins(views)
        find_odd = partial(oddest_images, views, twins)
        built = build_bank(views, references, settings, find_odd, progress)
        held = HeldOut(views, twins, settings, built)
        found = audit(views, held, settings, progress)
    good_set, threshold = _good_set(views, held, found), None
    if len(good_set.scores):
        usual = threshold_for(recipe.tail, good_set.scores, settings.false_reject_rate)
        floor = held.floor_for_play() if play_matters_at(settings.false_reject_rate) else 0.0
        factor = max(1.0, floor / usual)
        threshold = factor * usual
        oddest = shown_images(views, held, found, threshold)
        good_set = replace(good_set, oddest=oddest, raised_for_play=factor)
    accepted = found.trusted if recipe.audit.left_out else list(range(len(views)))
    statistics = np.stack([views.traits[image].frame for image in accepted])
    bank, sources = _with_sources(views, held.built.bank, references)
    model = Model(
        settings=settings,
        recipe=recipe,
        backbone=BackboneId(backbone.name, backbone.revision, backbone.digest),
        quantisation=quantisation,
        geometry=camera.geometry,
        depth=good.depth,
        window=good.window,
        roi=roi,
        locator=camera.locator,
        not_located=not_located,
        bank=bank,
        sources=sources,
        fitted_sources=len(sources),
        terms=held.terms,
        groups=held.groups,
        usual_distance=held.usual_distance,
        frames=frames.frame_limits(
            recipe.frames, statistics, held.candidates, held.presence[accepted]
        ),
        threshold=threshold,
        mask_level=threshold and _mask_level(views, held, found.trusted, threshold),
        good_set=good_set,
    )
    return model, engine


def _twins(views: Views) -> Ints:
    traits = [views.traits[image] for image in range(len(views))]
    return group_twins(
        views.recipe.twins,
        [each.thumbnails for each in traits],
        np.stack([each.class_token for each in traits]),
        [each.fingerprint for each in traits],
    )


def _good_set(views: Views, held: HeldOut, found: Audit) -> GoodSet:
    twins, trusted = held.twins, found.trusted
    scores = {image: score for image, score in held.scores().items() if image in trusted}
    by_score = sorted(scores, key=scores.__getitem__)
    highest = held.highest_of_twins(scores)
    labels, sizes = np.unique(twins, return_counts=True)
    statistics = np.stack([views.traits[image].frame for image in trusted])
    kept = views.recipe.defects.good_images if views.recipe.defects else 0
    return GoodSet(
        count=len(views),
        distinct=len(labels),
        fingerprints=np.array([traits.fingerprint for traits in views.traits.values()], np.int64),
        scores=np.array([scores[image] for image in highest], np.float32),
        high=tuple(held.high[image].times(held.group_gain(image)) for image in highest[:kept]),
        maps=_kept_maps(views, held, highest),
        brightness=statistics[:, frames.BRIGHTNESS],
        sharpness=statistics[:, frames.SHARPNESS],
        samples=tuple(_sample(views, image) for image in (by_score or trusted)[:SAMPLES]),
        twins=tuple(
            tuple(views.name(each) for each in np.flatnonzero(twins == label).tolist())
            for label in labels[sizes > 1]
        ),
        names=tuple(map(views.name, highest)),
        left_out=len(held.built.left_out),
        notes=tuple(views.good.notes),
    )


def _kept_maps(views: Views, held: HeldOut, images: list[int]) -> tuple[GoodMaps, ...]:
    room = max(FEWEST_MAPS, MAP_BYTES // (2 * held.maps(images[0]).size)) if images else 0
    kept = [(image, views.traits[image].placement) for image in spread(images, room)]
    return tuple(
        GoodMaps(views.good.shapes[image], at and at.values, held.maps(image).astype(np.float16))
        for image, at in kept
    )


def _sample(views: Views, image: int) -> Picture:
    frame = views.framing(image).frame
    picture = encode_png(frame.to_working(views.good.read(image)))
    return Picture(views.name(image), frame.image, Content(picture))


def _mask_level(views: Views, held: HeldOut, trusted: list[int], threshold: float) -> float:
    recipe, values = views.recipe.mask, []
    if recipe.good_quantile is None:
        return held.usual_distance + recipe.base_share * threshold
    for image in spread(sorted(held.scores().keys() & set(trusted)), MASK_LEVEL_IMAGES):
        framing = views.framing(image)
        main = framing.main_grid(held.result(image).patch_scores)
        values.append(main[framing.inspected_by_look[0]])
    return recipe.base_share * float(np.quantile(np.concatenate(values), recipe.good_quantile))


def _with_sources(
    views: Views, bank: Bank, references: list[int]
) -> tuple[Bank, tuple[Picture, ...]]:
    """Keep a picture of each image that has entries, and number the sources by that list."""
    present = set(bank.source.tolist())
    used = [image for image in references if image in present]

    def picture(image: int) -> Picture:
        own = bank.source == image
        patches = None if bank.rotation[own].any() else bank.patch[own].astype(np.int64)
        return source_picture(views.name(image), views.view(image), patches)

    numbers, origins = np.zeros(len(views), np.int32), bank.origins.copy()
    numbers[used] = range(len(used))
    origins[:, 0] = numbers[bank.source]
    return replace(bank, origins=origins), tuple(ahead(picture, used, views.in_flight))
