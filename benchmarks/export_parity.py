"""Exported files under ONNX Runtime against predict, on each category of one size.

Usage: python benchmarks/export_parity.py DATA OUT [EVERY [CATEGORY...]]
After: superad benchmark DATA -o OUT
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from superad import Detector
from superad.engines.interface import disagreement
from superad.evaluation.datasets import read_categories
from superad.export.exporting import export_onnx, start_session

every = int((sys.argv[3:] or [1])[0])
for category in read_categories(Path(sys.argv[1]), sys.argv[4:] or None):
    detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
    if detector.model.geometry.smallest != detector.model.geometry.largest:
        continue
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(detector, Path(folder, "part.onnx"))
        session = start_session(Path(folder, "part.onnx").read_bytes())
    gaps, verdicts = [], 0
    for sample in category.samples[::every]:
        expected = detector.predict(sample.image)
        score, fail = session.run(["score", "fail"], {"image": expected.image})
        gaps.append(disagreement(score, expected.score, expected.threshold))
        verdicts += fail != expected.passed
    print(
        f"{category.name}: {verdicts} of {len(gaps)} verdicts agree, scores within "
        f"{max(gaps):.2%} of the threshold, and half within {np.median(gaps):.2%}",
        flush=True,
    )
