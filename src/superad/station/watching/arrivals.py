"""Turn the changes of files into frames, in the order in which they came.

A file is read as soon as it changes, because the camera may soon write the next frame over it.
"""

import os
import secrets
import time
import zlib
from collections import deque
from dataclasses import dataclass, field

from superad.errors import ImageError
from superad.station.history import History, add_watched
from superad.station.store import Setup
from superad.station.watching.listing import State, state_of
from superad.station.watching.notices import Notice
from superad.support.fingerprint import fingerprint

# Files that come while this much is waiting are read only when their turn has come.
HELD_BYTES = 256_000_000
# Content that stayed the same for this long was not caught in the middle of a write.
STEADY_SECONDS = 0.15
_REMEMBERED = 256


@dataclass(eq=False)
class Arrival:
    """One frame. Without a state, it was gone before it could be seen."""

    path: str
    setup: Setup
    state: State | None = None
    content: bytes | None = None
    mark: str | None = None
    """Of the content and the file's time. It stays the same when the file is moved."""
    is_first: bool = False
    """No earlier frame is known to have had this name."""
    is_closed: bool = False
    is_submitted: bool = False
    changed: float = field(default_factory=time.monotonic)
    replaced: float | None = None
    identity: str = field(default_factory=secrets.token_hex)

    @property
    def is_missed(self) -> bool:
        if self.replaced is None:
            return self.state is None
        was_whole = self.is_closed or self.replaced - self.changed > STEADY_SECONDS
        return self.content is None or not was_whole


def key_of(path: str, state: State) -> str:
    """Changes when the file is written again. Stations of schema 1 have stored these too."""
    return fingerprint(path, state.size, state.modified)


def mark_of(state: State, content: bytes) -> str:
    return fingerprint(*state, zlib.crc32(content))


def read_file(path: str, max_bytes: int) -> tuple[State, bytes]:
    try:
        with open(path, "rb") as file:
            state = state_of(os.fstat(file.fileno()))
            if state.size > max_bytes:
                raise ImageError(f"The file is larger than {max_bytes / 1e6:g} MB.")
            return state, file.read()
    except OSError as error:
        raise ImageError(f"The file cannot be read: {error.strerror}.") from error


class Arrivals:
    """The caller lets one thread in at a time."""

    def __init__(self, history: History, max_bytes: int) -> None:
        self.waiting: deque[Arrival] = deque()
        self._history, self._max_bytes = history, max_bytes
        self._latest: dict[str, Arrival] = {}
        """By path, for the waiting frames and the last few others."""
        self._finished: deque[Arrival] = deque()
        self._marks: dict[str | None, Arrival] = {}
        self._held_bytes = 0

    def observe(self, path: str, state: State | None, notice: Notice, setup: Setup) -> None:
        """`state` is None if the file has not changed, or is gone."""
        before = self._latest.get(path)
        if state and not self._take_in(path, state, notice.was_written, setup):
            return
        now, frames = self._latest.get(path), notice.frames
        if now is None and not notice.was_written:  # An old file was moved, and seen there before.
            return
        for arrival in dict.fromkeys(filter(None, (before, now))):
            if frames and not arrival.is_closed:
                arrival.is_closed, frames = True, frames - 1
        if frames and (state or notice.was_written):
            is_last = bool(state and self.waiting) and self.waiting[-1] is now
            for _ in range(frames):
                self.waiting.insert(len(self.waiting) - is_last, Arrival(path, setup))

    def finish(self, arrival: Arrival) -> None:
        self.waiting.remove(arrival)
        self._held_bytes -= len(arrival.content or b"")
        arrival.content = None
        self._finished.append(arrival)
        if len(self._finished) > _REMEMBERED:
            old = self._finished.popleft()
            self._marks.pop(old.mark, None)
            if self._latest.get(old.path) is old:
                del self._latest[old.path]

    def _take_in(self, path: str, state: State, was_written: bool, setup: Setup) -> bool:
        """False for a file that has been seen before, here or under another name."""
        last = self._latest.get(path)
        if not (was_written or last) and self._history.has_watched(key_of(path, state)):
            return False
        content = None
        if self._held_bytes < HELD_BYTES or (last and last.content is not None):
            try:
                state, content = read_file(path, self._max_bytes)
            except ImageError:  # It is tried again at its turn.
                content = None
        if content is not None and last and last.mark == mark_of(state, content):
            return True
        if content and not was_written and self._was_moved(path, state, content):
            return False
        if last and not last.is_submitted and _continues(last, state, content):
            # A writer may close a file and go on later. Under a name that is used for frame after
            # frame, a quick second close is more likely that of another frame.
            if last.is_first or time.monotonic() - last.changed > STEADY_SECONDS:
                last.is_closed = False
            self._hold(last, state, content)
            return True
        if last:
            last.replaced = time.monotonic()
        self._latest[path] = arrival = Arrival(path, setup, is_first=last is None)
        self._hold(arrival, state, content)
        self.waiting.append(arrival)
        return True

    def _hold(self, arrival: Arrival, state: State, content: bytes | None) -> None:
        self._held_bytes += len(content or b"") - len(arrival.content or b"")
        self._marks.pop(arrival.mark, None)
        arrival.state, arrival.content, arrival.changed = state, content, time.monotonic()
        arrival.mark = None if content is None else mark_of(state, content)
        self._marks[arrival.mark] = arrival

    def _was_moved(self, path: str, state: State, content: bytes) -> bool:
        mark = mark_of(state, content)
        if (known := self._marks.get(mark)) and not known.is_submitted:
            if self._latest.get(known.path) is known:
                del self._latest[known.path]
            if last := self._latest.get(path):
                last.replaced = time.monotonic()
            known.path, self._latest[path] = path, known
            return True
        if not (known or self._history.has_watched(None, mark)):
            return False
        with self._history.database.transaction(durable=False) as db:
            add_watched(db, key_of(path, state), mark)
        return True


def _continues(arrival: Arrival, state: State, content: bytes | None) -> bool:
    """Whether this is more of the same frame. Some writers reserve the file as zeros first."""
    if arrival.content is None or content is None:
        has_grown = arrival.state is not None and state.size > arrival.state.size
        return has_grown and not arrival.is_closed
    return content.startswith(arrival.content.rstrip(b"\0"))
