"""Lessons: correct a model by example, without undoing what it was taught before."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.imaging.drawing import encode_png
from superad.inspection.explain import source_picture
from superad.inspection.judge import frame_fault, judge
from superad.inspection.measure import Encoded, Measurement, Scorer
from superad.inspection.prepare import prepare
from superad.method import ops
from superad.method.bank import Bank
from superad.model.learned import Label, Lesson, Model, Picture
from superad.prediction import Reason
from superad.support.arrays import Pixels
from superad.support.progress import Progress, track
from superad.support.records import Content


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
    view = prepare(image, layout, model.roi, model.window)
    if label == "good" and view.strays is not None and view.strays.any():
        raise LessonError(
            f"{name} has values outside the model's window, or pixels without a measurement, so "
            "it cannot be taught as good. Fit again with such images, or with a wider --window."
        )
    picture = Picture(name, layout.image, Content(encode_png(view.working)), view.strays)
    return Lesson(label, picture, datetime.now(UTC).isoformat(timespec="seconds"), who, why)


def teach(scorer: Scorer, lessons: Iterable[Lesson], progress: Progress | None) -> Model:
    """Take all of the lessons, or none."""
    model, new = scorer.model, list(lessons)
    if model.threshold is None:
        raise LessonError("The model has no threshold to teach. Fit it on more than one image.")
    threshold = model.threshold
    # Defects come first: they may lower the threshold that the good parts must then pass.
    for lesson in track(sorted(new, key=lambda each: each.label == "good"), "Teaching", progress):
        encoded = scorer.encode_picture(lesson.picture)
        measurement = scorer.measure(encoded)
        if lesson.label == "good":
            scorer = _absorb(scorer, lesson.picture, encoded, measurement, threshold)
        elif not _frame_fault(model, measurement):
            threshold = _threshold_catching(
                model, lesson.picture.name, float(measurement.score), threshold
            )
    taught = replace(scorer.model, threshold=threshold, lessons=(*model.lessons, *new))
    return _replayed(scorer, taught, new, progress)


def self_check(scorer: Scorer) -> list[Check]:
    model = scorer.model
    samples: list[tuple[Label, Picture]] = [("good", each) for each in model.good_set.samples]
    samples += [(each.label, each.picture) for each in model.lessons]
    return [_check(scorer, model, label, picture) for label, picture in samples]


def lowest_threshold(model: Model) -> float:
    """The threshold below which too many good parts would be rejected."""
    scores, rejected = model.good_set.scores, model.recipe.lessons.most_rejected
    return float(np.quantile(scores, 1 - rejected)) if len(scores) else 0


def _threshold_catching(model: Model, name: str, score: float, threshold: float) -> float:
    recipe = model.recipe.lessons
    if recipe.defect_margin * score < min(threshold, lowest_threshold(model)):
        raise LessonError(
            f"{name} scores {score:.3g}, as good parts do: a threshold that caught it would reject "
            f"over {recipe.most_rejected:.0%} of them. Fit with a smaller --smallest-defect, or "
            "light the defect better."
        )
    return min(threshold, recipe.defect_margin * score)


def _absorb(
    scorer: Scorer, picture: Picture, encoded: Encoded, measurement: Measurement, threshold: float
) -> Scorer:
    """Add what is unusual about a good image to the bank, and show the image to each term."""
    model, engine, recipe = scorer.model, scorer.engine, scorer.model.recipe.lessons
    if fault := _frame_fault(model, measurement):
        raise LessonError(
            f"{picture.name} fails the frame check ({fault}), so it cannot be taught as good. If "
            "the line has changed for good, fit again with such images."
        )
    vectors, source = engine.fetch(encoded.features.patches), len(model.sources)
    evidence = scorer.search(encoded)
    terms = tuple(term.with_example(evidence) for term in model.terms)
    added, count, target = np.zeros(0, np.int64), recipe.first_round, recipe.target * threshold
    while measurement.score > target and len(added) < encoded.inspected.sum():
        heat = np.where(encoded.inspected, measurement.patch_scores, -1).ravel()
        heat[added] = -1
        highest = np.argsort(-heat)[:count]
        highest = highest[
            heat[highest] >= min(heat.max(), target - measurement.rise) * recipe.target
        ]
        added, count = np.append(added, highest), 2 * count
        bank = Bank.joined(
            [scorer.model.bank, Bank.of(vectors.astype(np.float16), highest, source)]
        )
        kept = source_picture(picture.name, encoded.layout, picture.pixels(), added)
        taught = replace(scorer.model, bank=bank, terms=terms, sources=(*model.sources, kept))
        scorer = Scorer(taught, engine)
        if (bank.source >= model.fitted_sources).sum() > recipe.most_entries:
            raise LessonError(
                f"The bank is full of lessons, so {picture.name} was not taught. Fit again, with "
                "the taught images among the good ones."
            )
        measurement = scorer.measure(encoded)
    return scorer


def _replayed(scorer: Scorer, model: Model, new: list[Lesson], progress: Progress | None) -> Model:
    subject = new[0].picture.name if len(new) == 1 else f"these {len(new)} images"
    lessons = []
    for lesson in track(model.lessons, "Replaying the lessons", progress):
        check = _check(scorer, model, lesson.label, lesson.picture)
        if not check.ok:
            harm = "reject the good part" if lesson.label == "good" else "pass the known defect"
            raise LessonError(
                f"The lesson on {subject} was refused: it would {harm} {check.image}."
            )
        lessons.append(replace(lesson, score=check.score, reason=check.reason))
    return replace(model, lessons=tuple(lessons))


def _check(scorer: Scorer, model: Model, label: Label, picture: Picture) -> Check:
    measurement = scorer.measure(scorer.encode_picture(picture))
    found = judge(
        model, ops.resize_photograph(picture.pixels(), picture.shape), measurement, model.threshold
    )
    return Check(picture.name, label, found.score, found.reason, found.passed == (label == "good"))


def _frame_fault(model: Model, measurement: Measurement) -> str | None:
    has_defect = bool(measurement.score > (model.threshold or 0))
    return frame_fault(model, measurement, has_defect) if model.recipe.frames.rejects else None
