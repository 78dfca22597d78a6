"""Write a comparison as a table of every image and a page of the changes."""

from collections import Counter
from dataclasses import astuple, fields
from pathlib import Path

from superad.evaluation.comparison import PAGE, TABLE, Answer, Comparison, Pair
from superad.reports.html import render
from superad.reports.spreadsheet import csv_lines
from superad.support.atomic import replacing, write_file

EMBEDDED = 60
"""The page holds this many pictures of each group. It lists the rest, with their files."""
# A part that passes for the first time may be a defect that escapes, so those come first.
HEADINGS = {"pass": "Now pass", "error": "Can no longer be inspected", "fail": "Now fail"}


def changes(comparison: Comparison) -> dict[str, list[Pair]]:
    """The changes by their new verdict. In each group, those that make things worse come first."""
    changed = [each for each in comparison.pairs if each.changed]
    changed.sort(key=lambda each: each.effect not in ("defect now missed", "new false alarm"))
    return {
        heading: [each for each in changed if each.new.verdict == verdict]
        for verdict, heading in HEADINGS.items()
    }


def summary(comparison: Comparison) -> list[str]:
    pairs = comparison.pairs
    moves = Counter(f"from {p.old.verdict} to {p.new.verdict}" for p in pairs if p.changed)
    listed = ", ".join(f"{count} {move}" for move, count in moves.items())
    lines = [f"{moves.total()} of {len(pairs)} verdicts would change{': ' * bool(moves)}{listed}."]
    if effects := Counter(each.effect for each in pairs if each.effect):
        lines.append(f"By the labels: {', '.join(f'{name} ({n})' for name, n in effects.items())}.")
    if seen := sum(each.changed and bool(each.new.seen) for each in pairs):
        lines.append(
            f"The new model was fitted on or taught {seen} of the changed images. Those say "
            "nothing about new parts."
        )
    if unread := sum(bool(each.old.error and each.new.error) for each in pairs):
        lines.append(f"Neither model could inspect {unread} image(s).")
    if comparison.old.model_id == comparison.new.model_id:
        lines.append("The two files hold the same model.")
    return lines


def write_comparison(folder: Path, comparison: Comparison, decimal_comma: bool) -> None:
    sides = [f"{side}_{each.name}" for side in ("old", "new") for each in fields(Answer)]
    header = ["image", "changed", "label", "effect", *sides, "picture"]
    with replacing(folder / TABLE) as file:
        file.writelines(csv_lines(header, map(_row, comparison.pairs), decimal_comma))
    page = render(
        "compare.html",
        title="superad comparison of two models",
        footer=f"superad models {comparison.old.model_id} and {comparison.new.model_id}",
        summary=summary(comparison),
        comparison=comparison,
        groups=changes(comparison),
        embedded=EMBEDDED,
        picture=lambda pair: (folder / pair.picture).read_bytes(),
    )
    write_file(folder / PAGE, page)


def _row(pair: Pair) -> list[object]:
    start = [str(pair.image), "yes" if pair.changed else "no", pair.label, pair.effect]
    return [*start, *astuple(pair.old), *astuple(pair.new), pair.picture]
