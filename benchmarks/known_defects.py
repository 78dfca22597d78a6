"""How many defects are still missed once ten have been taught, and how many good parts then fail.

Usage: python benchmarks/known_defects.py DATA OUT [DRAWS], after: superad benchmark DATA -o OUT

It takes every category that misses 10% or more, and counts only the defects that were not taught.
Those that look like another photograph of a taught one are left out too. The defects are taught
with their masks, where the category has any.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from superad import Detector
from superad.evaluation.datasets import read_categories
from superad.inspection.judge import reason_at
from superad.inspection.promise import Promise

SHOWN = 10
# Photographs of one defect have masks that overlap this much, once brought to the same size.
SAME_DEFECT = 0.5
draws = int((sys.argv[3:] or [20])[0])


def failed(detector, encoded):
    """Lessons change no features, so each image goes through the network once."""
    measurement = detector.scorer.measure(encoded)
    shape = encoded.framing.frame.image
    return reason_at(detector.model, shape, measurement, detector.threshold) is not None


def same_defect(one, other):
    one, other = (
        cv2.resize(x.astype("f4"), (96, 96), None, 0, 0, cv2.INTER_AREA) > 0 for x in (one, other)
    )
    return (one & other).sum() > SAME_DEFECT * (one | other).sum()


def row(name, cells):
    print(f"| {name} |", " | ".join(f"{100 * each:.1f}" for each in cells), "|", flush=True)


print("| Category | Missed | Then | Good rejected | Then | Promised | Then | Not taught |")
table = []
for category in read_categories(Path(sys.argv[1])):
    detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
    scorer, samples = detector.scorer, category.samples
    bad, good = [x for x in samples if x.defect], [x for x in samples if not x.defect]
    encoded = {x: scorer.encode(scorer.prepare(detector.read(x.image))) for x in bad}
    before = {x: failed(detector, encoded[x]) for x in bad}
    if np.mean(list(before.values())) > 0.9:
        continue
    encoded |= {x: scorer.encode(scorer.prepare(detector.read(x.image))) for x in good}
    before |= {x: failed(detector, encoded[x]) for x in good}
    masks = {x: x.truth(encoded[x].framing.frame.image) for x in bad if x.is_outlined}
    figures = []
    for draw in range(draws):
        shown = [bad[index] for index in np.random.default_rng(draw).permutation(len(bad))[:SHOWN]]
        outlined = [x for x in shown if x in masks]
        again = [x for x in masks if any(same_defect(masks[x], masks[y]) for y in outlined)]
        rest = [x for x in bad if x not in shown and x not in again]
        taught = detector.teach(
            bad={str(x.image): x.image for x in shown},
            masks={str(x.image): masks[x] for x in outlined},
        )
        # What failed before is inspected again only in the first draw, to save time.
        after = {x: bool(draw and before[x]) or failed(taught, encoded[x]) for x in rest + good}
        assert all(after[x] for x in after if before[x]), "A defect lesson let a part pass."
        figures.append(
            [
                *(1 - np.mean([fails[x] for x in rest]) for fails in (before, after)),
                *(np.mean([fails[x] for x in good]) for fails in (before, after)),
                *(Promise(each.model).rejects(each.threshold) for each in (detector, taught)),
                len(taught.left_out) / SHOWN,
            ]
        )
    table.append(np.mean(figures, axis=0))
    row(category.name, table[-1])
row("Mean", np.mean(table, axis=0))
