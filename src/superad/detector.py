"""Fit, predict, teach, save and load. Read this file first."""

import dataclasses
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
from msgspec.structs import replace

from superad.engines.devices import open_engine
from superad.engines.interface import Engine
from superad.errors import DatasetError, ImageError, LessonError, SettingsError
from superad.imaging.decoding import ImageSource, decode
from superad.imaging.depth import to_rgb
from superad.imaging.labels.names import FolderNames
from superad.imaging.labels.region import read_roi
from superad.imaging.labels.selection import Selection, select_defects, select_good
from superad.imaging.labels.zones import DrawnZones, ZoneSource, read_zones, zones_image
from superad.imaging.sources import ImageSources, Named, is_several, stream_sources
from superad.inspection.examining import Check, reexamined, self_check
from superad.inspection.explain import explain, placement_of
from superad.inspection.judge import judge, passes_from
from superad.inspection.measure import Measurement, Scorer, Searcher, camera_of
from superad.inspection.sizes import check_size
from superad.learning.carrying import lessons_to_carry, settings_to_carry
from superad.learning.defect_lessons import with_mask_gain
from superad.learning.editing import apply_edits, without_edits
from superad.learning.good_images import survey
from superad.learning.new_edits import defect_lessons, good_lessons, original, zoning
from superad.learning.pacing import fit_in_time
from superad.method.framing import Framing
from superad.model.edits import AnyEdit, Lesson, ThresholdSetting, Zoning
from superad.model.file import backbone_of, read_model, with_weights, write_model
from superad.model.learned import Model
from superad.model.news import doubts_about, newly_left_out
from superad.model.pictures import Picture
from superad.prediction import NEVER, SCORE_REASONS, Prediction, Predictions, not_inspected
from superad.settings import Runtime, check_threshold, runtime_options, split_options
from superad.support.arrays import Floats, Pixels
from superad.support.prefetch import ahead, images_in_flight
from superad.support.progress import Progress


class Detector:
    """A model on an engine. It never changes, and may be used from several threads."""

    file: Path | None = None
    """The file that it was loaded from, if its model is still that file's."""

    left_out: tuple[str, ...] = ()
    """Why each edit was left out by the call that made this detector."""
    doubts: tuple[str, ...] = ()
    """What else a person should know of that call, such as a defect that may be a good part."""

    def __init__(
        self, model: Model, engine: Engine, runtime: Runtime, searcher: Searcher | None = None
    ) -> None:
        self.model, self.engine, self.runtime = model, engine, runtime
        self.scorer = Scorer(model, engine, searcher)

    @classmethod
    def fit(
        cls,
        good: ImageSources,
        *,
        roi: ImageSource | None = None,
        zones: ZoneSource | None = None,
        bad: ImageSources | None = None,
        kind: str | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> "Detector":
        """Learn what good parts look like. The options are in Settings, Runtime and FolderNames."""
        folders = FolderNames.take_from(options)
        settings, runtime = split_options(options)
        region = None if roi is None else read_roi(roi, runtime.max_pixels)
        drawn = None if zones is None else read_zones(zones)
        defects = None if bad is None else select_defects(bad, folders)
        images = survey(
            select_good(good, folders, zones if roi is None else roi),
            settings,
            region,
            runtime.max_pixels,
            progress,
        )
        detector = cls(*fit_in_time(images, region, settings, runtime, progress), runtime)
        if drawn:
            detector = detector._with_zones(drawn, zones_image(drawn, None, images.images))
        return detector._with_defects(defects, kind, progress) if defects else detector

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Detector":
        """Open a model file. The options are the fields of Runtime."""
        detector = cls.from_model(read_model(Path(path)), **options)
        detector.file = Path(path).absolute()
        return detector

    @classmethod
    def from_model(cls, model: Model, **options: Any) -> "Detector":
        runtime = runtime_options(options)
        backbone, shapes = backbone_of(model), camera_of(model).tile_shapes()
        engine = open_engine(backbone, model.recipe.encoding, runtime, model.quantisation, shapes)
        return cls(model, engine, runtime)

    def save(self, path: str | os.PathLike[str], embed_weights: bool = False) -> None:
        """Write one file. With the weights embedded, it needs no network and no cache."""
        model = with_weights(self.model, self.engine.backbone) if embed_weights else self.model
        write_model(Path(path), model)

    @property
    def threshold(self) -> float | None:
        return self.model.threshold

    @property
    def concurrency(self) -> int:
        """How many images to inspect at once."""
        return images_in_flight(self.runtime.threads, math.prod(self.model.geometry.largest))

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

        return ahead(inspect, stream_sources(images, self.runtime.max_pixels), self.concurrency)

    def _inspect(self, source: ImageSource, threshold: float | None) -> Prediction:
        image = self.read(source)
        return self.judge(image, self.measure(image), threshold)

    def read(self, source: ImageSource) -> Pixels:
        """The upright 8-bit RGB image, if it is one that this model can judge."""
        decoded = decode(source, self.runtime.max_pixels)
        check_size(self.model, decoded.shape, decoded.name)
        return to_rgb(decoded, self.model.window or self.model.depth)

    def measure(self, image: Pixels) -> Measurement:
        return self.scorer.measure(self.scorer.encode(self.scorer.prepare(image)))

    def judge(
        self, image: Pixels, measurement: Measurement, threshold: float | None = None
    ) -> Prediction:
        return judge(self.model, image, measurement, threshold or self.threshold)

    def passes_from(self, prediction: Prediction) -> float:
        """The lowest threshold at which one of this detector's predictions would be a pass."""
        if prediction.measurement is None:  # The image could not be read.
            return NEVER
        height, width, _ = prediction.image.shape
        return passes_from(self.model, (height, width), prediction.measurement)

    def explain(self, prediction: Prediction, region: int = 0) -> Pixels:
        """A picture of one of this detector's regions, beside the good patch most like it."""
        if not 0 <= region < len(prediction.regions):
            raise SettingsError(f"There is no region {region} among {len(prediction.regions)}.")
        return explain(self.scorer, prediction, [prediction.regions[region]])

    def teach(
        self,
        good: ImageSources | None = None,
        bad: ImageSources | None = None,
        *,
        kind: str | None = None,
        masks: Mapping[str, ImageSource] | None = None,
        who: str | None = None,
        why: str | None = None,
        progress: Progress | None = None,
        **folder_names: Any,
    ) -> "Detector":
        """A new detector that passes `good` and fails `bad`, or a LessonError that says why not.

        Of several lessons, those that cannot be learned are named in its `left_out`.
        """
        folders = FolderNames.take_from(folder_names)
        if folder_names:
            raise SettingsError(f"teach has no setting {next(iter(folder_names))!r}.")
        lessons: list[Lesson] = []
        if bad is not None:
            lessons += defect_lessons(select_defects(bad, folders), self._keep, kind, masks or {})
        if good is not None:
            lessons += good_lessons(select_good(good, folders), self._keep)
        if not lessons:
            raise SettingsError("A lesson needs good or bad images.")
        taught = self._edited([replace(each, who=who, why=why) for each in lessons], progress)
        if len(taught.model.lessons) == len(self.model.lessons):
            raise LessonError(" ".join(taught.left_out))
        return taught

    def with_lessons_of(
        self, other: "Detector | Model", *, progress: Progress | None = None
    ) -> "Detector":
        """A new detector that has learned another's lessons too, but for those in `left_out`."""
        old = other.model if isinstance(other, Detector) else other
        return self._edited(lessons_to_carry(self.model, old), progress)

    def with_edits_of(
        self,
        other: "Detector | Model",
        *,
        zones: bool = True,
        threshold: bool = True,
        progress: Progress | None = None,
    ) -> "Detector":
        """The same with the other's zones and threshold too. A typed value keeps its strictness."""
        old = other.model if isinstance(other, Detector) else other

        def open_old() -> Scorer:
            return self.from_model(old, **dataclasses.asdict(self.runtime)).scorer

        settings = settings_to_carry(self.model, old, open_old)
        wanted = [x for x in settings if (zones if isinstance(x, Zoning) else threshold)]
        return self._edited([*wanted, *lessons_to_carry(self.model, old)], progress)

    def without_lessons(
        self, numbers: Collection[int], *, progress: Progress | None = None
    ) -> "Detector":
        """A new detector without these lessons. They are counted from 1, and the edits that were
        left out follow them."""
        listed = self.model.removable
        if unknown := [each for each in numbers if not 1 <= each <= len(listed)]:
            raise SettingsError(f"There is no lesson {unknown[0]} among {len(listed)}.")
        return self._after(without_edits(self.scorer, [listed[x - 1] for x in numbers], progress))

    def with_zones(self, zones: ZoneSource | None, image: ImageSource | None = None) -> "Detector":
        """A new detector with the zones of a LabelMe file, which were drawn on this good image."""
        drawn = None if zones is None else read_zones(zones)
        return self._with_zones(
            drawn, zones_image(drawn, image, []) if drawn and drawn.zones else None
        )

    def zone_outlines(self, prediction: Prediction) -> list[tuple[str, Floats]]:
        """Each zone's name with a polygon of it, in the pixels of this prediction's image."""
        framing = self._framing(prediction)
        if framing is None or (zones := self.model.zones) is None:
            return []
        return [(zone.name, framing.points_at(x)) for zone in zones.every for x in zone.outlines]

    def part_outline(self, prediction: Prediction) -> Floats | None:
        """The four corners of the found part's box, in the pixels of this prediction's image."""
        if prediction.pose is None or (framing := self._framing(prediction)) is None:
            return None
        return framing.points_at(np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32))

    def with_threshold(self, threshold: float) -> "Detector":
        """A new detector with this threshold, which no lesson and no zone will move."""
        check_threshold(threshold)
        if at_risk := self.defects_at_risk(threshold):
            highest = min(each.bound for each in self.checked.lessons if each.label == "defect")
            raise LessonError(
                f"A threshold of {threshold:.4g} could pass the known defect {at_risk[0]}. Engines "
                f"differ a little, so it must be under {highest:.4g}."
            )
        return self._edited([ThresholdSetting(value=float(threshold))], strict=True)

    def with_false_reject_rate(self, rate: float) -> "Detector":
        """A new detector with the threshold, and the promise, that `fit` gives for this rate."""
        rate = dataclasses.replace(self.model.settings, false_reject_rate=rate).false_reject_rate
        return self._edited([ThresholdSetting(rate=rate)], strict=True)

    def defects_at_risk(self, threshold: float) -> list[str]:
        """The known defects that raising the threshold to this would pass, or nearly pass."""
        return self.checked.defects_at_risk(threshold)

    @cached_property
    def checked(self) -> Model:
        """Its model, with true bounds for the lessons that an earlier release has stored."""
        checked = reexamined(self.scorer, ()).model
        return checked if checked is self.model else checked.known_as(self.model.id)

    def self_check(self) -> list[Check]:
        """Inspect the stored good samples and every lesson again."""
        return self_check(self.scorer)

    def _with(self, model: Model) -> "Detector":
        return Detector(model, self.engine, self.runtime, self.scorer.searcher)

    def _keep(self, image: Named) -> Picture:
        """An image that an earlier edit holds is stored only once."""
        picture = original(image, self.read(image.source), self.model.window)
        held = (x.picture.content for x in self.model.edits if isinstance(x, Zoning) and x.picture)
        return replace(
            picture, content=next((x for x in held if x == picture.content), picture.content)
        )

    def _edited(
        self, edits: Sequence[AnyEdit], progress: Progress | None = None, strict: bool = False
    ) -> "Detector":
        return self._after(apply_edits(self.scorer, edits, progress, strict))

    def _after(self, scorer: Scorer) -> "Detector":
        edited = Detector(scorer.model, self.engine, self.runtime, scorer.searcher)
        edited.left_out = newly_left_out(scorer.model, self.model)
        edited.doubts = doubts_about(scorer.model, self.model)
        return edited

    def _with_defects(
        self, defects: Selection, kind: str | None, progress: Progress | None
    ) -> "Detector":
        """The defects that are given at fit also place the mask's level, and never stop the fit."""
        if self.threshold is None:
            good = self.model.good_set
            notes = ("The defects were not taught: one good image is too few.", *good.notes)
            return self._with(replace(self.model, good_set=replace(good, notes=notes)))
        lessons = defect_lessons(defects, self._keep, kind, {})
        taught = self._edited([replace(each, why="given at fit") for each in lessons], progress)
        # A box says where a defect is, but not how wide its mask should be.
        outlined = {name for name, sample in defects.samples.items() if sample.is_outlined}
        scored = (each for each in taught.model.lessons if each.reason in SCORE_REASONS)
        model = with_mask_gain(taught.scorer, [x for x in scored if x.picture.name in outlined])
        return self._after(taught.scorer.with_model(model))

    def _with_zones(self, drawn: DrawnZones | None, image: ImageSource | None) -> "Detector":
        if drawn is None or not drawn.zones or image is None:
            return self._edited([Zoning((), None)], strict=True)
        picture = self._keep(Named(drawn.image_name or "The zones' image", image))
        return self._edited([zoning(drawn, picture)], strict=True)

    def _framing(self, prediction: Prediction) -> Framing | None:
        if not prediction.image.size or (self.model.locator and prediction.pose is None):
            return None
        height, width, _ = prediction.image.shape
        return self.scorer.camera.framing((height, width), placement_of(prediction))

    def __reduce__(self) -> tuple[Any, ...]:
        """An engine cannot be pickled, so the process that unpickles a detector starts its own."""
        return _unpickle, (self.model, self.model.id, self.runtime), {"file": self.file}


def _unpickle(model: Model, identity: str, runtime: Runtime) -> Detector:
    return Detector.from_model(model.known_as(identity), **dataclasses.asdict(runtime))
