"""How well an inspection uses this PC's cores.

Usage: python benchmarks/cores.py DATA OUT CATEGORY...
After: superad benchmark DATA -o OUT

One process on all cores takes turns with a process on each core. It needs Linux.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import seconds

from superad import Detector
from superad.engines.openvino_import import import_openvino
from superad.evaluation.datasets import read_categories
from superad.learning.views import spread

ROUNDS, IMAGES_A_CORE = 7, 10


@cache
def on_one_core(model):
    return Detector.load(model, threads=1)


def loop(model, files):
    return sum(seconds(on_one_core(model).predict, each) for each in files)


def outside_the_graphs(detector, image):
    """The seconds of a verdict on an array that OpenVINO does not share among the cores."""
    request, inside = import_openvino().InferRequest, []
    infer = request.infer

    def timed(*arguments, **options):
        results = []
        inside.append(seconds(lambda: results.append(infer(*arguments, **options))))
        return results[0]

    with patch.object(request, "infer", timed):
        return seconds(detector.predict, image) - sum(inside)


def measure(model, files, processes):
    detector, rounds = Detector.load(model), []
    for _ in range(ROUNDS + 1):
        apart = [each.submit(loop, model, files) for each in processes]
        one_core = np.mean([each.result() for each in apart]) / len(files)
        alone = np.mean([seconds(detector.predict, each) for each in files])
        many = files * len(processes)
        listed = seconds(detector.predict, many) / len(many)
        serial = np.mean([outside_the_graphs(detector, detector.read(each)) for each in files])
        share = one_core / len(processes) / listed
        rounds.append([1000 * one_core, 1000 * alone, 1000 * serial, 1 / listed, 100 * share])
    return np.median(rounds[1:], axis=0)


if __name__ == "__main__":
    print("| Category | One core, ms | All, ms | Serial, ms | A list, a second | Of processes, % |")
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                ProcessPoolExecutor(1, get_context("spawn"), os.sched_setaffinity, (0, {core}))
            )
            for core in os.sched_getaffinity(0)
        ]
        for category in read_categories(Path(sys.argv[1]), sys.argv[3:]):
            files = [each.image for each in spread(category.samples, IMAGES_A_CORE)]
            figures = measure(Path(sys.argv[2], category.name, "model.superad"), files, processes)
            print(f"| {category.name} |", " | ".join(f"{x:.0f}" for x in figures), "|", flush=True)
