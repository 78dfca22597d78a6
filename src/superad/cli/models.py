"""Commands that make or describe a model file."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    DEFAULT_SETTINGS,
    AuditPage,
    FolderFlags,
    Images,
    Kind,
    ModelFile,
    OutputFile,
    Roi,
    RuntimeFlags,
    SettingsFlags,
    Switch,
)
from superad.cli.outputs import ModelOutput, check_page_output, writing_model
from superad.cli.terminal import complain, say, show_table, showing_progress
from superad.errors import ModelFileError

if TYPE_CHECKING:
    from superad.model.learned import Model


def fit(
    good: list[Path],
    /,
    *,
    output: OutputFile,
    roi: Roi = None,
    zones: Path | None = None,
    bad: Images = None,
    kind: Kind = None,
    lessons_from: str | None = None,
    audit_page: AuditPage = None,
    embed_weights: Switch = False,
    folders: FolderFlags = DEFAULT_FOLDERS,
    settings: SettingsFlags = DEFAULT_SETTINGS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Make a model from photographs of good parts.

    Args:
        good: Image files, or folders that are searched recursively. Of a data set, only the good
            training images are taken.
        zones: A LabelMe file, drawn on one good image. Each shape is a zone with a threshold of
            its own, and one called ignore is not inspected.
        bad: Defective parts, if you have any, with their masks or label files. The model becomes
            more sensitive to defects like them.
        lessons_from: The model whose lessons, zones and threshold are carried over, or none.
            Unless given, it is the one that is replaced.
        embed_weights: Put the backbone's weights into the model file, for a PC with no network.
    """
    from superad.detector import Detector
    from superad.imaging.labels.selection import select_defects, select_good
    from superad.model.edits import Lesson
    from superad.reports.audit import render_audit
    from superad.reports.summary import carried_lines, describe
    from superad.support.atomic import write_file

    check_page_output(audit_page, beside=output)
    with writing_model(output) as target:
        images = select_good(good, folders, roi)
        defects = select_defects(bad, folders) if bad else None
        say(*images.lines, *(defects.lines + defects.notes if defects else []))
        source, earlier = _earlier_model(target, lessons_from)
        with showing_progress() as progress:
            options = asdict(settings) | asdict(runtime)
            detector = Detector.fit(
                images, roi=roi, zones=zones, bad=defects, kind=kind, progress=progress, **options
            )
            doubts, lost = detector.doubts, False
            if earlier:
                if is_new_rate := _asks_for_another_rate(settings.false_reject_rate, earlier):
                    # As an edit, it also takes the place of the threshold at a station.
                    detector = detector.with_false_reject_rate(settings.false_reject_rate)
                detector = detector.with_edits_of(
                    earlier, zones=not zones, threshold=not is_new_rate, progress=progress
                )
                doubts, lost = doubts + detector.doubts, bool(detector.left_out)
                if given := [each.key for each in earlier.edits if isinstance(each, Lesson)]:
                    failed = {each.key for each in detector.model.left_out}
                    carried = sum(key not in failed for key in given)
                    say(f"Carried over {carried} of the {len(given)} lesson(s) in {source}.")
                say(*carried_lines(detector.model, earlier))
                complain(*detector.left_out)
        target.save(detector, earlier, embed_weights)
    say(*describe(detector.model), *doubts, f"Wrote {output}.")
    if audit_page:
        write_file(audit_page, render_audit(detector.model))
        say(f"Wrote {audit_page}.")
    return int(lost)


def info(
    model: ModelFile,
    /,
    *,
    time: Path | None = None,
    repeats: int = 20,
    audit_page: AuditPage = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Describe a model, and time it on this machine.

    Args:
        time: An image to inspect again and again, timing each stage.
        repeats: How often.
    """
    from superad.detector import Detector
    from superad.evaluation.timing import time_stages
    from superad.model.file import read_model
    from superad.reports.audit import render_audit
    from superad.reports.summary import describe
    from superad.support.atomic import write_file

    check_page_output(audit_page, beside=model)
    stored = read_model(model)
    say(f"{model}: model {stored.id}", *describe(stored))
    if audit_page:
        write_file(audit_page, render_audit(stored))
    if time:
        detector = Detector.from_model(stored, **asdict(runtime))
        with showing_progress() as progress:
            stages = time_stages(detector, time, repeats, progress)
        rows = [[name, *(f"{1000 * each:.1f}" for each in pair)] for name, pair in stages.items()]
        title = f"Milliseconds in {repeats} runs, {detector.engine.description}"
        show_table(title, ["Stage", "Median", "99th percentile"], rows)


def zones(
    model: ModelFile,
    file: str,
    /,
    *,
    output: OutputFile,
    image: Path | None = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Give a model other zones, without fitting it again.

    Args:
        file: A LabelMe file that was drawn on one good image, or none for no zones.
        image: That image, if it is neither in the file nor beside it.
    """
    from superad.detector import Detector
    from superad.reports.summary import promise, zone_lines

    with writing_model(output) as target:
        before = Detector.load(model, **asdict(runtime))
        after = before.with_zones(None if file == "none" else file, image)
        target.save(after, before.model)
    say(*after.doubts, *zone_lines(after.model), promise(after.model), f"Wrote {output}.")


def _asks_for_another_rate(rate: float, earlier: "Model") -> bool:
    """The default asks for nothing, and neither does the rate that the earlier fit was given."""
    fitted = next((each.before for each in earlier.edits if each.before), earlier.settings)
    return rate not in (DEFAULT_SETTINGS.false_reject_rate, fitted.false_reject_rate)


def _earlier_model(target: ModelOutput, lessons_from: str | None) -> "tuple[Path, Model | None]":
    """The model whose edits are carried over, and its file. It is read before the long work."""
    from superad.model.file import read_model

    if lessons_from == "none" or not (lessons_from or target.holds_model):
        return target.path, None
    path = Path(lessons_from or target.path)
    try:
        return path, read_model(path)
    except ModelFileError as error:
        if lessons_from:
            raise
        complain(str(error))
        return path, None
