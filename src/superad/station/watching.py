"""Inspect each file that a camera leaves in a folder: once, and only when it is complete.

The folder is polled, because network shares send no events and none arrive while the station is
down.
"""

import os
import threading
import time
from pathlib import Path

from superad.errors import DatasetError, ImageError
from superad.imaging.finding import find_images
from superad.station.station import Station
from superad.support.fingerprint import fingerprint

POLL_SECONDS = 0.25
# A file is read once it has not changed for this long.
SETTLE_SECONDS = 1.0
# One that cannot be decoded may only be stalled, so it gets longer before it counts as an error.
GIVE_UP_SECONDS = 10.0


class Watcher:
    def __init__(self, station: Station, folder: Path, max_bytes: int) -> None:
        self._station, self._folder, self._max_bytes = station, folder, max_bytes
        self._done: set[str] = set()
        self._first_seen: dict[str, float] = {}
        self._undecodable: set[str] = set()
        self.stop = threading.Event()

    def run(self) -> None:
        while not self.stop.is_set():
            listing_seconds = 0.0
            try:
                listing_seconds = self._poll()
                self._station.problems.pop("watch", None)
            except Exception as error:  # The share may come back, or the disk be cleared.
                self._station.problems["watch"] = f"The watched folder is not inspected: {error}"
            self.stop.wait(max(POLL_SECONDS, 5 * listing_seconds))

    def _poll(self) -> float:
        if not self._folder.is_dir():
            raise DatasetError(f"{self._folder} is gone.")
        started = time.monotonic()
        states = {
            path: state for path in find_images([self._folder]).images if (state := _state(path))
        }
        listed = time.monotonic()
        present = {key for _, key in states.values()}
        self._done &= present
        self._undecodable &= present
        self._first_seen = {key: self._first_seen.get(key, listed) for key in present - self._done}
        for path, (_, key) in sorted(states.items(), key=lambda item: item[1][0]):
            if key not in self._done and not self.stop.is_set():
                self._offer(path, key, listed - self._first_seen[key])
        return listed - started

    def _offer(self, path: Path, key: str, unchanged_for: float) -> None:
        if unchanged_for < (GIVE_UP_SECONDS if key in self._undecodable else SETTLE_SECONDS):
            return
        if not self._station.history.has_watched(key):
            name = path.relative_to(self._folder).as_posix()
            entry = self._station.examine(lambda: self._read(path), name, None, key)
            state = _state(path)
            if state and state[1] != key:  # It was written to meanwhile.
                return
            if entry.result["error"] and key not in self._undecodable:
                self._undecodable.add(key)
                return
            self._station.record(entry)
        self._done.add(key)

    def _read(self, path: Path) -> bytes:
        try:
            if path.stat().st_size > self._max_bytes:
                raise ImageError(f"The file is larger than {self._max_bytes / 1e6:g} MB.")
            return path.read_bytes()
        except OSError as error:
            raise ImageError(f"The file cannot be read: {error.strerror}.") from error


def _state(path: Path) -> tuple[int, str] | None:
    """When a file was written, and an identity that changes when it is written again."""
    try:
        status = path.stat()
    except OSError:
        return None
    key = fingerprint(os.path.abspath(path), status.st_size, status.st_mtime_ns)
    return (status.st_mtime_ns, key) if path.is_file() else None
