"""Choose the edits of one model that another fit of the same product should be given."""

from collections.abc import Callable

from msgspec.structs import replace

from superad.inspection.measure import Scorer
from superad.model.edits import UNKNOWN_TIME, AnyEdit, Lesson, ThresholdSetting, Zoning
from superad.model.learned import Model
from superad.settings import Settings


def lessons_to_carry(model: Model, old: Model) -> list[AnyEdit]:
    """The defects come first, so that a conflict costs the good lesson."""
    known = {each.key for each in model.edits}
    lessons = [x for x in old.edits if isinstance(x, Lesson) and x.key not in known]
    lessons.sort(key=lambda lesson: lesson.label == "good")
    return [*lessons]


def settings_to_carry(model: Model, old: Model, open_old: Callable[[], Scorer]) -> list[AnyEdit]:
    """The zones and the threshold, unless the model has been given later ones."""
    edits: list[AnyEdit] = []
    factor = strictness_factor(model, old)
    own = {type(each): each.time for each in model.settings_in_force}
    first = next((each.before for each in old.edits if each.before), old.settings)
    usual = (Settings.false_reject_rate, first.false_reject_rate, old.settings.false_reject_rate)
    if model.settings.false_reject_rate not in usual:  # The fit was asked for another rate.
        own[ThresholdSetting] = UNKNOWN_TIME
    for edit in (*old.settings_in_force, *(x for x in old.left_out if not isinstance(x, Lesson))):
        if (time := own.get(type(edit))) and (time == UNKNOWN_TIME or time >= edit.time):
            continue
        if isinstance(edit, ThresholdSetting):
            edits.append(replace(edit, value=edit.value and factor * edit.value))
        elif isinstance(edit, Zoning) and (edit.zones or model.zones):
            edit = _as_drawn(edit, open_old()) if edit.zones and not edit.picture else edit
            zones = (replace(x, threshold=x.threshold and factor * x.threshold) for x in edit.zones)
            edits.append(replace(edit, zones=tuple(zones)))
    return edits


def strictness_factor(model: Model, old: Model) -> float:
    """Scores of two fits do not compare. A typed value times this is as strict as it was."""
    if not (len(model.good_set.scores) and len(old.good_set.scores)):
        return 1.0
    return model.calibrated_threshold(old.settings.false_reject_rate) / old.calibrated_threshold()


def _as_drawn(zoning: Zoning, old: Scorer) -> Zoning:
    """Format 3 did not keep the zones' image, so they are drawn on one of its good samples."""
    picture = replace(old.model.good_set.samples[0], window=old.model.window)
    framing = old.prepare(picture.pixels(), picture.shape).framing
    zones = (replace(x, outlines=tuple(map(framing.points_at, x.outlines))) for x in zoning.zones)
    return replace(zoning, zones=tuple(zones), picture=picture)
