"""Lessons: correct a model by example, without undoing what it was taught before."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from superad.errors import LessonError
from superad.imaging.drawing import encode_png
from superad.inspection.explain import source_picture
from superad.inspection.judge import judge
from superad.inspection.measure import Gauge, Measurement, View, pixels_of, stretched
from superad.method.arrangement import sketch
from superad.method.bank import Bank
from superad.model.learned import Label, Lesson, Model, Picture
from superad.prediction import Reason
from superad.support.arrays import Pixels
from superad.support.progress import Progress, track

# All good lessons together may add this many entries.
TAUGHT_ENTRIES = 16_384
# A good lesson adds its highest patches, in growing rounds, until the rest are below this share
# of the threshold. The margin is what lets the next such part pass too.
CALM = 0.7
FIRST_ROUND = 64
# A known defect must fail with this much room, so that it fails on every engine.
MARGIN = 0.95
# A defect that only a threshold this low would catch cannot be told from good parts.
MOST_REJECTED = 0.25


@dataclass(frozen=True)
class Check:
    """One stored sample or lesson, inspected again."""

    image: str
    label: Label
    score: float
    reason: Reason | None
    ok: bool


def new_lesson(
    model: Model, label: Label, name: str, image: Pixels, who: str | None, why: str | None
) -> Lesson:
    layout = model.geometry.layout((image.shape[0], image.shape[1]))
    picture = Picture(name, layout.image, encode_png(layout.resize(image)))
    return Lesson(label, picture, datetime.now(UTC).isoformat(timespec="seconds"), who, why)


def teach(gauge: Gauge, lessons: Iterable[Lesson], progress: Progress | None) -> Model:
    """Take all of the lessons, or none."""
    model, new = gauge.model, list(lessons)
    if model.threshold is None:
        raise LessonError("The model has no threshold to teach. Fit it on more than one image.")
    threshold = model.threshold
    # Defects come first: they may lower the threshold that the good parts must then pass.
    for lesson in track(sorted(new, key=lambda each: each.label == "good"), "Teaching", progress):
        view = gauge.look_again(lesson.picture)
        seen = gauge.measure(view)
        if lesson.label == "good":
            gauge = _absorb(gauge, lesson.picture, view, seen, threshold)
        elif not _frame_fault(model, seen):
            threshold = _catching(model, lesson.picture.name, seen.score, threshold)
    taught = replace(gauge.model, threshold=threshold, lessons=(*model.lessons, *new))
    return _replayed(gauge, taught, new, progress)


def self_check(gauge: Gauge) -> list[Check]:
    model = gauge.model
    samples: list[tuple[Label, Picture]] = [("good", each) for each in model.good_set.samples]
    samples += [(each.label, each.picture) for each in model.lessons]
    return [_check(gauge, model, label, picture) for label, picture in samples]


def lowest_threshold(model: Model) -> float:
    return (
        float(np.quantile(model.good_set.scores, 1 - MOST_REJECTED))
        if len(model.good_set.scores)
        else 0
    )


def _catching(model: Model, name: str, score: float, threshold: float) -> float:
    if MARGIN * score < min(threshold, lowest_threshold(model)):
        raise LessonError(
            f"{name} scores {score:.3g}, as good parts do: a threshold that caught it would reject "
            f"over {MOST_REJECTED:.0%} of them. Fit with a smaller --smallest-defect, or light the "
            "defect better."
        )
    return min(threshold, MARGIN * score)


def _absorb(
    gauge: Gauge, picture: Picture, view: View, seen: Measurement, threshold: float
) -> Gauge:
    """Add what is unusual about a good image to the bank and the arrangement."""
    model, engine = gauge.model, gauge.engine
    if fault := _frame_fault(model, seen):
        raise LessonError(
            f"{picture.name} fails the frame check ({fault}), so it cannot be taught as good. If "
            "the line has changed for good, fit again with such images."
        )
    vectors, source = engine.fetch(view.features.patches), len(model.sources)
    added, count = np.zeros(0, np.int64), FIRST_ROUND
    while seen.score > CALM * threshold and len(added) < view.inspected.sum():
        heat = np.where(view.inspected, seen.patch_scores, -1).ravel()
        heat[added] = -1
        highest = np.argsort(-heat)[:count]
        highest = highest[heat[highest] >= min(heat.max(), CALM * threshold - seen.shift) * CALM]
        added, count = np.append(added, highest), 2 * count
        bank = Bank.joined([gauge.model.bank, Bank.of(vectors.astype(np.float16), highest, source)])
        scoring = gauge.model.scoring
        if scoring and (arrangement := scoring.arrangement):
            drawn = sketch(vectors, view.layout.grid, arrangement.cells)
            scoring = replace(scoring, arrangement=arrangement.knowing(drawn))
        gauge = Gauge(replace(gauge.model, bank=bank, scoring=scoring), engine)
        if (bank.source >= model.fitted_sources).sum() > TAUGHT_ENTRIES:
            raise LessonError(
                f"The bank is full of lessons, so {picture.name} was not taught. Fit again, with "
                "the taught images among the good ones."
            )
        seen = gauge.measure(view)
    if len(added):
        kept = source_picture(picture.name, view.layout, pixels_of(picture), added)
        gauge = Gauge(replace(gauge.model, sources=(*model.sources, kept)), engine)
    return gauge


def _replayed(gauge: Gauge, model: Model, new: list[Lesson], progress: Progress | None) -> Model:
    subject = new[0].picture.name if len(new) == 1 else f"these {len(new)} images"
    lessons = []
    for lesson in track(model.lessons, "Replaying the lessons", progress):
        check = _check(gauge, model, lesson.label, lesson.picture)
        if not check.ok:
            harm = "reject the good part" if lesson.label == "good" else "pass the known defect"
            raise LessonError(
                f"The lesson on {subject} was refused: it would {harm} {check.image}."
            )
        lessons.append(replace(lesson, score=check.score, reason=check.reason))
    return replace(model, lessons=tuple(lessons))


def _check(gauge: Gauge, model: Model, label: Label, picture: Picture) -> Check:
    seen = gauge.measure(gauge.look_again(picture))
    found = judge(model, stretched(picture), seen, model.threshold)
    return Check(picture.name, label, seen.score, found.reason, found.passed == (label == "good"))


def _frame_fault(model: Model, seen: Measurement) -> str | None:
    exceeds = seen.score > (model.threshold or 0)
    return (
        None if model.settings.is_paper else model.frames.fault(seen.frame, seen.presence, exceeds)
    )
