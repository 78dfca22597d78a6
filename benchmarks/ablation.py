"""What each scoring term adds to the ranking of images.

Usage: python benchmarks/ablation.py DATA OUT, after: superad benchmark DATA -o OUT

It reuses the measurements of that run's first seed.
"""

import sys
from pathlib import Path

import numpy as np
from common import fitted

from superad.evaluation.datasets import read_categories
from superad.evaluation.image_metrics import auroc
from superad.inspection.measure import framing_of

STEPS = {
    "The bank": ("bank",),
    "And the arrangement": ("bank", "arrangement"),
    "And colour": ("bank", "arrangement", "stain", "hue", "shade"),
}

print("| Image AUROC |", " | ".join(STEPS), "|")
for category in read_categories(Path(sys.argv[1])):
    kept = fitted(category, Path(sys.argv[2]))
    model, rows = kept.detector.model, []
    for sample in category.samples:
        image = kept.detector.read(sample.image)
        seen = kept.measure(sample.image, image)
        framing = framing_of(model, image.shape[:2], seen.placement)
        pairs = zip(model.terms, seen.term_maps, strict=True)
        own = {term.name: term.gain * term.recipe.score(each, framing) for term, each in pairs}
        rows.append([max(own.get(name, 0) for name in names) for names in STEPS.values()])
    is_bad = np.array([bool(sample.defect) for sample in category.samples])
    figures = [auroc([*x[~is_bad]], [*x[is_bad]]) for x in np.transpose(rows)]
    print(f"| {category.name} |", " | ".join(f"{100 * x:.1f}" for x in figures), "|", flush=True)
