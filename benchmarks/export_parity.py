"""Exported files under ONNX Runtime against predict, on each category of one size.

Usage: python benchmarks/export_parity.py DATA OUT [EVERY], after: superad benchmark DATA -o OUT
"""

import sys
import tempfile
from pathlib import Path

from superad import Detector
from superad.engines.interface import disagreement
from superad.evaluation.datasets import read_categories
from superad.export.exporting import export_onnx, start_session

every = int((sys.argv[3:] or [1])[0])
for category in read_categories(Path(sys.argv[1])):
    detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
    if detector.model.geometry.smallest != detector.model.geometry.largest:
        continue
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(detector, Path(folder, "part.onnx"))
        session = start_session(Path(folder, "part.onnx").read_bytes())
    gaps, verdicts, differing, marked = [], 0, 0, 0
    for sample in category.samples[::every]:
        expected = detector.predict(sample.image)
        score, fail, mask = session.run(["score", "fail", "mask"], {"image": expected.image})
        gaps.append(disagreement(score, expected.score, expected.threshold))
        verdicts += fail != expected.passed
        differing, marked = differing + (mask != expected.mask).sum(), marked + expected.mask.sum()
    print(
        f"{category.name}: {verdicts} of {len(gaps)} verdicts agree, scores within "
        f"{max(gaps):.2%} of the threshold, masks differ in {differing} of {marked} pixels",
        flush=True,
    )
