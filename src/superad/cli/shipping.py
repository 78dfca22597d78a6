"""Commands that put a model on a line."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from superad.cli.options import (
    DEFAULT_RUNTIME,
    ModelFile,
    OutputFile,
    OutputFolder,
    Port,
    RuntimeFlags,
)
from superad.cli.outputs import check_onnx_output
from superad.cli.terminal import say, showing_progress
from superad.errors import SettingsError
from superad.support.extras import require_extra

_POSITIVE = Parameter(validator=validators.Number(gt=0))
_LINE = Parameter(group="The line")


def serve(
    models: list[Path] | None = None,
    /,
    *,
    line: Annotated[Path | None, _LINE] = None,
    camera: Annotated[str | None, _LINE] = None,
    modbus: Annotated[str | None, _LINE] = None,
    modbus_allow: Annotated[list[str] | None, _LINE] = None,
    mqtt: Annotated[str | None, _LINE, Parameter(env_var="SUPERAD_MQTT")] = None,
    mqtt_ca_file: Annotated[Path | None, _LINE] = None,
    deadline_ms: Annotated[int | None, _LINE] = None,
    port: Port = 8000,
    host: str = "127.0.0.1",
    data: Path = Path("superad-station"),
    watch: Path | None = None,
    token: Annotated[str | None, Parameter(env_var="SUPERAD_TOKEN")] = None,
    engineer_token: Annotated[str | None, Parameter(env_var="SUPERAD_ENGINEER_TOKEN")] = None,
    queue: Annotated[int, _POSITIVE] = 16,
    max_upload_mb: Annotated[float, _POSITIVE] = 128,
    disk_budget_mb: Annotated[float, _POSITIVE] = 5000,
    keep_days: Annotated[
        float | None, Parameter(validator=validators.Number(gt=0, lte=36500))
    ] = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Run an inspection station: cameras, a PLC, an HTTP API and a page for the operator.

    Args:
        models: Model files. Each is a product, with a job number from 1, and one is active.
            Without any, products are set up on the page.
        line: A TOML file of products, views and cameras, in place of model files.
        camera: A USB camera's number, an rtsp:// address, genicam:SERIAL, a video or a folder.
        modbus: HOST:PORT, where the PLC finds the station's Modbus TCP server.
        modbus_allow: A PLC's address or network. Any HOST but loopback needs at least one.
        mqtt: mqtt://USER:PASSWORD@HOST:PORT/TOPIC or mqtts://…, to publish results there.
        mqtt_ca_file: The certificate that the broker's is signed with.
        deadline_ms: A part with no verdict by then is an error. With cameras, 10000 unless given.
        port: 0 takes a free one.
        host: The address to listen on. Any but loopback needs a token.
        data: The folder for the history, the pictures and the model versions.
        watch: Inspect each image file that arrives in this folder.
        token: What clients must send as a bearer token.
        engineer_token: If set, only this token can change a product or a model, or change over.
        queue: How many uploads may wait. More are answered with 503.
        max_upload_mb: The largest upload.
        disk_budget_mb: The room for stored pictures.
        keep_days: Remove parts from the history after this long. Unless given, never.
    """
    require_extra("serve", "superad serve")
    from superad.line.plan import read_line, simple_line
    from superad.station.access import Tokens
    from superad.station.server import Options, run_station

    ca_file = mqtt_ca_file and str(mqtt_ca_file.absolute())
    tables = {
        "deadline_ms": deadline_ms,
        "modbus": _given({"listen": modbus, "allow": modbus_allow}) or None,
        "mqtt": _given({"url": mqtt, "ca_file": ca_file}) or None,
    }
    if line and (models or camera):
        raise SettingsError(f"With --line, name the models and the cameras in {line}.")
    flags = _given(tables)
    plan = read_line(line, flags) if line else simple_line(models or [], camera, flags)
    if plan.modbus or plan.mqtt or any(each.kind == "genicam" for each in plan.cameras):
        require_extra("line", "A PLC, MQTT or a GenICam camera")
    sizes = (round(max_upload_mb * 1e6), round(disk_budget_mb * 1e6))
    tokens = Tokens(token, engineer_token)
    run_station(
        plan, Options(data, host, port, watch, tokens, queue, *sizes, keep_days, runtime), say
    )


def _given(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def cameras() -> None:
    """List the USB and GenICam cameras that are attached. GigE drivers search by broadcast."""
    require_extra("line", "superad cameras")
    from superad.line.cameras.gentl import genicam_cameras
    from superad.line.cameras.stream import usb_cameras
    from superad.line.frames import CameraError

    found = usb_cameras()
    try:
        found += genicam_cameras()
    except CameraError as error:
        say(str(error))
    say(*(f"--camera {source:<24} {description}" for source, description in found))
    if not found:
        say("No camera was found. One that another program is using may not be listed.")


def backup(data: Path = Path("superad-station"), /, *, output: OutputFolder) -> None:
    """Copy a station's history, pictures and model versions into a new folder, even while it runs.

    Args:
        data: The station's --data folder.
    """
    require_extra("serve", "superad backup")
    from superad.station.backup import back_up

    parts = back_up(data, output)
    say(f"Copied {parts} parts and every model version. To restore: superad serve --data {output}")


def export(
    model: ModelFile,
    /,
    *,
    output: OutputFile,
    size: str | None = None,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Write one ONNX file that gives the model's verdicts, and check that it does.

    Args:
        size: The camera's frame as WIDTHxHEIGHT. Unless given, that of the good images.
    """
    require_extra("export", "superad export")
    from superad.detector import Detector
    from superad.export.exporting import export_onnx

    sides = re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", size or "")
    if size is not None and not sides:
        raise SettingsError(f"--size must be WIDTHxHEIGHT, such as 2448x2048, not {size!r}.")
    check_onnx_output(output)
    detector = Detector.load(model, **asdict(runtime))
    with showing_progress() as progress:
        shape = (int(sides[2]), int(sides[1])) if sides else None
        done = export_onnx(detector, output, shape, progress)
    say(
        f"Wrote {output} for {done.shape[1]}x{done.shape[0]} {done.input_type} RGB frames.",
        f"On {done.samples} samples its scores differ from predict's by at most "
        f"{done.largest_difference:.2%} of the threshold ({detector.engine.description}). A part "
        "that close to the threshold may get the other verdict.",
        *done.notes,
    )


COMMANDS = (serve, cameras, backup, export)
