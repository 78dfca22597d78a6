"""Choose the edits of one model that another fit of the same product should be given."""

from collections.abc import Callable

from msgspec.structs import replace

from superad.inspection.measure import Scorer
from superad.method.zones import Zone
from superad.model.edits import UNKNOWN_TIME, AnyEdit, Lesson, ThresholdSetting, Zoning
from superad.model.learned import Model


def lessons_to_carry(model: Model, old: Model) -> list[AnyEdit]:
    """The defects come first, so that a conflict costs the good lesson."""
    known = {each.key for each in model.edits}
    lessons = [x for x in old.edits if isinstance(x, Lesson) and x.key not in known]
    # One that was kept without its sensor's values may have been taught again from its file.
    lessons = [x for x in lessons if not (x.picture.painted_by and _is_taught(model, x))]
    lessons.sort(key=lambda lesson: lesson.label == "good")
    return [*lessons]


def _is_taught(model: Model, lesson: Lesson) -> bool:
    alike = (each for each in model.lessons if each.label == lesson.label)
    outlined_alike = (each for each in alike if each.key[2:] == lesson.key[2:])
    return any(lesson.picture.is_made_from(each.picture) for each in outlined_alike)


def settings_to_carry(model: Model, old: Model, open_old: Callable[[], Scorer]) -> list[AnyEdit]:
    """The zones and the threshold, unless the model has been given later ones."""
    edits: list[AnyEdit] = []
    own = {type(each): each.time for each in model.settings_in_force}
    for edit in (*old.settings_in_force, *(x for x in old.left_out if not isinstance(x, Lesson))):
        if (time := own.get(type(edit))) and (time == UNKNOWN_TIME or time >= edit.time):
            continue
        if isinstance(edit, ThresholdSetting):
            edits.append(
                replace(edit, value=edit.value and strictness_factor(model, old) * edit.value)
            )
        elif isinstance(edit, Zoning) and (edit.zones or model.zones):
            edit = _as_drawn(edit, open_old()) if edit.zones and not edit.picture else edit
            edits.append(replace(edit, zones=tuple(in_units_of(model, old, x) for x in edit.zones)))
    return edits


def in_units_of(model: Model, old: Model, zone: Zone) -> Zone:
    """One of the old model's zones, as strict as it was, in pixels or millimetres."""
    now, then = model.settings.mm_per_pixel, old.settings.mm_per_pixel
    per_area = 1.0 if now and then else ((now or 1) / (then or 1)) ** 2
    threshold = zone.threshold and strictness_factor(model, old) * zone.threshold
    return replace(zone, threshold=threshold, min_area=zone.min_area and per_area * zone.min_area)


def strictness_factor(model: Model, old: Model) -> float:
    """Scores of two fits do not compare. A typed value times this is as strict as it was."""
    if not (len(model.good_set.scores) and len(old.good_set.scores)):
        return 1.0
    return model.calibrated_threshold(old.settings.false_reject_rate) / old.calibrated_threshold()


def _as_drawn(zoning: Zoning, old: Scorer) -> Zoning:
    """Format 3 did not keep the zones' image, so they are drawn on one of its good samples."""
    window = old.model.window
    picture = replace(old.model.good_set.samples[0], window=window, painted_by=window)
    framing = old.prepare(picture.pixels(), picture.shape).framing
    zones = (replace(x, outlines=tuple(map(framing.points_at, x.outlines))) for x in zoning.zones)
    return replace(zoning, zones=tuple(zones), picture=picture)
