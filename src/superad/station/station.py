"""What the station does, apart from HTTP."""

import threading
import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from superad.errors import ImageError, LessonError
from superad.prediction import error_dict
from superad.station.drift import CHARTED, drift_of
from superad.station.history import Entry, History
from superad.station.pictures import pictures_of
from superad.station.schemas import (
    Check,
    Drift,
    Feedback,
    Inspection,
    NewThreshold,
    SelfCheck,
    ThresholdPreview,
    Version,
)
from superad.station.store import ModelStore

PREVIEWED = 200


class Station:
    def __init__(self, store: ModelStore, history: History) -> None:
        self.store, self.history = store, history
        self.problems: dict[str, str] = {}
        """What is wrong at the moment, by its source."""
        self._changing = threading.Lock()
        self.decode_slots = threading.Semaphore(store.active.detector.concurrency)
        """Held while an image is decoded, so that few are in memory at once."""
        self.metrics = metrics = CollectorRegistry()
        labels = ("model", "verdict")
        self._count = Counter("superad_inspections", "Inspections", labels, registry=metrics)
        self._seconds = Histogram("superad_inspection_seconds", "Time taken", registry=metrics)
        for name, meaning, read in (
            ("threshold", "Of the active model", lambda: store.active.detector.threshold or 0),
            ("model_version", "Of the active model", lambda: store.active.version),
            ("drifting", "1 if the line has moved", lambda: self.drift().drifting),
        ):
            Gauge(f"superad_{name}", meaning, registry=metrics).set_function(read)

    def examine(
        self, read: Callable[[], bytes], image: str, part_id: str | None, watched: str | None = None
    ) -> Entry:
        served = self.store.active  # The part is judged by the model that was active when it came.
        image = image.encode("utf-8", "backslashreplace").decode()
        known = (image, part_id, watched, served.name, served.version)
        with self.decode_slots:
            started = time.perf_counter()
            try:
                content = read()
                found = served.detector.predict(content)
            except ImageError as error:
                return Entry(*known, error_dict(str(error)))
            pictures = pictures_of(content, found, served.detector)
            self._seconds.observe(time.perf_counter() - started)
        return Entry(*known, found.to_dict(), found.brightness, found.sharpness, pictures)

    def record(self, entry: Entry) -> Inspection:
        try:
            inspection = self.history.add(entry)
        except Exception as error:
            self.problems["history"] = str(error)
            raise
        self.problems.pop("history", None)
        self._count.labels(entry.model, inspection.verdict).inc()
        return inspection

    def give_feedback(self, number: int, feedback: Feedback) -> Version:
        """Teach the model that judged a part."""
        with self._changing:
            part, pictures = self.history.get(number), self.history.pictures(number)
            if not (part and pictures):
                raise LessonError("No picture of this part is stored, so it cannot be taught.")
            if part.feedback:
                raise LessonError(f"This part is marked {part.feedback}. Undo that lesson first.")
            if not (served := self.store.served.get(part.model)):
                raise LessonError(f"The model {part.model} is not being served.")
            example = {f"{part.image} (inspection {number})": pictures.original}
            good, bad = (example, None) if feedback.label == "good" else (None, example)
            taught = served.detector.teach(good=good, bad=bad, who=feedback.who, why=feedback.why)
            change = f"{part.image} is {'good' if good else 'a defect'}"
            self.store.advance(served, taught, change, feedback, (number, feedback.label))
            return self._current(served.name)

    def set_threshold(self, new: NewThreshold) -> Version:
        with self._changing:
            served = self.store.active
            change = f"Threshold {served.detector.threshold:.3g} to {new.value:.3g}"
            self.store.advance(served, served.detector.with_threshold(new.value), change, new)
            return self._current(served.name)

    def preview(self, threshold: float) -> ThresholdPreview:
        served = self.store.active
        recent = self.history.recent(served.name, PREVIEWED)

        def rejected(limit: float) -> int:
            return sum(
                row["score"] > limit or row["reason"] not in (None, "defect") for row in recent
            )

        return ThresholdPreview(
            parts=len(recent),
            rejected_now=rejected(served.detector.threshold or 0),
            rejected=rejected(threshold),
            known_defects_passed=served.detector.model.defects_passed_at(threshold),
        )

    def undo(self) -> Version:
        with self._changing:
            self.store.undo()
            return self._current(self.store.active.name)

    def change_over(self, name: str) -> Version:
        with self._changing:
            self.store.activate(name)
            return self._current(name)

    def self_check(self) -> SelfCheck:
        checks = [Check(**vars(each)) for each in self.store.active.detector.self_check()]
        return SelfCheck(ok=all(check.ok for check in checks), checks=checks)

    def drift(self) -> Drift:
        served = self.store.active
        return drift_of(served.detector.model, self.history.recent(served.name, CHARTED))

    def _current(self, name: str) -> Version:
        return next(version for version in self.store.versions(name) if version.current)
