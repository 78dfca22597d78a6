"""What each way of using a model costs, against `predict` in the same run.

Usage: python benchmarks/interfaces.py DATA OUT CATEGORY...
After: superad benchmark DATA -o OUT
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import seconds
from stations import station

import superad
from superad import Detector
from superad.batch.job import Job
from superad.batch.run import local_workers, run_batch
from superad.evaluation.datasets import read_categories
from superad.export.exporting import export_onnx, start_session
from superad.learning.views import spread

IMAGES, ROUNDS = 100, 5


def command(*arguments):
    line = [sys.executable, "-m", "superad", *map(str, arguments)]
    return seconds(subprocess.run, line, capture_output=True, check=False)


def in_turns(files, detector, other):
    """The time of `other` for all files, as a multiple of a loop over `predict`."""
    parts = np.array_split(files, ROUNDS)
    return np.median([other([*x]) / sum(seconds(detector.predict, f) for f in x) for x in parts])


def measure(category, model, folder):
    detector, files = Detector.load(model), [x.image for x in spread(category.samples, IMAGES)]
    detector.predict(files[0])
    times = [seconds(detector.predict, each) for each in files]
    one = np.median(times)
    yield "`predict`, ms", f"{1000 * one:.0f}"
    yield "Its 99th percentile", f"{np.quantile(times, 0.99) / one:.2f}"

    def batch(some):
        job = Job(Path(tempfile.mkdtemp(dir=folder)))
        return seconds(run_batch, job, detector.model.id, some, local_workers(detector))

    def post(path):
        client.post("/api/inspections", files={"image": path.read_bytes()}).raise_for_status()

    many = in_turns(files, detector, lambda some: seconds(detector.predict, some))
    yield "`predict` on a list", f"{many:.2f}"
    yield "A folder with its outputs", f"{in_turns(files, detector, batch):.2f}"
    with station(folder / "station", model) as (_, client):
        post(files[0])
        served = in_turns(files, detector, lambda some: sum(seconds(post, x) for x in some))
    yield "The station, one upload after another", f"{served:.2f}"
    whole = seconds(
        superad.evaluate, detector, Path(sys.argv[1], category.name), output=folder / "report"
    )
    yield "`evaluate` with its report", f"{whole / len(category.samples) / np.mean(times):.2f}"
    yield "`export`, s", f"{seconds(export_onnx, detector, folder / 'm.onnx'):.1f}"
    session, shape = start_session((folder / "m.onnx").read_bytes()), detector.model.geometry.usual
    image = np.resize(detector.read(files[0]), (*shape, 3))
    pairs = [
        (seconds(session.run, None, {"image": image}), seconds(detector.predict, image))
        for _ in range(ROUNDS + 1)
    ]
    yield "The exported file", f"{np.divide(*np.median(pairs, axis=0)):.2f}"
    found = [*zip(spread(category.samples, IMAGES), detector.predict(files), strict=True)]
    for label, is_defect in (("good", False), ("bad", True)):
        highest = max(
            (x for x in found if bool(x[0].defect) == is_defect), key=lambda x: x[1].score
        )
        taken = seconds(
            lambda **lesson: detector.teach(**lesson).predict(files[0]), **{label: highest[0].image}
        )
        yield f"Teaching a {label} part, until the next verdict, s", f"{taken:.1f}"
    yield (
        "A first verdict from the command line, s",
        f"{command('predict', model, files[0], '-o', folder / 'one'):.1f}",
    )


rows = {}
categories = read_categories(Path(sys.argv[1]), sys.argv[3:])
for category in categories:
    with tempfile.TemporaryDirectory() as name:
        model = Path(sys.argv[2], category.name, "model.superad")
        for row, value in measure(category, model, Path(name)):
            rows.setdefault(row, []).append(value)
print("| |", " | ".join(each.name for each in categories), "|")
for row, values in rows.items():
    print(f"| {row} | {' | '.join(values)} |")
print(f"`superad --help`: {command('--help'):.2f} s")
