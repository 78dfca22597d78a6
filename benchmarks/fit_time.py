"""A default `fit` against that of another installation, such as an earlier release.

Usage: python benchmarks/fit_time.py DATA OTHER_PYTHON CATEGORY...
"""

import subprocess
import sys
from pathlib import Path

CODE = """import resource, sys, time
from superad import Detector
started = time.perf_counter()
Detector.fit(sys.argv[1])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)"""

print("| Category | Seconds | The other's | Ratio | Peak, GB | The other's |")
for name in sys.argv[3:]:
    good = Path(sys.argv[1], name, "train/good")
    (ours, peak), (theirs, their_peak) = (
        map(float, subprocess.check_output([python, "-c", CODE, good]).split())
        for python in (sys.executable, sys.argv[2])
    )
    times = f"{ours:.0f} | {theirs:.0f} | {ours / theirs:.2f}"
    print(f"| {name} | {times} | {peak:.2f} | {their_peak:.2f} |", flush=True)
