"""How many defects are still missed once a few have been taught, with masks and without.

Usage: python benchmarks/known_defects.py DATA OUT [DRAWS], after: superad benchmark DATA -o OUT

It takes every category that misses 5% or more, and counts only the defects that were not taught.
Those that look like another photograph of a taught one are left out too.
"""

import dataclasses
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from common import fitted

from superad.evaluation.datasets import read_categories
from superad.inspection.judge import frame_fault

TRIALS = [(3, True), (10, True), (3, False), (10, False)]
# Photographs of one defect have masks that overlap this much, once brought to the same size.
SAME_DEFECT = 0.5
draws = int((sys.argv[3:] or [3])[0])


def searched(scorer, image):
    """Defects leave the bank as it is, so one search serves every trial."""
    encoded = scorer.encode(scorer.prepare(image))
    evidence = scorer.search(encoded)
    features, queries = evidence.fetch_features(), evidence.fetch_queries()
    kept = {"fetch_features": lambda: features, "fetch_queries": lambda: queries}
    return encoded, dataclasses.replace(evidence, **kept)


def fails(detector, pair):
    measurement = detector.scorer.measure(*pair)
    return measurement.score > detector.threshold or bool(
        frame_fault(detector.model, pair[0].framing.frame.image, measurement, False)
    )


def same_defect(one, other):
    return (one & other).sum() > SAME_DEFECT * (one | other).sum()


def row(name, cells):
    print(
        f"| {name} |",
        " | ".join(f"{miss:.1f}, {rejected:.1f}" for miss, rejected in cells),
        "|",
        flush=True,
    )


print(
    "| Missed, good rejected | None |",
    " | ".join(f"{n} {'with' if m else 'without'} masks" for n, m in TRIALS),
    "|",
)
table = []
for category in read_categories(Path(sys.argv[1])):
    kept = fitted(category, Path(sys.argv[2]))
    detector, bad = kept.detector, [each for each in category.samples if each.defect]
    scores = [kept.measure(each.image, detector.read(each.image)).score for each in bad]
    if np.mean(np.less_equal(scores, detector.threshold)) < 0.05:
        continue
    pairs = {
        each: searched(detector.scorer, detector.read(each.image)) for each in category.samples
    }
    masks = {each: each.truth(pairs[each][0].framing.frame.image) for each in bad}
    small = {
        each: cv2.resize(mask.astype("f4"), (96, 96), interpolation=cv2.INTER_AREA) > 0
        for each, mask in masks.items()
    }
    good, figures = [each for each in category.samples if not each.defect], defaultdict(list)
    for draw in range(draws):
        shown = [bad[index] for index in np.random.default_rng(draw).permutation(len(bad))[:10]]
        rest = [
            x
            for x in bad
            if x not in shown and not any(same_defect(small[x], small[y]) for y in shown)
        ]
        for count, with_masks in [(0, False), *TRIALS]:
            images = {str(each.image): each.image.read_bytes() for each in shown[:count]}
            outlines = {str(each.image): masks[each] for each in shown[:count] if with_masks}
            taught = detector.teach(bad=images, masks=outlines) if count else detector
            missed, rejected = (
                np.mean([fails(taught, pairs[x]) for x in part]) for part in (rest, good)
            )
            figures[count, with_masks].append((100 - 100 * missed, 100 * rejected))
    table.append(np.mean(list(figures.values()), axis=1))
    row(category.name, table[-1])
row("Mean", np.mean(table, axis=0))
