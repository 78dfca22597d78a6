"""The host's peak memory in the full paper setting. Linux only.

Usage: python benchmarks/paper_memory.py [--quick]

The large model, 16 references at 8 rotations, generated 2448x2048 images: fit, save, load and
predict. On two cores that takes hours. --quick runs the network and each size of search once and
then hands out copies of the answer, which keeps every array that stays in memory at its true size.
"""

import copy
import resource
import sys
import tempfile
from pathlib import Path

import cv2
from common import surface

from superad import Detector
from superad.engines.openvino_engine import OpenVinoEngine


def once(method):
    answers = {}

    def remembered(engine, first, *rest, **options):
        if first.shape not in answers:
            answers[first.shape] = method(engine, first, *rest, **options)
        return copy.deepcopy(answers[first.shape])

    return remembered


if "--quick" in sys.argv:
    OpenVinoEngine.encode, OpenVinoEngine.nearest = (
        once(OpenVinoEngine.encode),
        once(OpenVinoEngine.nearest),
    )
with tempfile.TemporaryDirectory() as folder:
    for seed in range(20):
        cv2.imwrite(f"{folder}/{seed}.png", surface(seed, 2048, 2448))
    detector = Detector.fit(folder, recipe="paper", rotate=True)
    detector.save(Path(folder, "m.superad"))
    del detector
    detector = Detector.load(Path(folder, "m.superad"))
    detector.predict(surface(99, 2048, 2448))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(f"{len(detector.model.bank)} entries; peak {peak / 1e9:.1f} GB")
