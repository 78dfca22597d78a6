"""Fit for a cycle time: choose the finest scale at which this PC gives its verdicts in time.

A trial model is fitted on a few of the good images. Its network takes any size, so it can be timed
at every scale. The model that is then fitted in full is timed again.
"""

import math
from bisect import bisect_left
from statistics import median
from time import perf_counter

from msgspec.structs import replace

from superad.engines.interface import Engine
from superad.errors import SettingsError
from superad.inspection.judge import judge
from superad.inspection.measure import Scorer
from superad.learning.fit import Wrap, fit_model
from superad.learning.good_images import GoodImages
from superad.learning.views import spread
from superad.model.learned import Model, Pace
from superad.settings import Runtime, Settings
from superad.support.arrays import Mask
from superad.support.progress import Progress

ZOOMS = tuple(2 ** (step / 8) for step in range(-24, 9))
"""Multiples of the usual scale. Each has a fifth more patches than the one before."""
FEWEST_PATCHES = 150
TRIAL_IMAGES, RUNS = 24, 5
# Times vary from part to part, so the median must leave this much room.
RESERVE = 1.15
_STEP = "Timing this PC"


def fit_in_time(
    good: GoodImages,
    roi: Mask | None,
    settings: Settings,
    runtime: Runtime,
    progress: Progress | None,
    wrap: Wrap = lambda engine: engine,
) -> tuple[Model, Engine]:
    """Without a cycle time, this is `fit_model`."""
    if settings.cycle_time is None:
        return fit_model(good, roi, settings, runtime, progress, wrap)
    limit = settings.cycle_time / RESERVE
    largest = max(range(len(good)), key=lambda image: math.prod(good.shapes[image]))

    def milliseconds(scorer: Scorer) -> float:
        """From the largest file to the mask of a failed part, which is the longest way."""
        times: list[float] = []
        while len(times) <= RUNS and min(times[1:], default=0) < 1.5 * limit:
            started, image = perf_counter(), good.read(largest)
            measurement = scorer.measure(scorer.encode(scorer.prepare(image)))
            judge(scorer.model, image, measurement, 0.9 * float(measurement.score))
            times.append(1000 * (perf_counter() - started))
            if progress:
                progress(_STEP, len(times), RUNS + 1)
        return median(times[1:])

    few = good.only(spread(range(len(good)), TRIAL_IMAGES))
    trial = Scorer(*fit_model(few, roi, settings, runtime, progress))
    zooms, timed = _useful_zooms(trial), dict[float, float]()

    def is_too_slow(zoom: float) -> bool:
        timed[zoom] = milliseconds(_zoomed(trial, zoom))
        return timed[zoom] > limit

    place = bisect_left(zooms, True, key=is_too_slow) - 1
    fastest = min(timed.values())
    while place >= 0:
        model, engine = fit_model(good, roi, settings, runtime, progress, zoom=zooms[place])
        if (taken := milliseconds(Scorer(model, engine))) <= limit:
            pace = Pace(taken, zooms[place], zooms[place] == zooms[-1], engine.description)
            return replace(model, pace=pace), wrap(engine)
        # The time goes with the square of the zoom. The coarsest is always given its chance.
        wanted, fastest = bisect_left(zooms, zooms[place] * math.sqrt(limit / taken)) - 1, taken
        place = max(wanted, 0) if place else -1
    raise SettingsError(
        f"No scale fits a cycle time of {settings.cycle_time:g} ms on this PC "
        f"({trial.engine.description}). The coarsest needs {math.ceil(fastest * RESERVE)} ms. "
        "Allow more time, use smaller images, or use a faster PC."
    )


def _useful_zooms(scorer: Scorer) -> list[float]:
    """Enlarging an image beyond its own pixels, or beyond the usual scale, shows nothing new."""
    geometry = scorer.model.geometry
    scale, looks = geometry.scale_of(geometry.usual), scorer.camera.usual_framing()
    patches, most = math.prod(looks.main.grid), math.prod(geometry.layout(geometry.largest).grid)
    return [
        zoom
        for zoom in ZOOMS
        if (zoom <= 1 and zoom**2 * patches >= FEWEST_PATCHES)
        or zoom == 1
        or (1 < zoom <= 1 / scale and zoom**2 * most < 0.9 * geometry.recipe.most_patches)
    ]


def _zoomed(scorer: Scorer, zoom: float) -> Scorer:
    """Its bank's patches no longer have their places, so all are said to come from the first."""
    bank = replace(scorer.model.bank, origins=0 * scorer.model.bank.origins)
    model = replace(scorer.model, geometry=scorer.model.geometry.zoomed(zoom), bank=bank)
    return Scorer(model, scorer.engine)
