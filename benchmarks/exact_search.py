"""What the CPU's search by shortlists costs in accuracy, against a full search of the same bank.

Usage: python benchmarks/exact_search.py DATA OUT [STEP], after: superad benchmark DATA -o OUT

It takes every STEP-th test image.
"""

import sys
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import count, show, truth_of

from superad import Detector
from superad.engines import shortlists
from superad.evaluation.datasets import read_categories
from superad.evaluation.evaluate import Tally

step = int((sys.argv[3:] or [1])[0])
by_shortlists, in_full, maps, scores = defaultdict(Tally), defaultdict(Tally), [], []
for category in read_categories(Path(sys.argv[1])):
    detector = Detector.load(Path(sys.argv[2], category.name, "model.superad"))
    scorer = detector.scorer
    for sample in category.samples[::step]:
        image = detector.read(sample.image)
        encoded, truth = scorer.encode(scorer.prepare(image)), truth_of(sample, image.shape[:2])
        quick = detector.judge(image, scorer.measure(encoded))
        with patch.object(shortlists, "EXACT_SHARE", 1):
            exact = detector.judge(image, scorer.measure(encoded))
        for tallies, found in ((by_shortlists, quick), (in_full, exact)):
            count(tallies[category.name], sample, truth, found.score, found.anomaly_map, found.mask)
        maps.append(np.abs(quick.anomaly_map - exact.anomaly_map).mean() / exact.anomaly_map.mean())
        scores.append(abs(quick.score / exact.score - 1))
show("By shortlists", by_shortlists)
show("In full", in_full)
print(f"{len(maps)} maps differ by {np.mean(maps):.2%} on average and {max(maps):.2%} at most.")
print(f"Scores differ by {max(scores):.4%} at most.")
