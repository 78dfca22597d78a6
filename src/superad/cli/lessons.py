"""Commands that teach a model, and that look after its lessons."""

import re
from dataclasses import asdict
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    FolderFlags,
    Images,
    Kind,
    ModelFile,
    OutputFile,
    RuntimeFlags,
)
from superad.cli.outputs import writing_model
from superad.cli.terminal import complain, say, showing_progress
from superad.errors import OutputError, SettingsError

if TYPE_CHECKING:
    from superad.model.learned import Model


def teach(
    model: ModelFile,
    /,
    *,
    output: OutputFile,
    good: Images = None,
    bad: Images = None,
    kind: Kind = None,
    who: str | None = None,
    why: str | None = None,
    folders: FolderFlags = DEFAULT_FOLDERS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Correct a model. A lesson that would let a known defect pass is refused.

    Args:
        good: Good parts that were rejected, or nearly.
        bad: Defective parts, with their masks or label files if there are any. The model becomes
            more sensitive to defects like them.
        who: Who gives the lesson, for the record.
        why: Why, for the record.
    """
    from superad.detector import Detector
    from superad.imaging.labels.selection import select_defects, select_good
    from superad.reports.summary import describe_lesson, left_out_lines, lookalike_lines, promise

    images = select_good(good, folders) if good else None
    defects = select_defects(bad, folders) if bad else None
    say(*(line for each in (images, defects) if each for line in each.lines + each.notes))
    with writing_model(output) as target, showing_progress() as progress:
        before = Detector.load(model, **asdict(runtime))
        after = before.teach(images, defects, kind=kind, who=who, why=why, progress=progress)
        target.save(after, before.model)
    say(*(describe_lesson(each) for each in after.model.lessons[len(before.model.lessons) :]))
    say(*lookalike_lines(after.model), promise(after.model))
    complain(*after.doubts, *left_out_lines(after.model))
    say(f"Every {'other ' if after.model.left_out else ''}lesson holds. Wrote {output}.")
    return int(bool(after.left_out))


def lessons(
    model: ModelFile,
    /,
    *,
    remove: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    images: Path | None = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """List a model's lessons, remove some, or write their images out.

    Args:
        remove: The numbers of the lessons to remove, as the list shows them.
        output: Where the model without them goes. It may be the same file.
        images: A new folder for the lessons' images and masks, laid out as teach reads them.
    """
    from superad.detector import Detector
    from superad.model.file import read_model
    from superad.reports.summary import describe_edit, left_out_lines, promise

    if bool(remove) != bool(output):
        raise SettingsError("--remove and -o go together: -o says where the new model goes.")
    if images:
        _write_images(read_model(model), images)
    if not (remove and output):
        stored = read_model(model)
        listed = [f"{n}. {describe_edit(each)}" for n, each in enumerate(stored.lessons, 1)]
        say(*(listed or ["It has no lessons."]), *left_out_lines(stored))
        return 0
    with writing_model(output) as target, showing_progress() as progress:
        before = Detector.load(model, **asdict(runtime))
        after = before.without_lessons(remove, progress=progress)
        target.save(after, before.model)
    say(*(f"Removed: {describe_edit(before.model.removable[n - 1])}" for n in sorted(set(remove))))
    complain(*after.doubts, *left_out_lines(after.model))
    say(promise(after.model), f"Wrote {output}.")
    return int(bool(after.left_out))


def _write_images(model: "Model", folder: Path) -> None:
    from superad.imaging.drawing import encode_mask
    from superad.model.edits import Lesson
    from superad.support.atomic import write_file

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} is not empty. Name a new folder for the images.")
    lessons = {n: x for n, x in enumerate(model.removable, 1) if isinstance(x, Lesson)}
    for number, lesson in lessons.items():
        stem = f"{number:03}-{_file_name(PureWindowsPath(lesson.picture.name).stem)}"
        place = folder / ("good" if lesson.label == "good" else "bad")
        place = place.joinpath(*map(_file_name, lesson.kinds[:1]))
        content = lesson.picture.content
        suffix = {b"\x89P": "png", b"\xff\xd8": "jpg"}.get(content[:2], "tiff")
        write_file(place / f"{stem}.{suffix}", content)
        if (mask := lesson.mask()) is not None:
            write_file(place / f"{stem}_mask.png", encode_mask(mask))
    say(f"Wrote the images of {len(lessons)} lesson(s) to {folder}.")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)[:60]
