"""Apply edits to a model. Every change after the fit is made here.

An edit is applied only if every lesson holds afterwards. Otherwise that edit alone is left out. It
stays in the model's list with the reason, until a person removes it.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from superad.errors import ImageError, LessonError, SettingsError
from superad.inspection.examining import examine, reexamined
from superad.inspection.measure import Scorer
from superad.learning.defect_lessons import with_defect
from superad.learning.good_lessons import absorb, with_good_part
from superad.learning.zoning import calibrate, with_zones
from superad.model.edits import AnyEdit, Lesson, ThresholdSetting, Zoning
from superad.model.learned import Model
from superad.support.progress import Progress, track

# A lesson that lies right at its bound must not block every edit that moves it by a rounding error.
_SLACK = 0.003


def apply_edits(
    scorer: Scorer, edits: Sequence[AnyEdit], progress: Progress | None = None, strict: bool = False
) -> Scorer:
    """The model with these edits after its own. If `strict`, one that fails raises its error."""
    edited, applied = scorer, []
    for edit in track(edits, "Applying the changes", progress):
        edited = _without_replaced(edited, edit)
        try:
            edited = _applied(edited, edit)
            applied.append(edit)
        except (LessonError, SettingsError, ImageError) as error:
            if strict:
                raise
            edited = _leaving_out(edited, edit, str(error))
    try:
        return _settled(scorer, edited, applied, progress) if applied else edited
    except LessonError as harm:
        if len(edits) > 1:  # The lessons are checked once for all edits, so look for the culprit.
            first = apply_edits(scorer, edits[: len(edits) // 2], progress, strict)
            return apply_edits(first, edits[len(edits) // 2 :], progress, strict)
        reason = f"{edits[0].subject} was refused: {harm}"
        if strict:
            raise LessonError(reason) from None
        return _leaving_out(_without_replaced(scorer, edits[0]), edits[0], reason)


def without_edits(
    scorer: Scorer, removed: Collection[AnyEdit], progress: Progress | None = None
) -> Scorer:
    """Go back to before the first of them, and apply the other edits from there on again."""
    edits = [each for each in scorer.model.edits if not (each.left_out and each in removed)]
    model = replace(scorer.model, edits=tuple(edits))
    if not (places := [place for place, each in enumerate(edits) if each in removed]):
        return scorer.with_model(model)
    start = max(place for place in range(places[0] + 1) if edits[place].before)
    rewound = scorer.with_model(model.before_edit(start))
    try:
        rewound = _settled(scorer, rewound, [], progress)
    except LessonError as harm:
        raise LessonError(f"That lesson cannot be removed: {harm}") from None
    later = [each for each in edits[start:] if each not in removed]
    edited = apply_edits(rewound, [each for each in later if not each.left_out], progress)
    left_out = (each for each in later if each.left_out)  # Only a refit tries those again.
    return edited.with_model(edited.model.with_edits(*left_out))


def _applied(scorer: Scorer, edit: AnyEdit) -> Scorer:
    edit = replace(edit.for_model(scorer.model.window), before=scorer.model.checkpoint())
    if isinstance(edit, Lesson):
        if scorer.model.threshold is None:
            raise LessonError("The model has no threshold to teach. Fit it on more than one image.")
        return (with_good_part if edit.label == "good" else with_defect)(scorer, edit)
    if isinstance(edit, Zoning):
        model = with_zones(scorer, edit)
    else:
        model = calibrate(scorer.model.with_policy(edit), edit.value)
    return scorer.with_model(model.with_edits(edit))


def _without_replaced(scorer: Scorer, edit: AnyEdit) -> Scorer:
    """An edit that was left out is cleared by giving it again, or by a new setting of its kind."""
    replaced = [x for x in scorer.model.left_out if type(x) is type(edit)]
    if isinstance(edit, Lesson):
        alike = (x for x in replaced if isinstance(x, Lesson) and x.label == edit.label)
        replaced = [x for x in alike if x.picture.is_made_from(edit.picture)]
    return without_edits(scorer, replaced) if replaced else scorer


def _leaving_out(scorer: Scorer, edit: AnyEdit, reason: str) -> Scorer:
    edit = replace(edit, before=None, left_out=reason)
    return scorer.with_model(scorer.model.with_edits(edit))


def _settled(
    before: Scorer, scorer: Scorer, applied: Sequence[AnyEdit], progress: Progress | None
) -> Scorer:
    """Check the lessons by their verdicts, or raise a LessonError that names the one harmed."""
    scorer = reexamined(scorer, _bounds_moved(scorer.model, applied), progress)
    rejected = [each for each in _harmed(before, scorer) if each.label == "good"]
    if rejected and not _are_defects(applied):  # A larger bank could pass parts that failed.
        for lesson in rejected:
            model = absorb(scorer, examine(scorer, lesson))
            again = replace(lesson, repeats=lesson.repeats + 1)
            scorer = scorer.with_model(model.with_lessons({lesson: again}))
        scorer = reexamined(scorer, ("good", "defect"), progress)
    for lesson in sorted(_harmed(before, scorer), key=lambda each: each.label == "good"):
        if lesson.label == "good":
            raise LessonError(
                f"it would reject {lesson.picture.name}, which was taught as good. Remove that "
                "lesson first, if it no longer holds."
            )
        raise LessonError(
            f"the known defect {lesson.picture.name} could then pass, here or on another engine."
        )
    return scorer


def _are_defects(edits: Sequence[AnyEdit]) -> bool:
    return bool(edits) and all(isinstance(x, Lesson) and x.label == "defect" for x in edits)


def _bounds_moved(model: Model, edits: Sequence[AnyEdit]) -> tuple[str, ...]:
    """The labels of the lessons that must be examined again after these edits."""
    if edits and all(isinstance(x, ThresholdSetting) and x.value for x in edits):
        return ()  # A bound holds at every threshold.
    # A defect only raises scores. Under the least areas of formats up to 3, that can pass a part.
    is_steady = model.recipe.mask.area_level or not model.has_min_area
    return ("good",) if _are_defects(edits) and is_steady else ("good", "defect")


def _harmed(before: Scorer, after: Scorer) -> list[Lesson]:
    """A lesson from another engine or release may have missed its bound. It must not get worse."""
    earlier = {each.picture: each for each in before.model.lessons}

    def is_harmed(lesson: Lesson) -> bool:
        if (shortfall := lesson.shortfall(after.model.threshold or 0)) <= _SLACK:
            return False
        old = lesson.picture in earlier and examine(before, earlier[lesson.picture]).lesson
        return not old or shortfall > old.shortfall(before.model.threshold or 0) + 1e-4

    return [*filter(is_harmed, after.model.lessons)]
