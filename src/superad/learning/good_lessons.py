"""A good lesson: add to the bank just what it takes for a false alarm to pass."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.inspection.explain import source_picture
from superad.inspection.measure import Scorer
from superad.learning.examining import Examined
from superad.method.bank import Bank
from superad.method.terms.interface import Evidence
from superad.model.learned import Lesson, Model
from superad.support.arrays import Floats

# A defect is inspected again if a new entry comes within this factor of one of its distances.
_NEAR = 1.15


def absorb(scorer: Scorer, lesson: Lesson, seen: Examined) -> Model:
    """Show the image to each term, and add its highest patches until it passes with room."""
    model, picture, recipe = scorer.model, lesson.picture, scorer.model.recipe.lessons
    assert model.threshold
    encoded, evidence, target = seen.encoded, seen.evidence, recipe.target * model.threshold
    queries = evidence.fetch_queries()
    own = Bank.of(queries.astype(np.float16), encoded.colours, len(model.sources))
    terms = tuple(term.with_example(evidence) for term in model.fitted_terms)
    trial = Scorer(replace(model, terms=terms), scorer.engine, scorer.searcher)
    added, count, bank = np.zeros(0, np.int64), recipe.first_round, model.bank
    while (measurement := trial.measure(encoded, evidence)).score > target:
        heat = np.where(evidence.coverage > 0, measurement.patch_scores, -1)
        heat[added] = -1
        if heat.max() < 0:
            break
        highest = np.argsort(-heat)[:count]
        lowest = min(heat.max(), target - measurement.rise) * recipe.target
        added, count = np.append(added, highest[heat[highest] >= max(lowest, 0)]), 2 * count
        bank = Bank.joined([model.bank, own.only(added)])
        if (bank.source >= model.fitted_sources).sum() > recipe.most_entries:
            raise LessonError(
                f"The bank is full of lessons, so {picture.name} was not taught. Fit again, with "
                "the taught images among the good ones."
            )
        evidence = _with_entries(model, seen.evidence, queries, bank)
    sources = model.sources
    if len(added):
        view = scorer.camera.view(scorer.engine, picture.pixels(), picture.shape, seen.placement)
        sources = (*sources, source_picture(picture.name, view, added))
    lessons = tuple(_after(model, each, queries[:, added]) for each in model.lessons)
    terms += model.terms[len(terms) :]
    return replace(model, bank=bank, terms=terms, sources=sources, lessons=lessons)


def _with_entries(model: Model, evidence: Evidence, queries: Floats, bank: Bank) -> Evidence:
    """What a search of this bank would find. Only its new entries need to be looked at."""
    fitted = len(model.bank)
    gaps = (1 - queries @ bank.vectors[:, fitted:].astype(np.float32).mT).clip(0)
    is_nearer = gaps.min(axis=2) < evidence.distances
    distances = np.where(is_nearer, gaps.min(axis=2), evidence.distances)
    return dataclasses.replace(
        evidence,
        bank=bank,
        distances=distances,
        distance=model.recipe.bank_term.over_layers(distances),
        entries=np.where(is_nearer, fitted + gaps.argmax(axis=2), evidence.entries),
    )


def _after(model: Model, lesson: Lesson, entries: Floats) -> Lesson:
    """An earlier lesson, with only what is still known of its score once these entries are added.

    A good part's score can only fall. A defect keeps that of the bank's term, unless the entries
    lie near its patches.
    """
    if lesson.label == "good" or lesson.high is None or model.recipe.defects is None:
        return lesson
    if entries.shape[1]:
        recipe = model.recipe.defects
        new = recipe.folded_units(entries)
        for patches in filter(None, (lesson.high, lesson.examples)):
            gaps = model.recipe.bank_term.over_layers(
                recipe.gaps(patches, recipe.marked_patches, new)
            )
            if (gaps < _NEAR * patches.values[: len(gaps)]).any():
                return replace(lesson, high=None)
    return replace(lesson, plain_score=lesson.bank_score)
