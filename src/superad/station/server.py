"""Put the station's parts together and run it until it is stopped."""

import math
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvicorn

from superad.errors import OutputError, SettingsError
from superad.line.addresses import is_loopback
from superad.line.plan import Line
from superad.settings import Runtime
from superad.station.access import Tokens
from superad.station.api import create_app
from superad.station.drafts.workshop import Workshop
from superad.station.equipment import Equipment
from superad.station.folder import DRAFTS, MODELS, opening
from superad.station.guard import Guard
from superad.station.health import Monitor
from superad.station.history import History
from superad.station.housekeeping import keep_forgetting, keep_systemd_told
from superad.station.pipeline import Pipeline
from superad.station.station import Station
from superad.station.status import Watch
from superad.station.store import ModelStore
from superad.station.uploads import Uploads
from superad.station.watching.watcher import Watcher
from superad.support.prefetch import images_in_flight
from superad.support.threads import in_background


@dataclass(frozen=True)
class Options:
    data: Path
    host: str = "127.0.0.1"
    port: int = 8000
    watch: Path | None = None
    tokens: Tokens = field(default_factory=Tokens)
    queue: int = 16
    upload_bytes: int = 128 * 10**6
    picture_bytes: int = 5 * 10**9
    keep_days: float | None = None
    runtime: Runtime = field(default_factory=Runtime)


@dataclass(frozen=True)
class Running:
    """A station whose line is at work. HTTP requests wait until `serve` is called."""

    station: Station
    equipment: Equipment
    address: str
    server: uvicorn.Server
    listener: socket.socket

    def serve(self) -> None:
        """Returns after a signal, or once `server.should_exit` is set."""
        self.server.run([self.listener])

    @contextmanager
    def serving_in_background(self) -> Iterator[None]:
        with in_background("http", lambda _: self.serve()):
            try:
                yield
            finally:
                self.server.should_exit = True

    def greeting(self) -> list[str]:
        setup, plc = self.station.store.setup(), self.equipment.plc_address
        versions = ", ".join(dict.fromkeys(str(each.version) for each in setup.models.values()))
        return [
            *self.station.store.notes,
            *self.station.store.warnings.values(),
            *self.station.monitor.faults(),
            *([f"Inspecting with {setup.product.name}, version {versions}."] if versions else []),
            *([f"The PLC's Modbus server is at {plc}."] if plc else []),
            f"Open {self.address} and stop with Ctrl-C.",
        ]


def run_station(line: Line, options: Options, say: Callable[..., None]) -> None:
    with stopping_cleanly(), running(line, options) as started:
        say(*started.greeting())
        started.serve()


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Let SIGTERM end the block as Ctrl-C does. By default it ends the process on the spot."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def running(line: Line, options: Options) -> Iterator[Running]:
    _check(line, options)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        database = stack.enter_context(opening(options.data))
        store = ModelStore(database, options.data / MODELS, line, options.runtime)
        history, monitor = History(database, options.picture_bytes), Monitor(store.products)
        station = Station(store, history, monitor)
        pipeline = Pipeline(history, monitor, line.deadline_seconds, _inspectors(store, line))
        equipment = Equipment(station, pipeline, line, options.queue)
        stack.enter_context(_logging_the_run(station, line))
        stack.enter_context(equipment.running())
        if options.watch:
            watcher = Watcher(station, pipeline, options.watch, options.upload_bytes)
            stack.enter_context(watcher.running())
        if options.keep_days:
            publisher = equipment.publisher
            newest = (lambda: publisher.published) if publisher else lambda: sys.maxsize
            forget = partial(keep_forgetting, station, options.keep_days, newest)
            stack.enter_context(in_background("forget", forget))
        workshop = stack.enter_context(closing(Workshop(station, equipment, options.data / DRAFTS)))
        uploads, watch = (
            Uploads(store, pipeline, options.queue),
            Watch(station, pipeline, equipment),
        )
        app = create_app(station, uploads, equipment, watch, workshop, options.tokens)
        guard = Guard(app, options.tokens, monitor, options.upload_bytes, options.queue)
        config = uvicorn.Config(guard, log_level="warning", ws="none", timeout_graceful_shutdown=30)
        host = f"[{options.host}]" if ":" in options.host else options.host
        address = f"http://{host}:{listener.getsockname()[1]}/"
        stack.enter_context(in_background("systemd", partial(keep_systemd_told, pipeline)))
        yield Running(station, equipment, address, uvicorn.Server(config), listener)


def _inspectors(store: ModelStore, line: Line) -> int:
    """Images in flight take turns at the network, which delays the first of them. So under a
    deadline there are only as many as one part has views, or two."""
    sizes = (math.prod(each.detector.model.geometry.largest) for each in store.served.values())
    count = images_in_flight(store.runtime.threads, max(sizes, default=store.runtime.max_pixels))
    views = (len(product.views) for product in store.products.values())
    return min(count, max([2, *views])) if line.deadline_seconds else count


def _check(line: Line, options: Options) -> None:
    if not (options.tokens.operator or is_loopback(options.host)):
        raise SettingsError(
            f"Others could reach {options.host}. Set a token in SUPERAD_TOKEN, or --token."
        )
    if options.watch and not options.watch.is_dir():
        raise SettingsError(f"The folder to watch, {options.watch}, does not exist.")
    if options.watch and min((len(each.views) for each in line.products), default=1) > 1:
        raise SettingsError(
            "A watched folder gives one view of a part, and no product has just one."
        )


@contextmanager
def _logging_the_run(station: Station, line: Line) -> Iterator[None]:
    if station.logbook.ended_abruptly():
        note = "The last run did not stop cleanly. Reject any part that it gave no verdict."
        station.monitor.warn("start", note)
        station.logbook.add("crash", note)
    station.logbook.add("start", f"Started with the plan {line.describe()}")
    try:
        yield
    finally:
        with suppress(OutputError):  # A full disk must not keep the station from stopping.
            station.logbook.add("stop", "Stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(f"The station cannot listen on {host}:{port}: {error}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
