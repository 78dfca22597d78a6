"""From a measurement to a verdict, a map, a mask and regions.

The functions on tensors are traced by `export`. Those that need connected regions are not.
"""

from dataclasses import replace
from itertools import compress

import numpy as np

from superad.errors import EngineError
from superad.imaging.masks import cells_touched, scale_mask
from superad.inspection.explain import good_patch
from superad.inspection.measure import NOT_FINITE, Measurement, framing_of
from superad.inspection.sizes import size_mismatch
from superad.method import channels, ops
from superad.method.frames import BRIGHTNESS, SHARPNESS, Fault, first_fault
from superad.method.framing import Framing
from superad.method.locating.locator import Placement
from superad.method.outlines import fine_map, mask_levels
from superad.method.regions import Blob, fill_closed, find_blobs, tidied, without_specks
from superad.method.zones import Zone
from superad.model.learned import Model
from superad.prediction import Box, Pose, Prediction, Reason, Region, Verdict, ZoneResult
from superad.support.arrays import Mask, Pixels, Shape, Tensor

CUT_OFF = "The part seems to be cut off by the frame."
NO_THRESHOLD = "The model was fitted on one image, which supports no threshold. Give --threshold."


class Drawing:
    """A measurement's anomaly map in the image's own pixels, and the mask that it would give."""

    def __init__(self, model: Model, shape: Shape, measurement: Measurement) -> None:
        self.model, self.shape, self.measurement = model, shape, measurement
        self.framing = framing = framing_of(model, shape, measurement.placement)
        self._xp = xp = ops.namespace(scores := measurement.patch_scores)
        main = fine_map(model.recipe.mask, framing.main_grid(scores), measurement.guide)
        self._fine = framing.to_frame(main, scores)
        if measurement.strays is not None:
            strays = ops.resize(measurement.strays, self._fine.shape)  # They fill their cells.
            self._fine = xp.maximum(
                self._fine, ops.box_max(strays, strays.shape[0] // framing.frame.grid[0] | 1)
            )
        self.roi = None if model.roi is None else xp.asarray(scale_mask(model.roi, shape))
        enlarged = ops.resize(self._fine, shape)
        self.anomaly_map = enlarged if self.roi is None else xp.where(self.roi, enlarged, 0.0)

    def mask(self, threshold: float) -> Tensor:
        """The defect's pixels, for a part that has one. It is never empty."""
        highest = self.model.recipe.mask.highest_share * self._xp.max(self.anomaly_map)
        levels = self._xp.minimum(self._levels(threshold), highest)
        return self.anomaly_map >= ops.resize(levels, self.shape)

    def tidy_mask(self, threshold: float) -> Mask:
        """The same as a person would draw it. It needs connected regions, which ONNX lacks."""
        recipe, fine = self.model.recipe.mask, self._fine
        if recipe.tidying is None:
            return np.asarray(self.mask(threshold))
        highest = recipe.highest_share * fine.max()
        excess = fine - ops.resize(np.minimum(self._levels(threshold), highest), fine.shape)
        seeds = fine >= min(recipe.tidying.seed * threshold, highest)
        tidy, least = tidied(excess >= 0, seeds, recipe.tidying.closing), 0.02 * highest
        # Enlarging the excess, not the mask, keeps the outline smooth.
        excess = np.where(tidy, np.maximum(excess, least), np.minimum(excess, -least))
        mask = ops.resize(excess, self.shape) > 0
        is_empty = not (mask if self.roi is None else mask & self.roi).any()
        return np.asarray(self.mask(threshold) if is_empty else mask)

    def _levels(self, threshold: float) -> Tensor:
        model, measurement = self.model, self.measurement
        base = model.mask_level or threshold
        if model.recipe.mask.good_quantile is None and model.fitted_threshold:
            base *= max(1, threshold / model.fitted_threshold)  # It rises with a raised threshold.
        return model.mask_gain * mask_levels(
            model.recipe.mask.peaks,
            base,
            self._fine,
            measurement.patch_scores,
            self.framing,
            measurement.rise - model.usual_distance / 2,
        )

    def zone_at(self, x: int, y: int) -> Zone | None:
        zones = self.model.zones
        return zones.zone_of(self.framing, self.framing.patch_at(x, y)) if zones else None


def exceeds(score: Tensor, threshold: float) -> Tensor:
    """Whether a score means a defect. One that is not a number does."""
    return ~(score <= threshold)


def part_score(drawing: Drawing) -> Tensor:
    """The score without what lies apart from a located part."""
    measurement = drawing.measurement
    if measurement.near_part is None:
        return measurement.score
    own_maps = measurement.term_maps * measurement.near_part
    score = drawing.model.combine(own_maps, drawing.framing).score
    if measurement.strays is None:
        return score
    xp = ops.namespace(own_maps)
    return xp.maximum(score, xp.max(measurement.strays))


def judge(
    model: Model, image: Pixels, measurement: Measurement, threshold: float | None
) -> Prediction:
    if not np.isfinite(measurement.term_maps).all():
        raise EngineError(NOT_FINITE)
    shape = (image.shape[0], image.shape[1])
    drawing = Drawing(model, shape, measurement)
    mask = np.zeros(shape, bool)
    reason: Reason | None = None
    if threshold is not None and exceeds(np.float64(measurement.score), threshold):
        mask = _defect_mask(drawing, threshold)
        if mask.any():
            is_on_part = exceeds(np.float64(part_score(drawing)), threshold)
            reason = "defect" if is_on_part else "foreign_object"
    warnings = [f"The image {size}."] if (size := size_mismatch(model, shape)) else []
    if fault := frame_fault(model, shape, measurement, reason == "defect"):
        if model.recipe.frames.rejects:
            reason, mask = fault, np.ones(shape, bool)
        else:
            warnings.append(f"The frame check found {fault}. This recipe does not act on that.")
    if fault in (None, "cut_off", "channels"):
        warnings += compress(channels.WARNINGS, measurement.channels)
        if model.locator and measurement.cut_off > model.locator.most_outside:
            warnings.append(CUT_OFF)
    verdict: Verdict = "fail" if reason else "error" if threshold is None else "pass"
    blobs = find_blobs(mask, drawing.anomaly_map) if reason else []
    return Prediction(
        verdict=verdict,
        reason=reason,
        score=float(measurement.score),
        threshold=threshold,
        regions=_regions(drawing, blobs),
        anomaly_map=drawing.anomaly_map,
        mask=mask,
        image=image,
        brightness=float(measurement.frame[BRIGHTNESS]),
        sharpness=float(measurement.frame[SHARPNESS]),
        warnings=tuple(warnings),
        error=NO_THRESHOLD if verdict == "error" else None,
        pose=None if reason == "no_part" else _pose(measurement),
        zones=_zone_results(model, measurement, threshold),
    )


def frame_faults(
    model: Model, shape: Shape, measurement: Measurement, has_defect: Tensor
) -> list[tuple[Fault, Tensor]]:
    """Each check that a frame can be judged, with whether it fired. The first names the fault."""
    recipe, locator, xp = model.recipe.frames, model.locator, ops.namespace(measurement.frame)
    # A short strip may end before a pattern has come round once.
    may_lack_some = has_defect | model.geometry.is_short_strip(shape)
    checks = model.frames.faults(recipe, measurement.frame, measurement.presence, may_lack_some)
    if locator:
        least = locator.recipe.missing_below * locator.usual_area
        checks.append(("no_part", Placement(measurement.placement).area < least))
        checks.append(("cut_off", (measurement.cut_off > locator.most_outside) & ~has_defect))
    # Like a part that is cut off, this only adds a warning to a defect, whose own mask says more.
    return [*checks, ("channels", xp.any(measurement.channels) & ~has_defect)]


def _pose(measurement: Measurement) -> Pose | None:
    if measurement.placement is None:
        return None
    placement = Placement(measurement.placement)
    return Pose(float(placement.centre[0]), float(placement.centre[1]), placement.degrees)


def _zone_results(
    model: Model, measurement: Measurement, threshold: float | None
) -> dict[str, ZoneResult]:
    named = model.zones.named if model.zones else ()
    pairs = zip(named, measurement.zone_scores.tolist(), strict=False)
    return {zone.name: ZoneResult(x, threshold and threshold / zone.gain) for zone, x in pairs}


def frame_fault(
    model: Model, shape: Shape, measurement: Measurement, has_defect: bool
) -> Fault | None:
    return first_fault(frame_faults(model, shape, measurement, np.bool_(has_defect)))


def _defect_mask(drawing: Drawing, threshold: float) -> Mask:
    """The mask of a part whose score is too high. Only --min-area can make it empty.

    A sharp speck raises the mask's levels, and could hide a wide, faint defect. So when only specks
    are marked, the rest of the part is judged again without the highest.
    """
    model, framing, measurement = drawing.model, drawing.framing, drawing.measurement
    mask = _shaped(drawing, threshold)
    if not model.has_min_area or _fails_as_a_whole(drawing, threshold):
        return mask

    def smallest(region: Mask, box: Box) -> float:
        x0, y0, x1, y1 = box
        peak = np.where(region, drawing.anomaly_map[y0:y1, x0:x1], -1).argmax()
        zone = drawing.zone_at(x0 + int(peak) % (x1 - x0), y0 + int(peak) // (x1 - x0))
        area = zone.min_area if zone and zone.min_area is not None else model.settings.min_area
        return (area or 0) / (model.settings.mm_per_pixel or 1) ** 2

    rest, grid = framing.inspected, framing.frame.grid
    while not (large := without_specks(mask, smallest)).any():
        highest = mask & (drawing.anomaly_map >= 0.6 * drawing.anomaly_map.max())
        specks = _patches_around(framing, cells_touched(highest, grid))
        if not (rest & specks).any() or not (rest := rest & ~specks).any():
            break
        scores = model.combine(measurement.term_maps * rest, framing)
        if not exceeds(scores.score, threshold):
            break
        again = replace(measurement, strays=None, **scores._asdict())
        drawing = Drawing(model, drawing.shape, again)
        mask = _shaped(drawing, threshold)
    return large


def _fails_as_a_whole(drawing: Drawing, threshold: float) -> bool:
    """Whether the terms whose findings have no size, such as a wrong amount, fail the part."""
    model = drawing.model
    counted = np.array([not term.has_area for term in model.terms], np.float32)
    maps = drawing.measurement.term_maps * counted[:, None]
    return bool(exceeds(model.combine(maps, drawing.framing).score, threshold))


def _shaped(drawing: Drawing, threshold: float) -> Mask:
    mask = drawing.tidy_mask(threshold)
    if drawing.model.settings.fill:
        mask = fill_closed(mask)
    if drawing.roi is not None and (within := mask & drawing.roi).any():
        mask = within
    return mask


def _patches_around(framing: Framing, cells: Mask) -> Mask:
    """The patches whose middles lie in or beside these cells of the frame's grid."""
    grid = framing.frame.grid
    places = (framing.centres()[:, ::-1] * grid / framing.frame.image).astype(int)
    rows, columns = places.clip(0, np.subtract(grid, 1)).T
    return np.asarray(ops.box_max(cells.astype(np.float32), 3)[rows, columns] > 0)


def _regions(drawing: Drawing, blobs: list[Blob]) -> tuple[Region, ...]:
    """The highest first. That one has the part's score, which may draw on several of them."""
    scores = np.zeros(len(blobs))
    if len(blobs) > 1:
        scores = np.array([_score_alone(drawing, blob) for blob in blobs])
    order = np.argsort(-scores, kind="stable")
    scores[order[:1]] = drawing.measurement.score
    return tuple(_region(drawing, blobs[each], float(scores[each])) for each in order)


def _score_alone(drawing: Drawing, blob: Blob) -> float:
    """What the part would score if the terms had found nothing outside this region."""
    framing, measurement = drawing.framing, drawing.measurement
    x0, y0, _, _ = blob.box
    pixels = np.add(np.argwhere(blob.pixels), (y0, x0))
    rows, columns = (pixels * framing.frame.grid // drawing.shape).T
    cells = np.zeros(framing.frame.grid, bool)
    cells[rows, columns] = True
    own_maps = measurement.term_maps * _patches_around(framing, cells)
    score = float(drawing.model.combine(own_maps, framing).score)
    if measurement.strays is not None:
        score = max(score, float(measurement.strays[cells].max()))
    return score


def _region(drawing: Drawing, blob: Blob, score: float) -> Region:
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
        kind=_kind(drawing, blob),
        zone=zone.name if (zone := drawing.zone_at(x, y)) else None,
    )


def _kind(drawing: Drawing, blob: Blob) -> str | None:
    """The known kind that the region's highest patches are like, if there is one."""
    known, measurement, framing = drawing.model.known_defects, drawing.measurement, drawing.framing
    if known is None or measurement.kind_likeness is None:
        return None
    centres, reach = framing.centres(), framing.main.cell / 2
    near = (centres + reach >= blob.box[:2]).all(axis=1) & (centres - reach <= blob.box[2:]).all(
        axis=1
    )
    patches = np.flatnonzero(near & measurement.kind_likeness.any(axis=0))
    highest = patches[np.argsort(-measurement.term_maps[0, patches])[: known.recipe.top_patches]]
    if not len(highest):
        return None
    likeness = measurement.kind_likeness[:, highest].mean(axis=1)
    best = int(likeness.argmax())
    runner_up = np.delete(likeness, best).max(initial=0)
    is_clear = likeness[best] >= runner_up + known.recipe.kind_lead
    return known.kinds[best] if is_clear and likeness[best] > known.kind_bars[best] else None
