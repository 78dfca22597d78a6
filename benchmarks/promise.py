"""The false-reject rate that fit promises, against real fits on random splits of the good images.

Usage: python benchmarks/promise.py DATA [SPLITS]

The images are examined small, to make many fits affordable.
"""

import math
import random
import sys
from pathlib import Path

from superad import Detector
from superad.evaluation.datasets import read_categories
from superad.imaging.decoding import decode
from superad.reports.summary import expected_rejects

FITTED, TRIED, PATCHES = 20, 15, 120
splits = int(sys.argv[2]) if len(sys.argv) > 2 else 12
totals = [0, 0.0, 0]
print("| Category | Tried | Promised | Rejected |")
for category in read_categories(Path(sys.argv[1])):
    if len(category.train) <= FITTED:
        continue
    shape = decode(category.train[0]).colour.shape[:2]
    side = round(14 * math.sqrt(PATCHES * min(shape) / max(shape)))
    tried = promised = rejected = 0
    for seed in range(splits):
        images = random.Random(f"{category.name} {seed}").sample(
            category.train, len(category.train)
        )
        detector = Detector.fit(images[:FITTED], short_side=side)
        new = [
            p
            for p in images[FITTED:][:TRIED]
            if not detector.model.geometry.mismatch(decode(p).colour.shape[:2])
        ]
        tried += len(new)
        promised += len(new) * expected_rejects(detector.model)
        rejected += sum(not detector.predict(path).passed for path in new)
    totals = [a + b for a, b in zip(totals, (tried, promised, rejected), strict=True)]
    print(
        f"| {category.name} | {tried} | {promised / tried:.1%} | {rejected / tried:.1%} |",
        flush=True,
    )
print(f"| All | {totals[0]} | {totals[1] / totals[0]:.1%} | {totals[2] / totals[0]:.1%} |")
