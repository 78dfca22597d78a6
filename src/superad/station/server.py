"""Put the station's parts together and run it until it is stopped."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout

from superad.errors import OutputError, SettingsError
from superad.settings import Runtime
from superad.station.api import create_app
from superad.station.database import Database
from superad.station.guard import Guard, is_loopback
from superad.station.history import History
from superad.station.station import Station
from superad.station.store import ModelStore
from superad.station.watching import Watcher

SHORTEST_TOKEN = 12


@dataclass(frozen=True)
class Limits:
    queue: int
    upload_bytes: int
    picture_bytes: int


def run_station(
    models: list[Path],
    data: Path,
    watch: Path | None,
    host: str,
    port: int,
    token: str | None,
    limits: Limits,
    runtime: Runtime,
    say: Callable[..., None],
) -> None:
    if not (token or is_loopback(host)):
        raise SettingsError(f"Others could reach {host}. Set a token in SUPERAD_TOKEN, or --token.")
    if token and (len(token) < SHORTEST_TOKEN or not token.isascii()):
        raise SettingsError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters.")
    if watch and not watch.is_dir():
        raise SettingsError(f"The folder to watch, {watch}, does not exist.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        stack.enter_context(_holding(data))
        database = stack.enter_context(closing(Database(data / "station.sqlite")))
        store = ModelStore(database, data / "models", models, runtime)
        station = Station(store, History(database, limits.picture_bytes))
        if watch:
            watcher = Watcher(station, watch, limits.upload_bytes)
            thread = threading.Thread(target=watcher.run, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(watcher.stop.set)
        app = Guard(create_app(station, token), token, limits.upload_bytes, limits.queue)
        address = f"[{host}]" if ":" in host else host
        say(*store.notes, f"Inspecting with {store.active.name}, version {store.active.version}.")
        say(f"Open http://{address}:{listener.getsockname()[1]}/ and stop with Ctrl-C.")
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=30)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(f"The station cannot listen on {host}:{port}: {error}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _holding(data: Path) -> Iterator[None]:
    data.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(data / ".lock", timeout=0):
            yield
    except Timeout as error:
        raise OutputError(f"Another station is using {data}. Choose another --data.") from error
