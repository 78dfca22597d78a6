"""What people do at the station, apart from HTTP: teach, set, undo, change over and check."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from superad.detector import Detector
from superad.errors import LessonError, SettingsError, SuperADError
from superad.line.plan import Product
from superad.station.drift import CHARTED, drift_of
from superad.station.health import Monitor
from superad.station.history import History
from superad.station.logbook import Author, Logbook
from superad.station.schemas import (
    Check,
    Drift,
    Edit,
    Feedback,
    Inspection,
    NewThreshold,
    SelfCheck,
    ThresholdPreview,
    Version,
    ViewResult,
)
from superad.station.spoiling import check_spoiled
from superad.station.store import ModelStore, Served

PREVIEWED = 200
# A threshold that is further than this factor from the fitted one is likely a slip of the hand.
USUAL_FACTOR = 2


class Unconfirmed(LessonError):
    """A change that looks like a mistake. It is taken if it is sent again with `confirm`."""


class Station:
    def __init__(self, store: ModelStore, history: History, monitor: Monitor) -> None:
        self.store, self.history, self.monitor = store, history, monitor
        self.logbook = Logbook(history.database)
        self.before_changeover: list[Callable[[], None]] = []
        self.decode_slots = threading.Semaphore(Detector.concurrency)
        """Held while a stored image is decoded, so that few are in memory at once."""
        self._changing = threading.Lock()

        def models() -> list[Served]:
            return [*store.setup().models.values()]

        of_first = "Of the active product's first view"
        monitor.gauge("threshold", of_first, lambda: models()[0].detector.threshold or 0)
        monitor.gauge("model_version", of_first, lambda: models()[0].version)
        monitor.gauge(
            "drifting",
            "1 if the line has moved",
            lambda: any(self.drift(each.name).drifting for each in models()),
        )

    def give_feedback(self, number: int, feedback: Feedback, author: Author) -> Version:
        """Teach the model that judged a view of a part."""
        with self._edit(f"Marking inspection {number} as {feedback.label}", author):
            part = self.history.get(number)
            view = part and view_of(part, feedback.view)
            row = self.history.view_id(number, view.view) if view else 0
            if not (view and (pictures := self.history.pictures.get(row))):
                raise LessonError("No picture of this part is stored, so it cannot be taught.")
            if view.feedback:
                raise LessonError(f"This part is marked {view.feedback}. Undo that lesson first.")
            if not (served := self.store.served.get(view.model)):
                raise LessonError(f"The model {view.model} is not being served.")
            example = {f"{view.image} (inspection {number})": pictures.original}
            good, bad = (example, None) if feedback.label == "good" else (None, example)
            taught = served.detector.teach(good=good, bad=bad, who=author.who, why=author.why)
            change = f"{view.image} is {'good' if good else 'a defect'}"
            self.store.advance(served, taught, change, author, (row, feedback.label))
            return self.store.current(served.name)

    def set_threshold(self, new: NewThreshold, author: Author) -> Version:
        meant = self.store.model(new.model).name  # A changeover during the wait must not move it.
        with self._edit(f"The threshold {new.value:.3g} for {meant}", author):
            served = self._as_expected(meant, new)
            detector = served.detector.with_threshold(new.value)
            doubt = self._doubt(served, detector)
            if doubt and not new.confirm:
                raise Unconfirmed(f"{doubt} Confirm it if you mean it.")
            change = f"Threshold {served.detector.threshold:.3g} to {new.value:.3g}"
            self.store.advance(served, detector, change + ", confirmed" * bool(doubt), author)
            return self.store.current(meant)

    def undo(self, edit: Edit, author: Author) -> Version:
        meant = self.store.model(edit.model).name
        with self._edit(f"An undo for {meant}", author):
            self.store.undo(self._as_expected(meant, edit), author)
            return self.store.current(meant)

    def change_over(self, product: Product, author: Author) -> None:
        """It does not wait for a lesson, which belongs to its model and not to the product."""
        for prepare in self.before_changeover:
            prepare()
        self.store.activate(product, author)

    def preview(self, threshold: float, model: str | None) -> ThresholdPreview:
        served = self.store.model(model)
        recent = self.history.recent(served.name, PREVIEWED)

        def rejected(limit: float) -> int:
            return sum(
                row["score"] > limit or row["reason"] not in (None, "defect") for row in recent
            )

        return ThresholdPreview(
            parts=len(recent),
            rejected_now=rejected(served.detector.threshold or 0),
            rejected=rejected(threshold),
            known_defects_passed=served.detector.defects_at_risk(threshold),
        )

    def self_check(self) -> SelfCheck:
        """Every model of the active product."""
        checks = []
        for served in {each.name: each for each in self.store.setup().models.values()}.values():
            checks += [Check(**vars(each)) for each in served.detector.self_check()]
            checks += check_spoiled(served.detector)
        return SelfCheck(ok=all(check.ok for check in checks), checks=checks)

    def drift(self, model: str | None) -> Drift:
        served = self.store.model(model)
        return drift_of(served.detector.model, self.history.recent(served.name, CHARTED))

    @contextmanager
    def _edit(self, attempt: str, author: Author) -> Iterator[None]:
        """One change to a model at a time. A refusal is logged too."""
        with self._changing:
            try:
                yield
            except SuperADError as error:
                self.logbook.add("refusal", f"{attempt} was refused. {error}", author)
                raise

    def _as_expected(self, name: str, edit: Edit) -> Served:
        served = self.store.served[name]
        if edit.version not in (None, served.version):
            raise LessonError(
                f"{name} is at version {served.version}, not {edit.version}. Someone else has "
                "changed it. Look at its history, and try again."
            )
        return served

    def _doubt(self, served: Served, proposed: Detector) -> str | None:
        value, fitted = proposed.threshold or 0, self.store.fitted_thresholds[served.name]
        if not fitted / USUAL_FACTOR <= value <= fitted * USUAL_FACTOR:
            return f"A threshold of {value:.3g} is far from the fitted {fitted:.3g}."
        is_looser = value > (served.detector.threshold or 0)
        if is_looser and (passed := [each for each in check_spoiled(proposed) if not each.ok]):
            return f"A threshold of {value:.3g} would pass {passed[0].image} drawn all over it."
        return None


def view_of(part: Inspection, name: str | None) -> ViewResult:
    """Without a name, the view that decided."""
    for view in part.views:
        if view.view == (part.view if name is None else name):
            return view
    known = ", ".join(view.view for view in part.views)
    raise SettingsError(f"Inspection {part.id} has no view {name!r}. It has: {known}.")
