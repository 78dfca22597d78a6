"""A folder or a video file in place of a camera: each trigger takes the next frame.

An old frame belongs to another part, so neither ever starts again, not even after a restart.
"""

from collections import deque
from pathlib import Path
from typing import NamedTuple

import cv2

from superad.imaging.finding import find_images
from superad.line.cameras.stream import open_capture, rgb_frame
from superad.line.frames import CameraError, Frame, FrameError
from superad.line.plan import CameraPlan
from superad.support.fingerprint import file_fingerprint


class Position(NamedTuple):
    """How far a recording has been played. It holds only while that file is as it was."""

    file: str
    fingerprint: str
    frames: int = 1

    @property
    def holds(self) -> bool:
        return file_fingerprint(Path(self.file)) == self.fingerprint


class Folder:
    """Files that are added later follow those that were there before."""

    def __init__(self, plan: CameraPlan, position: Position | None) -> None:
        self.position, self._folder = position, Path(str(plan.source))
        self._listed: dict[Path, int] | None = None
        """Each file's place in the last listing."""
        self._next: deque[Path] = deque()

    def open(self) -> None:
        self.idle()

    def take(self, since: float, until: float) -> Frame:
        self.idle()
        places = self._listed if self._listed and self._next else self._list()
        if not self._next:
            raise FrameError("The folder has no further image.")
        path = self._next.popleft()
        if not self.position or places[path] >= places.get(Path(self.position.file), 0):
            self.position = Position(str(path), file_fingerprint(path))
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

    def _list(self) -> dict[Path, int]:
        places = {path: place for place, path in enumerate(find_images([self._folder]).images)}
        played = -1
        if self._listed is None and self.position and self.position.holds:
            played = places.get(Path(self.position.file), -1)
        known, self._listed = self._listed or {}, places
        self._next.extend(path for path in places if path not in known and places[path] > played)
        return places


class Video:
    def __init__(self, plan: CameraPlan, position: Position | None) -> None:
        self._path, self._capture = Path(str(plan.source)), cv2.VideoCapture()
        start = Position(str(self._path), file_fingerprint(self._path), 0)
        self.position = position if position and position.holds else start

    def open(self) -> None:
        # A whole path is one that FFmpeg cannot take for an address.
        self._capture = open_capture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise CameraError("The file cannot be opened as a video.")
        for _ in range(self.position.frames):
            self._capture.grab()

    def take(self, since: float, until: float) -> Frame:
        if not self._capture.grab():
            raise FrameError("The video has no further frame.")
        self.position = self.position._replace(frames=self.position.frames + 1)
        return rgb_frame(f"{self._path.name}, frame {self.position.frames}", self._capture)

    def idle(self) -> None:
        pass

    def close(self) -> None:
        self._capture.release()
