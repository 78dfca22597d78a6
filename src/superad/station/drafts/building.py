"""From a draft to a detector: the fit, then the zones, then the lessons.

Only the fit takes long, so it is kept, and done again only if the images or the options change.
"""

import hashlib
import json
import tempfile
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from superad.errors import DatasetError, OutputError
from superad.evaluation.image_metrics import rate
from superad.evaluation.thresholds import check_promise
from superad.imaging.drawing import encode_mask
from superad.model.file import read_model
from superad.model.learned import Model
from superad.reports.summary import audit_lines, carried_lines, describe, describe_edit
from superad.station.drafts.fitting import fit_apart
from superad.station.drafts.jobs import Run
from superad.station.drafts.schemas import FITTED_USES, Base, Fit, Image, Options, Record, Suspect
from superad.station.drafts.shelf import Shelf
from superad.station.drafts.zones import as_labelme
from superad.station.store import ModelStore, Served

FEWEST_IMAGES = 5


def fit_options(options: Options) -> dict[str, Any]:
    return options.model_dump(exclude={"keep_lessons"})


def has_its_base(draft: Record, images: list[Image]) -> bool:
    """Dropping a suspect that the fit had left out anyway calls for no new fit."""
    if not draft.base or fit_options(draft.base.options) != fit_options(draft.options):
        return False
    good = {each.id for each in images if each.use in FITTED_USES}
    left_out = {each.image for each in draft.base.suspects if each.left_out}
    return set(draft.base.images) - left_out <= good <= set(draft.base.images)


def ingredients(draft: Record, images: list[Image], live: Served | None) -> str | None:
    """A digest of what a detector of this draft is made from. None if it needs a fit first."""
    if not (draft.base and has_its_base(draft, images)):
        return None
    zones = [each.model_dump() for each in draft.zones]
    lessons = live.file if live and _inherits(draft, live) else None
    kept = [each.id for each in _to_teach(draft.base, images)]
    parts = [draft.base.file, zones, zones and draft.zone_image, kept, lessons]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


class Builder:
    def __init__(self, store: ModelStore, shelf: Shelf) -> None:
        self._store, self._shelf = store, shelf
        self.open = lru_cache(2)(lambda file: store.detector(read_model(shelf.folder / file)))
        """The detector in one of the drafts' files."""

    def fit(self, draft: Record, good: list[Image], live: Served | None, run: Run) -> None:
        options = asdict(live.detector.model.settings) if live else {}
        options |= fit_options(draft.options) | asdict(self._store.runtime)
        try:
            with tempfile.TemporaryDirectory() as folder:
                files = {each.name: str(Path(folder, str(each.id))) for each in good}
                for done, each in enumerate(good):
                    run.progress("Gathering the images", done, len(good))
                    Path(files[each.name]).write_bytes(self._shelf.content(draft.id, each.id))
                if live and (roi := live.detector.model.roi) is not None:
                    (path := Path(folder, "region.png")).write_bytes(encode_mask(roi))
                    options["roi"] = str(path)
                fit_apart(files, options, output := Path(folder, "model"), run)
                model = read_model(output)
                self._shelf.folder.mkdir(exist_ok=True)
                output.replace(self._shelf.folder / (file := f"{draft.id}-{model.id}.superad"))
        except OSError as error:
            raise OutputError(f"The fit's files could not be written: {error.strerror}.") from error
        if model.threshold is None:
            raise DatasetError(
                "The images all seem to show one and the same part. Add photographs of others."
            )
        ids = {each.name: each.id for each in good}
        suspects = [
            Suspect(
                image=ids[each.name],
                reason=each.reason,
                box=each.box,
                left_out=each.left_out,
            )
            for each in model.good_set.suspects
        ]
        base = Base(file=file, images=[*ids.values()], options=draft.options, suspects=suspects)
        self._shelf.update(draft.id, base=base)

    def finish(self, draft: Record, images: list[Image], live: Served | None, run: Run) -> None:
        if not (draft.base and (made_from := ingredients(draft, images, live))):
            raise DatasetError("The images or the options changed during the fit. Fit again.")
        detector = fitted = self.open(draft.base.file)
        carried: list[str] = []
        if draft.zones and draft.zone_image:
            run.progress("Placing the zones")
            image = self._shelf.content(draft.id, draft.zone_image)
            detector = detector.with_zones(as_labelme(draft.zones), image)
        if live and _inherits(draft, live):
            old = live.detector.model
            is_same_rate = draft.options.false_reject_rate == old.settings.false_reject_rate
            # Zones in force are in the draft already, where the engineer may have changed them.
            detector = detector.with_edits_of(
                old, zones=not draft.zone_image, threshold=is_same_rate, progress=run.progress
            )
            carried = [*carried_lines(detector.model, old), *detector.doubts]
        taught = {each.picture.name for each in detector.model.lessons}
        if kept := [each for each in _to_teach(draft.base, images) if each.name not in taught]:
            good = {each.name: self._shelf.content(draft.id, each.id) for each in kept}
            detector = detector.teach(good=good, why="Kept at set-up", progress=run.progress)
        run.progress("Saving")
        model, file = detector.model, draft.base.file
        if model is not fitted.model:
            detector.save(self._shelf.folder / (file := f"{draft.id}-{model.id}.superad"))
        fit = Fit(
            file=file,
            made_from=made_from,
            threshold=model.threshold or 0,
            good_scores=model.good_set.scores.tolist(),
            expected_rejects=check_promise(model, model.threshold, rate([]))["expected"] or 0,
            distinct=model.good_set.distinct,
            lessons=len(model.lessons),
            warnings=[*map(describe_edit, model.left_out), *carried, *_warnings(model)],
            notes=describe(model),
        )
        is_same = draft.fit is not None and draft.fit.threshold == fit.threshold
        self._shelf.update(draft.id, fit=fit, **({} if is_same else {"threshold": None}))


def _to_teach(base: Base, images: list[Image]) -> list[Image]:
    left_out = {each.image for each in base.suspects if each.left_out}
    return [each for each in images if each.use == "kept" and each.id in left_out]


def _inherits(draft: Record, live: Served) -> bool:
    model = live.detector.model
    return draft.options.keep_lessons and bool(model.edits or model.is_typed)


def _warnings(model: Model) -> list[str]:
    """What the audit says, apart from the suspects, which are shown as pictures."""
    plain = replace(model, good_set=replace(model.good_set, oddest=()))
    return [line for line in audit_lines(plain) if not line.startswith(" ")]
