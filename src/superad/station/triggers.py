"""Cameras as a source of parts: each trigger makes one part, even if it cannot be served."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

from superad.errors import OutputError, SettingsError
from superad.line.cameras.camera import Camera, Outcome, settle
from superad.line.frames import Frame
from superad.station.catalogue import NOTHING_LIVE
from superad.station.parts import NotInspected, Part, at_hand
from superad.station.pipeline import Pipeline
from superad.station.schemas import Inspection, Source
from superad.station.station import Station

# A line that has had no trigger for this long is taken to stand still.
IDLE_SECONDS = 10.0
_OVERRUN = "The trigger came while the station was busy with the part before."


class Triggers:
    def __init__(
        self, station: Station, pipeline: Pipeline, cameras: Mapping[str, Camera], queue: int
    ) -> None:
        self.is_online = False
        self.has_overrun = False
        """Whether the last trigger came too soon."""
        self.wanted_job = 0
        """The PLC's, or 0 if it has no wish."""
        self.counts: Counter[str] = Counter()
        """Since the start: triggers, overruns and each verdict."""
        self.on_part: Callable[[Part], None] = lambda part: None
        self._store, self._pipeline, self._cameras = station.store, pipeline, cameras
        self._queue, self._lock = queue, threading.Lock()
        self._served: list[Part] = []
        self._last_trigger = -math.inf
        for camera in cameras.values():
            camera.on_own_frame = self._on_own_frame
        station.monitor.fault_probes.append(self._faults)
        station.monitor.warning_probes.append(self._warnings)

    @property
    def is_busy(self) -> bool:
        return bool(self._unfinished())

    @property
    def is_ready(self) -> bool:
        """Faults that only the next part can clear do not count, or it would never come."""
        cameras = self._active_cameras().values()
        is_able = bool(cameras) and all(each.is_connected for each in cameras)
        is_able &= not self._pipeline.has_hung
        return self.is_online and is_able and not (self.is_busy or self._wrong_job())

    def fire(self, source: Source, part_id: str | None, number: int | None = None) -> Part:
        with self._lock:
            if not self.is_online:
                raise OutputError("The station is stopping. The part was not inspected.")
            if not self._store.active.views:
                raise OutputError(NOTHING_LIVE)
            if not self._active_cameras():
                raise SettingsError(f"{self._store.active.name} has no camera to trigger.")
            return self._start(source, part_id, number, {})

    def may_borrow(self, camera: Camera) -> bool:
        """Whether a frame can be asked of it now without holding up a part."""
        is_idle = time.monotonic() > self._last_trigger + IDLE_SECONDS
        is_free = is_idle or camera not in self._active_cameras().values()
        return is_free and not camera.plan.has_own_trigger

    def go_offline(self) -> None:
        with self._lock:
            self.is_online = False

    def _on_own_frame(self, camera: Camera, outcome: Outcome) -> None:
        """A frame that no trigger waits for is itself the trigger of a part."""
        with self._lock:
            is_active = camera in self._active_cameras().values()
            if not camera.offer(outcome) and is_active and self.is_online:
                self._start("camera", None, None, {camera: outcome})

    def _start(
        self, source: Source, part_id: str | None, number: int | None, given: dict[Camera, Outcome]
    ) -> Part:
        part = Part(self._store.setup(), source, self._pipeline.deadline_seconds, part_id, number)
        self._last_trigger = part.arrived
        cameras = {v.name: self._cameras[str(v.camera)] for v in part.setup.product.views}
        for camera in self._cameras.values():
            camera.overtake()
        self._served = self._unfinished()
        # Frames that are already in hand can wait for their turn. A trigger cannot.
        self.has_overrun = len(self._served) >= (self._queue if given else 1)
        refusal = NotInspected("overrun", _OVERRUN) if self.has_overrun else None
        if wrong_job := self._wrong_job(part.setup.product.job):
            refusal = NotInspected("job", wrong_job)
        frames = {view: _frame(part, camera, given, refusal) for view, camera in cameras.items()}
        if not refusal:
            self._served = [*self._served, part]
        self.counts.update(triggers=1, overruns=int(self.has_overrun))
        part.recorded.add_done_callback(partial(_count, self.counts))
        self.on_part(part)
        self._pipeline.submit(part, frames)
        return part

    def _unfinished(self) -> list[Part]:
        return [part for part in self._served if not (part.recorded.done() or part.has_expired)]

    def _active_cameras(self) -> dict[str, Camera]:
        names = filter(None, (view.camera_name for view in self._store.active.views))
        return {name: self._cameras[name] for name in names}

    def _wrong_job(self, active: int | None = None) -> str | None:
        active, wanted = active or self._store.active.job, self.wanted_job
        if wanted in (0, active):
            return None
        if all(product.job != wanted for product in self._store.products.values()):
            return f"The PLC wants job {wanted}, which no product has."
        return f"The PLC wants job {wanted}, but job {active} is active."

    def _faults(self) -> list[str]:
        faults = [each.fault for each in self._active_cameras().values()]
        return [*filter(None, [*faults, self._wrong_job()])]

    def _warnings(self) -> list[str]:
        active = self._active_cameras()
        return [*filter(None, (c.fault for name, c in self._cameras.items() if name not in active))]


def _frame(
    part: Part, camera: Camera, given: dict[Camera, Outcome], refusal: NotInspected | None
) -> Future[Frame]:
    frame: Future[Frame] = Future()
    if camera in given:
        settle(frame, given[camera])
    elif camera.plan.has_own_trigger:
        # One pulse exposes all views, so a frame that comes much later is the next part's. Even a
        # refused part claims its frames, so that they start no further part.
        until = part.arrived + camera.plan.latency_seconds if given else part.deadline
        frame = camera.request(part.arrived, until)
    elif refusal:
        camera.pass_by()
    else:
        frame = camera.request(part.arrived, part.deadline)
    return at_hand(refusal) if refusal else frame


def _count(counts: Counter[str], recorded: Future[Inspection]) -> None:
    counts["error" if recorded.exception() else recorded.result().verdict] += 1
