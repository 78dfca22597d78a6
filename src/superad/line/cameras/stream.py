"""USB and RTSP cameras, which send frames all the time.

OpenCV hands out frames from its buffers, however old. So the stream is drained without a pause, and
each frame's age is worked out from its time stamp, which shows a backlog that arrival times hide.
"""

import math
import os
import statistics
import time
from collections import deque

import cv2

from superad.line.cameras.device import LATE_SECONDS
from superad.line.frames import CameraError, Frame, FrameError
from superad.line.plan import CameraPlan

_OPEN_MS, _READ_MS = 5000, 2000
# The first frames are a backlog. It is over once they have kept their pace for this long.
_WARM_UP_SECONDS = 0.5
# How fast the camera's clock may fall behind this machine's: twenty times that of a plain crystal.
_DRIFT = 0.001
_LONGEST_BACKLOG_SECONDS = 5.0
USB_NUMBERS = range(16)


def open_capture(source: str | int, backend: int, *options: int) -> cv2.VideoCapture:
    # The messages of OpenCV and FFmpeg quote addresses, which may hold a password.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    return cv2.VideoCapture(source, backend, list(options))


def rgb_frame(name: str, capture: cv2.VideoCapture) -> Frame:
    """The frame that was grabbed last."""
    is_whole, image = capture.retrieve()
    if not is_whole:
        raise FrameError("The frame could not be decoded.")
    return Frame(name, lambda: cv2.cvtColor(image, cv2.COLOR_BGR2RGB))


def usb_cameras() -> list[tuple[str, str]]:
    """The source and a description of each that no other program is using."""
    found = []
    for number in USB_NUMBERS:
        if (capture := open_capture(number, cv2.CAP_ANY)).isOpened():
            width, height = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
            found.append((str(number), f"USB, {width:.0f}x{height:.0f}"))
        capture.release()
    return found


class FrameClock:
    """Tells when a frame would have arrived if nothing had held it up."""

    def __init__(self) -> None:
        self._stamp, self._arrived, self._quickest = -math.inf, 0.0, math.inf
        self._gaps: deque[float] = deque(maxlen=15)
        self.steady_since = math.inf
        """When a frame last came much sooner than its stamp led to expect."""

    @property
    def period(self) -> float:
        return statistics.median(self._gaps) if self._gaps else 0

    def due(self, stamp: float, arrived: float) -> float:
        if self._stamp > -math.inf:
            self._gaps.append(
                stamp - self._stamp if stamp > self._stamp else arrived - self._arrived
            )
        if stamp == self._stamp:  # Some USB drivers give no stamps.
            self._quickest = arrived - stamp
        elif arrived - stamp < self._quickest - 0.01:
            self.steady_since = arrived
        self._quickest = min(self._quickest + _DRIFT * (arrived - self._arrived), arrived - stamp)
        self._stamp, self._arrived = stamp, arrived
        return stamp + self._quickest


class Stream:
    def __init__(self, plan: CameraPlan) -> None:
        self._plan, self._capture, self._clock = plan, cv2.VideoCapture(), FrameClock()

    def open(self) -> None:
        if self._plan.kind == "usb":
            self._capture = open_capture(int(self._plan.source), cv2.CAP_ANY)
        else:
            self._capture = open_capture(
                str(self._plan.source),
                cv2.CAP_FFMPEG,
                *(
                    cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
                    _OPEN_MS,
                    cv2.CAP_PROP_READ_TIMEOUT_MSEC,
                    _READ_MS,
                ),
                # Each further decoding thread would hold back one frame.
                *(cv2.CAP_PROP_N_THREADS, 1),
            )
        if not self._capture.isOpened():
            raise CameraError("It cannot be opened. Check its cable, its address and its password.")
        if self._plan.size:
            self._set_size(*self._plan.size)
        self._clock = FrameClock()
        give_up = time.monotonic() + 2 * _LONGEST_BACKLOG_SECONDS
        while time.monotonic() < self._clock.steady_since + _WARM_UP_SECONDS:
            self._grab()
            if time.monotonic() > give_up:
                raise CameraError("Its frames come faster than their time stamps allow.")

    def take(self, since: float, until: float) -> Frame:
        while (exposed := self._grab()) < since:
            if time.monotonic() > until:
                raise FrameError("No frame from after the trigger came in time.")
        if exposed > since + self._clock.period + LATE_SECONDS:
            raise FrameError("The stream has a gap at the time of the trigger.")
        return rgb_frame(self._plan.name, self._capture)

    def idle(self) -> None:
        self._grab()

    def close(self) -> None:
        self._capture.release()

    def _set_size(self, width: int, height: int) -> None:
        sides = {cv2.CAP_PROP_FRAME_WIDTH: width, cv2.CAP_PROP_FRAME_HEIGHT: height}
        for side, pixels in sides.items():
            self._capture.set(side, pixels)
        if any(self._capture.get(side) != pixels for side, pixels in sides.items()):
            raise CameraError(f"It does not offer the size {width}x{height}.")

    def _grab(self) -> float:
        """The earliest time at which the next frame's exposure can have begun."""
        if not self._capture.grab():
            raise CameraError("Its frames have stopped.")
        now = time.monotonic()
        due = self._clock.due(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, now)
        if now - due > _LONGEST_BACKLOG_SECONDS:
            raise CameraError("Its frames are seconds behind. Lower its frame rate or its size.")
        return due - self._clock.period - self._plan.latency_seconds
