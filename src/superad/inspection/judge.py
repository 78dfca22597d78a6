"""From a measurement to a verdict, a map, a mask and regions.

The functions on tensors are traced by `export`. Those that need connected regions are not.
"""

from itertools import compress

import numpy as np

from superad.errors import EngineError
from superad.imaging.masks import scale_mask
from superad.inspection.areas import large_flaws
from superad.inspection.drawing import Drawing
from superad.inspection.findings import regions_of
from superad.inspection.measure import NOT_FINITE, Measurement, framing_of, scores_of, with_maps
from superad.inspection.sizes import size_mismatch
from superad.method import channels, ops
from superad.method.frames import BRIGHTNESS, SHARPNESS, Fault, first_fault
from superad.method.framing import Framing
from superad.method.locating.placement import Placement
from superad.method.regions import find_blobs
from superad.method.scoring import exceeds
from superad.model.learned import Model
from superad.prediction import NEVER, Pose, Prediction, Reason, Verdict, ZoneResult
from superad.support.arrays import Mask, Pixels, Shape, Tensor

CUT_OFF = "The part seems to be cut off by the frame."
NO_THRESHOLD = "The model was fitted on one image, which supports no threshold. Give --threshold."
# Under a least area, `passes_from` searches this factor around the score, to this share.
_SEARCHED, _PRECISION = 16, 1e-3


def judge(
    model: Model, image: Pixels, measurement: Measurement, threshold: float | None
) -> Prediction:
    shape = (image.shape[0], image.shape[1])
    model, measurement = _at(model, shape, measurement, threshold)
    drawing = Drawing(model, shape, measurement)
    reason, flaws = _by_score(model, drawing.framing, measurement, threshold)
    mask = _mask(drawing, threshold, flaws) if reason and threshold else np.zeros(shape, bool)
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
        regions=regions_of(drawing, blobs),
        full_map=drawing.full_map,
        mask=mask,
        image=image,
        brightness=float(measurement.frame[BRIGHTNESS]),
        sharpness=float(measurement.frame[SHARPNESS]),
        warnings=tuple(warnings),
        error=NO_THRESHOLD if verdict == "error" else None,
        pose=None if reason == "no_part" else _pose(measurement),
        zones=_zone_results(model, measurement, threshold),
        measurement=measurement,
    )


def reason_at(
    model: Model, shape: Shape, measurement: Measurement, threshold: float | None
) -> Reason | None:
    """Why `judge` would fail the part, if it would. Nothing is drawn for this."""
    model, measurement = _at(model, shape, measurement, threshold)
    framing = framing_of(model, shape, measurement.placement)
    reason, _ = _by_score(model, framing, measurement, threshold)
    fault = frame_fault(model, shape, measurement, reason == "defect")
    return fault if fault and model.recipe.frames.rejects else reason


def passes_from(model: Model, shape: Shape, measurement: Measurement) -> float:
    """The lowest threshold at which the part passes, or NEVER.

    A higher threshold never fails more, so this one number holds the verdict at every threshold.
    """

    def fails(threshold: float) -> bool:
        return reason_at(model, shape, measurement, threshold) is not None

    high, zones = float(measurement.score), model.zones
    if zones and not all(zones.follow_the_model):
        scores = measurement.zone_scores * np.array(zones.gains, np.float32)
        high = float(scores[zones.follow_the_model].max())
        if measurement.strays is not None:
            high = max(high, float(measurement.strays.max()))
    high = max(high, 1e-9)
    if not model.has_min_area:
        return NEVER if fails(high) else high
    low, high = high / _SEARCHED, high * _SEARCHED
    if fails(high):
        return NEVER
    # The model's own threshold is tried first, so that the answer for it is exact.
    middle = float(np.clip(model.threshold or 0, low, high))
    while high > low * (1 + _PRECISION):
        low, high = (middle, high) if fails(middle) else (low, middle)
        middle = (low * high) ** 0.5
    return high


def part_score(model: Model, framing: Framing, measurement: Measurement) -> Tensor:
    """The score without what lies apart from a located part."""
    if measurement.near_part is None:
        return measurement.score
    own_maps = measurement.term_maps * measurement.near_part
    return scores_of(model, framing, own_maps, measurement.strays).score


def _at(
    model: Model, shape: Shape, measurement: Measurement, threshold: float | None
) -> tuple[Model, Measurement]:
    """Both under this threshold. Only a zone with a threshold of its own makes a difference."""
    if not np.isfinite(measurement.term_maps).all():
        raise EngineError(NOT_FINITE)
    if not (threshold and model.zones) or all(model.zones.follow_the_model):
        return model, measurement
    model, framing = model.at(threshold), framing_of(model, shape, measurement.placement)
    return model, with_maps(model, framing, measurement, measurement.term_maps)


def _by_score(
    model: Model, framing: Framing, measurement: Measurement, threshold: float | None
) -> tuple[Reason | None, Mask | None]:
    """The reason that the scores give, and the `large_flaws`."""
    if threshold is None or not exceeds(np.float64(measurement.score), threshold):
        return None, None
    flaws = large_flaws(model, framing, measurement, threshold)
    if flaws is not None and not flaws.any():
        return None, None
    is_on_part = exceeds(np.float64(part_score(model, framing, measurement)), threshold)
    return "defect" if is_on_part else "foreign_object", flaws


def _mask(drawing: Drawing, threshold: float, flaws: Mask | None) -> Mask:
    """It is never empty. Under a least area, it shows the flaws as they were measured."""
    if flaws is None:
        return drawing.shaped_mask(threshold)
    mask = scale_mask(flaws, drawing.shape)
    within = mask if drawing.roi is None else mask & drawing.roi
    return within if within.any() else drawing.shaped_mask(threshold)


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
    return {zone.name: ZoneResult(x, threshold and zone.under(threshold)) for zone, x in pairs}


def frame_fault(
    model: Model, shape: Shape, measurement: Measurement, has_defect: bool
) -> Fault | None:
    return first_fault(frame_faults(model, shape, measurement, np.bool_(has_defect)))
