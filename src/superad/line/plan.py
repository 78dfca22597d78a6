"""What a line consists of: products and their views, cameras, the PLC and the broker.

The classes are the tables of line.toml. The flags of `superad serve` give the same plan.
"""

import ipaddress
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from superad.errors import SettingsError
from superad.line.addresses import is_loopback, without_secrets
from superad.support.records import require

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=255)]
ONLY_VIEW = "main"
DEFAULT_DEADLINE_MS = 10_000


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key is refused."""


class CameraPlan(Table, frozen=True, kw_only=True):
    name: Name
    source: Name | int
    trigger: Name | None = None
    """For GenICam: software, free, or the name of one of the camera's inputs, such as Line0."""
    features: dict[str, bool | int | float | str] = msgspec.field(default_factory=dict)
    """For GenICam: values to set, in this order."""
    size: tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(ge=1)]] | None = None
    """For USB: the width and the height. Unless given, the driver's, which is often 640x480."""
    latency_ms: Annotated[int, Meta(ge=0, le=60_000)] | None = None
    """The longest time from an exposure to the arrival of its frame."""

    def __post_init__(self) -> None:
        only_genicam = self.trigger or self.features
        require(self.kind == "genicam" or not only_genicam, "trigger and features need genicam:")
        require(self.kind == "usb" or not self.size, "size needs a USB camera")
        has_latency = self.kind in ("usb", "rtsp") or self.has_own_trigger
        require(
            has_latency or self.latency_ms is None,
            "latency_ms needs a USB or RTSP camera, or one that is triggered by its own line",
        )

    @property
    def has_own_trigger(self) -> bool:
        return self.trigger not in (None, "software", "free")

    @property
    def is_folder(self) -> bool:
        return Path(str(self.source)).is_dir()

    @property
    def latency_seconds(self) -> float:
        usual = {"usb": 100, "rtsp": 500}.get(self.kind, 250)
        return (usual if self.latency_ms is None else self.latency_ms) / 1000

    @property
    def kind(self) -> Literal["usb", "rtsp", "genicam", "replay"]:
        if re.fullmatch(r"[0-9]{1,3}", source := str(self.source)):
            return "usb"
        if source.lower().startswith(("rtsp://", "rtsps://")):
            return "rtsp"
        return "genicam" if re.fullmatch(r"genicam:.+", source) else "replay"


class View(Table, frozen=True, kw_only=True):
    name: Name
    model: str
    camera: str | int | None = None
    """The name of one of the line's cameras, or a source."""

    @property
    def model_name(self) -> str:
        return Path(self.model).stem

    @property
    def camera_name(self) -> str | None:
        return None if self.camera is None else str(self.camera)


class Product(Table, frozen=True, kw_only=True):
    name: Name
    job: Annotated[int, Meta(ge=1, le=65535)]
    views: Annotated[list[View], Meta(min_length=1)]

    def __post_init__(self) -> None:
        _require_distinct("views have the name", (view.name for view in self.views))
        cameras = [str(view.camera) for view in self.views if view.camera is not None]
        require(len(cameras) in (0, len(self.views)), "Give each view a camera, or none of them")
        _require_distinct("views have the camera", cameras)


class ModbusPlan(Table, frozen=True, kw_only=True):
    listen: str
    allow: list[str] = msgspec.field(default_factory=list)
    """The PLCs' addresses or networks."""

    def __post_init__(self) -> None:
        require(
            is_loopback(self.address[0]) or self.networks,
            "Modbus has no passwords, so anyone who reaches this address could trigger and change "
            "the job. List the PLC's address in --modbus-allow, or in allow",
        )
        require(all(each.prefixlen for each in self.networks), "allow must not take in everyone")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        require(port.isdecimal() and int(port) < 2**16, "Expected HOST:PORT, such as 127.0.0.1:502")
        return host.strip("[]") or "127.0.0.1", int(port)

    @property
    def networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(each) for each in self.allow]


class MqttPlan(Table, frozen=True, kw_only=True):
    url: str
    ca_file: str | None = None
    """The certificate of whoever signed the broker's, if this machine does not trust them."""

    def __post_init__(self) -> None:
        # The URL is checked by its shape first, because urlsplit's errors would quote a password.
        host = r"(\[[0-9a-fA-F:]+\]|[A-Za-z0-9_.-]+)(:[0-9]{1,5})?"
        require(
            re.fullmatch(rf"mqtts?://([^/?#@\[\]]+@)?{host}(/[^?#@]*)?", self.url, re.ASCII)
            and self.url.isascii()
            and urlsplit(self.url).port != 0,
            "Expected mqtt://USER:PASSWORD@HOST:PORT/TOPIC or mqtts://…, with any special "
            "character in the password written as %XX",
        )
        require(not re.search(r"[+#\0]|^\$", self.topic), "A topic cannot hold +, # or a first $")
        require(self.url.startswith("mqtts") or not self.ca_file, "A CA file needs mqtts://")

    @property
    def topic(self) -> str:
        return unquote(urlsplit(self.url).path).strip("/") or "superad"


class Line(Table, frozen=True, kw_only=True):
    products: list[Product] = msgspec.field(default_factory=list)
    """The station keeps those that are set up on its page by itself."""
    cameras: list[CameraPlan] = msgspec.field(default_factory=list)
    deadline_ms: Annotated[int, Meta(ge=1, le=3_600_000)] | None = None
    modbus: ModbusPlan | None = None
    mqtt: MqttPlan | None = None

    def __post_init__(self) -> None:
        files = {view.model for product in self.products for view in product.views}
        _require_distinct("model files have the name", (Path(file).stem for file in files))
        _require_distinct("products have the name", (each.name for each in self.products))
        _require_distinct("products have the job", (each.job for each in self.products))
        _require_distinct("cameras have the name", (each.name for each in self.cameras))
        _require_distinct("cameras have the source", (each.source for each in self.cameras))
        require(self.cameras or self.products or not self.modbus, "A PLC needs a camera to trigger")
        blind = [each.name for each in self.products if each.views[0].camera is None]
        if self.modbus and blind:
            raise ValueError(f"A PLC triggers cameras, and the product {blind[0]!r} has none")

    @property
    def models(self) -> dict[str, Path]:
        return {view.model_name: Path(view.model) for each in self.products for view in each.views}

    @property
    def deadline_seconds(self) -> float | None:
        milliseconds = self.deadline_ms or (DEFAULT_DEADLINE_MS if self.cameras else None)
        return milliseconds / 1000 if milliseconds else None

    def describe(self) -> str:
        """For the station's log, so without passwords."""
        cameras = [replace(c, source=without_secrets(str(c.source))) for c in self.cameras]
        plain = msgspec.to_builtins(self) | {"cameras": cameras}
        plain["mqtt"] = self.mqtt and without_secrets(self.mqtt.url)
        return json.dumps(msgspec.to_builtins(plain))


def read_line(path: Path, flags: Mapping[str, Any]) -> Line:
    """Paths in the file start from its folder. `flags` take the place of its keys."""
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from error
    for key, value in flags.items():
        is_table = isinstance(value, dict) and isinstance(tables.get(key), dict)
        tables[key] = tables[key] | value if is_table else value
    return _settled(tables, path.parent, f"{path} has a mistake")


def simple_line(models: list[Path], camera: str | None, flags: Mapping[str, Any]) -> Line:
    """Each model is a product with one view. Their jobs are counted from 1."""
    if camera is not None and not models:
        flags = {"cameras": [{"name": without_secrets(camera), "source": camera}], **flags}
    views = [{"name": ONLY_VIEW, "model": str(path), "camera": camera} for path in models]
    products = [
        {"name": path.stem, "job": job, "views": [view]}
        for job, (path, view) in enumerate(zip(models, views, strict=True), 1)
    ]
    return _settled({"products": products, **flags}, Path(), "The station cannot start")


def _settled(tables: dict[str, object], folder: Path, complaint: str) -> Line:
    """A checked plan in which paths are whole, and each view names its camera."""
    try:
        line = msgspec.convert(tables, Line)
        cameras = [_located(camera, folder) for camera in line.cameras]
        products = [
            replace(each, views=[_settled_view(view, cameras, folder) for view in each.views])
            for each in line.products
        ]
        mqtt = line.mqtt
        if mqtt and mqtt.ca_file:
            mqtt = replace(mqtt, ca_file=str(folder / mqtt.ca_file))
        return replace(line, products=products, cameras=cameras, mqtt=mqtt)
    except (ValueError, msgspec.ValidationError) as error:
        raise SettingsError(f"{complaint}: {error}.") from None


def _settled_view(view: View, cameras: list[CameraPlan], folder: Path) -> View:
    """A camera that is given by its source is added to `cameras`."""
    view = replace(view, model=str(folder / view.model))
    if view.camera is None or any(each.name == view.camera for each in cameras):
        return view
    name = without_secrets(str(view.camera))
    camera = _located(CameraPlan(name=name, source=view.camera), folder)
    if known := next((each for each in cameras if each.source == camera.source), None):
        return replace(view, camera=known.name)
    if any(each.name == name for each in cameras):  # One recorder may serve several streams.
        camera = replace(camera, name=f"{name} ({len(cameras) + 1})")
    cameras.append(camera)
    return replace(view, camera=camera.name)


def _located(camera: CameraPlan, folder: Path) -> CameraPlan:
    source = str(camera.source)
    if camera.kind != "replay":
        return replace(camera, source=source)
    require(
        source and "://" not in source and (folder / source).exists(),
        f"The camera {without_secrets(source)!r} is none of the line's cameras, and no USB number, "
        "rtsp:// address, genicam:SERIAL, video file or folder",
    )
    return replace(camera, source=str((folder / source).absolute()))


def _require_distinct(what: str, values: Iterable[object]) -> None:
    for value, count in Counter(values).items():
        require(count == 1, f"Two {what} {without_secrets(str(value))!r}")
