"""One model on other processors and engines, against `predict` on this PC.

Usage: python benchmarks/parity.py DATA OUT [EVERY [CATEGORY...]]
After: superad benchmark DATA -o OUT

A processor without VNNI or bfloat16 is imitated by limiting OpenVINO to AVX2.
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from superad import Detector
from superad.engines.interface import disagreement
from superad.evaluation.datasets import read_categories
from superad.export.exporting import export_onnx, start_session


def predicted(model, files, **runtime):
    return [(x.score, x.passed) for x in Detector.load(model, **runtime).predict_many(files)]


def on_avx2(model, files):
    limit = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    with ProcessPoolExecutor(1, get_context("spawn"), set_environment, (limit,)) as process:
        return process.submit(predicted, model, files, precision="float32").result()


def set_environment(values):
    os.environ.update(values)


def exported(detector, files):
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(detector, Path(folder, "part.onnx"))
        session = start_session(Path(folder, "part.onnx").read_bytes())
    answers = (session.run(["score", "fail"], {"image": detector.read(x)}) for x in files)
    return [(score, not fail) for score, fail in answers]


if __name__ == "__main__":
    every = int((sys.argv[3:] or [1])[0])
    print("| Category | On | Verdicts that agree | Median difference | Largest |")
    for category in read_categories(Path(sys.argv[1]), sys.argv[4:] or None):
        model = Path(sys.argv[2], category.name, "model.superad")
        detector, files = Detector.load(model), [each.image for each in category.samples[::every]]
        here = predicted(model, files)
        others = {
            "AVX2": on_avx2(model, files),
            "PyTorch": predicted(model, files, device="torch-cpu"),
        }
        if detector.model.geometry.smallest == detector.model.geometry.largest:
            others["ONNX Runtime"] = exported(detector, files)
        for name, there in others.items():
            pairs = list(zip(here, there, strict=True))
            gaps = [disagreement(one[0], other[0], detector.threshold) for one, other in pairs]
            agreed = sum(one[1] == other[1] for one, other in pairs)
            figures = f"{agreed} of {len(pairs)} | {np.median(gaps):.1%} | {max(gaps):.1%}"
            print(f"| {category.name} | {name} | {figures} |", flush=True)
