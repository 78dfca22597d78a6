"""What the station's benchmarks share: a tiny model, its frames, and a station's process."""

import re
import subprocess
import sys
from contextlib import contextmanager

import cv2
import httpx
import numpy as np

from superad import Detector
from superad.demo.line import draw

SIDE = 112
_random = np.random.default_rng(0)


class Product:
    """Its threshold lies far from both good and spoiled frames, so a wrong verdict is a mix-up."""

    def __init__(self, metal, folder):
        self._parts = [draw(metal, [index], size=SIDE) for index in range(8)]
        fitted = Detector.fit(self._parts, short_side=SIDE)
        good, bad = (
            [fitted.predict(self.frame(b)).score for _ in range(16)] for b in (False, True)
        )
        self.detector = fitted.with_threshold((max(good) + min(bad)) / 2)
        self.model = folder / f"{metal}.superad"
        self.detector.save(self.model)

    def frame(self, is_spoiled=False):
        part = self._parts[_random.integers(len(self._parts))]
        image = part ^ _random.integers(0, 2, part.shape, np.uint8)
        return cv2.circle(image, (40, 36), 16, (200, 30, 30), -1) if is_spoiled else image


@contextmanager
def station(data, *arguments):
    """Yields its process and a client."""
    command = [sys.executable, "-m", "superad", "serve", *arguments, "--data", data, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            address = next(m[0] for line in process.stdout if (m := re.search(r"http\S+", line)))
            with httpx.Client(base_url=address, timeout=300, trust_env=False) as client:
                yield process, client
        finally:
            process.terminate()
            process.communicate()
