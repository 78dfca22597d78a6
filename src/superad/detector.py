"""Fit, predict, teach, save and load. Read this file first."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from superad.engines.backbones import find_backbone, own_normalisation
from superad.engines.devices import open_engine
from superad.engines.interface import Engine
from superad.errors import LessonError, SettingsError
from superad.imaging.decoding import ImageSource, decode
from superad.imaging.depth import to_rgb
from superad.imaging.labels.names import FolderNames
from superad.imaging.labels.region import read_roi
from superad.imaging.labels.selection import select_defects, select_good
from superad.imaging.sources import ImageSources, Named
from superad.inspection.explain import explain
from superad.inspection.judge import judge
from superad.inspection.measure import Measurement, Scorer
from superad.learning import lessons as teaching
from superad.learning.fit import fit_model
from superad.learning.good_images import survey
from superad.learning.known_defects import place_thresholds
from superad.model.file import backbone_of, read_model, with_weights, write_model
from superad.model.learned import Label, Model
from superad.model.presets import PRESETS
from superad.prediction import Prediction
from superad.settings import Runtime, check_threshold, runtime_options, split_options
from superad.support.arrays import Pixels
from superad.support.progress import Progress


class Detector:
    """A model on an engine. It never changes, and may be used from several threads."""

    concurrency = 2
    """How many images to inspect at once: one is read or written while the other is encoded."""

    def __init__(self, model: Model, engine: Engine, runtime: Runtime) -> None:
        self.model, self.engine, self.runtime = model, engine, runtime
        self.scorer = Scorer(model, engine)

    @classmethod
    def fit(
        cls,
        good: ImageSources,
        *,
        roi: ImageSource | None = None,
        bad: ImageSources | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> "Detector":
        """Learn what good parts look like. The options are in Settings, Runtime and FolderNames."""
        folders = FolderNames.take_from(options)
        settings, runtime = split_options(options)
        region = None if roi is None else read_roi(roi, runtime.max_pixels)
        defects = None if bad is None else select_defects(bad, folders)
        images = survey(
            select_good(good, folders, roi), settings, region, runtime.max_pixels, progress
        )
        recipe = PRESETS[settings.recipe]
        settings = recipe.complete(settings)
        backbone = find_backbone(str(settings.backbone))
        recipe = replace(recipe, encoding=replace(recipe.encoding, **own_normalisation(backbone)))
        engine = open_engine(backbone, recipe.encoding, runtime)
        model = fit_model(images, region, settings, recipe, engine, progress)
        detector = cls(model, engine, runtime)
        if defects:
            return detector._with(
                place_thresholds(detector.scorer, defects, detector.read, progress)
            )
        return detector

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Detector":
        """Open a model file. The options are the fields of Runtime."""
        return cls.from_model(read_model(Path(path)), **options)

    @classmethod
    def from_model(cls, model: Model, **options: Any) -> "Detector":
        runtime = runtime_options(options)
        return cls(model, open_engine(backbone_of(model), model.recipe.encoding, runtime), runtime)

    def save(self, path: str | os.PathLike[str], embed_weights: bool = False) -> None:
        """Write one file. With the weights embedded, it needs no network and no cache."""
        model = with_weights(self.model, self.engine.backbone) if embed_weights else self.model
        write_model(Path(path), model)

    @property
    def threshold(self) -> float | None:
        return self.model.threshold

    def predict(self, source: ImageSource, threshold: float | None = None) -> Prediction:
        """Inspect a file, its bytes, a Pillow image or an RGB array, or raise an ImageError."""
        check_threshold(threshold)
        image = self.read(source)
        return self.judge(image, self.measure(image), threshold)

    def read(self, source: ImageSource) -> Pixels:
        """The upright 8-bit RGB image, if it is one that this model can judge."""
        decoded = decode(source, self.runtime.max_pixels)
        self.model.geometry.check(decoded.shape, decoded.name)
        return to_rgb(decoded, self.model.window or self.model.depth)

    def measure(self, image: Pixels) -> Measurement:
        return self.scorer.measure(self.scorer.encode(self.scorer.prepare(image)))

    def judge(
        self, image: Pixels, measurement: Measurement, threshold: float | None = None
    ) -> Prediction:
        return judge(self.model, image, measurement, threshold or self.threshold)

    def explain(self, prediction: Prediction, region: int = 0) -> Pixels:
        """A picture of one of this detector's regions, beside the good patch most like it."""
        if not 0 <= region < len(prediction.regions):
            raise SettingsError(f"There is no region {region} among {len(prediction.regions)}.")
        return explain(self.model, prediction, region)

    def teach(
        self,
        good: ImageSources | None = None,
        bad: ImageSources | None = None,
        *,
        who: str | None = None,
        why: str | None = None,
        progress: Progress | None = None,
    ) -> "Detector":
        """A new detector that passes `good` and fails `bad`, or a LessonError that says why not."""
        given: dict[Label, list[Named]] = {
            "good": [] if good is None else select_good(good).images,
            "defect": [] if bad is None else select_defects(bad).images,
        }
        lessons = [
            teaching.new_lesson(self.model, label, name, self.read(source), who, why)
            for label, images in given.items()
            for name, source in images
        ]
        if not lessons:
            raise SettingsError("A lesson needs good or bad images.")
        return self._with(teaching.teach(self.scorer, lessons, progress))

    def with_threshold(self, threshold: float) -> "Detector":
        check_threshold(threshold)
        if passed := self.model.defects_passed_at(threshold):
            raise LessonError(
                f"A threshold of {threshold:.3g} would pass the known defect {passed[0]}."
            )
        return self._with(replace(self.model, threshold=float(threshold)))

    def self_check(self) -> list[teaching.Check]:
        """Inspect the stored good samples and every lesson again."""
        return teaching.self_check(self.scorer)

    def _with(self, model: Model) -> "Detector":
        return Detector(model, self.engine, self.runtime)
