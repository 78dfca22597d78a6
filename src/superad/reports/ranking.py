"""The page that shows a batch's highest-scoring parts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from superad.reports.html import render
from superad.reports.shell import IS_WINDOWS, command_line

_REASONS = {
    "defect": "a defect",
    "foreign_object": "a foreign object beside the part",
    "no_part": "no part in the frame",
    "exposure": "a wrong exposure",
    "focus": "out of focus",
    "cut_off": "the part is cut off",
    "channels": "wrong colour channels",
}


@dataclass(frozen=True)
class RankedPart:
    record: dict[str, Any]
    """Its line of results.jsonl."""
    plain: bytes | None
    """A JPEG of the image. None if its file is no longer the one that was inspected."""
    heated: bytes | None


def render_ranking(
    parts: Sequence[RankedPart], verdicts: Counter[str], above: int, model_file: Path
) -> str:
    """The page, as HTML.

    Args:
        parts: Those that are shown, highest first.
        verdicts: How many parts of the whole batch got each verdict.
        above: How many parts of the whole batch score above the threshold.
        model_file: The model that the page's commands teach.
    """
    model = str(model_file.absolute())

    def teach(flag: str, image: str, *options: str) -> str:
        path = str(Path(image).absolute())
        return command_line(["superad", "teach", model, flag, path, *options, "-o", model])

    return render(
        "ranking.html",
        title="superad: the highest-scoring parts",
        parts=parts,
        verdicts=verdicts,
        unseen=verdicts - Counter(part.record["verdict"] for part in parts),
        threshold=parts[0].record["threshold"] if parts else None,
        above=above,
        model=model,
        shell="PowerShell" if IS_WINDOWS else "bash or zsh",
        reasons=_REASONS,
        teach=teach,
        visible=_visible,
    )


def _visible(text: str) -> str:
    """With escapes for the characters that would hide, or turn the text around them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
