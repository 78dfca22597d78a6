"""From a measurement to a verdict, a map, a mask and regions."""

import numpy as np

from superad.imaging.masks import scale_mask
from superad.inspection.explain import good_patch
from superad.inspection.measure import Measurement, inspected_cells
from superad.method.frames import BRIGHTNESS, SHARPNESS
from superad.method.layout import Layout
from superad.method.outlines import HIGHEST_SHARE, mask_levels, sharpen
from superad.method.regions import Blob, fill_closed, find_blobs, without_specks
from superad.model.learned import Model
from superad.prediction import Prediction, Reason, Region, Verdict
from superad.support.arrays import Floats, Mask, Pixels

NO_THRESHOLD = "The model was fitted on one image, which supports no threshold. Give --threshold."


def judge(model: Model, image: Pixels, seen: Measurement, threshold: float | None) -> Prediction:
    shape, score = (image.shape[0], image.shape[1]), float(seen.score)
    layout = model.geometry.layout(shape)
    fine = sharpen(seen.patch_scores, seen.guide) if model.scoring else seen.patch_scores
    anomaly_map = layout.to_image(fine)
    if model.roi is not None:
        anomaly_map *= scale_mask(model.roi, shape)
    exceeds = threshold is not None and score > threshold
    fault = model.frames.fault(seen.frame, seen.presence, exceeds)
    warnings = [f"The image {size}."] if (size := model.geometry.mismatch(shape)) else []
    if fault and model.settings.is_paper:
        warnings.append(f"The frame check found {fault}. The paper recipe does not act on that.")
        fault = None

    reason: Reason | None = fault
    mask = np.full(shape, bool(fault))
    if threshold and exceeds and not fault:
        mask = _outline(model, layout, fine, anomaly_map, seen, threshold)
        reason = "defect" if mask.any() else None
    verdict: Verdict = "fail" if reason else "error" if threshold is None else "pass"
    blobs = find_blobs(mask, anomaly_map) if reason else []
    return Prediction(
        verdict=verdict,
        reason=reason,
        score=score,
        threshold=threshold,
        regions=tuple(_region(model, blob, anomaly_map, seen) for blob in blobs),
        anomaly_map=anomaly_map,
        mask=mask,
        image=image,
        brightness=float(seen.frame[BRIGHTNESS]),
        sharpness=float(seen.frame[SHARPNESS]),
        warnings=tuple(warnings),
        error=NO_THRESHOLD if verdict == "error" else None,
    )


def _outline(
    model: Model,
    layout: Layout,
    fine: Floats,
    anomaly_map: Floats,
    seen: Measurement,
    threshold: float,
) -> Mask:
    """The mask of a part whose score is too high. Only --min-area can make it empty."""
    base = model.mask_level or threshold
    levels = np.full(layout.grid, base, np.float32)
    if model.scoring:
        inspected, usual = inspected_cells(layout, model.roi), model.scoring.usual_distance
        levels = mask_levels(base, fine, seen.patch_scores, inspected, float(seen.shift), usual)
    levels *= model.mask_gain
    mask = anomaly_map >= layout.to_image(np.minimum(levels, HIGHEST_SHARE * anomaly_map.max()))
    settings = model.settings
    if settings.fill:
        mask = fill_closed(mask)
    if model.roi is not None and (within := mask & scale_mask(model.roi, layout.image)).any():
        mask = within
    if settings.min_area:
        mask = without_specks(mask, settings.min_area / (settings.mm_per_pixel or 1) ** 2)
    return mask


def _region(model: Model, blob: Blob, anomaly_map: Floats, seen: Measurement) -> Region:
    (x0, y0, x1, y1), (y, x), mm = blob.box, blob.peak, model.settings.mm_per_pixel
    (rows, columns), (height, width) = seen.entries.shape, anomaly_map.shape
    return Region(
        box=blob.box,
        area=blob.area,
        score=float(anomaly_map[y, x]),
        peak=(x, y),
        nearest_good=good_patch(model, int(seen.entries[y * rows // height, x * columns // width])),
        size_mm=((x1 - x0) * mm, (y1 - y0) * mm) if mm else None,
        area_mm2=blob.area * mm**2 if mm else None,
    )
