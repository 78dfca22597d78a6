"""The one path that every part takes: source, inspection, record, outputs.

Views are inspected side by side, but one thread records the parts, in the order of their arrival.
A verdict is told to nobody before it is on the disk. Pictures follow on a thread of their own.
"""

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from superad.errors import OutputError
from superad.line.frames import Frame
from superad.station.entries import ViewEntry
from superad.station.examining import Finding, examine
from superad.station.health import Monitor
from superad.station.history import History
from superad.station.parts import Part
from superad.station.picture_store import ORDINARY, TO_REVIEW
from superad.station.pictures import pictures_of
from superad.station.repeats import Repeats
from superad.station.reviewing import needs_review
from superad.station.schemas import Inspection

# Work has hung when it takes this much longer than the deadline, or than the limit without one.
HANG_SECONDS, HANG_SECONDS_WITHOUT_DEADLINE = 1.0, 300.0
# Cameras do not wait for pictures. When this many parts wait for theirs, passes get none; at four
# times as many, no part does.
PICTURE_BACKLOG = 8
_LATE = "The verdict was not ready by the deadline."


class Pipeline:
    def __init__(
        self, history: History, monitor: Monitor, deadline_seconds: float | None, inspectors: int
    ) -> None:
        self.deadline_seconds = deadline_seconds
        self.outputs: list[Callable[[Inspection], None]] = []
        """Called with each verdict, in order. They must not wait for anything."""
        self.notes: dict[str, Callable[[], object]] = {}
        """What to store with each record, so that a restart can go on from there."""
        self._history, self._monitor = history, monitor
        self._repeats = Repeats(history.database.note("last frames") or {})
        self.notes["last frames"] = lambda: self._repeats.last_frames
        self._inspectors = ThreadPoolExecutor(inspectors, "inspect")
        self._recorder = ThreadPoolExecutor(1, "record")
        self._painter = ThreadPoolExecutor(1, "pictures")
        self._unrecorded: set[Part] = set()
        self._unpainted: set[Part] = set()
        self._working_since: dict[int, float] = {}
        monitor.fault_probes.append(lambda: ["Inspection has hung."] * self.has_hung)
        monitor.gauge("waiting_parts", "Parts with no verdict yet", lambda: len(self._unrecorded))

    def submit(self, part: Part, frames: Mapping[str, Future[Frame]]) -> None:
        """Give a part its place in the order. `frames` has one for each view of its product."""
        findings: dict[str, Future[Finding]] = {view: Future() for view in part.setup.models}
        self._unrecorded.add(part)
        for view, finding in findings.items():
            frames[view].add_done_callback(partial(self._on_frame, part, view, finding))
        self._recorder.submit(self._record, part, frames, findings)

    @property
    def has_hung(self) -> bool:
        now, allowed = time.monotonic(), self.deadline_seconds or HANG_SECONDS_WITHOUT_DEADLINE
        limits = [since + allowed for since in self._working_since.copy().values()]
        limits += [part.deadline for part in self._unrecorded.copy()]
        return now > min(limits, default=math.inf) + HANG_SECONDS

    @property
    def longest_wait(self) -> float:
        """Of the parts that have no verdict yet, in seconds."""
        now = time.monotonic()
        return max((now - part.arrived for part in self._unrecorded.copy()), default=0)

    def close(self) -> None:
        """Finish the parts that have been accepted."""
        self._recorder.shutdown()
        self._painter.shutdown()
        self._inspectors.shutdown(wait=False, cancel_futures=True)

    def _on_frame(
        self, part: Part, view: str, finding: Future[Finding], frame: Future[Frame]
    ) -> None:
        if frame.exception():  # This needs no inspector, all of which may be busy.
            finding.set_result(examine(part, view, frame))
        elif not part.has_expired:
            self._inspectors.submit(self._inspect, part, view, finding, frame)

    def _inspect(
        self, part: Part, view: str, finding: Future[Finding], frame: Future[Frame]
    ) -> None:
        if part.has_expired:
            return
        self._working_since[threading.get_ident()] = time.monotonic()
        try:
            with self._monitor.predict_seconds.time():
                found = examine(part, view, frame)
            finding.set_result(found)
        finally:
            del self._working_since[threading.get_ident()]

    def _record(
        self, part: Part, frames: Mapping[str, Future[Frame]], pending: dict[str, Future[Finding]]
    ) -> None:
        try:
            if part.is_triggered:
                self._history.begin(part.entry(_interrupted(part)))
                part.noted.set_result(None)
            findings = _await_findings(part, frames, pending)
            inspection = self._write(part, findings)
        except Exception as error:  # A full disk may be cleared, so the station goes on.
            self._monitor.report("history", str(error))
            self._monitor.count(part.setup.product.name, "error", "history", str(error))
            self._unrecorded.discard(part)
            part.recorded.set_exception(error)
            part.finished.set_exception(error)
            return
        self._history.latest = inspection.id
        self._unrecorded.discard(part)
        self._observe(part, inspection)
        part.recorded.set_result(inspection)
        for output in self.outputs:
            output(inspection)
        self._queue_pictures(part, inspection, findings)

    def _write(self, part: Part, findings: dict[str, Finding]) -> Inspection:
        views = {view: self._repeats.checked(part, found) for view, found in findings.items()}
        entry = part.entry(_too_late(views) if part.has_expired else views)
        notes = {name: get() for name, get in self.notes.items()}
        # A disk that hangs makes the verdict late, and may well get the station killed too.
        can_be_late = entry.verdict != "error" and part.deadline < math.inf
        unless_confirmed = part.entry(_interrupted(part)) if can_be_late else None
        inspection = self._history.add(entry, notes, unless_confirmed)
        if can_be_late:
            try:
                self._history.confirm(lambda: not part.has_expired)
            except OutputError:
                return self._history.overrule(inspection.id, part.entry(_too_late(views)))
        if part.claim_in_time() or entry.verdict == "error":
            return inspection
        # The deadline passed while the record was written, and the PLC may have been told so.
        return self._history.overrule(inspection.id, part.entry(_too_late(views)))

    def _observe(self, part: Part, inspection: Inspection) -> None:
        monitor = self._monitor
        monitor.report("history", None)
        monitor.seconds.observe(time.monotonic() - part.arrived)
        monitor.count(inspection.product, inspection.verdict, inspection.cause, inspection.error)
        if part.is_triggered and inspection.cause in (None, "repeated"):
            monitor.report("frozen", inspection.cause and inspection.error)
        failures = [view.error for view in inspection.views if view.cause == "engine"]
        if failures or inspection.verdict != "error":
            monitor.report("engine", next(iter(failures), None))
        monitor.lapse.note_verdict(part.arrived)

    def _queue_pictures(
        self, part: Part, inspection: Inspection, findings: dict[str, Finding]
    ) -> None:
        room = PICTURE_BACKLOG * (1 if inspection.verdict == "pass" else 4)
        if part.is_triggered and len(self._unpainted) >= room:
            self._monitor.lost_pictures.inc()
            part.finished.set_result(inspection)
            return
        self._unpainted.add(part)
        self._painter.submit(self._paint, part, inspection, findings)

    def _paint(self, part: Part, inspection: Inspection, findings: dict[str, Finding]) -> None:
        try:
            for view, found in findings.items():
                if evidence := found.evidence:
                    detector = part.setup.models[view].detector
                    self._history.pictures.keep(
                        self._history.view_id(inspection.id, view),
                        pictures_of(evidence.content, evidence.prediction, detector),
                        TO_REVIEW if needs_review(found.entry) else ORDINARY,
                    )
                    self._monitor.report("pictures", None)
            inspection = self._history.get(inspection.id) or inspection
        except Exception as error:  # The verdict stands without its pictures.
            self._monitor.lost_pictures.inc()
            self._monitor.report("pictures", f"Pictures are not stored: {error}")
        self._unpainted.discard(part)
        part.finished.set_result(inspection)


def _await_findings(
    part: Part, frames: Mapping[str, Future[Frame]], pending: dict[str, Future[Finding]]
) -> dict[str, Finding]:
    wait(pending.values(), None if part.deadline == math.inf else part.deadline - time.monotonic())

    def overdue(view: str) -> Finding:
        if frames[view].done() and not frames[view].exception():
            image = frames[view].result().name
            return Finding(part.view_entry(view, image).as_error("deadline", _LATE))
        return Finding(part.view_entry(view).as_error("camera", "No frame came by the deadline."))

    return {view: each.result() if each.done() else overdue(view) for view, each in pending.items()}


def _too_late(views: dict[str, ViewEntry]) -> dict[str, ViewEntry]:
    return {
        name: view if view.verdict == "error" else view.as_error("deadline", _LATE)
        for name, view in views.items()
    }


def _interrupted(part: Part) -> dict[str, ViewEntry]:
    message = "The station stopped before this part had a verdict."
    views = part.setup.models
    return {name: part.view_entry(name).as_error("interrupted", message) for name in views}
