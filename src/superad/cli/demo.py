"""The command that shows superad at work without photographs."""

from dataclasses import asdict
from pathlib import Path

from superad.cli.inspecting import evaluate_and_report
from superad.cli.options import DEFAULT_RUNTIME, RuntimeFlags
from superad.cli.terminal import say, showing_progress
from superad.errors import OutputError


def demo(folder: Path = Path("superad-demo"), /, *, runtime: RuntimeFlags = DEFAULT_RUNTIME) -> int:
    """Draw synthetic parts, fit a model on the good ones, and evaluate it.

    Args:
        folder: Where the parts, the model and the report go.
    """
    from superad.demo.dataset import write_demo_data
    from superad.detector import Detector
    from superad.reports.summary import describe
    from superad.support.atomic import write_file

    parts, model, report = (folder / name for name in ("parts", "part.superad", "report"))
    marker = folder / ".superad-demo"
    if not marker.exists() and any(path.exists() for path in (parts, model, report)):
        raise OutputError(f"The demo would overwrite files in {folder}. Name another folder.")
    write_file(marker, "")
    say("These parts are synthetic: drawn by superad, not photographed.")
    with showing_progress() as progress:
        write_demo_data(parts, progress=progress)
        detector = Detector.fit(parts / "train", progress=progress, **asdict(runtime))
    detector.save(model)
    say(*describe(detector.model))
    code = evaluate_and_report(detector, parts, report, None, "The parts are synthetic.")
    say(f"Next: superad predict {model} {parts / 'test'} -o {folder / 'out'}")
    return code
