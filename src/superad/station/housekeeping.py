"""Beside inspecting, the station forgets old parts and tells systemd that it is alive."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from superad.errors import OutputError
from superad.station.pipeline import Pipeline
from superad.station.station import Station

FORGET_SECONDS = 60.0
# Old parts go a few at a time, with a pause in which verdicts have the history to themselves.
_BATCH, _PAUSE_SECONDS = 20, 0.05


def keep_forgetting(
    station: Station, days: float, newest: Callable[[], int], stop: threading.Event
) -> None:
    """No record after `newest()` is removed, however old, so that the broker misses none."""
    while not stop.is_set():
        forgotten, problem = 0, None
        try:
            forgotten = station.history.forget(
                datetime.now(UTC) - timedelta(days), newest(), _BATCH
            )
        except OutputError as error:
            problem = f"Old parts are not removed. {error}"
        station.monitor.warn("forgetting", problem)
        stop.wait(_PAUSE_SECONDS if forgotten else FORGET_SECONDS)


def keep_systemd_told(pipeline: Pipeline, stop: threading.Event) -> None:
    """When these messages end, systemd's watchdog restarts the station. See sd_notify(3)."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:

        def tell(message: bytes) -> None:
            with suppress(OSError):
                link.sendto(message, "\0" + address[1:] if address[0] == "@" else address)

        tell(b"READY=1")
        while not stop.is_set():
            if not pipeline.has_hung:
                tell(b"WATCHDOG=1")
            stop.wait(1)
        tell(b"STOPPING=1")
