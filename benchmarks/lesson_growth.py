"""The time of a lesson and of a prediction as lessons pile up, on drawn parts.

Usage: python benchmarks/lesson_growth.py [LESSONS]

A quarter of the lessons are good parts with a stamp. "Just loaded" is the first lesson after
opening the file, when no features are in memory.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from common import seconds

from superad import Detector
from superad.demo.defects import DEFECTS
from superad.demo.flange import Flange

SIZE, count = 336, int((sys.argv[1:] or [200])[0])


def part(seed, label=None):
    flange = Flange(np.random.default_rng(seed), SIZE)
    if label == "bad":
        list(DEFECTS.values())[seed % len(DEFECTS)](flange)
    image = flange.photograph()
    if label == "good":
        cv2.putText(image, str(seed % 89), (150, 75), cv2.FONT_HERSHEY_PLAIN, 1.5, (20, 60, 200), 2)
    return image


def taught(detector, seeds):
    good, bad = [x for x in seeds if x % 4 == 0], [x // 4 * 5 + x % 4 for x in seeds if x % 4]
    return detector.teach([part(x, "good") for x in good], [part(x, "bad") for x in bad])


def lesson_time(detector, label, runs=3):
    images = [part(9000 + run, label) for run in range(runs)]
    return median(seconds(detector.teach, **{label: image}) for image in images)


fitted = Detector.fit([part(seed) for seed in range(50)])
ten = taught(fitted, range(100, 110))
full = taught(ten, range(110, 100 + count))
print("| Lessons | A defect | A good part | Just loaded: a defect | A good part |")
with tempfile.TemporaryDirectory() as folder:
    for detector in (fitted, ten, full):
        detector.save(path := Path(folder, "model.superad"))
        times = [lesson_time(detector, label) for label in ("bad", "good")]
        times += [lesson_time(Detector.load(path), label, 1) for label in ("bad", "good")]
        print(f"| {len(detector.model.lessons)} |", *(f"{each:.2f} s |" for each in times))
images = [part(9100 + number) for number in range(15)]
runs = [[seconds(each.predict, image) for each in (fitted, ten, full)] for image in images]
plain, *others = np.median(runs, axis=0)
print("A prediction after ten lessons, and after all:", *(f"{x / plain - 1:+.0%}" for x in others))
