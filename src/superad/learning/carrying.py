"""Carry one model's lessons over to another model of the same product."""

from msgspec.structs import replace

from superad.errors import ImageError
from superad.imaging.drawing import encode_png
from superad.inspection.sizes import check_size
from superad.learning.lessons import Teaching
from superad.model.learned import Lesson, Model
from superad.support.records import Content


def carry_lessons(teaching: Teaching, old: Model) -> None:
    """Each is learned again from its image. Those that cannot apply are left out, and named."""
    model, lessons = teaching.model, []
    known = {(each.label, each.picture.content) for each in model.lessons}
    for lesson in (x for x in old.lessons if (x.label, x.picture.content) not in known):
        try:
            check_size(model, lesson.picture.shape, f"The lesson on {lesson.picture.name}")
            lessons.append(_in_window_of(model, old, lesson))
        except ImageError as error:
            teaching.left_out.append(str(error))
    teaching.teach(lessons, skips_good=True)


def _in_window_of(model: Model, old: Model, lesson: Lesson) -> Lesson:
    """Without what the old model learned from it, and with sensor values read as this one does."""
    picture = lesson.picture
    if (model.window is None) != (old.window is None):
        raise ImageError(f"The lesson on {picture.name} is of another kind of sensor.")
    if model.window and old.window:
        pixels = model.window.to_pixels(old.window.to_values(picture.pixels()))
        picture = replace(picture, content=Content(encode_png(pixels)))
    return Lesson(
        lesson.label, picture, lesson.time, lesson.who, lesson.why, outlines=lesson.outlines
    )
