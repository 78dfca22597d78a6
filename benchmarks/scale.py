"""How time and memory grow with the number and the size of images. Linux only.

Usage: python benchmarks/scale.py

Each case runs in a process of its own, on generated images.
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter

import cv2
import psutil
from common import seconds, surface
from msgspec.structs import replace

from superad import Detector

SMALL, TINY = 112, 42


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def fit_on(count, side):
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(count):
            cv2.imwrite(f"{folder}/{seed}.png", surface(seed, side, side))
        warm = Detector.fit(surface(0, side, side), short_side=side)  # It keeps the engine loaded.
        started = perf_counter()
        detector = Detector.fit(folder, short_side=side)
        taken, peak = perf_counter() - started, peak_gb()
        one = median(seconds(detector.predict, Path(folder, "0.png")) for _ in range(15))
        assert detector.engine is warm.engine
        detector.save(Path(folder, "m.superad"))
        size = Path(folder, "m.superad").stat().st_size
    return (
        f"fit on {count} of {side} px: {taken:.0f} s, or {taken / one / count:.2f} N "
        f"predictions of {one:.3f} s; peak {peak:.2f} GB; "
        f"file {size / 1e6:.0f} MB"
    )


def any_size():
    """A model at a third of full size that takes every size."""
    model = Detector.fit([surface(seed, 900, 900) for seed in range(3)], short_side=300).model
    geometry = replace(model.geometry, smallest=(1, 1), largest=(10**4, 10**4))
    return Detector.from_model(replace(model, geometry=geometry))


def more_pixels():
    detector, lines = any_size(), []
    detector.predict(surface(9, 900, 900))
    for height, width in ((1024, 9800), (3162, 3162), (4472, 4472), (10_000, 10_000)):
        taken = seconds(detector.predict, surface(9, height, width))
        lines.append(f"{width}x{height}: {taken:.1f} s; peak {peak_gb():.2f} GB")
    return "\n".join(lines)


def many_sizes():
    detector, memory = any_size(), []
    for size in range(90):
        detector.predict(surface(0, 170 + 42 * (size % 9), 170 + 42 * (size // 9)))
        memory.append(psutil.Process().memory_info().rss / 1e9)
    return f"After 30, 60 and 90 sizes: {', '.join(f'{each:.2f}' for each in memory[29::30])} GB"


if __name__ == "__main__":
    cases = [
        (fit_on, 100, SMALL),
        (fit_on, 1000, SMALL),
        (fit_on, 700, TINY),
        (fit_on, 7000, TINY),
        (more_pixels,),
        (many_sizes,),
    ]
    for case in cases:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(process.submit(*case).result(), flush=True)
