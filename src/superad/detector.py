"""Fit, predict, teach, save and load. Read this file first."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, overload

from msgspec.structs import replace

from superad.engines.backbones import find_backbone, own_normalisation
from superad.engines.devices import open_engine
from superad.engines.interface import Engine
from superad.errors import DatasetError, ImageError, LessonError, SettingsError
from superad.imaging.decoding import ImageSource, decode
from superad.imaging.depth import to_rgb
from superad.imaging.labels.names import FolderNames
from superad.imaging.labels.region import read_roi
from superad.imaging.labels.selection import select_defects, select_good
from superad.imaging.sources import ImageSources, Named, is_several, stream_sources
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
from superad.prediction import Prediction, Predictions, not_inspected
from superad.settings import Runtime, check_threshold, runtime_options, split_options
from superad.support.arrays import Pixels
from superad.support.prefetch import ahead
from superad.support.progress import Progress


class Detector:
    """A model on an engine. It never changes, and may be used from several threads."""

    concurrency = 2
    """How many images to inspect at once: one is read or written while the other is encoded."""
    file: Path | None = None
    """The file that it was loaded from, if its model is still that file's."""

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
        detector = cls.from_model(read_model(Path(path)), **options)
        detector.file = Path(path).absolute()
        return detector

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

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, source: ImageSource, threshold: float | None = None
    ) -> Prediction: ...

    @overload
    def predict(self, source: ImageSources, threshold: float | None = None) -> Predictions: ...

    def predict(self, source: Any, threshold: float | None = None) -> Prediction | Predictions:
        """Inspect a file, its bytes, a Pillow image or an RGB array, or raise an ImageError.

        For a folder, a list or a dict, it returns all that `predict_many` yields.
        """
        check_threshold(threshold)
        if not is_several(source):
            return self._inspect(source, threshold)
        if not len(predictions := Predictions(self.predict_many(source, threshold))):
            raise DatasetError("No images were given.")
        return predictions

    def predict_many(
        self, images: ImageSources, threshold: float | None = None
    ) -> Iterator[Prediction]:
        """A prediction for each image, in order. One that cannot be read is an `error`."""
        check_threshold(threshold)

        def inspect(image: Named) -> Prediction:
            try:
                return dataclasses.replace(self._inspect(image.source, threshold), name=image.name)
            except ImageError as error:
                return not_inspected(image.name, str(error))

        return ahead(inspect, stream_sources(images), self.concurrency)

    def _inspect(self, source: ImageSource, threshold: float | None) -> Prediction:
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
        **folder_names: Any,
    ) -> "Detector":
        """A new detector that passes `good` and fails `bad`, or a LessonError that says why not."""
        folders = FolderNames.take_from(folder_names)
        if folder_names:
            raise SettingsError(f"teach has no setting {next(iter(folder_names))!r}.")
        given: dict[Label, list[Named]] = {
            "good": [] if good is None else select_good(good, folders).images,
            "defect": [] if bad is None else select_defects(bad, folders).images,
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
        if at_risk := self.defects_at_risk(threshold):
            raise LessonError(
                f"A threshold of {threshold:.4g} could pass the known defect {at_risk[0]}. Engines "
                f"differ, so it must be at most {self.model.recipe.lessons.defect_margin:.0%} of "
                "that defect's score."
            )
        return self._with(replace(self.model, threshold=float(threshold)))

    def defects_at_risk(self, threshold: float) -> list[str]:
        """The known defects that raising the threshold to this would pass, or nearly pass."""
        if threshold <= (self.threshold or 0):
            return []
        # The last factor lets a threshold of exactly the margin through, however it was rounded.
        margin = self.model.recipe.lessons.defect_margin * (1 + 1e-9)
        return self.model.defects_passed_at(threshold / margin)

    def self_check(self) -> list[teaching.Check]:
        """Inspect the stored good samples and every lesson again."""
        return teaching.self_check(self.scorer)

    def _with(self, model: Model) -> "Detector":
        return Detector(model, self.engine, self.runtime)

    def __reduce__(self) -> tuple[Any, ...]:
        """An engine cannot be pickled, so the process that unpickles a detector starts its own."""
        return _unpickle, (self.model, self.model.id, self.runtime), {"file": self.file}


def _unpickle(model: Model, identity: str, runtime: Runtime) -> Detector:
    return Detector.from_model(model.known_as(identity), **dataclasses.asdict(runtime))
