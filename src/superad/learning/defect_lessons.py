"""Learn from all of a model's known defects at once, and set its threshold again."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from superad.inspection.judge import judge
from superad.inspection.measure import Scorer
from superad.learning.lookalikes import without_lookalikes
from superad.method.terms.known_defects import fit_known_defects
from superad.model.learned import Lesson, Model
from superad.support.arrays import Floats

LEVEL_FACTORS = np.geomspace(0.5, 2, 13)
LEVEL_IMAGES = 16


def relearned(model: Model) -> tuple[Model, dict[Lesson, float]]:
    """The model with the term for its known defects fitted anew, and how like the others each is.

    Good images that look like the defects are left out. The others are scored again, each without
    itself, and the threshold follows their scores.
    """
    model = without_lookalikes(model, model.lessons)
    recipe, good, terms = model.recipe.defects, model.good_set, model.fitted_terms
    scores = (good.fitted_scores if good.zoned_scores is None else good.zoned_scores).copy()
    defects, likeness = [each for each in model.lessons if each.examples], {}
    if recipe and defects:
        left_out = [good.names.index(name) for name in good.lookalikes]
        images = [image for image in range(len(good.high)) if image not in left_out]
        taught = [each.high for each in model.lessons if each.label == "good" and each.high]
        bank_scores = [each.values[: recipe.top_patches].mean() for each in good.high]
        term, outputs = fit_known_defects(
            recipe,
            [*(good.high[image] for image in images), *taught[-recipe.good_images // 2 :]],
            [(each.examples, each.example_kinds) for each in defects if each.examples],
            float(np.median(bank_scores)) + 1e-9,
        )
        for image, own in zip(images, outputs, strict=False):
            if image < len(scores):
                scores[image] = max(scores[image], term.score_of(good.high[image], own))
        held_out = zip(defects, outputs[-len(defects) :], strict=True)
        terms, likeness = (*terms, term), {lesson: float(each.max()) for lesson, each in held_out}
    return _rescaled(replace(model, terms=terms), scores), likeness


def _rescaled(model: Model, scores: Floats) -> Model:
    """A threshold that the user has moved keeps its ratio to the calibrated one."""
    assert model.threshold
    good = model.good_set
    if np.array_equal(scores, good.scores):
        return model
    ratio = model.threshold / model.calibrated_threshold()
    good = replace(good, scores=scores, unraised_scores=good.fitted_scores)
    return replace(
        model, good_set=good, threshold=ratio * model.calibrated_threshold(scores=scores)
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
