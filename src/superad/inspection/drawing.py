"""A measurement in the image's own pixels: its anomaly map and its mask."""

from functools import cached_property

import numpy as np

from superad.imaging.masks import scale_mask
from superad.inspection.measure import Measurement, framing_of
from superad.method import ops
from superad.method.framing import Framing
from superad.method.full_map import FullMap
from superad.method.outlines import fine_map, mask_levels
from superad.method.regions import fill_closed, tidied
from superad.method.zones import Zone
from superad.model.learned import Model
from superad.support.arrays import Mask, Shape, Tensor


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
        self.full_map = FullMap(self._fine, shape, model.roi)

    @property
    def anomaly_map(self) -> Tensor:
        return self.full_map.values

    @cached_property
    def roi(self) -> Mask | None:
        return None if self.model.roi is None else scale_mask(self.model.roi, self.shape)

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

    def shaped_mask(self, threshold: float) -> Mask:
        """The tidy mask with the user's settings."""
        mask = self.tidy_mask(threshold)
        if self.model.settings.fill:
            mask = fill_closed(mask)
        if self.roi is not None and (within := mask & self.roi).any():
            mask = within
        return mask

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


def patches_around(framing: Framing, cells: Mask) -> Mask:
    """The patches whose middles lie in or beside these cells of the frame's grid."""
    grid = framing.frame.grid
    places = (framing.centres()[:, ::-1] * grid / framing.frame.image).astype(int)
    rows, columns = places.clip(0, np.subtract(grid, 1)).T
    return np.asarray(ops.box_max(cells.astype(np.float32), 3)[rows, columns] > 0)
