"""A part on its way through the station."""

import math
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from superad.errors import SuperADError
from superad.line.frames import Frame
from superad.station.entries import Entry, ViewEntry
from superad.station.schemas import Cause, Inspection, Source
from superad.station.store import Setup


class NotInspected(SuperADError):
    """Takes the place of a frame that a source could not give."""

    def __init__(self, cause: Cause, message: str, image: str = "") -> None:
        super().__init__(message)
        self.cause, self.image = cause, image


def at_hand(frame: Frame | NotInspected) -> Future[Frame]:
    """A frame, or the reason for its absence, that nobody has to wait for."""
    future: Future[Frame] = Future()
    if isinstance(frame, Frame):
        future.set_result(frame)
    else:
        future.set_exception(frame)
    return future


class Part:
    """It is judged by the models of `setup`, whatever changes while it waits."""

    def __init__(
        self,
        setup: Setup,
        source: Source,
        seconds_allowed: float | None,
        part_id: str | None = None,
        trigger: int | None = None,
    ) -> None:
        self.setup, self.source, self.part_id, self.trigger = setup, source, part_id, trigger
        self.arrived = time.monotonic()
        self.deadline = self.arrived + (seconds_allowed or math.inf)
        self.watched: tuple[str, str | None] | None = None
        self.identity = part_id
        """The same at each attempt to inspect one part."""
        self.noted: Future[None] = _not_cancellable()
        """Done once a triggered part would get a record even if the station were killed."""
        self.recorded: Future[Inspection] = _not_cancellable()
        """The verdict, once it is on the disk."""
        self.finished: Future[Inspection] = _not_cancellable()
        """The same, once the pictures have followed."""
        self._deciding, self._is_in_time = threading.Lock(), False

    @property
    def is_triggered(self) -> bool:
        return self.source not in ("upload", "folder")

    def claim_in_time(self) -> bool:
        """Whether the verdict may stand. If so, the part can no longer expire."""
        with self._deciding:
            self._is_in_time = time.monotonic() <= self.deadline
            return self._is_in_time

    @property
    def has_expired(self) -> bool:
        """Once this is true, the verdict is `error` for good, even while the disk holds it up."""
        with self._deciding:
            return not self._is_in_time and time.monotonic() > self.deadline

    def view_entry(self, view: str, image: str = "", **fields: Any) -> ViewEntry:
        served = self.setup.models[view]
        fields.setdefault("result", {})
        return ViewEntry(view, image, served.name, served.version, **fields)

    def entry(self, views: Mapping[str, ViewEntry]) -> Entry:
        known = (self.setup.product.name, self.source, self.part_id, self.trigger)
        return Entry(*known, [*views.values()], self.watched)


def _not_cancellable() -> Future[Any]:
    """A client that hangs up must not take the part's record with it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
