"""Use the few defective images that a user has at fit to place the two thresholds."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from superad.imaging.decoding import ImageSource
from superad.imaging.labels.selection import Selection
from superad.inspection.judge import judge
from superad.inspection.measure import Scorer
from superad.learning.lessons import lowest_threshold, new_lesson
from superad.model.learned import Model
from superad.support.arrays import Pixels
from superad.support.progress import Progress, track

# Every lesson is replayed before each later one, so only the hardest defects are kept.
KEPT = 16
LEVEL_FACTORS = np.geomspace(0.5, 2, 13)


def place_thresholds(
    scorer: Scorer,
    defects: Selection,
    read: Callable[[ImageSource], Pixels],
    progress: Progress | None,
) -> Model:
    """Lower the threshold to catch the defects, and move the mask level to fit their masks."""
    model, margin = scorer.model, scorer.model.recipe.lessons.defect_margin
    floor, lessons, notes = lowest_threshold(model), [], []
    overlap, total = np.zeros(len(LEVEL_FACTORS)), np.zeros(len(LEVEL_FACTORS))
    for name, source in track(defects.images, "Measuring the defects", progress):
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
        # A box says where a defect is, but not how wide its mask should be.
        if (sample := defects.samples.get(name)) and sample.is_outlined:
            truth = sample.truth(found.mask.shape)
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
