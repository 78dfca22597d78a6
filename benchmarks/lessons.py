"""What five lessons do when the light has changed, and when the drift warning fires.

Usage: python benchmarks/lessons.py MODEL FITTED_CATEGORY_DIR RELIT_CATEGORY_DIR
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from superad import Detector
from superad.evaluation.datasets import read_samples
from superad.station.drift import FEWEST, WINDOW, drift_of

before = Detector.load(sys.argv[1])
fitted, relit = (read_samples(Path(folder)) for folder in sys.argv[2:4])


def inspect(detector, samples, gain=1.0):
    """All but the pictures."""
    found = {s: detector.predict((detector.read(s.image) * gain).astype(np.uint8)) for s in samples}
    return {
        s: vars(each) | dict.fromkeys(("image", "mask", "anomaly_map")) for s, each in found.items()
    }


first = inspect(before, relit)
alarms = sorted((s for s in relit if not s.defect), key=lambda s: -first[s]["score"])[:5]
started = perf_counter()
after = before.teach(good=[sample.image for sample in alarms])
print(f"Taught {[first[s]['verdict'] for s in alarms]} in {perf_counter() - started:.0f} s")
rest = [sample for sample in relit if sample not in alarms]
for name, found in (("Before", first), ("After", inspect(after, rest))):
    good, bad = ([found[s] for s in rest if bool(s.defect) == kind] for kind in (False, True))
    rejected, caught = (sum(each["verdict"] == "fail" for each in part) for part in (good, bad))
    near = sum(each["score"] > 0.9 * each["threshold"] for each in good)
    print(
        f"{name}: rejects {rejected} of {len(good)} good, and {near} score above 90% of the "
        f"threshold; catches {caught} of {len(bad)} defective"
    )

own = [sample for sample in fitted if not sample.defect]
for name, stream in (
    ("own good images", inspect(before, own)),
    ("darkened to 60%", inspect(before, own[: 2 * WINDOW], 0.6)),
):
    rows = list(stream.values())
    fired = [drift_of(before.model, rows[:end]).drifting for end in range(FEWEST, len(rows) + 1)]
    print(f"Drift on {name}: after {sum(fired)} of {len(fired)} parts")
