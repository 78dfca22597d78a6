"""Speed on a CPU, as ratios within one run. Whatever is compared takes turns.

Usage: python benchmarks/speed.py CATEGORY_DIR PYTHON_WITH_ANOMALIB [auto|float32]
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from common import peer, seconds

from superad import Detector
from superad.batch.job import Job
from superad.batch.run import local_workers, run_batch
from superad.engines.openvino_graph import OpenVinoGraph
from superad.engines.openvino_import import import_openvino
from superad.evaluation.datasets import read_category
from superad.evaluation.timing import time_stages

SIDE, RUNS = 448, 12
category, precision = read_category(Path(sys.argv[1])), (sys.argv[3:] or ["auto"])[0]
files, good = [each.image for each in category.samples[::5]], category.train[:16]
paper = Detector.fit(good, recipe="paper", backbone="small", short_side=SIDE, precision=precision)
default = Detector.fit(good, precision=precision)
engine = paper.engine
print(engine.description)


def in_turns(**timers):
    times = [[timer(path) for timer in timers.values()] for path in files[: RUNS + 1]]
    medians = dict(zip(timers, np.median(times[1:], axis=0), strict=True))
    print("  seconds:", ", ".join(f"{name} {value:.3f}" for name, value in medians.items()))
    return medians


def matrix_product():
    """The engine's runtime on a product that does nothing else, and its operations."""
    graph, size = OpenVinoGraph(), 2048
    left = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    model = graph.model([graph.op("MatMul", graph.input(np.float32, [size, size]), left)])
    hint = {"INFERENCE_PRECISION_HINT": "bf16" if "bfloat16" in engine.description else "f32"}
    request = import_openvino().Core().compile_model(model, "CPU", hint).create_infer_request()
    return lambda: request.infer([left], share_inputs=True, share_outputs=True), 2 * size**3


with peer(sys.argv[2]) as call:
    call("fit", "AnomalyDINO", good, SIDE)
    call("convert", SIDE)
    taken = in_turns(
        paper=lambda path: seconds(paper.predict, path),
        torch=lambda path: call("time", path, "torch"),
        openvino=lambda path: call("time", path, "openvino"),
        default=lambda path: seconds(default.predict, path),
    )
print(f"Default recipe against openvino: {taken['openvino'] / taken['default']:.2f} times as fast")
for name in ("torch", "openvino"):
    print(
        f"Paper recipe against anomalib on {name}: {taken[name] / taken['paper']:.2f} times as fast"
    )

product, operations = matrix_product()
best = operations / min(seconds(product) for _ in range(20))
stages = {name: pair[0] for name, pair in time_stages(paper, files[0], RUNS).items()}
print("  seconds:", ", ".join(f"{name} {value:.3f}" for name, value in stages.items()))
patches, width = (SIDE // 14) ** 2, 384
encoding = 12 * patches * width * (24 * width + 4 * patches) / best
full_search = 8 * patches * width * len(paper.model.bank) / best
both = stages["Encode"] + stages["Search and score"]
print(
    f"Against the best product's {best / 1e9:.0f} GFLOP/s: the encoder "
    f"{encoding / stages['Encode']:.0%}; with the search's time but not its work "
    f"{encoding / both:.0%}; counting a full search's work {(encoding + full_search) / both:.0%}"
)

tile = np.zeros((1, 532, 532, 3), np.uint8)
taken = in_turns(
    default=lambda path: seconds(default.predict, path),
    encoder=lambda _: seconds(engine.encode, tile, np.arange(38 * 38)),
)
print(f"Default recipe: {taken['default'] / taken['encoder']:.2f} encoder passes at 532x532")

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    cv2.imwrite(str(folder / "large.jpg"), cv2.resize(cv2.imread(str(files[-1])), (2236, 2236)))
    stages = {k: pair[0] for k, pair in time_stages(paper, folder / "large.jpg", RUNS).items()}
    rest = stages["Resize"] + stages["Map, mask and regions"]
    print(f"All else on 5 megapixels: {rest / (stages['All'] - stages['Decode']):.0%} of the time")

    layout = paper.model.geometry.layout(paper.read(files[0]).shape[:2])
    tiles, bank = (
        layout.tiles(layout.to_working(paper.read(files[0]))),
        engine.index(paper.model.bank.vectors),
    )
    alone = sum(
        seconds(lambda: engine.nearest(engine.encode(tiles, layout.kept()).patches, bank))
        for _ in files
    )
    batch = seconds(run_batch, Job(folder / "out"), paper.model.id, files, local_workers(paper))
    print(f"A folder with outputs: {batch / alone - 1:+.0%} over the engine alone")

    def cold(*arguments):
        command = [sys.executable, "-m", "superad", *arguments]
        return seconds(subprocess.run, command, capture_output=True, check=True)

    paper.save(folder / "m.superad")
    first = median(
        cold("predict", folder / "m.superad", files[0], "-o", folder / str(n)) for n in range(3)
    )
    print(
        f"--help: {median(cold('--help') for _ in range(5)):.2f} s. A first verdict: {first:.2f} s"
    )
