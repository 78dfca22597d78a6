"""Fit and evaluate one category after another, keeping whatever an interruption would lose."""

import shutil
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from superad.detector import Detector
from superad.errors import ModelFileError
from superad.evaluation.benchmarks.protocols import PROTOCOLS
from superad.evaluation.benchmarks.relight import relight
from superad.evaluation.datasets import Category
from superad.evaluation.evaluate import STEP, check_masks, evaluate
from superad.evaluation.report import write_report
from superad.inspection.measure import Measurement
from superad.learning.calibration import SCORING_STEP
from superad.learning.views import ENCODING_STEP
from superad.model.presets import PRESETS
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

    def predict(self, path: Path, relit: bool = False) -> Prediction:
        image = self.detector.read(path)
        if relit:
            image = relight(image, f"{path.parent.name}/{path.name}")
        return self.detector.judge(image, self.measure(path, image, relit))

    def measure(self, path: Path, image: Pixels, relit: bool = False) -> Measurement:
        kept = self._folder / f"{fingerprint(file_fingerprint(path), relit)}.npz"
        if kept.exists():
            self.reused += 1
            with np.load(kept) as arrays:
                return Measurement(**arrays)
        measurement, content = self.detector.measure(image), BytesIO()
        np.savez(content, **vars(measurement))
        write_file(kept, content.getvalue())
        return measurement


class Runner:
    def __init__(
        self,
        tasks: list[Task],
        output: Path,
        runtime: Runtime,
        roi: Path | None = None,
        relit: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self._output, self._runtime, self._roi, self._relit = output, runtime, roi, relit
        self._progress = progress
        self._name = ""
        self._done: dict[tuple[str, str], int] = defaultdict(int)
        self._total = sum(
            2 * len(task.good) + (1 + relit) * len(task.category.samples) + len(task.private)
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
        if self._relit:
            self._name = f"{name}, relit"
            evaluation = evaluate(
                detector, samples, None, self.progress, lambda path: kept.predict(path, relit=True)
            )
            figures["relit"] = evaluation.overall.figures()
        return kept, figures

    def progress(self, step: str, done: int, total: int) -> None:
        """Pass a step on under the category's name, and add it to the count for the whole run."""
        if self._progress:
            if step in (ENCODING_STEP, SCORING_STEP, STEP, PRIVATE_STEP):
                self._done[self._name, step] = done
                self._progress("Whole run", min(sum(self._done.values()), self._total), self._total)
            self._progress(f"{self._name}: {step}", done, total)

    def fit(self, task: Task) -> KeptDetector:
        """Or load what an earlier run fitted on the same files with the same settings."""
        folder = self._output / task.category.name
        path, work = folder / "model.superad", folder / ".work"
        files = [file_fingerprint(each) for each in (*task.good, *filter(None, [self._roi]))]
        running = (self._runtime.device, self._runtime.precision)
        recipe = PRESETS[task.settings.recipe]
        key = fingerprint(
            version("superad"), asdict(recipe.complete(task.settings)), recipe, running, files
        )
        # The folder's name ties the measurements to these inputs and to that very model file.
        if (measured := work / fingerprint(key, file_fingerprint(path))).is_dir():
            with suppress(ModelFileError):
                detector = Detector.load(path, **asdict(self._runtime))
                self._total -= 2 * len(task.good)
                return KeptDetector(detector, measured)
        shutil.rmtree(work, ignore_errors=True)
        options = asdict(task.settings) | asdict(self._runtime)
        detector = Detector.fit(task.good, roi=self._roi, progress=self.progress, **options)
        detector.save(path)
        measured = work / fingerprint(key, file_fingerprint(path))
        measured.mkdir(parents=True)
        return KeptDetector(detector, measured)
