"""Commands that make or describe a model file."""

from dataclasses import asdict
from pathlib import Path

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    DEFAULT_SETTINGS,
    AuditPage,
    FolderFlags,
    Images,
    ModelFile,
    OutputFile,
    Roi,
    RuntimeFlags,
    SettingsFlags,
    Switch,
)
from superad.cli.outputs import check_page_output, writing_model
from superad.cli.terminal import say, show_table, showing_progress


def fit(
    good: list[Path],
    /,
    *,
    output: OutputFile,
    roi: Roi = None,
    bad: Images = None,
    audit_page: AuditPage = None,
    embed_weights: Switch = False,
    folders: FolderFlags = DEFAULT_FOLDERS,
    settings: SettingsFlags = DEFAULT_SETTINGS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Make a model from photographs of good parts.

    Args:
        good: Image files, or folders that are searched recursively. Of a data set, only the good
            training images are taken.
        bad: A few defective parts, if you have any, to place the thresholds. Their masks or
            label files are used too.
        embed_weights: Put the backbone's weights into the model file, for a PC with no network.
    """
    from superad.detector import Detector
    from superad.imaging.labels.selection import select_defects, select_good
    from superad.reports.audit import render_audit
    from superad.reports.summary import describe
    from superad.support.atomic import write_file

    check_page_output(audit_page, beside=output)
    with writing_model(output) as target:
        images = select_good(good, folders, roi)
        defects = select_defects(bad, folders) if bad else None
        say(*images.lines, *(defects.lines + defects.notes if defects else []))
        with showing_progress() as progress:
            options = asdict(settings) | asdict(runtime)
            detector = Detector.fit(images, roi=roi, bad=defects, progress=progress, **options)
        target.save(detector, embed_weights)
    say(*describe(detector.model), f"Wrote {output}.")
    if audit_page:
        write_file(audit_page, render_audit(detector.model))
        say(f"Wrote {audit_page}.")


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


def teach(
    model: ModelFile,
    /,
    *,
    output: OutputFile,
    good: Images = None,
    bad: Images = None,
    who: str | None = None,
    why: str | None = None,
    folders: FolderFlags = DEFAULT_FOLDERS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Correct a model. A lesson that would let a known defect pass is refused.

    Args:
        good: Good parts that were rejected, or nearly.
        bad: Defective parts. They are kept as checks, and lower the threshold if they passed.
        who: Who gives the lesson, for the record.
        why: Why, for the record.
    """
    from superad.detector import Detector
    from superad.imaging.labels.selection import select_defects, select_good
    from superad.reports.summary import describe_lesson

    images = select_good(good, folders) if good else None
    defects = select_defects(bad, folders) if bad else None
    say(*(line for each in (images, defects) if each for line in each.lines + each.notes))
    with writing_model(output) as target, showing_progress() as progress:
        before = Detector.load(model, **asdict(runtime))
        after = before.teach(good=images, bad=defects, who=who, why=why, progress=progress)
        target.save(after)
    say(*(describe_lesson(each) for each in after.model.lessons[len(before.model.lessons) :]))
    if after.threshold != before.threshold:
        say(f"The threshold went from {before.threshold:.4g} to {after.threshold:.4g}.")
    say(f"Every lesson was replayed and holds. Wrote {output}.")
