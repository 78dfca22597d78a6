"""anomalib's PatchCore and AnomalyDINO on the same splits, with thresholds from good images.

Usage: python benchmarks/peers_accuracy.py DATA PYTHON_WITH_ANOMALIB [PEER [CATEGORY...]]

Every fifth good image is held out. The highest of their scores is the threshold, and the highest
thousandth of their pixels gives the mask's level, as in the paper recipe.
AnomalyDINO-448 runs at a scale like superad's, with 16 references, on OpenVINO.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import count, peer, show, truth_of

from superad.evaluation.datasets import read_categories
from superad.evaluation.evaluate import Tally
from superad.imaging.decoding import decode
from superad.learning.views import spread


def measure(call, name, category, scratch):
    def predict(path):
        return call("predict", path, scratch), np.load(scratch)

    good = [path for index, path in enumerate(category.train) if index % 5]
    if name == "AnomalyDINO-448":
        call("fit", "AnomalyDINO", spread(good, 16), 448)
        call("convert", 448)
    else:
        call("fit", name, good)
    scores, maps = zip(*map(predict, category.train[::5]), strict=True)
    threshold, level, tally = max(scores), np.quantile(maps, 0.999), Tally()
    for sample in category.samples:
        shape = decode(sample.image).colour.shape[:2]
        score, small = predict(sample.image)
        anomaly_map = cv2.resize(small, shape[::-1])
        mask = (anomaly_map >= min(level, 0.9 * anomaly_map.max())) & (score > threshold)
        count(tally, sample, truth_of(sample, shape), score, anomaly_map, mask)
    return tally


categories = read_categories(Path(sys.argv[1]), sys.argv[4:] or None)
with peer(sys.argv[2]) as call, tempfile.TemporaryDirectory() as folder:
    for name in sys.argv[3:4] or ("AnomalyDINO", "AnomalyDINO-448", "PatchCore"):
        show(name, {c.name: measure(call, name, c, Path(folder, "map.npy")) for c in categories})
