"""Where an inspection's time goes on this machine."""

from collections import defaultdict
from pathlib import Path
from time import perf_counter

import numpy as np

from superad.detector import Detector
from superad.errors import SettingsError
from superad.support.progress import Progress, track

STAGES = ("Decode", "Resize", "Encode", "Search and score", "Map, mask and regions")


def time_stages(
    detector: Detector, image: Path, repeats: int, progress: Progress | None = None
) -> dict[str, tuple[float, float]]:
    """The median and the 99th percentile of each stage, in seconds, once warm."""
    if repeats < 1:
        raise SettingsError("--repeats must be at least 1.")
    detector.predict(image)
    scorer = detector.scorer
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in track(range(repeats), "Timing", progress):
        marks = [perf_counter()]
        pixels = detector.read(image)
        marks.append(perf_counter())
        view = scorer.prepare(pixels)
        marks.append(perf_counter())
        encoded = scorer.encode(view)
        marks.append(perf_counter())
        measurement = scorer.measure(encoded)
        marks.append(perf_counter())
        detector.judge(pixels, measurement)
        marks.append(perf_counter())
        for stage, taken in zip(STAGES, np.diff(marks), strict=True):
            seconds[stage].append(taken)
        seconds["All"].append(marks[-1] - marks[0])
    return {k: (float(np.median(v)), float(np.quantile(v, 0.99))) for k, v in seconds.items()}
