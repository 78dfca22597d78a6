"""Write an evaluation as metrics.json and one self-contained report.html."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from superad.evaluation import charts
from superad.evaluation.evaluate import Evaluation
from superad.imaging.drawing import CALM, HOT
from superad.model.learned import Model
from superad.reports.html import render
from superad.reports.summary import promise
from superad.support.atomic import write_file


def write_report(
    folder: Path,
    name: str,
    model: Model,
    evaluation: Evaluation,
    notes: Sequence[str] = (),
    folders: Sequence[str] = (),
) -> dict[str, Any]:
    """Returns the metrics that it wrote. `folders` gives each folder's role and count."""
    metrics = evaluation.metrics()
    page = render(
        "report.html",
        title=f"superad report: {name}",
        subtitle=f"The {model.settings.recipe} recipe with {model.backbone.name}, "
        f"on {len(evaluation.overall.outcomes)} test images.",
        notes=[*notes, *caveats(evaluation)],
        promise=promise(model) if evaluation.threshold == model.threshold else "",
        folders=folders,
        m=metrics,
        histogram=charts.histogram(evaluation.overall, evaluation.threshold),
        curves=charts.curves(evaluation.overall),
        examples=evaluation.examples,
        calm=CALM,
        hot=HOT,
    )
    write_file(folder / "report.html", page)
    write_file(folder / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
    return metrics


def caveats(evaluation: Evaluation) -> list[str]:
    """What a reader must know before trusting the figures."""
    notes = []
    if evaluation.threshold is None:
        notes.append("The model has no threshold, so there are no verdicts. Give --threshold.")
    if not evaluation.has_masks:
        notes.append("No ground-truth masks were found, so there are image-level figures only.")
    elif missing := evaluation.unlabelled:
        notes.append(
            f"{len(missing)} defective image(s), such as {missing[0]}, have no mask. They count in "
            "the image-level figures only."
        )
    if boxed := evaluation.boxed:
        notes.append(
            f"{len(boxed)} defective image(s), such as {boxed[0]}, are labelled with boxes. A box "
            "does not say which pixels are defective, so they are in no pixel figure."
        )
    if seen := evaluation.seen_at_fit:
        notes.append(
            f"{len(seen)} test image(s), such as {seen[0]}, were also used to fit the model. "
            "The figures are better than new parts will give."
        )
    return notes
