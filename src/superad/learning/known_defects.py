"""Use the few defective images that a user has at fit to place the two thresholds."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from superad.errors import DatasetError
from superad.imaging.decoding import ImageSource
from superad.imaging.finding import find_images
from superad.imaging.masks import read_mask
from superad.imaging.sources import ImageSources, name_sources
from superad.inspection.judge import judge
from superad.inspection.measure import Scorer
from superad.learning.lessons import lowest_threshold, new_lesson
from superad.model.learned import Model
from superad.support.arrays import Mask, Pixels
from superad.support.progress import Progress, track

# Every lesson is replayed before each later one, so only the hardest defects are kept.
KEPT = 16
LEVEL_FACTORS = np.geomspace(0.5, 2, 13)
_SUFFIX = "_mask"

Defect = tuple[str, ImageSource, Path | None]
"""A name, an image, and its mask if it has one."""


def find_defects(sources: ImageSources) -> list[Defect]:
    named = name_sources(sources)[0]
    masks = {name: _mask_of(Path(s)) for name, s in named if isinstance(s, str | os.PathLike)}
    are_masks = {os.path.abspath(mask) for mask in masks.values() if mask}
    return [(n, s, masks.get(n)) for n, s in named if os.path.abspath(n) not in are_masks]


def _mask_of(image: Path) -> Path | None:
    """NAME_mask beside the image, or its mask in a ground_truth or masks folder up to two above."""
    folder = Path(os.path.abspath(image)).parent
    places = [(folder, [image.stem + _SUFFIX])]
    for above in (folder.parent, folder.parent.parent):
        for name in ("ground_truth", "masks"):
            stems = [image.stem + _SUFFIX, image.stem]
            places += [(above / name / folder.name, stems), (above / name, stems)]
    for place, stems in places:
        files = [each for each in place.iterdir() if each.stem in stems] if place.is_dir() else []
        if masks := [each for each in find_images(files).images if each.parent == place]:
            return masks[0]
    return None


def place_thresholds(
    scorer: Scorer,
    defects: list[Defect],
    read: Callable[[ImageSource], Pixels],
    progress: Progress | None,
) -> Model:
    """Lower the threshold to catch the defects, and move the mask level to fit their masks."""
    model, margin = scorer.model, scorer.model.recipe.lessons.defect_margin
    floor, lessons, notes = lowest_threshold(model), [], []
    overlap, total = np.zeros(len(LEVEL_FACTORS)), np.zeros(len(LEVEL_FACTORS))
    for name, source, mask in track(defects, "Measuring the defects", progress):
        image = read(source)
        measurement = scorer.measure(scorer.encode(scorer.prepare(image)))
        found = judge(model, image, measurement, model.threshold)
        if found.reason not in (None, "defect"):
            notes.append(f"The defect {name} fails the frame check ({found.reason}).")
            continue
        if margin * found.score < floor:
            notes.append(f"The defect {name} scores as good parts do, and will be missed.")
            continue
        lessons.append(
            replace(
                new_lesson(model, "defect", name, image, None, "given at fit"), score=found.score
            )
        )
        lessons = sorted(lessons, key=lambda each: each.score)[:KEPT]
        if mask:
            truth = _truth(mask, name, image)
            for index, factor in enumerate(LEVEL_FACTORS):
                trial = replace(model, mask_gain=factor)
                marked = judge(trial, image, measurement, margin * found.score).mask
                overlap[index] += (marked & truth).sum()
                total[index] += marked.sum() + truth.sum()
    thresholds = [*filter(None, [model.threshold]), *(margin * each.score for each in lessons)]
    if overlap.any():
        factor = LEVEL_FACTORS[(overlap / total).argmax()]
        model = replace(model, mask_gain=float(factor))
    good_set = replace(model.good_set, notes=(*notes, *model.good_set.notes))
    threshold = min(thresholds) if model.threshold else None
    return replace(model, threshold=threshold, lessons=tuple(lessons), good_set=good_set)


def _truth(mask: Path, name: str, image: Pixels) -> Mask:
    truth = read_mask(mask)
    if truth.shape != image.shape[:2]:
        raise DatasetError(f"The mask {mask} has another size than its image {name}.")
    return truth
