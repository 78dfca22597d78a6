"""Fit and evaluate one category after another, keeping whatever an interruption would lose."""

import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any, cast

import numpy as np

from superad.detector import Detector
from superad.engines.interface import Engine
from superad.errors import ModelFileError
from superad.evaluation.benchmarks.changes import CHANGES
from superad.evaluation.benchmarks.protocols import PROTOCOLS
from superad.evaluation.benchmarks.remembering import RememberingEngine
from superad.evaluation.datasets import Category
from superad.evaluation.evaluate import STEP, check_masks, evaluate
from superad.evaluation.report import write_report
from superad.evaluation.tables import over_seeds
from superad.imaging.labels.region import read_roi
from superad.imaging.labels.samples import Sample
from superad.inspection.measure import Measurement
from superad.learning.calibration import SCORING_STEP
from superad.learning.fit import recipe_for
from superad.learning.good_images import survey
from superad.learning.pacing import fit_in_time
from superad.learning.views import ENCODING_STEP
from superad.prediction import Prediction
from superad.settings import Runtime, Settings
from superad.support.arrays import Pixels
from superad.support.atomic import write_file
from superad.support.fingerprint import file_fingerprint, fingerprint
from superad.support.progress import Progress

PRIVATE_STEP = "Predicting private images"


@dataclass(frozen=True)
class Task:
    category: Category
    settings: Settings
    private: list[Path] = field(default_factory=list)
    """Unlabelled images that the caller will predict, for the estimate of the time left."""

    @property
    def good(self) -> list[Path]:
        with_validation = PROTOCOLS[self.settings.recipe].fits_on_validation
        return self.category.train + (self.category.validation if with_validation else [])


class KeptDetector:
    """A detector whose measurements of files are kept on disk, so that none is made twice."""

    def __init__(self, detector: Detector, folder: Path) -> None:
        self.detector, self._folder = detector, folder
        self.reused = 0

    def predict(self, path: Path, change: str | None = None) -> Prediction:
        image = self.detector.read(path)
        if change:
            image = CHANGES[change](image, f"{path.parent.name}/{path.name}")
        return self.detector.judge(image, self.measure(path, image, change))

    def measure(self, path: Path, image: Pixels, change: str | None = None) -> Measurement:
        kept = self._folder / f"{fingerprint(file_fingerprint(path), change)}.npz"
        if kept.exists():
            self.reused += 1
            with np.load(kept) as arrays:
                return Measurement(**arrays)
        measurement, content = self.detector.measure(image), BytesIO()
        np.savez(content, **{k: v for k, v in vars(measurement).items() if v is not None})
        write_file(kept, content.getvalue())
        return measurement


class Runner:
    def __init__(
        self,
        tasks: list[Task],
        output: Path,
        runtime: Runtime,
        roi: Path | None = None,
        changes: Sequence[str] = (),
        progress: Progress | None = None,
        seeds: int = 1,
    ) -> None:
        """`changes` name ways in which the test images are changed, for the first seed."""
        self._output, self._runtime, self._roi, self._changes = output, runtime, roi, changes
        self._progress, self._seeds = progress, seeds
        self._name = ""
        self._done: dict[tuple[str, str], int] = defaultdict(int)
        self._total = sum(
            seeds * (2 * len(task.good) + len(task.category.samples))
            + sum(len(_samples_for(change, task)) for change in changes)
            + len(task.private)
            for task in tasks
        )
        samples = [sample for task in tasks for sample in task.category.samples]
        check_masks(samples, runtime.max_pixels, progress)

    def run(self, task: Task) -> tuple[KeptDetector, dict[str, Any]]:
        """Fit and evaluate a category, and write its report. Returns its figures too."""
        self._name = name = task.category.name
        kept = self.fit(task)
        detector, samples = kept.detector, task.category.samples
        started = time.perf_counter()
        evaluation = evaluate(detector, samples, None, self.progress, kept.predict)
        seconds = (time.perf_counter() - started) / len(samples)
        figures = write_report(
            self._output / name, name, detector.model, evaluation, folders=task.category.lines
        )
        del figures["images"]
        figures["seconds_per_image"] = None if kept.reused else seconds
        figures["settings"] = asdict(detector.model.settings)
        figures["engine"] = detector.engine.description
        for change in self._changes:
            self._name, predict = f"{name}, {change}", partial(kept.predict, change=change)
            changed = evaluate(detector, _samples_for(change, task), None, self.progress, predict)
            figures[change] = changed.overall.figures()
        runs = [evaluation.overall.figures()]
        for number in range(1, self._seeds):
            self._name = f"{name}, seed {task.settings.seed + number}"
            other = self.fit(task, number)
            evaluation = evaluate(other.detector, samples, None, self.progress, other.predict)
            runs.append(evaluation.overall.figures())
        if self._seeds > 1:
            figures |= over_seeds(runs) | {"by_seed": runs}
            shutil.rmtree(self._features(task))
        return kept, figures

    def progress(self, step: str, done: int, total: int) -> None:
        """Pass a step on under the category's name, and add it to the count for the whole run."""
        if self._progress:
            if step in (ENCODING_STEP, SCORING_STEP, STEP, PRIVATE_STEP):
                self._done[self._name, step] = done
                self._progress("Whole run", min(sum(self._done.values()), self._total), self._total)
            self._progress(f"{self._name}: {step}", done, total)

    def fit(self, task: Task, number: int = 0) -> KeptDetector:
        """Or load what an earlier run fitted on the same files with the same settings."""
        folder, runtime = self._output / task.category.name, self._runtime
        work = folder / ".work" / str(number)
        path = (work if number else folder) / "model.superad"
        settings = replace(task.settings, seed=task.settings.seed + number)
        _, recipe, _ = recipe_for(settings)

        def wrap(engine: Engine) -> Engine:
            if self._seeds == 1:
                return engine
            return cast(Engine, RememberingEngine(engine, self._features(task)))

        files = [file_fingerprint(each) for each in (*task.good, *filter(None, [self._roi]))]
        running = (runtime.device, runtime.precision)
        key = fingerprint(version("superad"), asdict(settings), recipe, running, files)
        # The folder's name ties the measurements to these inputs and to that very model file.
        if (measured := work / fingerprint(key, file_fingerprint(path))).is_dir():
            with suppress(ModelFileError):
                loaded = Detector.load(path, **asdict(runtime))
                detector = Detector(loaded.model, wrap(loaded.engine), runtime)
                self._total -= 2 * len(task.good)
                return KeptDetector(detector, measured)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        roi = read_roi(self._roi, runtime.max_pixels) if self._roi else None
        good = survey(task.good, settings, roi, runtime.max_pixels, self.progress)
        detector = Detector(
            *fit_in_time(good, roi, settings, runtime, self.progress, wrap), runtime
        )
        detector.save(path)
        measured = work / fingerprint(key, file_fingerprint(path))
        measured.mkdir()
        return KeptDetector(detector, measured)

    def _features(self, task: Task) -> Path:
        running = fingerprint(task.settings, self._runtime.device, self._runtime.precision)
        return self._output / task.category.name / ".work" / f"features-{running}"


def _samples_for(change: str, task: Task) -> list[Sample]:
    """Other light leaves the masks true. The other changes are made to the good parts alone."""
    return [each for each in task.category.samples if change == "relit" or not each.defect]
