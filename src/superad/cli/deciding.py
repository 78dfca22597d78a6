"""Commands that help to decide what goes live: a threshold, and one of two models."""

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    FolderFlags,
    ModelFile,
    OutputFolder,
    RuntimeFlags,
    Switch,
)
from superad.cli.outputs import writing_model
from superad.cli.terminal import complain, say, show_table, showing_progress
from superad.errors import SettingsError
from superad.settings import check_threshold

NAMES_SHOWN = 10
FAR_ABOVE = 2
"""A threshold of more than this many times the one before it may be a typing error."""


def threshold(
    model: ModelFile,
    value: float | None = None,
    /,
    *,
    false_reject_rate: float | None = None,
    on: Path | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    folders: FolderFlags = DEFAULT_FOLDERS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Show what each threshold would reject and catch, and store one.

    Args:
        value: A threshold to try or, with -o, to store.
        false_reject_rate: In place of a value: the share of good parts that may be rejected.
        on: A folder of labelled images, as evaluate takes it, to count the defects caught.
        output: The model file to write, with the new threshold.
    """
    from superad.detector import Detector
    from superad.evaluation import thresholds
    from superad.evaluation.report import left_out
    from superad.evaluation.validation import validate
    from superad.reports.summary import promise, zone_lines

    check_threshold(value)
    if value is not None and false_reject_rate is not None:
        raise SettingsError("A value and --false-reject-rate both set the threshold. Give one.")
    if output and value is None and false_reject_rate is None:
        raise SettingsError("-o stores a threshold. Give its value, or --false-reject-rate.")
    with writing_model(output) if output else nullcontext() as target:
        before = after = Detector.load(model, **asdict(runtime))
        if value is not None:
            after = before.with_threshold(value)
        elif false_reject_rate is not None:
            after = before.with_false_reject_rate(false_reject_rate)
        evaluation = None
        if on:
            with showing_progress() as progress:
                evaluation = validate(after, on, folders, None, progress, say).evaluation
        rows = thresholds.threshold_rows(after.checked, evaluation, before.threshold)
        if target:
            target.save(after, before.model)
    if rows:
        table = thresholds.threshold_table(after.model, rows)
        show_table(table.title, table.header, table.rows, ends_in_text=True)
        say("", table.note)
    say(*zone_lines(after.model), promise(after.model))
    if evaluation:
        measured = evaluation.overall.figures()["false_reject_rate"]
        say(thresholds.check_promise(after.model, after.threshold, measured)["finding"])
        say(*left_out(evaluation))
        complain(*evaluation.errors)
    if after is not before:
        say(*after.doubts, *_slips(before.threshold, after.threshold or 0))
        say(f"Wrote {output}." if output else "Nothing was stored. To store it, add -o MODEL.")
    return int(bool(evaluation and evaluation.errors))


def _slips(old: float | None, new: float) -> list[str]:
    if old and new > FAR_ABOVE * old:
        return [f"It is {new / old:.3g} times the {old:.4g} before it, so defects may pass."]
    return []


def compare(
    old: Path,
    new: Path,
    images: list[Path],
    /,
    *,
    output: OutputFolder,
    decimal_comma: Switch = False,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Show every verdict that a new model would change, with pictures.

    Args:
        old: The model file that is in use.
        new: The model file that is to replace it.
        images: Image files, or folders that are searched recursively. They need no labels.
        decimal_comma: Write compare.csv with semicolons and decimal commas.
    """
    from superad.detector import Detector
    from superad.evaluation import comparison as comparing
    from superad.evaluation.comparison_report import changes, summary, write_comparison

    before, after = (Detector.load(each, **asdict(runtime)) for each in (old, new))
    with showing_progress() as progress:
        comparison = comparing.compare(before, after, images, output, progress)
    write_comparison(output, comparison, decimal_comma)
    errors = [error for each in comparison.pairs if (error := each.new.error or each.old.error)]
    complain(*errors[:NAMES_SHOWN])
    say(*comparison.notes, *summary(comparison))
    for heading, pairs in changes(comparison).items():
        if pairs:
            say(f"{heading}:", *(f"  {each.image}" for each in pairs[:NAMES_SHOWN]))
        if len(pairs) > NAMES_SHOWN:
            say(f"  And {len(pairs) - NAMES_SHOWN} more.")
    say(f"Open {output / comparing.PAGE}")
    return int(bool(errors))
