"""The paper recipe against anomalib, and where the time goes on a large frame.

Usage: python benchmarks/speed.py CATEGORY_DIR PYTHON_WITH_ANOMALIB
"""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import cv2
import numpy as np
from common import peer, seconds

from superad import Detector
from superad.evaluation.datasets import read_category
from superad.learning.views import spread

SIDE, RUNS, LARGE = 448, 24, 2236
category = read_category(Path(sys.argv[1]))
files, good = [each.image for each in spread(category.samples, RUNS + 1)], category.train[:16]
paper = Detector.fit(good, recipe="paper", backbone="small", short_side=SIDE)
print(paper.engine.description)

with peer(sys.argv[2]) as call:
    call("fit", "AnomalyDINO", good, SIDE)
    call("convert", SIDE)
    times = [(seconds(paper.predict, x), call("time", x, "openvino")) for x in files]
ours, theirs = np.median(times[1:], axis=0)
print(f"Paper recipe {ours:.3f} s, peer {theirs:.3f} s: {theirs / ours:.2f} times as fast")


def enlarged(path):
    return cv2.resize(paper.read(path), (LARGE, LARGE), interpolation=cv2.INTER_CUBIC)


def shares(detector, images):
    """The seconds of `predict` on arrays, and of the engine's methods within it."""
    spent = Counter()

    def timed(name, method):
        def call(*arguments):
            started, result = perf_counter(), method(*arguments)
            spent[name] += perf_counter() - started
            return result

        return call

    detector.predict(images[0])
    with ExitStack() as stack:
        for method, name in (("encode", "network"), ("transform", "search"), ("nearest", "search")):
            own = timed(name, getattr(detector.engine, method))
            stack.enter_context(patch.object(detector.engine, method, own))
        total = sum(seconds(detector.predict, each) for each in images)
    spent["all else"] = total - spent.total()
    listed = ", ".join(f"{name} {value / total:.0%}" for name, value in spent.items())
    return f"{total / len(images):.3f} s: {listed}"


images = [enlarged(each) for each in files[::3]]
print("5 megapixels, default:", shares(Detector.fit([*map(enlarged, good)]), images))
print("5 megapixels, paper recipe:", shares(paper, images))
