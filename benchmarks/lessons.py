"""What five good lessons do when the light has changed.

Usage: python benchmarks/lessons.py MODEL CATEGORY_DIR

The model was fitted in other light than the category's test images show.
"""

import sys
from pathlib import Path

from superad import Detector
from superad.evaluation.datasets import read_samples

before, samples = Detector.load(Path(sys.argv[1])), read_samples(Path(sys.argv[2]))


def inspect(detector):
    found = (detector.predict(each.image) for each in samples)
    return dict(zip(samples, ((x.score / x.threshold, x.passed) for x in found), strict=True))


first = inspect(before)
alarms = sorted((s for s in samples if not s.defect), key=lambda s: -first[s][0])[:5]
after = before.teach(good=[sample.image for sample in alarms])
print(*(lesson.effect for lesson in after.model.lessons), sep="\n")
for name, found in (("Before", first), ("After", inspect(after))):
    rest = [sample for sample in samples if sample not in alarms]
    good, bad = ([found[s] for s in rest if bool(s.defect) == kind] for kind in (False, True))
    rejected, caught = (sum(not passed for _, passed in part) for part in (good, bad))
    print(f"{name}: rejects {rejected} of {len(good)} good, catches {caught} of {len(bad)} defects")
