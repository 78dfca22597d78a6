"""Inspect a lesson, and keep what later lessons need of it."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from superad.imaging.masks import read_mask
from superad.inspection.judge import judge
from superad.inspection.measure import Encoded, Measurement, Scorer
from superad.method.locating.locator import Placement
from superad.method.scoring import combine
from superad.method.terms.interface import Evidence
from superad.model.learned import Label, Lesson, Picture
from superad.prediction import Reason

# Patches below this share of a defect's highest are taken to show little of it.
_WEAKEST = 0.6


@dataclass(frozen=True)
class Check:
    """One stored sample or lesson, inspected again."""

    image: str
    label: Label
    score: float
    reason: Reason | None
    ok: bool


@dataclass(frozen=True)
class Examined:
    encoded: Encoded
    evidence: Evidence
    measurement: Measurement
    check: Check

    @property
    def placement(self) -> Placement | None:
        values = self.measurement.placement
        return None if values is None else Placement(values)


def examine(
    scorer: Scorer, label: Label, picture: Picture, encoded: Encoded | None = None
) -> Examined:
    encoded = encoded or scorer.encode_picture(picture)
    measurement = scorer.measure(encoded, evidence := scorer.search(encoded))
    blank = np.broadcast_to(np.uint8(0), (*picture.shape, 3))  # A verdict needs only its size.
    found = judge(scorer.model, blank, measurement, scorer.model.threshold)
    check = Check(picture.name, label, found.score, found.reason, found.passed == (label == "good"))
    return Examined(encoded, evidence, measurement, check)


def remembering(scorer: Scorer, lesson: Lesson, seen: Examined) -> Lesson:
    """With what lets later lessons check this one without the network."""
    model, check = scorer.model, seen.check
    lesson = replace(lesson, score=check.score, reason=check.reason)
    if (recipe := model.recipe.defects) is None:
        return lesson
    maps, framing = seen.measurement.term_maps, seen.encoded.framing
    plain, bank = (
        float(combine(model.recipe.scoring, terms, maps, framing, 0, model.zones).score)
        for terms in (model.fitted_terms, model.terms[:1])
    )
    if seen.encoded.strays is not None:
        plain, bank = (max(each, float(seen.encoded.strays.max())) for each in (plain, bank))
    high = (
        lesson.high
        if lesson.label == "good" and lesson.high
        else recipe.high_patches(seen.evidence)
    )
    return replace(lesson, high=high, plain_score=plain, bank_score=bank)


def with_examples(scorer: Scorer, lesson: Lesson, seen: Examined) -> Lesson:
    """A defect with the patches that are learned from it: its highest, within its masks if any."""
    if (recipe := scorer.model.recipe.defects) is None:
        return lesson
    framing, values = seen.encoded.framing, recipe.values(seen.evidence)
    if zones := scorer.model.zones:
        values = values * (zones.patch_gains(framing) > 0)
    high = np.argsort(-values)[: recipe.looked_at]

    def strong(patches: list[int]) -> list[int]:
        return [patch for patch in patches if values[patch] >= _WEAKEST * values[patches[0]]]

    kinds: dict[int, str | None] = {}
    for outline in (each for each in lesson.outlines if each.mask):
        mask = read_mask(bytes(outline.mask or b""))
        boxes = zip(high.tolist(), map(framing.box_of, high), strict=True)
        within = [patch for patch, (x0, y0, x1, y1) in boxes if mask[y0:y1, x0:x1].any()]
        kinds |= dict.fromkeys(strong(within)[: recipe.marked_patches], outline.kind)
    if not any(each.mask for each in lesson.outlines):
        kind = lesson.outlines[0].kind if len(lesson.outlines) == 1 else None
        kinds = dict.fromkeys(strong(high.tolist())[: recipe.unmarked_patches], kind)
    if not (patches := sorted(kinds, key=lambda patch: -values[patch])):
        return replace(lesson, examples=None, example_kinds=())
    examples = recipe.high_patches(seen.evidence, np.array(patches))
    return replace(lesson, examples=examples, example_kinds=tuple(kinds[x] for x in patches))


def self_check(scorer: Scorer) -> list[Check]:
    model = scorer.model
    samples: list[tuple[Label, Picture]] = [("good", each) for each in model.good_set.samples]
    samples += [(each.label, each.picture) for each in model.lessons]
    return [examine(scorer, label, picture).check for label, picture in samples]
