"""Tell a line that has moved from a run of defects.

A defect changes a part of one frame. A lamp, a lens or a new batch changes all of every frame, so
it moves the median of the recent ones out of the range that the good images span.
"""

import sqlite3
from collections.abc import Sequence

import numpy as np

from superad.model.learned import Model
from superad.station.schemas import Drift, Series

CHARTED = 100
WINDOW = 20
FEWEST = 8
# A good set shot in one minute spans almost no range, so the band is widened by this factor.
MARGIN = 1.12
_WORDS = {
    "brightness": ("darker", "brighter", "the lamps and the exposure"),
    "sharpness": ("less sharp", "more grainy", "the focus, the lens and the gain"),
}


def drift_of(model: Model, recent: Sequence[sqlite3.Row]) -> Drift:
    """`recent` has the oldest first."""
    good = model.good_set
    series = {
        name: Series(values=[row[name] for row in recent], low=low, high=high)
        for name, values in (
            ("score", good.scores if len(good.scores) else [0]),
            ("brightness", good.brightness),
            ("sharpness", good.sharpness),
        )
        for low, high in [np.quantile(values, (0.1, 0.9))]
    }
    window = recent[-WINDOW:]
    warnings = _movements(series, window, model.threshold or 0) if len(window) >= FEWEST else []
    defects = sum(row["reason"] == "defect" for row in window)
    drifting = bool(warnings)
    defect_run = not drifting and len(window) >= FEWEST and 2 * defects > len(window)
    if defect_run:
        warnings.append(
            f"{defects} of the last {len(window)} parts have defects, while light and focus are "
            "as usual. Check the process and the material."
        )
    foreign = sum(row["reason"] == "foreign_object" for row in window)
    if len(window) >= FEWEST and 2 * foreign > len(window):
        warnings.append(
            f"{foreign} of the last {len(window)} parts have a foreign object beside them. Clean "
            "the belt or the fixture."
        )
    failed = [row["verdict"] == "fail" for row in recent]
    return Drift(
        drifting=drifting, defect_run=defect_run, warnings=warnings, series=series, failed=failed
    )


def _movements(
    series: dict[str, Series], window: Sequence[sqlite3.Row], threshold: float
) -> list[str]:
    warnings = []
    for name, (less, more, causes) in _WORDS.items():
        now = np.median([row[name] for row in window])
        if not series[name].low / MARGIN <= now <= series[name].high * MARGIN:
            word = less if now < series[name].low else more
            warnings.append(f"Drift: images are {word} than the good set. Check {causes}.")
    passed = [row["score"] for row in window if row["verdict"] == "pass"]
    if len(passed) >= FEWEST and np.median(passed) > (series["score"].high + threshold) / 2:
        warnings.append("Drift: even passing parts score higher than the good set did.")
    return warnings
