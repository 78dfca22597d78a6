"""Inspect a lesson as `predict` would, from features that are kept in memory."""

import dataclasses
import operator
import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from superad.inspection.judge import passes_from, reason_at
from superad.inspection.measure import Encoded, Measurement, Scorer, framing_of, with_maps
from superad.method.terms.interface import Evidence
from superad.model.edits import Label, Lesson
from superad.model.learned import Model
from superad.model.pictures import Picture
from superad.prediction import Reason
from superad.support.halves import to_halves

# This holds about 250 lessons at the usual scale. Further ones go through the network each time.
CACHE_BYTES = 800_000_000
_cache = WeakKeyDictionary[Picture, tuple[tuple[object, ...], Encoded]]()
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
    encoded = _encoded(scorer, lesson.picture)
    evidence = scorer.search(encoded)
    measurement = scorer.measure(encoded, evidence)
    return Examined(encoded, evidence, measurement, judged(scorer.model, lesson, measurement))


def judged(model: Model, lesson: Lesson, measurement: Measurement) -> Lesson:
    """The bound comes from the verdict on the worst maps that another engine may give."""
    assert model.threshold
    shape, share = lesson.picture.shape, 1 - model.engine_margin
    maps = measurement.term_maps * (share if lesson.label == "defect" else 1 / share)
    worst = with_maps(model, framing_of(model, shape, measurement.placement), measurement, maps)
    return replace(
        lesson,
        score=float(measurement.score),
        reason=reason_at(model, shape, measurement, model.threshold),
        bound=passes_from(model, shape, worst),
    )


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


def _encoded(scorer: Scorer, picture: Picture) -> Encoded:
    """Features are kept in 16 bits, and are rounded so the first time too."""
    engine, camera = scorer.engine, scorer.camera
    cover = camera.zones.cover if camera.zones else None
    made_by = (engine, camera.geometry, camera.locator, camera.roi, cover)
    kept_by, kept = _cache.get(picture, ((), None))
    if kept is None or not all(map(operator.is_, made_by, kept_by)):
        encoded = scorer.encode_picture(picture)
        kept = _with_patches(encoded, to_halves(engine.fetch(encoded.features.patches)))
        with _cache_lock:
            _cache.pop(picture, None)
            held = [kept, *(each for _, each in _cache.values())]
            if sum(each.features.patches.nbytes for each in held) <= CACHE_BYTES:
                _cache[picture] = made_by, kept
    return _with_patches(kept, engine.place(kept.features.patches))


def _with_patches(encoded: Encoded, patches: object) -> Encoded:
    features = dataclasses.replace(encoded.features, patches=patches)
    return dataclasses.replace(encoded, features=features)
