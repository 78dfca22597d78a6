"""A camera that gives a frame or an error for each request, and connects again by itself."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from superad.line.cameras.device import Device
from superad.line.cameras.replay import Folder, Position, Video
from superad.line.cameras.stream import Stream
from superad.line.frames import CameraError, Frame, FrameError
from superad.line.plan import CameraPlan
from superad.support.threads import in_background

Outcome: TypeAlias = Frame | CameraError
RETRY_SECONDS = 1.0
# A single bad frame stays a fault for this long, unless a good one follows.
TROUBLE_SECONDS = 10.0
# A driver has hung when it does not return for this long, beyond the time that it was given.
HANG_SECONDS = 2.0
_IDLE_SECONDS = 0.25


@dataclass(frozen=True)
class _Request:
    since: float
    until: float
    frame: Future[Frame] = field(default_factory=Future)


def settle(frame: Future[Frame], outcome: Outcome) -> None:
    """The first outcome stands."""
    with suppress(InvalidStateError):
        frame.set_result(outcome) if isinstance(outcome, Frame) else frame.set_exception(outcome)


class Camera:
    def __init__(self, plan: CameraPlan, position: Position | None, missed: int) -> None:
        """A recording goes on from `position`, after the frames of `missed` parts."""
        self.plan, self._missed = plan, missed if plan.kind == "replay" else 0
        self.on_own_frame: Callable[[Camera, Outcome], object] = Camera.offer
        """Called for each frame that the camera's own line has triggered."""
        self.has_tried = threading.Event()
        """Set once the first attempt to connect has ended."""
        self.last_frame: Frame | None = None
        self._device = _device_for(plan, position)
        self._requests: deque[_Request] = deque()
        self._wake, self._stopping = threading.Event(), False
        self._lost: str | None = self._named("It is not connected yet.")
        self._trouble: tuple[str, float] = ("", -math.inf)
        self._due = math.inf
        """When the device should have returned from its present call."""

    @contextmanager
    def running(self) -> Iterator[None]:
        with in_background(f"camera {self.plan.name}", self._run):
            try:
                yield
            finally:
                self._stopping = True
                self._wake.set()

    @property
    def is_connected(self) -> bool:
        return not self._lost and time.monotonic() < self._due + HANG_SECONDS

    @property
    def fault(self) -> str | None:
        if not self.is_connected:
            return self._lost or self._named("It does not answer.")
        trouble, since = self._trouble
        return trouble if time.monotonic() < since + TROUBLE_SECONDS else None

    @property
    def position(self) -> Position | None:
        return self._device.position if isinstance(self._device, Folder | Video) else None

    def request(self, since: float, until: float) -> Future[Frame]:
        request = _Request(since, until)
        if self.is_connected:
            self._requests.append(request)
            self._wake.set()
        else:
            settle(request.frame, CameraError(self.fault or self._named("It was not connected.")))
        return request.frame

    def offer(self, outcome: Outcome) -> bool:
        """Give a frame of the camera's own line to the request that waits for one, if any does."""
        now = time.monotonic()
        for request in self._requests.copy():
            if not request.frame.done() and now <= request.until:
                settle(request.frame, outcome)
                return True
        return False

    def overtake(self) -> None:
        """The next part has come, so a frame that is still awaited might show that one."""
        if self.plan.kind != "replay":
            error = CameraError(self._named("The next part came before its frame."))
            for request in self._requests.copy():
                settle(request.frame, error)

    def pass_by(self) -> None:
        """A part goes by uninspected. A recording must stay in step with the triggers."""
        if self.plan.kind == "replay":
            self.request(now := time.monotonic(), now)

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(self._device):
                    self._serve()
            except Exception as error:  # Drivers raise errors of their own kinds.
                self._lose(error)
            stop.wait(RETRY_SECONDS)

    def _serve(self) -> None:
        try:
            self._device.open()
            while self._missed:
                self._missed -= 1
                with suppress(FrameError):
                    self._device.take(0, 0)
            self._fail_requests()
            self._lost, self._due = None, math.inf
            self.has_tried.set()
            while not self._stopping:
                self._listen() if self.plan.has_own_trigger else self._answer()
        except Exception as error:  # Closing may take long, so the fault is shown first.
            self._lose(error)

    def _answer(self) -> None:
        self._wake.clear()
        if self._requests:
            request = self._requests[0]
            self._due = request.until
            outcome = self._attempt(lambda: self._device.take(request.since, request.until))
            self._requests.popleft()
            settle(request.frame, outcome or CameraError(self._named("It gave no frame.")))
            return
        self._due = time.monotonic() + _IDLE_SECONDS
        self._device.idle()
        if not isinstance(self._device, Stream):  # A stream's next frame is its pause.
            self._wake.wait(_IDLE_SECONDS)

    def _listen(self) -> None:
        self._due = time.monotonic()
        if outcome := self._attempt(self._device.idle):
            self.on_own_frame(self, outcome)
        while self._requests:
            request = self._requests[0]
            if not request.frame.done():
                if time.monotonic() <= request.until:
                    break
                settle(request.frame, self._note(FrameError("No frame came in time.")))
            self._requests.popleft()

    def _attempt(self, get: Callable[[], Frame | None]) -> Outcome | None:
        try:
            frame = get()
        except FrameError as error:
            return self._note(error)
        if frame:
            self._trouble, self.last_frame = ("", -math.inf), frame
        return frame

    def _note(self, error: FrameError) -> CameraError:
        self._trouble = (message := self._named(str(error)), time.monotonic())
        return CameraError(message)

    def _lose(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, CameraError) else f"It failed: {error!r}."
        self._lost = self._named(cause)
        if self._requests and time.monotonic() > self._requests[0].until:
            # A camera that is back at once would otherwise hide that it had timed out.
            self._note(FrameError(cause))
        self._fail_requests()
        self.has_tried.set()

    def _fail_requests(self) -> None:
        while self._requests:
            settle(self._requests.popleft().frame, CameraError(self._lost))

    def _named(self, message: str) -> str:
        return f"Camera {self.plan.name}: {message}"


def _device_for(plan: CameraPlan, position: Position | None) -> Device:
    if plan.kind == "genicam":
        from superad.line.cameras.genicam import GenICam

        return GenICam(plan)
    if plan.kind == "replay":
        return Folder(plan, position) if plan.is_folder else Video(plan, position)
    return Stream(plan)
