"""The command that shows superad at work without photographs."""

import time
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from superad.cli.inspecting import evaluate_and_report
from superad.cli.options import DEFAULT_RUNTIME, Port, RuntimeFlags, Switch
from superad.cli.terminal import say, showing_progress
from superad.errors import OutputError, SettingsError
from superad.settings import Runtime
from superad.support.atomic import write_file
from superad.support.extras import require_extra

_SYNTHETIC = "These parts are synthetic: drawn by superad, not photographed."
_SECONDS_BETWEEN_PARTS = 1.5


def demo(
    folder: Path = Path("superad-demo"),
    /,
    *,
    line: Switch = False,
    parts: Annotated[int | None, Parameter(validator=validators.Number(gt=0))] = None,
    port: Port = 8000,
    runtime: RuntimeFlags = DEFAULT_RUNTIME,
) -> int:
    """Draw synthetic parts, fit a model on the good ones, and evaluate it.

    Args:
        folder: Where the parts, the model and the report go.
        line: Run a simulated line instead, with cameras, a PLC and the operator's page.
        parts: With --line, stop after this many parts. Unless given, go on until Ctrl-C.
        port: With --line, the page's port.
    """
    if parts and not line:
        raise SettingsError("--parts needs --line.")
    return _run_line(folder, parts, port, runtime) if line else _fit_and_evaluate(folder, runtime)


def _fit_and_evaluate(folder: Path, runtime: Runtime) -> int:
    from superad.demo.dataset import write_demo_data
    from superad.detector import Detector
    from superad.reports.summary import describe

    parts, model, report = (folder / name for name in ("parts", "part.superad", "report"))
    _claim(folder, parts, model, report)
    say(_SYNTHETIC)
    with showing_progress() as progress:
        write_demo_data(parts, progress=progress)
        detector = Detector.fit(parts / "train", progress=progress, **asdict(runtime))
    detector.save(model)
    say(*describe(detector.model))
    code = evaluate_and_report(detector, parts, report, None, "The parts are synthetic.")
    say(f"Next: superad predict {model} {parts / 'test'} -o {folder / 'out'}")
    return code


def _run_line(folder: Path, parts: int | None, port: int, runtime: Runtime) -> int:
    for extra in ("line", "serve"):
        require_extra(extra, "superad demo --line")
    from superad.demo import line as simulated
    from superad.detector import Detector
    from superad.line.plan import read_line
    from superad.station.server import Options, running, stopping_cleanly

    _claim(home := folder / "line", home)
    say(_SYNTHETIC)
    for metal in simulated.METALS:
        if not (model := home / f"{metal}.superad").exists():
            say(f"Fitting a model on good {metal} flanges.")
            with showing_progress() as progress:
                good, side = simulated.good_images(metal), simulated.SIZE
                Detector.fit(good, short_side=side, progress=progress, **asdict(runtime)).save(
                    model
                )
    for camera in simulated.CAMERAS:
        (home / "cameras" / camera).mkdir(parents=True, exist_ok=True)
    write_file(plan := home / "line.toml", simulated.PLAN)
    options = Options(home / "station", port=port, runtime=runtime)
    with (
        stopping_cleanly(),
        running(read_line(plan, {}), options) as started,
        started.serving_in_background(),
        closing(simulated.SimulatedPlc(str(started.equipment.plc_address))) as plc,
    ):
        say(f"The line's plan is {plan}.", *started.greeting())
        for outcome in islice(simulated.run_parts(plc, home / "cameras"), parts):
            say(outcome)
            time.sleep(_SECONDS_BETWEEN_PARTS)
    return 0


def _claim(folder: Path, *outputs: Path) -> None:
    marker = folder / ".superad-demo"
    if not marker.exists() and any(path.exists() for path in outputs):
        raise OutputError(f"The demo would overwrite files in {folder}. Name another folder.")
    write_file(marker, "")
