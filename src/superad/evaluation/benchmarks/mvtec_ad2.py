"""The paper's benchmark: MVTec AD 2, from its folder to a submission."""

from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np

from superad.errors import DatasetError, ImageError
from superad.evaluation.benchmarks.categories import LABELS_NOTE
from superad.evaluation.benchmarks.protocols import PROTOCOLS
from superad.evaluation.benchmarks.runner import PRIVATE_STEP, Runner, Task
from superad.evaluation.benchmarks.submission import (
    FILES_PER_SPLIT,
    PRIVATE_SPLITS,
    Submission,
    check_submission,
    writing_submission,
)
from superad.evaluation.datasets import read_category
from superad.evaluation.tables import (
    COLUMNS,
    Column,
    Figures,
    Results,
    figure_table,
    lighting_tables,
    means,
)
from superad.imaging.finding import find_images
from superad.method.regions import fill_closed
from superad.prediction import Prediction
from superad.settings import Runtime, Settings
from superad.support.arrays import Floats, Mask
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

# Table 1 of the SuperAD report, on test_public: pixel AU-ROC 0.05 and best F1.
PAPER_FIGURES = {
    "can": (0.5861, 0.0018),
    "fabric": (0.6829, 0.2822),
    "fruit_jelly": (0.8093, 0.4827),
    "rice": (0.9292, 0.6844),
    "sheet_metal": (0.7680, 0.4013),
    "vial": (0.6904, 0.3588),
    "wallplugs": (0.7790, 0.1919),
    "walnuts": (0.8923, 0.7505),
}
PAPER_BLUR = 4.0

_BESIDE_THE_PAPER: dict[str, Column] = {
    "AU-ROC 0.05": lambda figures: figures["pixel_auroc_005"],
    "Paper's AU-ROC": lambda figures: figures["paper"]["pixel_auroc_005"],
    "Best F1 (labels)": COLUMNS["Best F1 (labels)"],
    "Paper's F1 (labels)": lambda figures: figures["paper"]["best_f1"],
    "SegF1 (no labels)": COLUMNS["SegF1"],
}


def run_mvtec_ad2(
    root: Path,
    output: Path,
    names: list[str] | None,
    settings: Settings,
    runtime: Runtime,
    roi: Path | None = None,
    progress: Progress | None = None,
) -> Results:
    tasks = [_task(root / name, settings) for name in _category_names(root, names)]
    runner = Runner(tasks, output, runtime, roi, progress=progress)
    archive = output / "submission.tar.gz"
    with writing_submission(archive) as submission:
        categories = {task.category.name: _run(runner, task, submission) for task in tasks}
    labelled = PROTOCOLS[settings.recipe].masks_use_labels
    origin = "the best F1 on test_public, with labels" if labelled else "good images alone"
    note = f"The submitted masks take their thresholds from {origin}."
    tables = [
        figure_table("test_public beside the paper", categories, _BESIDE_THE_PAPER, note),
        figure_table(f"The {settings.recipe} recipe", categories, COLUMNS, LABELS_NOTE),
        *lighting_tables(categories),
    ]
    problems = check_submission(archive)
    data = {
        "recipe": settings.recipe,
        "mean": means([*categories.values()]),
        "categories": categories,
        "submission": {"thresholds_used_labels": labelled, "problems": problems},
    }
    results = Results(data, tables, [e for each in categories.values() for e in each["errors"]])
    results.write(output)
    return results


def category_settings(name: str, given: Settings) -> Settings:
    """The protocol's settings for a category, under whatever the user gave."""
    protocol = PROTOCOLS[given.recipe]
    wanted = protocol.settings | protocol.category_settings.get(name, {})
    if given.smallest_defect:
        wanted.pop("short_side", None)
    return replace(given, **{key: wanted[key] for key in wanted if asdict(given)[key] is None})


def paper_mask(anomaly_map: Floats, threshold: float, fill: bool) -> Mask:
    """The masks that the paper's authors submitted: blur, threshold, fill, and no verdict."""
    mask = np.asarray(cv2.GaussianBlur(anomaly_map, (0, 0), PAPER_BLUR) >= threshold)
    return fill_closed(mask) if fill else mask


def _category_names(root: Path, names: list[str] | None) -> list[str]:
    known = ", ".join(FILES_PER_SPLIT)
    if unknown := [name for name in names or [] if name not in FILES_PER_SPLIT]:
        raise DatasetError(f"MVTec AD 2 has no category {unknown[0]}. It has {known}.")
    present = [name for name in FILES_PER_SPLIT if (root / name).is_dir()]
    if not present:
        raise DatasetError(f"{root} is not the MVTec AD 2 folder: it holds none of {known}.")
    return list(dict.fromkeys(names or present))


def _task(folder: Path, settings: Settings) -> Task:
    for needed in ("train/good", "test_public/bad", "test_public/ground_truth/bad"):
        if not ((folder / needed).is_dir() and find_images([folder / needed]).images):
            raise DatasetError(f"{folder} is not laid out as in MVTec AD 2: no images in {needed}.")
    splits = [folder / split for split in PRIVATE_SPLITS if (folder / split).is_dir()]
    private = find_images(splits).images
    return Task(read_category(folder), category_settings(folder.name, settings), private)


def _run(runner: Runner, task: Task, submission: Submission) -> Figures:
    kept, figures = runner.run(task)
    name, labelled = task.category.name, figures["best_f1_threshold"]

    def predict(path: Path) -> Prediction | ImageError:
        try:
            return kept.predict(path)
        except ImageError as error:
            return error

    paths = track(task.private, PRIVATE_STEP, runner.progress)
    predictions = ahead(predict, task.private, kept.detector.concurrency)
    for path, prediction in zip(paths, predictions, strict=True):
        if isinstance(prediction, ImageError):
            figures["errors"].append(str(prediction))
            continue
        mask = prediction.mask
        if PROTOCOLS[task.settings.recipe].masks_use_labels:
            if labelled is None:
                raise DatasetError(f"The masks in {name}/test_public mark no defect.")
            mask = paper_mask(prediction.anomaly_map, labelled, bool(task.settings.fill))
        elif prediction.verdict == "error":
            figures["errors"].append(f"{path}: {prediction.error}")
            continue
        submission.add(name, path.parent.name, path.stem, prediction.anomaly_map, mask)
    paper = dict(zip(("pixel_auroc_005", "best_f1"), PAPER_FIGURES[name], strict=True))
    return figures | {"paper": paper}
