"""`superad.evaluate`: measure a detector on a labelled folder, and keep the record."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from superad.detector import Detector
from superad.errors import SettingsError
from superad.evaluation import evaluate as measuring
from superad.evaluation.report import caveats, figures_of, write_report
from superad.imaging.labels.folders import labelled_images
from superad.imaging.labels.names import FolderNames
from superad.imaging.labels.surroundings import read_tree
from superad.model.learned import Model
from superad.settings import check_threshold
from superad.support.atomic import check_writable
from superad.support.progress import Progress


@dataclass(frozen=True, repr=False)
class Validation:
    """How a model did on labelled images that it had not seen."""

    model: Model
    evaluation: measuring.Evaluation
    folder: Path
    roles: Sequence[str]
    """Each folder's role and count."""

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return figures_of(self.model, self.evaluation) | self.evaluation.record()

    @property
    def recall(self) -> float | None:
        return self.metrics["recall"]["value"]  # type: ignore[no-any-return]

    @property
    def false_reject_rate(self) -> float | None:
        return self.metrics["false_reject_rate"]["value"]  # type: ignore[no-any-return]

    @property
    def image_auroc(self) -> float | None:
        return self.metrics["image_auroc"]  # type: ignore[no-any-return]

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [self.metrics["promise"]["finding"], *caveats(self.evaluation)]
        if errors := self.evaluation.errors:
            notes.append(f"{len(errors)} image(s) could not be inspected, and are in no figure.")
        return notes

    def save(self, folder: str | os.PathLike[str], notes: Sequence[str] = ()) -> None:
        """Write report.html, with these notes at its top, and metrics.json."""
        name = self.folder.resolve().name
        write_report(Path(folder), name, self.model, self.evaluation, notes, self.roles)

    def __repr__(self) -> str:
        names = ("recall", "false_reject_rate", "image_auroc", "notes")
        return f"Validation({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def evaluate(
    detector: Detector | str | os.PathLike[str],
    labelled: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    progress: Progress | None = None,
    **folder_names: Any,
) -> Validation:
    """Measure a detector or a model file. With `output`, write the report into that folder."""
    check_threshold(threshold)
    folders = FolderNames.take_from(folder_names)
    if folder_names:
        raise SettingsError(f"evaluate has no setting {next(iter(folder_names))!r}.")
    if output is not None:
        check_writable(Path(output, "report.html"))
    loaded = detector if isinstance(detector, Detector) else Detector.load(detector)
    validation = validate(loaded, Path(labelled), folders, threshold, progress)
    if output is not None:
        validation.save(output)
    return validation


def validate(
    detector: Detector,
    labelled: Path,
    folders: FolderNames,
    threshold: float | None,
    progress: Progress | None,
    announce: Callable[..., None] | None = None,
) -> Validation:
    """`announce` is given each folder's role before the long work starts."""
    listing = labelled_images(read_tree(labelled, folders))
    roles = listing.lines() + listing.notes
    if announce:
        announce(*roles)
    measuring.check_masks(listing.samples, detector.runtime.max_pixels, progress)
    evaluation = measuring.evaluate(detector, listing.samples, threshold, progress)
    return Validation(detector.checked, evaluation, labelled, roles)
