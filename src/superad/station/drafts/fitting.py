"""Fit in a process of its own, at a low priority.

So the line keeps the processor when it needs it, a cancel takes effect at once, and a fit that runs
out of memory does not take the station with it. The process reads one order as JSON, and writes a
line of JSON for each step. If the station has gone, its next line fails and ends it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import psutil

from superad.detector import Detector
from superad.errors import EngineError, SuperADError
from superad.station.drafts.jobs import Run

LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)


def fit_apart(good: dict[str, str], options: dict[str, Any], output: Path, run: Run) -> None:
    """`good` gives each image's file by its name."""
    order = {"good": good, "options": options, "output": str(output), "priority": LOW_PRIORITY}
    with subprocess.Popen(
        # -P keeps the working folder, which may hold anything, off the module search path.
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": tempfile.gettempdir()},
        start_new_session=True,  # Ctrl-C is for the station, which then cancels the fit.
    ) as process:
        assert process.stdin
        assert process.stdout
        run.on_cancel = process.kill
        try:
            run.progress("Loading the network")
            with process.stdin:
                process.stdin.write(json.dumps(order).encode())
            for line in process.stdout:
                match json.loads(line):
                    case {"error": message}:
                        raise SuperADError(message)
                    case {"progress": progress}:
                        run.progress(*progress)
            run.progress("Saving")
            if process.wait():
                raise EngineError("The fit ended abruptly. The machine may lack the memory for it.")
        finally:
            process.kill()


def _tell(**message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def _main() -> None:
    order = json.load(sys.stdin)
    process = psutil.Process()
    if sys.platform == "win32" or process.nice() < order["priority"]:
        process.nice(order["priority"])
    try:
        options = order["options"] | {"progress": lambda *step: _tell(progress=step)}
        Detector.fit(order["good"], **options).save(order["output"])
    except SuperADError as error:
        _tell(error=str(error))
    except OSError as error:
        _tell(error=f"The fit failed: {error.strerror or error}.")


if __name__ == "__main__":
    _main()
