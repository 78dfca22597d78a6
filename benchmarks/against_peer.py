"""The default recipe against AnomalyDINO and PatchCore on OpenVINO, from file to mask, in turns.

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


def with_map(detector, file):
    return detector.predict(file).anomaly_map


print("| Category | superad, ms | AnomalyDINO, ms | Ratio | PatchCore, ms | Ratio |")
with peer(sys.argv[3]) as dino, peer(sys.argv[3]) as patchcore:
    # Any bank of the same size takes them as long.
    dino("fit", "AnomalyDINO", categories[0].train[:16], 448)
    dino("convert", 448)
    patchcore("fit", "PatchCore", categories[0].train[:80], 256)
    patchcore("convert", 256)
    for category in categories:
        detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
        files = [each.image for each in spread(category.samples, RUNS + 1)]
        times = [
            (seconds(with_map, detector, x), *(f("time", x, "openvino") for f in (dino, patchcore)))
            for x in files
        ]
        ours, *theirs = 1000 * np.median(times[1:], axis=0)
        ratios.append(np.divide(theirs, ours))
        cells = " | ".join(f"{each:.0f} | {each / ours:.2f}" for each in theirs)
        print(f"| {category.name} | {ours:.0f} | {cells} |", flush=True)
means = " | | ".join(f"{geometric_mean(each):.2f}" for each in np.transpose(ratios))
print(f"| Geometric mean | | | {means} |")
