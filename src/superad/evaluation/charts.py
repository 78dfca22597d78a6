"""The geometry of the report's charts, in the coordinates of its SVG drawings."""

from typing import Any

import numpy as np

from superad.evaluation.evaluate import Tally
from superad.evaluation.image_metrics import roc_curve
from superad.evaluation.pixel_metrics import FPR_LIMIT
from superad.support.arrays import Doubles

_BINS, _WIDTH, _HEIGHT = 40, 800, 160
_CURVE_WIDTH, _CURVE_HEIGHT = 250, 190


def histogram(tally: Tally, threshold: float | None) -> dict[str, Any] | None:
    scores = {"good": tally.scores(False), "bad": tally.scores(True)}
    if not tally.outcomes:
        return None
    top = 1.03 * max(*scores["good"], *scores["bad"], threshold or 1e-6)
    counts = {kind: np.histogram(each, _BINS, (0, top))[0] for kind, each in scores.items()}
    tallest = max(int(each.max()) for each in counts.values())
    step = _WIDTH / _BINS
    bars = [
        {
            "kind": kind,
            "count": count,
            "x": step * (index + 0.05 + 0.45 * side),
            "y": round(_HEIGHT * (1 - count / tallest), 1),
            "width": step * 0.45,
            "height": round(_HEIGHT * count / tallest, 1),
        }
        for side, (kind, each) in enumerate(counts.items())
        for index, count in enumerate(each.tolist())
        if count
    ]
    return {
        "bars": bars,
        "tallest": tallest,
        "ticks": [(_WIDTH * share, f"{top * share:.2g}") for share in (0, 0.25, 0.5, 0.75, 1)],
        "threshold": None if threshold is None else round(_WIDTH * threshold / top, 1),
    }


def curves(tally: Tally) -> list[dict[str, str]]:
    drawn = []
    good, bad = tally.scores(False), tally.scores(True)
    if good and bad:
        labels = ("Image ROC", "Good parts rejected", "Defects caught")
        drawn.append(_curve(*labels, *roc_curve(good, bad), 1))
    if pixels := tally.pixels.curves():
        for title, up, values in (
            ("Per-region overlap", "Mean region overlap", pixels.region_overlap),
            ("Pixel ROC", "Defect pixels marked", pixels.true_positive_rate),
        ):
            rates = pixels.false_positive_rate
            drawn.append(_curve(title, "Good pixels marked", up, rates, values, FPR_LIMIT))
    return drawn


def _curve(
    title: str, across: str, up: str, x: Doubles, y: Doubles, limit: float
) -> dict[str, str]:
    shown = x <= limit
    x, y = np.append(x[shown], limit), np.append(y[shown], np.interp(limit, x, y))
    corners = np.stack([x / limit * _CURVE_WIDTH, (1 - y) * _CURVE_HEIGHT], axis=1).round()
    points = " ".join(dict.fromkeys(f"{a:g},{b:g}" for a, b in corners.tolist()))
    return {"title": title, "across": across, "up": up, "points": points, "limit": f"{limit:.0%}"}
