"""The time of a lesson and of a prediction as lessons pile up, on drawn parts.

Usage: python benchmarks/lesson_growth.py [LESSONS]
"""

import sys
from statistics import median

import numpy as np
from common import seconds

from superad import Detector
from superad.demo.defects import DEFECTS
from superad.demo.flange import Flange

SIZE, count = 336, int((sys.argv[1:] or [200])[0])


def part(seed, spoiled=True):
    flange = Flange(np.random.default_rng(seed), SIZE)
    if spoiled:
        list(DEFECTS.values())[seed % len(DEFECTS)](flange)
    return flange.photograph()


def in_turns(action, *detectors):
    times = [[seconds(action, each, part(9000 + n)) for each in detectors] for n in range(7)]
    return [median(each) for each in zip(*times, strict=True)]


fitted = Detector.fit([part(seed, False) for seed in range(50)])
ten = fitted.teach(bad=[part(seed) for seed in range(100, 110)])
full = ten.teach(bad=[part(seed) for seed in range(110, 99 + count)])
first, last = in_turns(lambda detector, image: detector.teach(bad=image), fitted, full)
print(f"Lesson {len(full.model.lessons) + 1} takes {last / first:.2f} times as long as the first.")
plain, *taught = in_turns(Detector.predict, fitted, ten, full)
print("A prediction after ten defects, and after all:", *(f"{x / plain - 1:+.0%}" for x in taught))
