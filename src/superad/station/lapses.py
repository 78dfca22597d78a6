"""Why the latest verdict no longer speaks for the part at the station, until another follows."""

import threading
import time

from superad.station.schemas import Showing


class Lapse:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.reason: tuple[Showing, str] | None = ("waiting", "No part has come since the start.")
        self._since = 0.0
        """Only a part that arrived after this ends the lapse."""
        self._verdict_given: float | None = None

    @property
    def seconds_since_a_verdict(self) -> float | None:
        return None if self._verdict_given is None else time.monotonic() - self._verdict_given

    def note(self, showing: Showing, message: str) -> None:
        with self._lock:
            self.reason, self._since = (showing, message), time.monotonic()

    def note_fault(self) -> None:
        """The part that clears a fault may have arrived during it."""
        with self._lock:
            self.reason = self.reason or ("waiting", "No part has come since the last fault.")

    def note_verdict(self, arrived: float) -> None:
        with self._lock:
            self._verdict_given = time.monotonic()
            if arrived >= self._since:
                self.reason = None
