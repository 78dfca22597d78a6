"""Inspect a lesson as `predict` would, from features that are kept in memory."""

import dataclasses
import operator
import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.inspection.judge import passes_from, reason_at
from superad.inspection.measure import (
    Encoded,
    Measurement,
    Scorer,
    in_metric,
    on_other_engines,
    with_new_entries,
)
from superad.method.terms.interface import Evidence
from superad.model.edits import Label, Lesson
from superad.model.learned import Model
from superad.model.pictures import Picture
from superad.prediction import Reason
from superad.support.halves import to_halves
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

# This holds about 250 lessons at the usual scale. Further ones go through the network each time.
CACHE_BYTES = 800_000_000


@dataclass
class _Kept:
    """A picture's features in 16 bits, and what the last search found for them."""

    made_by: tuple[object, ...]
    encoded: Encoded
    searched_in: tuple[object, ...] = ()
    evidence: Evidence | None = None
    score: float = 0.0


_cache = WeakKeyDictionary[Picture, _Kept]()
_cache_lock = threading.Lock()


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
    lesson: Lesson
    """With its score, its reason and its bound brought up to date."""


def examine(scorer: Scorer, lesson: Lesson) -> Examined:
    model, engine, kept = scorer.model, scorer.engine, _kept(scorer, lesson.picture)
    encoded = _with_patches(kept.encoded, engine.place(kept.encoded.features.patches))
    # A good lesson appends a source with its entries, and only those need to be searched again.
    searched_in = (model.zones, model.lookalikes, *model.sources)
    with _cache_lock:
        earlier, earlier_score = kept.evidence, kept.score
        is_start = searched_in[: len(kept.searched_in)] == kept.searched_in
    measurement = None
    if earlier and is_start:
        patches = encoded.features.patches
        queries = cache(lambda: engine.fetch(in_metric(engine, model.bank, patches)))
        earlier = dataclasses.replace(
            earlier, fetch_features=lambda: engine.fetch(patches), fetch_queries=queries
        )
        evidence = with_new_entries(model.recipe, earlier, model.bank)
        measurement = scorer.measure(encoded, evidence)
    # Only the highest patches were searched in full. If the score fell, others are highest now.
    if measurement is None or measurement.score < earlier_score * (1 - 1e-4):
        evidence = scorer.search(encoded)
        measurement = scorer.measure(encoded, evidence)
    with _cache_lock:
        kept.evidence = dataclasses.replace(evidence, fetch_features=tuple, fetch_queries=tuple)
        kept.searched_in, kept.score = searched_in, float(measurement.score)
    return Examined(encoded, evidence, measurement, judged(model, lesson, measurement))


def judged(model: Model, lesson: Lesson, measurement: Measurement) -> Lesson:
    """The bound comes from the verdict on the worst maps that another engine may give."""
    assert model.threshold
    shape = lesson.picture.shape
    lowest, highest = on_other_engines(model, shape, measurement)
    worst = lowest if lesson.label == "defect" else highest
    return replace(
        lesson,
        score=float(measurement.score),
        reason=reason_at(model, shape, measurement, model.threshold),
        bound=passes_from(model, shape, worst),
        is_checked=True,
    )


def reexamined(scorer: Scorer, labels: Collection[str], progress: Progress | None = None) -> Scorer:
    """With the lessons of these labels brought up to date, and all that were never checked."""
    lessons = [each for each in scorer.model.lessons if each.label in labels or not each.is_checked]
    if not lessons:
        return scorer
    examined = ahead(lambda lesson: examine(scorer, lesson).lesson, lessons, 2)
    pairs = zip(track(lessons, "Checking the lessons", progress), examined, strict=True)
    return scorer.with_model(scorer.model.with_lessons(dict(pairs)))


def check_outline(scorer: Scorer, lesson: Lesson) -> None:
    """Refuse a defect in the ignored zone. Its image could only fail for something else."""
    zones = scorer.model.zones
    if zones and zones.ignored and (mask := lesson.mask()) is not None and mask.any():
        framing = examine(scorer, lesson).encoded.framing
        if zones.ignored.covers(framing, np.argwhere(mask)[:, ::-1] + 0.5):
            name = lesson.picture.name
            raise LessonError(f"The defect {name} is outlined within the ignored zone.")


def may_be_ignored(scorer: Scorer, lesson: Lesson) -> bool:
    """Whether a defect without an outline stands out only in the ignored zone. What lies there may
    be the defect, or as well a date code beside it."""
    model = scorer.model
    if not (model.zones and model.zones.ignored) or lesson.mask() is not None:
        return False
    # An exemplar may stem from another photograph of this part, so none is asked.
    untaught = replace(model, terms=model.fitted_terms)
    if examine(scorer.with_model(untaught), lesson).lesson.reason:
        return False
    plain = scorer.with_model(replace(untaught, zones=None))
    found = plain.measure(encoded := plain.encode_picture(lesson.picture))
    peak = encoded.framing.centres()[[found.patch_scores.argmax()]]
    fails = bool(found.score > (model.threshold or 0))
    return fails and model.zones.ignored.covers(encoded.framing, peak)


def self_check(scorer: Scorer) -> list[Check]:
    """It checks the engine too, so everything goes through the network."""
    model, checks = scorer.model, []
    samples: list[tuple[Label, Picture]] = [("good", each) for each in model.good_set.samples]
    for label, picture in [*samples, *((each.label, each.picture) for each in model.lessons)]:
        measurement = scorer.measure(scorer.encode_picture(picture))
        reason = reason_at(model, picture.shape, measurement, model.threshold)
        passed = reason is None and model.threshold is not None
        score = float(measurement.score)
        checks.append(Check(picture.name, label, score, reason, passed == (label == "good")))
    return checks


def _kept(scorer: Scorer, picture: Picture) -> _Kept:
    """Features are rounded to 16 bits the first time too, so that they are always the same."""
    engine, camera = scorer.engine, scorer.camera
    cover = camera.zones.cover if camera.zones else None
    made_by = (engine, camera.geometry, camera.locator, camera.roi, cover)
    if (kept := _cache.get(picture)) and all(map(operator.is_, made_by, kept.made_by)):
        return kept
    encoded = scorer.encode_picture(picture)
    kept = _Kept(made_by, _with_patches(encoded, to_halves(engine.fetch(encoded.features.patches))))
    with _cache_lock:
        _cache.pop(picture, None)
        held = (each.encoded.features.patches.nbytes for each in (kept, *_cache.values()))
        if sum(held) <= CACHE_BYTES:
            _cache[picture] = kept
    return kept


def _with_patches(encoded: Encoded, patches: object) -> Encoded:
    features = dataclasses.replace(encoded.features, patches=patches)
    return dataclasses.replace(encoded, features=features)
