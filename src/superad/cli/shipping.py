"""Commands that put a model on a line."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from superad.cli.options import DEFAULT_RUNTIME, ModelFile, OutputFile, RuntimeFlags
from superad.cli.terminal import say, showing_progress
from superad.errors import SettingsError
from superad.support.extras import require_extra

_POSITIVE = Parameter(validator=validators.Number(gt=0))


def serve(
    models: list[Path],
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8000,
    host: str = "127.0.0.1",
    data: Path = Path("superad-station"),
    watch: Path | None = None,
    token: Annotated[str | None, Parameter(env_var="SUPERAD_TOKEN")] = None,
    queue: Annotated[int, _POSITIVE] = 16,
    max_upload_mb: Annotated[float, _POSITIVE] = 128,
    disk_budget_mb: Annotated[float, _POSITIVE] = 5000,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> None:
    """Run an inspection station: an HTTP API and a page for the operator.

    Args:
        models: Model files. One is active at a time.
        port: 0 takes a free one.
        host: The address to listen on. Any but loopback needs a token.
        data: The folder for the history, the pictures and the model versions.
        watch: Inspect each image file that arrives in this folder.
        token: What clients must send as a bearer token.
        queue: How many uploads may wait. More are answered with 503.
        max_upload_mb: The largest upload.
        disk_budget_mb: The room for stored pictures.
    """
    require_extra("serve", "superad serve")
    from superad.station.server import Limits, run_station

    limits = Limits(queue, round(max_upload_mb * 1e6), round(disk_budget_mb * 1e6))
    run_station(models, data, watch, host, port, token, limits, runtime, say)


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
    detector = Detector.load(model, **asdict(runtime))
    with showing_progress() as progress:
        shape = (int(sides[2]), int(sides[1])) if sides else None
        done = export_onnx(detector, output, shape, progress)
    say(
        f"Wrote {output} for {done.shape[1]}x{done.shape[0]} {done.input_type} RGB frames.",
        f"On {done.samples} samples its verdicts are those of predict, and its scores differ by at "
        f"most {done.largest_difference:.2%} of the threshold ({detector.engine.description}).",
        *done.notes,
    )


COMMANDS = (serve, export)
