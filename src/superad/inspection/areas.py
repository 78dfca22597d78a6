"""Least areas: which flaws are large enough to fail a part.

A flaw's size is measured at a fixed share of the threshold, in each term's own map. It then only
grows with the evidence. The mask would not do, since its outline tightens around a higher peak.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from superad.imaging.masks import cells_touched, scale_mask
from superad.inspection.drawing import Drawing, patches_around
from superad.inspection.measure import Measurement
from superad.method import ops
from superad.method.framing import Framing
from superad.method.regions import fill_closed, without_specks
from superad.method.scoring import exceeds, zone_scores
from superad.method.zones import Zone
from superad.model.learned import Model
from superad.prediction import Box
from superad.support.arrays import Floats, Mask, Shape

# Sizes are measured on this many cells along a patch.
_CELLS = 7


def large_flaws(
    model: Model, framing: Framing, measurement: Measurement, threshold: float
) -> Mask | None:
    """A small mask of the frame with the flaws that count, for a part whose score is too high.

    It is None if no least area applies, as for a wrong amount, which has no size.
    """
    if not model.has_min_area:
        return None
    sizeless = np.array([not term.has_area for term in model.terms], np.float32)[:, None]
    if exceeds(model.combine(measurement.term_maps * sizeless, framing).score, threshold):
        return None
    if (level := model.recipe.mask.area_level) is None:
        return _large_marks(Drawing(model, framing.frame.image, measurement), threshold)
    flaws = np.zeros(_fine(framing.frame.grid), bool)
    for marked, seeds, areas in _candidates(model, framing, measurement, threshold, level):
        cells = (seeds[:, ::-1] * flaws.shape / framing.frame.image).astype(int)
        places = tuple(cells.clip(0, np.subtract(flaws.shape, 1)).T)
        marked[places] = True
        labels = np.asarray(cv2.connectedComponents(fill_closed(marked).view(np.uint8))[1])
        sizes = np.bincount(labels.ravel()) * (np.prod(framing.frame.image) / flaws.size)
        flaws |= np.isin(labels, labels[places][sizes[labels[places]] >= areas])
    return flaws


def _candidates(
    model: Model, framing: Framing, measurement: Measurement, threshold: float, level: float
) -> Iterator[tuple[Mask, Floats, float]]:
    """For each term and zone that fails: the cells above the level, the x and y of the patches
    above the threshold, and the least area in pixels."""
    zones, cells = model.zones, _fine(framing.frame.grid)
    members = zones.members(framing) if zones else [framing.inspected]
    gains, named = (zones.gains, zones.named) if zones else ([1.0], ())
    areas = [_least_area(model, zone) for zone in (*named, None)]
    for term, own in zip(model.terms, measurement.term_maps, strict=True):
        scores = zone_scores([term], own[None], framing, members) * np.array(gains, np.float32)
        if not len(failing := np.flatnonzero(exceeds(scores, threshold))):
            continue
        values = own * np.float32(term.gain / threshold)
        scaled = values * zones.patch_gains(framing) if zones else values
        main = ops.resize(framing.main_grid(scaled), _fine(framing.main.grid))
        marked = framing.to_frame(main, scaled) >= level
        for zone in failing:
            # The score is a mean of the highest patches, so one of them reaches it.
            seeds = members[zone] & (values * gains[zone] > 1 - 1e-5)
            yield marked.copy(), framing.centres()[seeds], areas[zone]
    if (strays := measurement.strays) is not None and (strays > threshold).any():
        seeds = framing.frame.centres()[strays.ravel() > threshold]
        yield scale_mask(strays > threshold, cells).copy(), seeds, min(areas)


def _fine(grid: Shape) -> Shape:
    return _CELLS * grid[0], _CELLS * grid[1]


def _least_area(model: Model, zone: Zone | None) -> float:
    """In pixels."""
    area = zone.min_area if zone and zone.min_area is not None else model.settings.min_area
    return (area or 0) / (model.settings.mm_per_pixel or 1) ** 2


def _large_marks(drawing: Drawing, threshold: float) -> Mask:
    """The step of models of formats up to 3, which measures the mask.

    A sharp speck raises the mask's levels, and could hide a wide, faint defect. So when only specks
    are marked, the rest of the part is judged again without the highest.
    """
    model, framing, measurement = drawing.model, drawing.framing, drawing.measurement
    mask = drawing.shaped_mask(threshold)

    def smallest(region: Mask, box: Box) -> float:
        x0, y0, x1, y1 = box
        peak = np.where(region, drawing.anomaly_map[y0:y1, x0:x1], -1).argmax()
        row, column = divmod(int(peak), x1 - x0)
        return _least_area(model, drawing.zone_at(x0 + column, y0 + row))

    rest, grid = framing.inspected, framing.frame.grid
    while not (large := without_specks(mask, smallest)).any():
        highest = mask & (drawing.anomaly_map >= 0.6 * drawing.anomaly_map.max())
        specks = patches_around(framing, cells_touched(highest, grid))
        if not (rest & specks).any() or not (rest := rest & ~specks).any():
            break
        scores = model.combine(measurement.term_maps * rest, framing)
        if not exceeds(scores.score, threshold):
            break
        again = replace(measurement, strays=None, **scores._asdict())
        drawing = Drawing(model, drawing.shape, again)
        mask = drawing.shaped_mask(threshold)
    return large
