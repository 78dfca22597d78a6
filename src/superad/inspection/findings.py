"""What is said about each region of a mask: its score, its zone and its kind."""

import numpy as np

from superad.inspection.drawing import Drawing, patches_around
from superad.inspection.explain import good_patch
from superad.method.kinds import signature_of
from superad.method.regions import Blob
from superad.method.terms.known_defects import HighPatches
from superad.prediction import Region


def regions_of(drawing: Drawing, blobs: list[Blob]) -> tuple[Region, ...]:
    """The highest first. That one has the part's score, which may draw on several of them."""
    scores = np.zeros(len(blobs))
    if len(blobs) > 1:
        scores = np.array([_score_alone(drawing, blob) for blob in blobs])
    order = np.argsort(-scores, kind="stable")
    scores[order[:1]] = drawing.measurement.score
    return tuple(_region(drawing, blobs[x], float(scores[x]), x == order[0]) for x in order)


def _score_alone(drawing: Drawing, blob: Blob) -> float:
    """What the part would score if the terms had found nothing outside this region."""
    framing, measurement = drawing.framing, drawing.measurement
    x0, y0, _, _ = blob.box
    pixels = np.add(np.argwhere(blob.pixels), (y0, x0))
    rows, columns = (pixels * framing.frame.grid // drawing.shape).T
    cells = np.zeros(framing.frame.grid, bool)
    cells[rows, columns] = True
    own_maps = measurement.term_maps * patches_around(framing, cells)
    score = float(drawing.model.combine(own_maps, framing).score)
    if measurement.strays is not None:
        score = max(score, float(measurement.strays[cells].max()))
    return score


def _region(drawing: Drawing, blob: Blob, score: float, is_main: bool) -> Region:
    (x0, y0, x1, y1), (y, x), mm = blob.box, blob.peak, drawing.model.settings.mm_per_pixel
    entry = drawing.measurement.entries[drawing.framing.patch_at(x, y)]
    return Region(
        box=blob.box,
        area=blob.area,
        score=score,
        peak=(x, y),
        nearest_good=good_patch(drawing.model, int(entry)),
        size_mm=((x1 - x0) * mm, (y1 - y0) * mm) if mm else None,
        area_mm2=blob.area * mm**2 if mm else None,
        kind=_kind(drawing, blob, is_main),
        zone=zone.name if (zone := drawing.zone_at(x, y)) else None,
    )


def _kind(drawing: Drawing, blob: Blob, is_main: bool) -> str | None:
    """The known kind that the region is like, if there is one."""
    model, measurement, framing = drawing.model, drawing.measurement, drawing.framing
    if not (model.kinds and measurement.highest):
        return None
    patches, descriptions = measurement.highest
    centres, reach = framing.centres()[patches], framing.main.cell / 2
    inside = ((centres + reach >= blob.box[:2]) & (centres - reach <= blob.box[2:])).all(axis=1)
    if not inside.any():
        return None
    high = HighPatches(descriptions, measurement.term_maps[0, patches])
    context = model.kinds.recipe.context if is_main else 0.0
    return model.kinds.name(signature_of(high, np.asarray(inside), context))
