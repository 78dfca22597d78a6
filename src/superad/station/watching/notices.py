"""What the system says about a folder on a local disk.

Linux reports each file that was written and closed. Counting those shows frames that were
overwritten before anyone could read them, which polling cannot know of.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from superad.imaging.finding import is_image_name

# A file that is gone may only have been renamed, and the notice of that may take this long.
_RENAME_SECONDS = 1.0
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


@dataclass
class Notice:
    frames: int = 0
    """How often the file was written to its end, or another was renamed to it."""
    was_written: bool = False
    time: float = 0


class Notices(events.FileSystemEventHandler):
    def __init__(self, root: str) -> None:
        self.urgent = threading.Event()
        """Set when a file is complete."""
        self._root, self._lock = root, threading.Lock()
        self._notices: dict[str, Notice] = {}
        self._being_written: set[str] = set()
        self._observer: BaseObserver | None = None

    def listen(self) -> None:
        if self._observer is None:
            self._observer = Observer()
            with suppress(OSError):  # The system has a limit on watches. Polling goes on without.
                self._observer.schedule(self, self._root, recursive=True, event_filter=_WANTED)
                self._observer.start()

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = None

    def take(self) -> dict[str, Notice]:
        with self._lock:
            old = time.monotonic() - _RENAME_SECONDS
            due = [p for p, each in self._notices.items() if each.time < old or os.path.exists(p)]
            return {path: self._notices.pop(path) for path in due}

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, path = os.fsdecode(event.src_path), os.fsdecode(event.dest_path or event.src_path)
        with self._lock:
            moved = self._notices.pop(source, None) if event.dest_path else None
            was_modified = source in self._being_written
            self._being_written.discard(source)
            if event.is_directory or not is_image_name(Path(path)):
                return
            notice = self._notices.setdefault(path, Notice())
            notice.time = time.monotonic()
            if event.dest_path:
                notice.frames += max(1, moved.frames if moved else 0)
            elif event.event_type == events.EVENT_TYPE_CLOSED and was_modified:
                notice.frames, notice.was_written = notice.frames + 1, True
            elif event.event_type == events.EVENT_TYPE_MODIFIED:
                # Only Linux follows this with a close, so elsewhere the set must not grow.
                self._being_written = {*[*self._being_written][:255], path}
        if notice.frames:
            self.urgent.set()
