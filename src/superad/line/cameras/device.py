"""What each kind of camera must do. Times are those of `time.monotonic`."""

from typing import Protocol

from superad.line.frames import Frame

# A frame that is taken this much later than it could have been may show the next part.
LATE_SECONDS = 0.5


class Device(Protocol):
    """One thread uses it. Any error but a FrameError has it closed and opened again."""

    def open(self) -> None: ...

    def take(self, since: float, until: float) -> Frame:
        """The first frame that is certain to have been exposed after `since`."""

    def idle(self) -> Frame | None:
        """Check the connection and drop old frames. Only the camera's own line gives a frame."""

    def close(self) -> None: ...
