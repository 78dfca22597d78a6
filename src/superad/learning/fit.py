"""From good images to a model."""

import tempfile

import numpy as np
from msgspec.structs import replace

from superad.engines.interface import Engine
from superad.errors import DatasetError
from superad.imaging.drawing import encode_png
from superad.inspection.explain import source_picture
from superad.learning.audit import find_suspects
from superad.learning.bank_building import build_bank, pick_references, relit_among, spread
from superad.learning.calibration import SCORING_STEP, HeldOut
from superad.learning.good_images import GoodImages
from superad.learning.views import Views
from superad.method import frames
from superad.method.bank import Bank
from superad.method.geometry import Geometry
from superad.method.thresholds import threshold_for
from superad.method.twins import group_twins
from superad.model.learned import BackboneId, GoodSet, Model, Picture, Suspect
from superad.model.recipe import Recipe
from superad.settings import Settings
from superad.support.arrays import Ints, Mask
from superad.support.prefetch import ahead
from superad.support.progress import Progress
from superad.support.records import Content

SAMPLES = 3
MASK_LEVEL_IMAGES = 500


def fit_model(
    good: GoodImages,
    roi: Mask | None,
    settings: Settings,
    recipe: Recipe,
    engine: Engine,
    progress: Progress | None,
) -> Model:
    geometry = Geometry.plan(good.shapes, recipe.scale, settings, engine.backbone.patch_size)
    with tempfile.TemporaryFile() as store:
        views = Views(good, recipe, geometry, roi, engine, store, progress)
        references = pick_references(views, settings.references)
        bank = build_bank(views, references, settings, progress)
        traits = [views.traits[image] for image in range(len(views))]
        groups = group_twins(
            recipe.twins, [t.thumbnail for t in traits], [t.fingerprint for t in traits]
        )
        held = HeldOut(views, groups, settings, bank, relit_among(views, references))
        bank, trusted, suspects = _audit(views, held, groups, bank, settings, progress)

    good_set = _good_set(views, held, groups, trusted, suspects)
    accepted = [*trusted, *(image for image, suspect in suspects.items() if suspect.is_variant)]
    statistics = np.stack([traits[image].frame for image in accepted])
    has_scores = len(good_set.scores) > 0
    bank, sources = _with_sources(views, bank, references)
    return Model(
        settings=settings,
        recipe=recipe,
        backbone=BackboneId(engine.backbone.name, engine.backbone.revision, engine.backbone.digest),
        geometry=geometry,
        depth=good.depth,
        window=good.window,
        roi=roi,
        bank=bank,
        sources=sources,
        fitted_sources=len(sources),
        terms=held.terms,
        usual_distance=held.usual_distance,
        frames=frames.frame_limits(
            recipe.frames, statistics, held.candidates, held.presence[accepted]
        ),
        threshold=threshold_for(good_set.scores, settings.false_reject_rate)
        if has_scores
        else None,
        mask_level=_mask_level(views, held, trusted) if has_scores else None,
        good_set=good_set,
    )


def _audit(
    views: Views,
    held: HeldOut,
    groups: Ints,
    bank: Bank,
    settings: Settings,
    progress: Progress | None,
) -> tuple[Bank, list[int], dict[int, Suspect]]:
    """Score the good images, and take the suspects out of the bank and the trusted images."""
    trusted, recipe = list(range(len(views))), views.recipe.audit
    held.measure(trusted, bank, trusted, SCORING_STEP, progress)
    suspects: dict[int, Suspect] = {}
    for _ in range(recipe.rounds if settings.audit else 0):
        found = find_suspects(views, held, groups, suspects)
        suspects |= found
        variants = [image for image, suspect in suspects.items() if suspect.is_variant]
        spoiled = np.isin(groups, groups[list(suspects.keys() - variants)])
        if not (found and recipe.removes):
            break
        if spoiled[bank.source].all():
            raise DatasetError(
                f"Every reference looks defective, such as {next(iter(suspects.values())).name}. "
                "Take it out, or give more --references."
            )
        bank = bank.only(~spoiled[bank.source])
        trusted = np.flatnonzero(~np.isin(groups, groups[list(suspects)])).tolist()
        scores = held.scores()
        highest = sorted(trusted, key=lambda image: -scores.get(image, 0))[: recipe.rescored]
        held.measure(
            highest, bank, trusted, "Scoring again without the suspects", progress, variants
        )
    return bank, trusted, suspects


def _good_set(
    views: Views, held: HeldOut, groups: Ints, trusted: list[int], suspects: dict[int, Suspect]
) -> GoodSet:
    names, scores = [image.name for image in views.good.images], held.scores()
    highest: dict[int, float] = {}
    for image in filter(scores.__contains__, trusted):
        highest[groups[image]] = max(scores[image], highest.get(groups[image], 0))
    labels, sizes = np.unique(groups, return_counts=True)
    statistics = np.stack([views.traits[image].frame for image in trusted])
    lowest = sorted(trusted, key=lambda image: scores.get(image, 0))[:SAMPLES]
    return GoodSet(
        count=len(views),
        distinct=len(labels),
        fingerprints=np.array([traits.fingerprint for traits in views.traits.values()], np.int64),
        scores=np.array(list(highest.values()), np.float32),
        brightness=statistics[:, frames.BRIGHTNESS],
        sharpness=statistics[:, frames.SHARPNESS],
        samples=tuple(
            Picture(
                names[each], views.layouts[each].image, Content(encode_png(views.working(each)))
            )
            for each in lowest
        ),
        twins=tuple(
            tuple(names[each] for each in np.flatnonzero(groups == label))
            for label in labels[sizes > 1]
        ),
        suspects=tuple(suspects.values()),
        notes=tuple(views.good.notes),
    )


def _mask_level(views: Views, held: HeldOut, trusted: list[int]) -> float:
    scored = spread(sorted(held.scores().keys() & set(trusted)), MASK_LEVEL_IMAGES)
    values = np.concatenate([held.result(image)[1][views.inspected(image)] for image in scored])
    recipe = views.recipe.mask
    return recipe.base_share * float(np.quantile(values, recipe.good_quantile))


def _with_sources(
    views: Views, bank: Bank, references: list[int]
) -> tuple[Bank, tuple[Picture, ...]]:
    """Keep a picture of each image that has entries, and number the sources by that list."""
    present = set(bank.source.tolist())
    used = [image for image in references if image in present]

    def picture(image: int) -> Picture:
        own = bank.source == image
        patches = None if bank.rotation[own].any() else bank.patch[own].astype(np.int64)
        name, layout = views.good.images[image].name, views.layouts[image]
        return source_picture(name, layout, views.working(image), patches)

    numbers, origins = np.zeros(len(views), np.int32), bank.origins.copy()
    numbers[used] = range(len(used))
    origins[:, 0] = numbers[bank.source]
    return replace(bank, origins=origins), tuple(ahead(picture, used, 2))
