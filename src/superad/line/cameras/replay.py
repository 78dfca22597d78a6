"""A folder or a video file in place of a camera: each trigger takes the next frame.

Neither starts again at its end, nor after a fault: an old frame belongs to another part.
"""

from collections import deque
from pathlib import Path

import cv2

from superad.imaging.finding import find_images
from superad.line.cameras.stream import open_capture, rgb_frame
from superad.line.frames import CameraError, Frame, FrameError
from superad.line.plan import CameraPlan


class Folder:
    """Files that are added later follow those that were there before."""

    def __init__(self, plan: CameraPlan) -> None:
        self._folder = Path(str(plan.source))
        self._listed: set[Path] = set()
        self._next: deque[Path] = deque()

    def open(self) -> None:
        self.idle()

    def take(self, since: float, until: float) -> Frame:
        self.idle()
        if not self._next:
            found = find_images([self._folder]).images
            self._next.extend(path for path in found if path not in self._listed)
            self._listed = set(found)
        if not self._next:
            raise FrameError("The folder has no further image.")
        path = self._next.popleft()
        try:
            content = path.read_bytes()
        except OSError as error:
            raise FrameError(f"{path.name} cannot be read: {error.strerror}.") from error
        return Frame(path.relative_to(self._folder).as_posix(), lambda: content)

    def idle(self) -> None:
        if not self._folder.is_dir():
            raise CameraError("The folder is gone.")

    def close(self) -> None:
        pass


class Video:
    def __init__(self, plan: CameraPlan) -> None:
        self._path, self._taken = Path(str(plan.source)), 0
        self._capture = cv2.VideoCapture()

    def open(self) -> None:
        # A whole path is one that FFmpeg cannot take for an address.
        self._capture = open_capture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise CameraError("The file cannot be opened as a video.")
        for _ in range(self._taken):
            self._capture.grab()

    def take(self, since: float, until: float) -> Frame:
        if not self._capture.grab():
            raise FrameError("The video has no further frame.")
        self._taken += 1
        return rgb_frame(f"{self._path.name}, frame {self._taken}", self._capture)

    def idle(self) -> None:
        pass

    def close(self) -> None:
        self._capture.release()
