"""Write an evaluation as metrics.json and as report.html, a self-contained validation record."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from superad.evaluation import charts
from superad.evaluation.evaluate import Evaluation
from superad.evaluation.tables import kind_table
from superad.evaluation.thresholds import check_promise, threshold_rows, threshold_table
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
    """Returns the figures that it wrote. `folders` gives each folder's role and count."""
    metrics, provenance = figures_of(model, evaluation), evaluation.provenance
    page = render(
        "report.html",
        title=f"superad validation record: {name}",
        subtitle=f"Model {model.id}, on {len(evaluation.overall.outcomes)} test images.",
        footer=f"superad model {model.id}, {provenance.date[:10]}",
        facts=provenance.of_the_model() | provenance.of_the_run(),
        notes=[*notes, *caveats(evaluation)],
        promise=promise(model) if evaluation.threshold == model.threshold else "",
        folders=folders,
        m=metrics,
        thresholds=threshold_table(model, metrics["thresholds"]),
        kinds=kind_table(metrics["confusion"]),
        histogram=charts.histogram(evaluation.overall, evaluation.threshold),
        curves=charts.curves(evaluation.overall),
        examples=evaluation.examples,
        calm=CALM,
        hot=HOT,
    )
    write_file(folder / "report.html", page)
    content = json.dumps(metrics | evaluation.record(), indent=1, allow_nan=False)
    write_file(folder / "metrics.json", content)
    return metrics


def figures_of(model: Model, evaluation: Evaluation) -> dict[str, Any]:
    metrics = evaluation.metrics()
    return metrics | {
        "promise": check_promise(model, evaluation.threshold, metrics["false_reject_rate"]),
        "thresholds": threshold_rows(model, evaluation, model.threshold),
    }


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
    return notes + left_out(evaluation)


def left_out(evaluation: Evaluation) -> list[str]:
    uses = {
        "used to fit the model": evaluation.seen_at_fit,
        "taught to the model": evaluation.taught,
    }
    notes = [
        f"{len(names)} image(s), such as {names[0]}, were also {use}. They cannot test it, and "
        "were left out of every figure."
        for use, names in uses.items()
        if names
    ]
    if not evaluation.overall.outcomes:
        notes.append("No image was left to test. Give images that the model has not seen.")
    return notes
