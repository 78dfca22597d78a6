"""Recall against time: superad at three cycle times, beside two peers on OpenVINO.

Usage: python benchmarks/cycle_times.py DATA PYTHON_WITH_ANOMALIB OUT.svg RECALL RECALL CATEGORY...

The recalls, in %, are those that peers_accuracy.py gives PatchCore and AnomalyDINO-448 on these
categories. Times are geometric means of the categories' medians.
"""

import sys
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

import numpy as np
from common import peer

from superad import Detector
from superad.evaluation.datasets import read_categories
from superad.evaluation.image_metrics import auroc
from superad.learning.views import spread

CYCLE_TIMES, LONGEST = (75, 120, 200), 200
# With these shares of 16 images, their banks are as large as in peers_accuracy.py.
PEERS = {"PatchCore": (256, 0.1), "AnomalyDINO": (448, 1.0)}


def measure(category, cycle_time):
    detector, found, times = Detector.fit(category.train, cycle_time=cycle_time), ([], []), []
    for sample in category.samples:
        started, prediction = perf_counter(), detector.predict(sample.image)
        times.append(1000 * (perf_counter() - started))
        found[bool(sample.defect)].append((prediction.score, not prediction.passed))
    (good, rejected), (bad, caught) = (zip(*each, strict=True) for each in found)
    figures = [100 * each for each in (np.mean(caught), np.mean(rejected), auroc(good, bad))]
    late = 100 * np.mean(np.greater(times, cycle_time))
    row = [median(times), *figures, late]
    print(f"  {category.name} at {detector.model.pace.zoom:.2f}:", np.round(row, 1), flush=True)
    return row


def chart(ours, peers):
    """Each point is a label, milliseconds and a recall."""

    def place(milliseconds, recall):
        return round(60 + 540 * milliseconds / LONGEST), round(300 - 2.8 * recall)

    def text(x, y, words, anchor="middle"):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = ['<rect width="640" height="350" fill="white"/>']
    for recall in range(0, 101, 20):
        y = place(0, recall)[1]
        parts += [f'<path d="M60 {y}H600" stroke="#ddd"/>', text(52, y + 4, f"{recall}%", "end")]
    parts += [text(place(x, 0)[0], 318, x) for x in range(0, LONGEST + 1, 50)]
    parts += [
        text(330, 340, "Milliseconds from a file to its mask"),
        text(60, 12, "Defects caught"),
    ]
    line = " ".join("{},{}".format(*place(*point)) for _, *point in ours)
    parts.append(f'<polyline points="{line}" fill="none" stroke="#1565c0" stroke-width="2"/>')
    for points, colour in ((ours, "#1565c0"), (peers, "#777")):
        for label, *point in points:
            x, y = place(*point)
            parts += [f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>', text(x, y + 20, label)]
    start = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 350" font-family="sans-serif"'
    return "\n".join([f'{start} font-size="12">', *parts, "</svg>\n"])


data, python, output, *recalls = sys.argv[1:6]
categories, ours, peers = read_categories(Path(data), sys.argv[6:]), [], []
print("| | Median, ms | Recall | False rejects | Image AUROC | Late |")
with peer(python) as call:
    for (name, (side, share)), recall in zip(PEERS.items(), recalls, strict=True):
        call("fit", name, categories[0].train[:16], side, share)
        call("convert", side)
        times = [
            [call("time", x.image, "openvino") for x in spread(c.samples, 9)] for c in categories
        ]
        peers.append((name, 1000 * geometric_mean(map(median, times)), float(recall)))
        print(f"| {name} | {peers[-1][1]:.0f} | {recall} |", flush=True)
for cycle_time in CYCLE_TIMES:
    times, *figures = zip(*(measure(each, cycle_time) for each in categories), strict=True)
    ours.append((f"superad, {cycle_time}", geometric_mean(times), np.mean(figures[0])))
    means = " | ".join(f"{np.mean(each):.1f}" for each in figures)
    print(f"| --cycle-time {cycle_time} | {ours[-1][1]:.0f} | {means} |", flush=True)
Path(output).write_text(chart(ours, peers), "utf-8")
