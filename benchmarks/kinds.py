"""How often a reject gets the right kind, with three examples of each kind and no masks.

Usage: python benchmarks/kinds.py CATEGORY_DIR

It measures drawn parts, and then the category. That needs a kinds.csv, each of whose rows has the
stem of a file in test/bad and its kind. The last column leaves each kind untaught in turn.
"""

import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from superad import Detector
from superad.demo.defects import DEFECTS
from superad.demo.flange import Flange

EXAMPLES, DRAWS = 3, 5


def flange(seed, kind=None):
    part = Flange(np.random.default_rng(seed), 336)
    if kind:
        DEFECTS[kind](part)
    return part.photograph()


def measure(name, detector, images):
    """`images` lists the defects of each kind."""
    counts = Counter()
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        mixed = {k: [own[x] for x in random.permutation(len(own))] for k, own in images.items()}
        taught = detector
        for kind, own in mixed.items():
            taught = taught.teach(bad=own[:EXAMPLES], kind=kind)
        for kind, own in mixed.items():
            for found in (x for x in taught.predict(own[EXAMPLES:]) if not x):
                named = found.kinds[:1]
                counts["right" if named == (kind,) else "wrong" if named else "unknown"] += 1
            if draw == 0:
                lessons = enumerate(taught.model.lessons, 1)
                without = taught.without_lessons([n for n, x in lessons if kind in x.kinds])
                counts.update("guessed" if x.kinds else "left" for x in without.predict(own))
    shares = [counts[each] for each in ("right", "unknown", "wrong")]
    shares = [
        *np.divide(shares, sum(shares)),
        counts["guessed"] / (counts["guessed"] + counts["left"]),
    ]
    print(f"| {name} |", *(f"{each:.0%} |" for each in shares), flush=True)


print("| Parts | Right | Unknown | Wrong | An untaught kind gets a name |")
drawn = {k: [flange(1000 * n + x, k) for x in range(15)] for n, k in enumerate(DEFECTS, 1)}
measure("Drawn flanges", Detector.fit([flange(seed) for seed in range(30)]), drawn)
category, real = Path(sys.argv[1]), defaultdict(list)
with (category / "kinds.csv").open(encoding="utf-8", newline="") as file:
    for stem, kind in csv.reader(file):
        real[kind] += (category / "test/bad").glob(f"{stem}.*")
measure(category.name, Detector.fit(category / "train/good"), real)
