"""A good lesson: add to the bank just what it takes for a false alarm to pass."""

import numpy as np
from msgspec.structs import replace

from superad.errors import LessonError
from superad.inspection.examining import Examined, examine
from superad.inspection.explain import source_picture
from superad.inspection.measure import Scorer, on_other_engines, with_new_entries
from superad.inspection.sizes import check_size
from superad.method.bank import Bank
from superad.method.locating.placement import Placement
from superad.model.edits import Lesson
from superad.model.learned import Model
from superad.prediction import SCORE_REASONS

_MOST_REPEATS = 8


def with_good_part(scorer: Scorer, lesson: Lesson) -> Scorer:
    check_size(scorer.model, lesson.picture.shape, lesson.subject)
    name, seen = lesson.picture.name, examine(scorer, lesson)
    if seen.encoded.strays is not None and seen.encoded.strays.any():
        raise LessonError(
            f"{name} has values outside the model's window, or pixels without a measurement, "
            "so it cannot be taught as good. Fit again with such images, or a wider --window."
        )
    if (fault := seen.lesson.reason) not in (None, *SCORE_REASONS):
        raise LessonError(
            f"{name} fails the frame check ({fault}), so it cannot be taught as good. If the "
            "line has changed for good, fit again with such images."
        )
    taught = scorer.with_model(model := absorb(scorer, seen))
    after = examine(taught, lesson)
    effect = (
        f"It added {len(model.bank) - len(scorer.model.bank)} patches to the bank, and its score "
        f"went from {seen.lesson.score:.3g} to {after.lesson.score:.3g}."
    )
    high = None
    if known := model.recipe.defects:
        high = known.high_patches(after.evidence, known.highest(after.evidence)[0])
    lesson = replace(after.lesson, effect=effect, high=high)
    return taught.with_model(model.with_edits(lesson))


def absorb(scorer: Scorer, seen: Examined) -> Model:
    """Show the image to each term, and add its highest patches until it passes with room."""
    model, picture, recipe = scorer.model, seen.lesson.picture, scorer.model.recipe.lessons
    assert model.threshold
    encoded, evidence, target = seen.encoded, seen.evidence, recipe.target * model.threshold
    own = Bank.of(evidence.fetch_queries().astype(np.float16), encoded.colours, len(model.sources))
    trial = _with_examples(scorer, seen, target)
    added, count, bank = np.zeros(0, np.int64), recipe.first_round, model.bank
    while True:
        measurement = trial.measure(encoded, evidence)
        _, highest_possible = on_other_engines(model, picture.shape, measurement)
        if measurement.score <= target and highest_possible.score <= model.threshold:
            break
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
        evidence = with_new_entries(model.recipe, seen.evidence, bank)
    sources = model.sources
    if len(added):
        placement = None if measurement.placement is None else Placement(measurement.placement)
        view = scorer.camera.view(scorer.engine, picture.pixels(), picture.shape, placement)
        sources = (*sources, source_picture(picture.name, view, added))
    return replace(trial.model, bank=bank, sources=sources)


def _with_examples(scorer: Scorer, seen: Examined, target: float) -> Scorer:
    """A term that judges the image as a whole takes it as an example, as often as it must."""
    framing, maps = seen.encoded.framing, seen.measurement.term_maps
    for _ in range(_MOST_REPEATS):
        model = scorer.model
        alone = (maps * own[:, None] for own in np.eye(len(maps), dtype=np.float32))
        terms = tuple(
            term.with_example(seen.evidence) if model.combine(own, framing).score > target else term
            for term, own in zip(model.terms, alone, strict=True)
        )
        if terms == model.terms:
            break
        scorer = scorer.with_model(replace(model, terms=terms))
        maps = scorer.measure(seen.encoded, seen.evidence).term_maps
    return scorer
