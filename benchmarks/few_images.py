"""Recall and false rejects from 2, 5, 10 and 25 good images.

Usage: python benchmarks/few_images.py DATA [TRIED] [CATEGORY...]

Each fit takes one random draw of the good images, and is tried on TRIED good and as many defective
test images.
"""

import random
import sys
from pathlib import Path

import numpy as np

from superad import Detector
from superad.evaluation.datasets import read_categories
from superad.learning.views import spread

COUNTS = (2, 5, 10, 25)
tried, table = int((sys.argv[2:] or [15])[0]), []


def row(name, cells):
    print(
        f"| {name} |",
        " | ".join(f"{caught:.0f}, {rejected:.0f}" for caught, rejected in cells),
        "|",
        flush=True,
    )


print("| Caught, good rejected |", " | ".join(map(str, COUNTS)), "|")
for category in read_categories(Path(sys.argv[1]), sys.argv[3:] or None):
    drawn = random.Random(category.name).sample(category.train, len(category.train))
    bad, good = (
        spread([each.image for each in category.samples if bool(each.defect) == kind], tried)
        for kind in (True, False)
    )
    cells = []
    for count in COUNTS:
        detector = Detector.fit(drawn[:count])
        # A few images of many sizes make a model that refuses other sizes. That is a reject too.
        cells.append(
            [100 * np.mean([not x for x in detector.predict_many(part)]) for part in (bad, good)]
        )
    table.append(cells)
    row(category.name, cells)
row("Mean", np.mean(table, axis=0))
