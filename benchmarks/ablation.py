"""What each part of the default recipe adds.

Usage: python benchmarks/ablation.py DATA OUT, after: superad benchmark DATA -o OUT

It reuses that run's measurements. Only the last two rows have a calibrated threshold, so the
others show no figures that need one.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import count, truth_of

from superad.evaluation.benchmarks.runner import Runner, Task
from superad.evaluation.datasets import read_categories
from superad.evaluation.evaluate import Tally
from superad.evaluation.tables import means
from superad.method.ops import top_mean
from superad.reports.html import percent
from superad.settings import Runtime, Settings

rows = defaultdict(list)
for category in read_categories(Path(sys.argv[1])):
    kept = Runner([], Path(sys.argv[2]), Runtime()).fit(Task(category, Settings()))
    model, tallies = kept.detector.model, defaultdict(Tally)
    for sample in category.samples:
        image = kept.detector.read(sample.image)
        seen = kept.measure(sample.image, image)
        found, layout = kept.detector.judge(image, seen), model.geometry.layout(image.shape[:2])
        distances = seen.term_maps[0]
        raw, fine = layout.to_image(distances), found.anomaly_map
        nothing = np.zeros_like(found.mask)
        one_level = (fine >= min(model.mask_level, 0.9 * fine.max())) & (not found.passed)
        steps = {
            "The bank, scored by the top 1%": (
                top_mean(distances.ravel(), max(1, distances.size // 100)),
                raw,
                nothing,
            ),
            "Scored by the top 3 patches": (
                top_mean(distances.ravel(), 3),
                raw,
                nothing,
            ),
            "Arrangement, the edge's weight, and the shift taken off": (
                found.score,
                layout.to_image(seen.patch_scores),
                nothing,
            ),
            "Outlines from the image, one mask level": (found.score, fine, one_level),
            "Mask levels that follow peaks": (found.score, fine, found.mask),
        }
        truth = truth_of(sample, layout.image)
        for name, step in steps.items():
            count(tallies[name], sample, truth, *step)
    for name, tally in tallies.items():
        rows[name].append(tally.figures())

print("| Step | Image AUROC | AU-PRO | Best F1 | SegF1 |")
for name, figures in rows.items():
    mean = means(figures)
    cells = (
        percent(mean[key] or None) for key in ("image_auroc", "au_pro_005", "best_f1", "seg_f1")
    )
    print(f"| {name} | {' | '.join(cells)} |")
