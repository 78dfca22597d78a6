"""From a measurement to a verdict, a map, a mask and regions.

The functions on tensors are traced by `export`. Those that need connected regions are not.
"""

from dataclasses import replace

import numpy as np

from superad.errors import EngineError
from superad.imaging.masks import cells_touched, scale_mask
from superad.inspection.explain import good_patch
from superad.inspection.measure import NOT_FINITE, Measurement
from superad.inspection.prepare import inspected_cells
from superad.method import ops
from superad.method.frames import BRIGHTNESS, SHARPNESS, Fault
from superad.method.layout import Layout
from superad.method.outlines import mask_levels, sharpen
from superad.method.regions import Blob, fill_closed, find_blobs, without_specks
from superad.method.scoring import combine
from superad.model.learned import Model
from superad.prediction import Prediction, Reason, Region, Verdict
from superad.support.arrays import Floats, Mask, Pixels, Tensor

NO_THRESHOLD = "The model was fitted on one image, which supports no threshold. Give --threshold."


class Drawing:
    """A measurement's anomaly map in the image's own pixels, and the mask that it would give."""

    def __init__(self, model: Model, layout: Layout, measurement: Measurement) -> None:
        self.model, self.layout, self.measurement = model, layout, measurement
        self._xp = xp = ops.namespace(measurement.patch_scores)
        sharpening = model.recipe.mask.sharpening
        self._fine = sharpen(sharpening, measurement.patch_scores, measurement.guide)
        self.roi = None if model.roi is None else xp.asarray(scale_mask(model.roi, layout.image))
        enlarged = layout.to_image(self._fine)
        self.anomaly_map = enlarged if self.roi is None else xp.where(self.roi, enlarged, 0.0)

    def mask(self, threshold: float) -> Tensor:
        """The defect's pixels, for a part that has one. It is never empty."""
        model, measurement, xp = self.model, self.measurement, self._xp
        levels = model.mask_gain * mask_levels(
            model.recipe.mask.peaks,
            model.mask_level or threshold,
            self._fine,
            measurement.patch_scores,
            inspected_cells(self.layout, model.roi),
            measurement.rise - model.usual_distance / 2,
        )
        highest = model.recipe.mask.highest_share * xp.max(self.anomaly_map)
        return self.anomaly_map >= self.layout.to_image(xp.minimum(levels, highest))


def exceeds(score: Tensor, threshold: float) -> Tensor:
    """Whether a score means a defect. One that is not a number does."""
    return ~(score <= threshold)


def judge(
    model: Model, image: Pixels, measurement: Measurement, threshold: float | None
) -> Prediction:
    if not np.isfinite(measurement.term_maps).all():
        raise EngineError(NOT_FINITE)
    shape = (image.shape[0], image.shape[1])
    drawing = Drawing(model, model.geometry.layout(shape), measurement)
    mask = np.zeros(shape, bool)
    if threshold is not None and exceeds(np.float64(measurement.score), threshold):
        mask = _defect_mask(drawing, threshold)
    has_defect = bool(mask.any())
    warnings = [f"The image {size}."] if (size := model.geometry.mismatch(shape)) else []
    reason: Reason | None = "defect" if has_defect else None
    if fault := frame_fault(model, measurement, has_defect):
        if model.recipe.frames.rejects:
            reason, mask = fault, np.ones(shape, bool)
        else:
            warnings.append(f"The frame check found {fault}. This recipe does not act on that.")
    verdict: Verdict = "fail" if reason else "error" if threshold is None else "pass"
    blobs = find_blobs(mask, drawing.anomaly_map) if reason else []
    return Prediction(
        verdict=verdict,
        reason=reason,
        score=float(measurement.score),
        threshold=threshold,
        regions=tuple(_region(drawing, blob) for blob in blobs),
        anomaly_map=drawing.anomaly_map,
        mask=mask,
        image=image,
        brightness=float(measurement.frame[BRIGHTNESS]),
        sharpness=float(measurement.frame[SHARPNESS]),
        warnings=tuple(warnings),
        error=NO_THRESHOLD if verdict == "error" else None,
    )


def frame_fault(model: Model, measurement: Measurement, has_defect: bool) -> Fault | None:
    recipe = model.recipe.frames
    return model.frames.fault(recipe, measurement.frame, measurement.presence, has_defect)


def _defect_mask(drawing: Drawing, threshold: float) -> Mask:
    """The mask of a part whose score is too high. Only --min-area can make it empty.

    A sharp speck raises the mask's levels, and could hide a wide, faint defect. So when only specks
    are marked, the rest of the part is judged again without them.
    """
    model, layout, measurement = drawing.model, drawing.layout, drawing.measurement
    mask = _shaped(drawing, threshold)
    if not model.settings.min_area:
        return mask
    smallest = model.settings.min_area / (model.settings.mm_per_pixel or 1) ** 2
    rest = inspected_cells(layout, model.roi)
    while not (large := without_specks(mask, smallest)).any():
        specks = ops.box_max(cells_touched(mask, layout.grid).astype(np.float32), 3) > 0
        if not (rest & specks).any() or not (rest := rest & ~specks).any():
            break
        scores = combine(
            model.recipe.scoring, model.terms, measurement.term_maps, rest, model.usual_distance
        )
        if not exceeds(scores.score, threshold):
            break
        mask = _shaped(Drawing(model, layout, replace(measurement, **scores._asdict())), threshold)
    return large


def _shaped(drawing: Drawing, threshold: float) -> Mask:
    mask: Mask = drawing.mask(threshold)
    if drawing.model.settings.fill:
        mask = fill_closed(mask)
    if drawing.roi is not None and (within := mask & drawing.roi).any():
        mask = within
    return mask


def _region(drawing: Drawing, blob: Blob) -> Region:
    (x0, y0, x1, y1), (y, x), mm = blob.box, blob.peak, drawing.model.settings.mm_per_pixel
    anomaly_map: Floats = drawing.anomaly_map
    entry = drawing.measurement.entries[drawing.layout.patch_at(x, y)]
    return Region(
        box=blob.box,
        area=blob.area,
        score=float(anomaly_map[y, x]),
        peak=(x, y),
        nearest_good=good_patch(drawing.model, int(entry)),
        size_mm=((x1 - x0) * mm, (y1 - y0) * mm) if mm else None,
        area_mm2=blob.area * mm**2 if mm else None,
    )
