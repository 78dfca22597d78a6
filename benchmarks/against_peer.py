"""The default recipe against AnomalyDINO on OpenVINO, from file to mask, in turns.

Usage: python benchmarks/against_peer.py DATA OUT PYTHON_WITH_ANOMALIB CATEGORY...
After: superad benchmark DATA -o OUT
"""

import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from common import peer, seconds

from superad import Detector
from superad.evaluation.datasets import read_categories
from superad.learning.views import spread

RUNS, ratios = 40, []
categories = read_categories(Path(sys.argv[1]), sys.argv[4:])
print("| Category | superad, s | Peer, s | superad's speed against it |")
with peer(sys.argv[3]) as call:
    call("fit", "AnomalyDINO", categories[0].train[:16], 448)  # Any bank takes it as long.
    call("convert", 448)
    for category in categories:
        detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
        files = [each.image for each in spread(category.samples, RUNS + 1)]
        times = [(seconds(detector.predict, x), call("time", x, "openvino")) for x in files]
        ours, theirs = np.median(times[1:], axis=0)
        ratios.append(theirs / ours)
        print(f"| {category.name} | {ours:.3f} | {theirs:.3f} | {ratios[-1]:.2f} |", flush=True)
print(f"| Geometric mean | | | {geometric_mean(ratios):.2f} |")
