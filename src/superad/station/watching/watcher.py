"""Inspect each frame that a camera leaves in a folder: once, whole, and in order.

One thread looks for changes, so that it keeps up with the camera while another waits for verdicts.
"""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager
from pathlib import Path

from superad.errors import ImageError
from superad.imaging.decoding import decode
from superad.line.frames import Frame
from superad.station.parts import NotInspected, Part, at_hand
from superad.station.pipeline import Pipeline
from superad.station.station import Station
from superad.station.watching.arrivals import (
    STEADY_SECONDS,
    Arrival,
    Arrivals,
    key_of,
    mark_of,
    read_file,
)
from superad.station.watching.listing import Listing, State
from superad.station.watching.notices import Notice, Notices
from superad.support.threads import in_background

POLL_SECONDS = 0.1
# Without the system's word that a file is closed, it must stay the same for this long.
SETTLE_SECONDS = 1.0
# A file that cannot be decoded may only be stalled. It gets less time if others wait behind it.
GIVE_UP_SECONDS, GIVE_UP_SECONDS_IN_A_QUEUE = 10.0, 2.0
_MISSED = "This frame was overwritten or removed before it could be read whole."


class Watcher:
    def __init__(self, station: Station, pipeline: Pipeline, folder: Path, max_bytes: int) -> None:
        self._station, self._pipeline, self._max_bytes = station, pipeline, max_bytes
        self._root, self._lock = os.path.abspath(folder), threading.Lock()
        self._listing, self._notices = Listing(self._root), Notices(self._root)
        self._arrivals = Arrivals(station.history, max_bytes)
        self._unobserved: dict[str, State | None] = {}
        """Changes that are kept while the history cannot be asked about them."""
        self._looked = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        # Files that are in the folder at a changeover belong to the product before it.
        self._station.before_changeover.append(lambda: self._look(every_folder=True))
        with closing(self._notices):
            self._look()
            with (
                in_background("look", self._keep_looking),
                in_background("watch", self._keep_submitting),
            ):
                yield

    def _keep_looking(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._notices.urgent.wait(POLL_SECONDS)
            self._notices.urgent.clear()
            self._look()

    def _look(self, every_folder: bool = False) -> None:
        with self._lock:
            try:
                self._observe(every_folder)
                problem = next((f"{k}: {v}." for k, v in self._listing.unreadable.items()), None)
                self._station.monitor.warn(
                    "watch", problem and f"A folder is not watched: {problem}"
                )
                self._station.monitor.report("watch", None)
            except Exception as error:  # The share may come back, or the disk be cleared.
                self._notices.close()
                self._station.monitor.report(
                    "watch", f"The watched folder is not inspected: {error}"
                )

    def _observe(self, every_folder: bool) -> None:
        started, setup, changes = time.monotonic(), self._station.store.setup(), self._unobserved
        if not setup.models:  # Files stay where they are until a product can judge them.
            return
        if os.path.isdir(self._root):
            self._notices.listen()
        notices = {
            p: n for p, n in self._notices.take().items() if not self._listing.is_left_out(p)
        }
        changes |= self._listing.changes(notices, every_folder)
        changes |= dict.fromkeys(notices.keys() - changes.keys())
        places = {path: place for place, path in enumerate(notices)}

        def order(path: str) -> tuple[int, int, str]:
            """File times are coarse, so the order of the notices decides between equal ones."""
            state = changes[path]
            return state.modified if state else 0, places.get(path, len(places)), path

        for path in sorted(changes, key=order):
            self._arrivals.observe(path, changes[path], notices.get(path, Notice()), setup)
            del changes[path]
        self._looked = started

    def _keep_submitting(self, stop: threading.Event) -> None:
        try:
            self._submit(stop)
        except Exception as error:  # Without this thread, files would wait in silence.
            self._station.monitor.report("watcher", f"Watched files are not inspected: {error!r}.")
            raise

    def _submit(self, stop: threading.Event) -> None:
        earlier: Part | None = None
        undecodable: tuple[Arrival, float] | None = None
        while not stop.is_set():
            with self._lock:
                arrival = next(iter(self._arrivals.waiting), None)
                changed = arrival.changed if arrival else 0
                is_due = arrival is not None and self._is_due(arrival, undecodable)
            if not (arrival and is_due):
                stop.wait(POLL_SECONDS / 4)
                continue
            frame, mark = self._frame_of(arrival)
            with self._lock:
                if arrival.changed != changed or arrival is not self._arrivals.waiting[0]:
                    continue
                if isinstance(frame, NotInspected) and not self._is_due(
                    arrival, (arrival, changed)
                ):
                    undecodable = (arrival, changed)
                    continue
                arrival.is_submitted = True
            if earlier:  # Pictures must not pile up behind a backlog of files.
                wait([earlier.finished])
            earlier = self._inspect(arrival, frame, mark)
            if earlier.recorded.exception():
                stop.wait(1)  # The history has failed. The frame keeps its place.
                continue
            with self._lock:
                self._arrivals.finish(arrival)

    def _is_due(self, arrival: Arrival, undecodable: tuple[Arrival, float] | None) -> bool:
        if arrival.is_missed or arrival.replaced:
            return True
        patience = STEADY_SECONDS if arrival.is_closed else SETTLE_SECONDS
        if undecodable == (arrival, arrival.changed):
            is_alone = len(self._arrivals.waiting) == 1
            patience = GIVE_UP_SECONDS if is_alone else GIVE_UP_SECONDS_IN_A_QUEUE
        return self._looked - arrival.changed > patience

    def _frame_of(self, arrival: Arrival) -> tuple[Frame | NotInspected, str | None]:
        name = Path(arrival.path).relative_to(self._root).as_posix()
        missed, mark = NotInspected("missed", _MISSED, name), arrival.mark
        if arrival.is_missed:
            return missed, mark
        try:
            if (content := arrival.content) is None:
                state, content = read_file(arrival.path, self._max_bytes)
                if state != arrival.state:
                    return missed, mark
                mark = mark_of(state, content)
            detector = next(iter(arrival.setup.models.values())).detector
            decode(content, detector.runtime.max_pixels)
        except ImageError as error:
            return missed if arrival.replaced else NotInspected(
                "unreadable", str(error), name
            ), mark
        return Frame(name, lambda: content), mark

    def _inspect(self, arrival: Arrival, frame: Frame | NotInspected, mark: str | None) -> Part:
        part = Part(arrival.setup, "folder", self._pipeline.deadline_seconds)
        part.identity = arrival.identity
        if arrival.state:
            part.watched = (key_of(arrival.path, arrival.state), mark)
        if len(views := arrival.setup.models) > 1:
            name = frame.name if isinstance(frame, Frame) else frame.image
            frame = NotInspected("no_view", "One file cannot show a part with several views.", name)
        self._pipeline.submit(part, {view: at_hand(frame) for view in views})
        return part
