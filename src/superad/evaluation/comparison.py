"""Inspect the same images with two models, and keep every verdict that differs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from superad.detector import Detector
from superad.errors import DatasetError, ImageError, SettingsError
from superad.evaluation.provenance import Provenance
from superad.evaluation.seen import Seen, SeenImages
from superad.imaging.drawing import encode_jpeg, shrink
from superad.imaging.finding import require_images
from superad.imaging.labels.folders import labelled_images
from superad.imaging.labels.surroundings import read_tree
from superad.prediction import Prediction, not_inspected
from superad.reports.folders import claim, picture_stem, pictures_in
from superad.support.arrays import Pixels
from superad.support.atomic import write_file
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

PICTURES = "changes"
PICTURE_SIDE = 640
PAGE, TABLE = "compare.html", "compare.csv"
_GAP = 8


@dataclass(frozen=True)
class Answer:
    """One model's prediction, without its pictures."""

    verdict: str
    reason: str | None
    score: float | None
    threshold: float | None
    error: str | None
    seen: Seen | None
    kind: str = ""


@dataclass(frozen=True)
class Pair:
    image: Path
    label: str | None
    """`good` or `defect`, if the folder's layout or labels say."""
    old: Answer
    new: Answer
    picture: str | None
    """Relative to the output folder, if the verdict changed."""

    @property
    def changed(self) -> bool:
        return self.old.verdict != self.new.verdict

    @property
    def effect(self) -> str | None:
        """What the change means for a labelled image. A line rejects whatever does not pass."""
        if not (self.label and self.changed and "pass" in (self.old.verdict, self.new.verdict)):
            return None
        if self.new.verdict == "pass":
            return "false alarm cleared" if self.label == "good" else "defect now missed"
        return "new false alarm" if self.label == "good" else "defect now rejected"


@dataclass(frozen=True)
class Comparison:
    old: Provenance
    new: Provenance
    pairs: list[Pair]
    notes: list[str]


def compare(
    old: Detector, new: Detector, places: Sequence[Path], output: Path, progress: Progress | None
) -> Comparison:
    """It writes the picture of each change into the output folder as it goes."""
    for detector in (old, new):
        if detector.threshold is None:
            raise SettingsError(
                f"{detector.file} has no threshold, so it gives no verdicts. Store one with "
                "superad threshold."
            )
    labels, notes = _images_and_labels(places)
    claim(output / PICTURES)
    for earlier in (output / PAGE, output / TABLE, *pictures_in(output / PICTURES)):
        earlier.unlink(missing_ok=True)
    seen_by_old, seen_by_new = SeenImages(old.model), SeenImages(new.model)

    def inspect(path: Path) -> Pair:
        before, after, picture = _predict(old, path), _predict(new, path), None
        if before.verdict != after.verdict:
            picture = f"{PICTURES}/{picture_stem(path)}.jpg"
            write_file(output / picture, encode_jpeg(_side_by_side(before, after)))
        answers = _answer(before, seen_by_old), _answer(after, seen_by_new)
        return Pair(path, labels[path], *answers, picture)

    pairs = ahead(inspect, labels, new.concurrency)
    done = [pair for _, pair in zip(track(labels, "Comparing", progress), pairs, strict=True)]
    return Comparison(Provenance.of(old), Provenance.of(new), done, notes)


def _images_and_labels(places: Sequence[Path]) -> tuple[dict[Path, str | None], list[str]]:
    """Labels are optional. Where a folder has them, its masks are not inspected as parts."""
    found = require_images(places)
    labels: dict[Path, str | None] = dict.fromkeys(found.images)
    notes = found.notes
    for place in places:
        with suppress(DatasetError):
            listing = labelled_images(read_tree(place))
            notes += listing.lines(only_used=True)
            for sample in listing.samples:
                if sample.image in labels:
                    labels[sample.image] = "defect" if sample.defect else "good"
                for mask in sample.masks:
                    labels.pop(mask, None)
    return labels, notes


def _predict(detector: Detector, path: Path) -> Prediction:
    try:
        return detector.predict(path)
    except ImageError as error:
        return not_inspected(str(path), str(error))


def _answer(prediction: Prediction, seen: SeenImages) -> Answer:
    if prediction.error:
        return Answer("error", None, None, None, prediction.error, None)
    how = seen.how(prediction.image)
    return Answer(
        prediction.verdict,
        prediction.reason,
        prediction.score,
        prediction.threshold,
        None,
        how,
        "; ".join(prediction.kinds),
    )


def _side_by_side(old: Prediction, new: Prediction) -> Pixels:
    """The part and each model's heat map, or grey for a model that could not inspect it."""
    plain = shrink((new if old.error else old).image, PICTURE_SIDE)
    before, after = (
        np.full_like(plain, 200) if each.error else each.overlay(PICTURE_SIDE)
        for each in (old, new)
    )
    gap = np.full((len(plain), _GAP, 3), 255, np.uint8)
    return np.hstack([plain, gap, before, gap, after])
