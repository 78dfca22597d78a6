"""A defect lesson: add an exemplar that catches defects like it, and lower no score."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from superad.engines.interface import WIDE_MARGIN
from superad.errors import LessonError
from superad.imaging.masks import read_mask
from superad.inspection.examining import Examined, check_outline, examine, may_be_ignored
from superad.inspection.judge import judge
from superad.inspection.measure import Scorer
from superad.inspection.sizes import check_size
from superad.method import ops
from superad.method.kinds import Signature, signature_of
from superad.method.terms.interface import Evidence
from superad.method.terms.known_defects import Exemplar, KnownDefects, KnownDefectsRecipe
from superad.model.edits import Lesson
from superad.model.learned import Model
from superad.prediction import SCORE_REASONS
from superad.support.arrays import Ints

LEVEL_FACTORS = np.geomspace(0.5, 2, 13)
LEVEL_IMAGES = 16
# An image that supplies this share of a defect's nearest entries shows the same part, undamaged.
_SAME_PART = 0.3
# An exemplar aims to keep the threshold at this share of its lesson's bound, or lower.
_WITHIN_BOUND = 0.97
# For a faint defect, or under a lenient threshold, it may have to be stronger than usual.
_GAINS = tuple(1.25**step for step in range(16))


def with_defect(scorer: Scorer, lesson: Lesson) -> Scorer:
    start, name = scorer.model, lesson.picture.name
    check_size(start, lesson.picture.shape, lesson.subject)
    if start.was_fitted_on(lesson.picture.pixels()):
        raise LessonError(
            f"The defect {name} is among the good parts that the model was fitted on. Fit again "
            "without it."
        )
    check_outline(scorer, lesson)
    seen = examine(scorer, lesson)
    lesson, model = replace(seen.lesson, was_missed=seen.lesson.reason is None), start
    lesson = replace(lesson, may_be_ignored=may_be_ignored(scorer, lesson))
    if lesson.reason in (None, *SCORE_REASONS):  # A frame that fails a check teaches nothing.
        if start.recipe.defects and start.good_set.high:
            model, lesson = _with_exemplar(scorer, start.recipe.defects, lesson, seen)
        elif not start.is_typed and _lowest_threshold(start) <= lesson.bound:
            model = start.at(min(start.threshold or 0, lesson.bound))
    if lesson.shortfall(model.threshold or 0):
        raise LessonError(_why_missed(start, lesson, seen.lesson.score))
    effect = f"Its score went from {seen.lesson.score:.3g} to {lesson.score:.3g}. The threshold "
    if lesson.reason not in SCORE_REASONS:
        effect = f"It fails a frame check ({lesson.reason}), so no defect was learned from it."
    elif model.threshold == start.threshold:
        effect += f"stayed at {model.threshold:.4g}."
    else:
        effect += f"went from {start.threshold:.4g} to {model.threshold:.4g}."
    return scorer.with_model(model.with_edits(replace(lesson, effect=effect)))


def _with_exemplar(
    scorer: Scorer, recipe: KnownDefectsRecipe, lesson: Lesson, seen: Examined
) -> tuple[Model, Lesson]:
    model, good = scorer.model, scorer.model.good_set
    assert model.threshold
    patches, signatures = _examples(model, recipe, seen)
    lookalikes = _lookalikes(model, recipe, seen.evidence, patches)
    lesson = replace(lesson, signatures=signatures, lookalikes=lookalikes)
    is_ordinary = lesson.was_missed and lesson.score < np.median(good.scores) and not lookalikes
    if is_ordinary and lesson.mask() is None and not model.knows_defects_like(lesson):
        return model, lesson  # Nothing says that it is no good part with the wrong label.

    def examined(model: Model) -> Lesson:
        return examine(scorer.with_model(model.with_edits(lesson)), lesson).lesson

    if not len(patches):
        return model, examined(model)
    usual = float(np.median([ops.top_mean(x.values, recipe.top_patches) for x in good.high]))
    term = replace(
        model.known_defects or KnownDefects(recipe, 1.0, (), (), usual + 1e-9), good=good.high
    )
    exemplar = term.learn(recipe.high_patches(seen.evidence, patches).descriptions)
    most = _highest_gain(model, term, exemplar, {*model.lookalikes, *lookalikes})

    def taught(gain: float) -> tuple[Model, Lesson]:
        exemplars = (*term.exemplars, replace(exemplar, gain=min(gain, most)))
        knowing = replace(model, terms=(*model.fitted_terms, replace(term, exemplars=exemplars)))
        return knowing, examined(knowing)

    for gain in _GAINS:
        knowing, checked = taught(gain)
        with_room = min(model.recipe.lessons.target * checked.score, _WITHIN_BOUND * checked.bound)
        if with_room >= model.threshold or gain >= most:
            break
    return knowing, checked


def _highest_gain(
    model: Model, term: KnownDefects, exemplar: Exemplar, lookalikes: set[str]
) -> float:
    """The exemplar's own limit: held-out good images and taught good parts stay under it."""
    recipe, names, alone = term.recipe, model.good_set.names, replace(term, exemplars=(exemplar,))
    scores = [
        recipe.room * ops.top_mean(own, recipe.top_patches)
        for image, own in enumerate(alone.held_out)
        if not (names and names[image] in lookalikes)
    ]
    taught = alone.scores_of([x.high for x in model.lessons if x.high])
    scores += [each / (_WITHIN_BOUND * (1 - WIDE_MARGIN)) for each in taught]
    return (model.threshold or 0) / (float(max(scores, default=0)) + 1e-9)


def _examples(
    model: Model, recipe: KnownDefectsRecipe, seen: Examined
) -> tuple[Ints, tuple[Signature, ...]]:
    """The patches to learn from, which lie within its masks if any, and a signature for each
    of its kinds."""
    framing, outlines = seen.encoded.framing, seen.lesson.outlines
    patches, _ = recipe.highest(seen.evidence)
    high = recipe.high_patches(seen.evidence, patches)
    # A lower patch may get another nearest entry on another engine, or not be looked at there.
    counted = np.arange(len(patches)) < recipe.good_patches
    if model.zones:
        counted &= model.zones.patch_gains(framing)[patches] > 0
    parts = [(outlines[0].kind if len(outlines) == 1 else None, np.ones_like(counted))]
    if masks := [(x.kind, read_mask(bytes(x.mask))) for x in outlines if x.mask]:
        boxes, parts = [*map(framing.box_of, patches)], []
        for kind, mask in masks:
            inside = np.array([mask[y0:y1, x0:x1].any() for x0, y0, x1, y1 in boxes])
            parts.append((kind, inside))
    context = model.recipe.kinds.context if model.recipe.kinds and len(parts) == 1 else 0.0
    learned, signatures = np.zeros(len(patches), bool), []
    for kind, inside in (each for each in parts if each[1].any()):
        learned[np.flatnonzero(inside & counted)[: recipe.top_patches]] = True
        signatures.append(Signature(kind, signature_of(high, inside, context).astype(np.float16)))
    return patches[learned], tuple(signatures)


def _lookalikes(
    model: Model, recipe: KnownDefectsRecipe, defect: Evidence, learned: Ints
) -> tuple[str, ...]:
    """The good images whose highest patches are clearly nearer to this defect than to the bank.

    One that is in the bank may hide the defect, so it is compared with all of the defect's image.
    """
    good, folded = model.good_set, recipe.folded_units(defect.fetch_queries())
    shares = np.bincount(defect.bank.source[defect.entries].ravel()) / defect.entries.size
    cleared = {model.sources[source].name for source in np.flatnonzero(shares > _SAME_PART)}
    cleared |= {each.picture.name for each in model.lessons if each.label == "good"}
    found, in_bank = [], {each.name for each in model.sources}
    for name, high in zip(good.names, good.high, strict=False):
        if not (units := folded if name in in_bank else folded[:, learned]).size:
            continue
        gaps = model.recipe.bank_term.over_layers(recipe.gaps(high, recipe.top_patches, units))
        is_alike = np.mean(gaps / (high.values[: len(gaps)] + 1e-9)) < recipe.lookalike_below
        if is_alike and name not in cleared:
            found.append(name)
    is_normal = len({*found, *model.lookalikes}) > recipe.most_lookalikes * len(good.names)
    return () if is_normal else tuple(found)


def _lowest_threshold(model: Model) -> float:
    """How far a model that learns no exemplars may lower its threshold for a defect."""
    return float(np.quantile(model.good_set.scores, 1 - model.recipe.lessons.most_rejected))


def _why_missed(model: Model, lesson: Lesson, untaught_score: float) -> str:
    start = f"The defect {lesson.picture.name}"
    if model.has_min_area and lesson.score > (model.threshold or 0) and not lesson.reason:
        return f"{start} is smaller than the least area, and will be missed. Lower that area."
    if model.is_typed and not (model.recipe.defects and model.good_set.high):
        return f"{start} needs a threshold under {lesson.bound:.4g}. Set that first."
    if lesson.may_be_ignored:
        return f"{start} stands out only in the ignored zone. If it lies elsewhere, outline it."
    fate = "fails too narrowly to be sure of" if lesson.reason else "will be missed"
    return (
        f"{start} scores much as good parts do ({untaught_score:.3g}), and {fate}. If it is "
        "one, outline it, fit with a smaller --smallest-defect, or light it better. If a part "
        "like it was taught as good, remove that lesson."
    )


def with_mask_gain(scorer: Scorer, outlined: Sequence[Lesson]) -> Model:
    """Move the mask's level to where it fits these defects' masks best."""
    model = scorer.model
    overlap, total = np.zeros(len(LEVEL_FACTORS)), np.zeros(len(LEVEL_FACTORS))
    for lesson in outlined[:LEVEL_IMAGES]:
        image = lesson.picture.pixels()
        measurement = scorer.measure(scorer.encode(scorer.prepare(image)))
        truth = lesson.mask()
        assert truth is not None
        for index, factor in enumerate(LEVEL_FACTORS):
            marked = judge(
                replace(model, mask_gain=factor), image, measurement, model.threshold
            ).mask
            overlap[index] += np.count_nonzero(marked & truth)
            total[index] += np.count_nonzero(marked) + np.count_nonzero(truth)
    if not overlap.any():
        return model
    return replace(model, mask_gain=float(LEVEL_FACTORS[(overlap / total).argmax()]))
