"""What people do at the station, apart from HTTP: set, undo, change over and check."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from superad.detector import Detector
from superad.errors import LessonError, SettingsError, SuperADError
from superad.line.plan import Product
from superad.station.catalogue import NOTHING_LIVE
from superad.station.drift import CHARTED, drift_of
from superad.station.health import Monitor
from superad.station.history import History
from superad.station.logbook import Author, Logbook
from superad.station.replaying import RecentOutcomes
from superad.station.schemas import (
    Check,
    Drift,
    Edit,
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
        self.decode_slots = threading.Semaphore(2)
        """Held while a stored image is decoded, so that only two are in memory at once."""
        self._recent = RecentOutcomes(history, store)
        self._changing = threading.Lock()

        def models() -> list[Served]:
            return [*store.setup().models.values()]

        monitor.fault_probes.append(lambda: [] if store.active.views else [NOTHING_LIVE])
        monitor.warning_probes.append(lambda: [*store.warnings.values(), *store.left_out()])
        of_first = "Of the active product's first view"
        monitor.gauge(
            "threshold", of_first, lambda: sum(m.detector.threshold or 0 for m in models()[:1])
        )
        monitor.gauge("model_version", of_first, lambda: sum(each.version for each in models()[:1]))
        monitor.gauge(
            "drifting",
            "1 if the line has moved",
            lambda: any(self.drift(each.name).drifting for each in models()),
        )

    def set_threshold(self, new: NewThreshold, author: Author) -> Version:
        meant = self.store.model(new.model).name  # A changeover during the wait must not move it.
        with self.edit(f"The threshold {new.value:.3g} for {meant}", author):
            served = self.as_expected(meant, new.version)
            detector = served.detector.with_threshold(new.value)
            present = served.detector.threshold or 0
            fitted = self.store.since_the_fit(meant)[-1]["threshold"]
            confirmed = doubt_about(detector, present, fitted, new.confirm)
            change = f"Threshold {present:.3g} to {new.value:.3g}{confirmed}"
            self.store.edit(served, detector, "threshold", change, author)
            return self.store.current(meant)

    def clear_left_out(self, edit: Edit, author: Author) -> Version:
        meant = self.store.model(edit.model).name
        with self.edit(f"Clearing what {meant} has left out", author):
            served = self.as_expected(meant, edit.version)
            model = served.detector.model
            if not (numbers := range(len(model.lessons) + 1, len(model.removable) + 1)):
                raise LessonError(f"Nothing is left out of {meant}.")
            change = f"Cleared {len(numbers)} change(s) that had no effect"
            self.store.edit(
                served, served.detector.without_lessons(numbers), "lesson", change, author
            )
            return self.store.current(meant)

    def undo(self, edit: Edit, author: Author) -> Version:
        meant = self.store.model(edit.model).name
        with self.edit(f"An undo for {meant}", author):
            self.store.undo(self.as_expected(meant, edit.version), author)
            return self.store.current(meant)

    def change_over(self, product: Product, author: Author) -> None:
        """It does not wait for a lesson, which belongs to its model and not to the product."""
        for prepare in self.before_changeover:
            prepare()
        self.store.activate(product.name, author)
        self.monitor.lapse.note("waiting", "No part has come since the changeover.")

    def preview(self, threshold: float, model: str | None) -> ThresholdPreview:
        served = self.store.model(model)
        recent = self._recent.of(served, PREVIEWED)

        def rejected(limit: float) -> int:
            return sum(each.fails_at(limit) for each in recent)

        good = (each for each in served.detector.checked.lessons if each.label == "good")
        return ThresholdPreview(
            parts=len(recent),
            rejected_now=rejected(served.detector.threshold or 0),
            rejected=rejected(threshold),
            known_defects_passed=served.detector.defects_at_risk(threshold),
            taught_good_rejected=[x.picture.name for x in good if x.shortfall(threshold)],
        )

    def self_check(self, model: str | None = None) -> SelfCheck:
        """Without a name, every model of the active product."""
        checks, active = [], [view.model_name for view in self.store.active.views]
        for served in map(
            self.store.model, dict.fromkeys(active if active and not model else [model])
        ):
            checks += [Check(**vars(each)) for each in served.detector.self_check()]
            checks += check_spoiled(served.detector)
        return SelfCheck(ok=all(check.ok for check in checks), checks=checks)

    def drift(self, model: str | None) -> Drift:
        served = self.store.model(model)
        return drift_of(served.detector.model, self.history.recent(served.name, CHARTED))

    @contextmanager
    def edit(self, attempt: str, author: Author) -> Iterator[None]:
        """One change to a model at a time. A refusal is logged too."""
        with self._changing:
            try:
                yield
            except SuperADError as error:
                self.logbook.add("refusal", f"{attempt} was refused. {error}", author)
                raise

    def as_expected(self, name: str, version: int | None) -> Served:
        served = self.store.served[name]
        if version not in (None, served.version):
            raise LessonError(
                f"{name} is at version {served.version}, not {version}. Someone else has "
                "changed it. Look at its history, and try again."
            )
        return served


def doubt_about(proposed: Detector, present: float, fitted: float, confirmed: bool) -> str:
    """Refuses a threshold that looks like a mistake. Returns the log's note if it is confirmed."""
    value, doubt = proposed.threshold or 0, None
    if not fitted / USUAL_FACTOR <= value <= fitted * USUAL_FACTOR:
        doubt = f"is far from the fitted {fitted:.3g}"
    elif value > present and (passed := [each for each in check_spoiled(proposed) if not each.ok]):
        doubt = f"would pass {passed[0].image} drawn all over it"
    if doubt and not confirmed:
        raise Unconfirmed(f"A threshold of {value:.3g} {doubt}. Confirm it if you mean it.")
    return ", confirmed" if doubt else ""


def view_of(part: Inspection, name: str | None) -> ViewResult:
    """Without a name, the view that decided."""
    for view in part.views:
        if view.view == (part.view if name is None else name):
            return view
    known = ", ".join(view.view for view in part.views)
    raise SettingsError(f"Inspection {part.id} has no view {name!r}. It has: {known}.")
