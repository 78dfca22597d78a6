"""The steps of setting a product up, apart from HTTP."""

from contextlib import suppress
from pathlib import Path

from superad.detector import Detector
from superad.errors import DatasetError, ImageError, LessonError, SettingsError
from superad.imaging.drawing import encode_jpeg, shrink
from superad.prediction import Verdict
from superad.settings import Settings
from superad.station.drafts import schemas
from superad.station.drafts.building import (
    FEWEST_IMAGES,
    Builder,
    fit_options,
    has_its_base,
    ingredients,
)
from superad.station.drafts.collecting import Collector
from superad.station.drafts.jobs import Jobs, Run
from superad.station.drafts.schemas import FITTED_USES, Image, Record
from superad.station.drafts.shelf import Shelf
from superad.station.drafts.trials import trial
from superad.station.drafts.zones import zones_on
from superad.station.equipment import Equipment
from superad.station.logbook import Author
from superad.station.places import part_outline
from superad.station.products import Products
from superad.station.replaying import outcome_of, replay
from superad.station.schemas import Version
from superad.station.station import Station, doubt_about
from superad.station.store import Served
from superad.support.atomic import remove_drafts
from superad.support.progress import track

REPLAYED: dict[Verdict, int] = {"pass": 25, "fail": 25}
PICTURE_SIDE = 2048
_TRIED_FOR_ZONES = 5


class Workshop:
    def __init__(self, station: Station, equipment: Equipment, folder: Path) -> None:
        remove_drafts(folder)
        self._station, self._store = station, station.store
        self.shelf, self.products = Shelf(station.history.database, folder), Products(station)
        self.collector, self.jobs = Collector(station, equipment, self.shelf), Jobs(self.shelf)
        self._builder = Builder(station.store, self.shelf)

    def close(self) -> None:
        self.jobs.cancel()

    def start(self, wanted: schemas.NewDraft) -> int:
        record = Record(**dict(wanted))
        if live := self._live(record):
            settings = vars(live.detector.model.settings)
            record.options = schemas.Options(
                **{n: settings[n] for n in fit_options(record.options)}
            )
            views = self._store.products[wanted.product].views
            record.camera = next(each.camera_name for each in views if each.name == wanted.view)
        else:  # What would keep it from going live is said now, before any work is done.
            self.products.with_view(wanted.product, wanted.view, wanted.camera)
        return self.shelf.update(self.shelf.add(record), camera=record.camera).id

    def describe(self, number: int) -> schemas.Draft:
        run = last if (last := self.jobs.last) and last.draft == number else None
        # The job is looked at first, so that it is never seen to have ended without its result.
        job = run.job if run and not run.ended.is_set() else None
        draft, images = self.shelf.get(number), self.shelf.images(number)
        if run:
            draft.problem = None if job else run.problem
        live = self._live(draft)
        is_fitted = bool(draft.fit and draft.fit.made_from == ingredients(draft, images, live))
        checked = draft.check.made_from if draft.check else None
        is_as_it_went = draft.live_from == _chosen(draft, images)
        return schemas.Draft(
            **dict(draft),
            model=live.name if live else None,
            images=images,
            job=job,
            is_fitted=is_fitted,
            is_checked=is_fitted and checked == _checked_with(draft, images, live),
            is_live=bool(live and is_as_it_went and self._has_version(live, draft.live_version)),
        )

    def change(self, number: int, wanted: schemas.DraftChange) -> None:
        changes = {name: getattr(wanted, name) for name in wanted.model_fields_set}
        draft = self.shelf.get(number).model_copy(update=changes)
        Settings(**fit_options(draft.options))
        good = [each.id for each in self.shelf.images(number) if each.use in FITTED_USES]
        if draft.zones and draft.zone_image not in good:
            raise SettingsError("Zones are drawn on one of the good images. Name it in zone_image.")
        if draft.base and self.jobs.forget_problem(number):  # The change may well have mended it.
            changes["problem"] = None
        self.shelf.update(number, **changes)

    def fit(self, number: int) -> None:
        if (count := len(self._good(self.shelf.get(number).id))) < FEWEST_IMAGES:
            raise DatasetError(
                f"A fit needs at least {FEWEST_IMAGES} good images, and there are {count}. "
                "Thirty or more give far fewer false rejects."
            )
        self.jobs.start(Run(number, "fit"), self._fit)

    def check(self, number: int) -> None:
        self._fitted(number)
        self.jobs.start(Run(number, "check"), self._check)

    def trial(self, number: int, threshold: float | None) -> schemas.Trial:
        draft, detector = self._fitted(number)
        if not (draft.is_checked and draft.check):
            raise LessonError("The draft has not been checked as it is now.")
        chosen = threshold or draft.threshold or detector.threshold or 0
        return trial(detector, draft.check, draft.images, chosen)

    def go_live(self, number: int, wanted: schemas.GoLive, author: Author) -> Version:
        with self._station.edit(f"Going live with {self.shelf.get(number).product}", author):
            draft, detector = self._fitted(number)
            change = f"Fitted on {detector.model.good_set.count} good images"
            if draft.threshold:
                fitted, detector = detector.threshold or 0, detector.with_threshold(draft.threshold)
                change += f", threshold {fitted:.3g} to {draft.threshold:.3g}"
                change += doubt_about(detector, fitted, fitted, wanted.confirm)
            if live := self._live(draft):
                self._store.refit(live, detector, change, author)
            else:
                where = (draft.product, draft.view, draft.camera)
                self.products.add_view(*where, detector, change, author)
            version = self._store.current(str(self.products.model_of(draft.product, draft.view)))
            self.shelf.update(
                number, live_version=version.id, live_from=_chosen(draft, draft.images)
            )
        if wanted.change_over and self._store.active.name != draft.product:
            self._station.change_over(self._store.product(draft.product), author)
        return version

    def picture(self, number: int, image: int, heat: bool) -> bytes:
        content = self.shelf.content(number, image)
        if heat:
            draft, detector = self._fitted(number)
            return encode_jpeg(detector.predict(content, draft.threshold).overlay(PICTURE_SIDE))
        return encode_jpeg(shrink(self.collector.pixels(content), PICTURE_SIDE))

    def outlines(self, number: int, image: int) -> schemas.Outlines:
        if not (base := self.shelf.get(number).base):
            raise LessonError("The part is found by a fit, and there has been none yet.")
        detector = self._builder.open(base.file)
        found = detector.predict(self.shelf.content(number, image))
        locator = detector.model.locator
        is_ambiguous = bool(locator and len(locator.equal_turns))
        return schemas.Outlines(part=part_outline(detector, found), is_ambiguous=is_ambiguous)

    def _inherit_zones(self, draft: Record) -> None:
        """A refit starts with the live model's zones, unless some were ever drawn in the draft."""
        if draft.zone_image or not ((live := self._live(draft)) and live.detector.model.zones):
            return
        assert draft.base
        refit = self._builder.open(draft.base.file).model
        for image in self._good(draft.id)[:_TRIED_FOR_ZONES]:
            with suppress(ImageError):
                found = live.detector.predict(self.shelf.content(draft.id, image.id))
                if zones := zones_on(live.detector, found, refit):
                    self.shelf.update(draft.id, zones=zones, zone_image=image.id)
                    return
        raise DatasetError(
            "The live model has zones, but does not find its part in these images. Draw them again."
        )

    def _fit(self, run: Run) -> None:
        draft = self.shelf.get(run.draft)
        if not has_its_base(draft, good := self._good(draft.id)):
            self._builder.fit(draft, good, self._live(draft), run)
        self._inherit_zones(self.shelf.get(run.draft))  # Unless some were drawn in the meantime.
        draft = self.shelf.get(run.draft)
        self._builder.finish(draft, self.shelf.images(draft.id), self._live(draft), run)

    def _check(self, run: Run) -> None:
        draft, detector = self._fitted(run.draft)
        live, earlier = self._live(draft), draft.check
        made_from = _checked_with(draft, draft.images, live)
        # Another test image calls for no second look at the others.
        is_alike = earlier and earlier.made_from.split(" ")[:2] == made_from.split(" ")[:2]
        known = {each.image: each for each in earlier.images} if earlier and is_alike else {}
        tested = []
        for image in track(_tests(draft.images), "Judging the test images", run.progress):
            if image not in known:
                outcome = outcome_of(detector, self.shelf.content(draft.id, image))
                known[image] = schemas.Tested(image=image, **dict(outcome))
            tested.append(known[image])
        recent = earlier.recent if earlier and is_alike else []
        if live and not is_alike:
            recent = [*replay(self._station.history, live, detector, REPLAYED, run.progress)]
        check = schemas.Check(made_from=made_from, images=tested, recent=recent)
        self.shelf.update(draft.id, check=check)

    def _fitted(self, number: int) -> tuple[schemas.Draft, Detector]:
        if not ((draft := self.describe(number)).is_fitted and draft.fit):
            raise LessonError(
                "The draft, or the lessons of its product, changed after the last fit. Fit again."
                if draft.fit
                else "The draft has not been fitted yet."
            )
        return draft, self._builder.open(draft.fit.file)

    def _live(self, draft: Record) -> Served | None:
        return self._store.served.get(self.products.model_of(draft.product, draft.view) or "")

    def _good(self, number: int) -> list[Image]:
        return [each for each in self.shelf.images(number) if each.use in FITTED_USES]

    def _has_version(self, live: Served, version: int | None) -> bool:
        return bool(self._store.since_the_fit(live.name)[-1]["id"] == version)


def _tests(images: list[Image]) -> list[int]:
    return [each.id for each in images if each.use not in FITTED_USES]


def _checked_with(draft: Record, images: list[Image], live: Served | None) -> str:
    return f"{draft.fit and draft.fit.file} {live and live.version} {_tests(images)}"


def _chosen(draft: Record, images: list[Image]) -> str:
    """All that the engineer chose, without the lessons that the line has added since."""
    return f"{ingredients(draft, images, None)} {draft.threshold} {draft.options.keep_lessons}"
