"""Good samples with gross damage drawn on them, which any usable threshold must reject."""

from collections.abc import Iterator

import cv2
import numpy as np

from superad.detector import Detector
from superad.station.schemas import Check
from superad.support.arrays import Pixels


def good_sample(detector: Detector) -> Pixels:
    """One of the model's stored good images, at the size of the camera's frames."""
    sample = detector.model.good_set.samples[0]
    return np.asarray(cv2.resize(sample.pixels(), sample.shape[::-1]), np.uint8)


def check_spoiled(detector: Detector) -> list[Check]:
    """The score itself must be too high: a frame check that happens to object does not count."""
    checks = []
    for damage, image in _spoiled(good_sample(detector)):
        found = detector.judge(image, detector.measure(image))
        caught = not found.passed and found.score > (detector.threshold or 0)
        name = f"a good sample with {damage}"
        checks.append(
            Check(image=name, label="defect", score=found.score, reason=found.reason, ok=caught)
        )
    return checks


def _spoiled(image: Pixels) -> Iterator[tuple[str, Pixels]]:
    """The damage covers the whole frame, so that it meets the part wherever that lies."""
    height, width = image.shape[:2]
    size = max(2, min(height, width) // 16)
    cracked, blotted = image.copy(), image.copy()
    for share in (0.2, 0.5, 0.8):
        x, y = round(share * width), round(share * height)
        for start, end in (((x - size, 0), (x + size, height)), ((0, y + size), (width, y - size))):
            cv2.line(cracked, start, end, (255, 255, 255), size)
            cv2.line(cracked, start, end, (0, 0, 0), size // 2)
        for row in (0.2, 0.5, 0.8):
            cv2.circle(blotted, (x, round(row * height)), round(1.5 * size), (255, 0, 255), -1)
            cv2.circle(blotted, (x, round(row * height)), size // 2 + 1, (0, 255, 0), -1)
    yield "cracks", cracked
    yield "blots", blotted
