"""Commands that inspect images with a model."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from superad.cli.options import (
    DEFAULT_FOLDERS,
    DEFAULT_RUNTIME,
    FolderFlags,
    ModelFile,
    OutputFolder,
    RuntimeFlags,
    Switch,
    Threshold,
)
from superad.cli.terminal import complain, say, show_table, showing_progress
from superad.imaging.labels.names import FolderNames
from superad.settings import check_threshold
from superad.support.extras import require_extra

if TYPE_CHECKING:
    from superad.detector import Detector


def predict(
    model: ModelFile,
    images: list[Path],
    /,
    *,
    output: OutputFolder,
    threshold: Threshold = None,
    save_maps: Switch = False,
    explain: Switch = False,
    decimal_comma: Switch = False,
    ray: str | None = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Inspect images. Run the same command again to go on after an interruption.

    Args:
        images: Image files, or folders that are searched recursively.
        save_maps: Also write each anomaly map, as a float32 TIFF.
        explain: Also write each defect beside the good patch that is most like it.
        decimal_comma: Write results.csv with semicolons and decimal commas, as spreadsheets in
            German, French and many other languages expect.
        ray: Spread the work over a Ray cluster: its address, or local.
    """
    from superad.batch.job import Job
    from superad.batch.ranking import RankingPage
    from superad.batch.results import vacate
    from superad.batch.run import local_workers, run_batch
    from superad.batch.tables import PAGE
    from superad.detector import Detector
    from superad.imaging.finding import require_images
    from superad.model.file import read_model

    job = Job(output, threshold, save_maps, explain, decimal_comma)
    try:
        check_threshold(threshold)
        found, stored = require_images(images), read_model(model)
        if ray:
            require_extra("ray", "--ray")
            from superad.batch.cluster import ray_workers

            workers = ray_workers(ray, model, stored.id, runtime)
        else:
            workers = local_workers(Detector.from_model(stored, **asdict(runtime)))
    except Exception:
        # A script that overlooks the exit code must not read an old `pass` as this run's.
        complain(*_moved(vacate(job)))
        raise
    page = RankingPage(model, stored.window or stored.depth, runtime.max_pixels)
    with showing_progress() as progress:
        done = run_batch(job, stored.id, found.images, workers, progress, page)
    complain(*found.notes, *done.first_errors)
    counts = ", ".join(f"{done.verdicts[each]} {each}" for each in ("pass", "fail", "error"))
    notes = {
        "kept from an earlier run": done.resumed,
        "with warnings": done.warned,
        "skipped: not images": len(found.skipped),
    }
    say(f"{counts}. See {output / 'results.csv'}.")
    say(f"For the highest-scoring parts, open {output / PAGE}")
    say(*(f"{count} file(s) {note}." for note, count in notes.items() if count))
    say(*_moved(done.earlier))
    return int(done.verdicts["error"] > 0)


def _moved(earlier: Path | None) -> list[str]:
    return [f"The results of an earlier run were moved to {earlier}."] if earlier else []


def evaluate(
    model: ModelFile,
    category: Path,
    /,
    *,
    output: OutputFolder,
    threshold: Threshold = None,
    folders: FolderFlags = DEFAULT_FOLDERS,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Measure a model on labelled images, and write a validation record.

    Args:
        category: A folder with good/ and bad/ in it, a category in the MVTec AD layout, or images
            with LabelMe, COCO, YOLO or Pascal VOC labels.
    """
    from superad.detector import Detector

    check_threshold(threshold)
    detector = Detector.load(model, **asdict(runtime))
    return evaluate_and_report(detector, category, output, threshold, folders=folders)


def evaluate_and_report(
    detector: "Detector",
    category: Path,
    output: Path,
    threshold: float | None,
    *notes: str,
    folders: FolderNames = DEFAULT_FOLDERS,
) -> int:
    from superad.evaluation.tables import COLUMNS, kind_table
    from superad.evaluation.validation import validate
    from superad.reports.html import percent
    from superad.support.atomic import check_writable

    check_writable(output / "report.html")
    with showing_progress() as progress:
        validation = validate(detector, category, folders, threshold, progress, say)
    validation.save(output, notes)
    evaluation, figures = validation.evaluation, validation.metrics
    complain(*evaluation.errors)
    say("", *(f"{name:18}{percent(get(figures)):>6}" for name, get in COLUMNS.items()), "")
    if (kinds := kind_table(figures["confusion"])).rows:
        show_table(kinds.title, kinds.header, kinds.rows)
    if (boxes := figures["boxes_hit"])["total"]:
        say(f"The mask reaches into {boxes['count']} of {boxes['total']} boxes.")
    say(*validation.notes, f"Open {output / 'report.html'}")
    return int(bool(evaluation.errors) or not evaluation.overall.outcomes)
