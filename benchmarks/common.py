"""What the benchmarks share."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from superad.evaluation.evaluate import Outcome, Tally
from superad.evaluation.tables import COLUMNS, figure_table


@contextmanager
def peer(python):
    """Yields a function that calls a method of peer.py in the environment of that Python."""
    command = [python, Path(__file__).with_name("peer.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as process:

        def call(*request):
            print(json.dumps(request, default=str), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call


def seconds(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def surface(seed, height, width):
    """A generated grainy grey surface."""
    grain = np.random.default_rng(seed).integers(90, 170, (height // 4, width // 4), np.uint8)
    return cv2.cvtColor(cv2.resize(grain, (width, height)), cv2.COLOR_GRAY2RGB)


def truth_of(sample, shape):
    return sample.truth(shape)


def count(tally: Tally, sample, truth, score, anomaly_map, mask):
    verdict = "fail" if mask.any() else "pass"
    tally.outcomes.append(
        Outcome(str(sample.image), sample.defect, verdict, None, score, sample.kinds)
    )
    tally.pixels.add(anomaly_map, mask, truth)


def show(title, tallies):
    figures = {name: tally.figures() for name, tally in tallies.items()}
    print(figure_table(title, figures, COLUMNS).markdown(), flush=True)
