"""The default recipe's way from a map of patches to outlines finer than a patch.

Nothing here decides a verdict.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.method.scoring import rank_value
from superad.support.arrays import Floats, Mask, Pixels, Shape

FINE = 7
"""Cells of the fine map along a patch. The boxes below are in these cells."""
# A guided filter moves the map's slopes onto the image's edges.
GUIDE_BOX, GUIDED_SHARE, FLAT = 29, 0.7, 1e-4
# Within a suspect patch, what stands out from its surroundings is the likelier defect.
SPOT_BOX, SURROUND_BOX, NORM_BOX = 3, 15, 25
SALIENCE_GAIN, MOST_SALIENCE, NOISE = 0.1, 3.0, 1e-3

# The level of a wide, faint defect, as a share of the highest thousandth of good patches.
GOOD_QUANTILE, BASE_SHARE = 0.999, 0.85
# Patches near a sharp defect score high too, so near a peak that towers over the image's own
# high values, the level rises with the peak, up to the TIGHTEST share of it.
PEAK_BOX, OWN_QUANTILE, TOWERING, PEAK_GAIN, TIGHTEST = 7, 0.95, 1.5, 0.85, 0.65
# Attention spreads a gross defect over the frame, so no level is below this share of the top.
LOWEST_SHARE = 0.3
# An image that has risen as a whole is noisier as well.
SHIFT_GAIN = 0.5
# However high the level, a failed part's highest point is marked.
HIGHEST_SHARE = 0.9


def guide_of(working: Pixels, grid: Shape) -> Floats:
    """An RGB image as grey from 0 to 1, at FINE times the size of its patch grid."""
    grey = cv2.cvtColor(working.astype(np.float32), cv2.COLOR_RGB2GRAY)
    guide = cv2.resize(grey, (FINE * grid[1], FINE * grid[0]), interpolation=cv2.INTER_AREA)
    return np.asarray(guide / 255, np.float32)


def sharpen(patch_scores: Floats, guide: Floats) -> Floats:
    """A (rows, columns) map at the size of the guide, following its edges."""
    coarse = np.asarray(cv2.resize(patch_scores, guide.shape[::-1]), np.float32)
    guide_mean, coarse_mean = _box(guide, GUIDE_BOX), _box(coarse, GUIDE_BOX)
    variance = _box(guide * guide, GUIDE_BOX) - guide_mean * guide_mean
    slope = (_box(guide * coarse, GUIDE_BOX) - guide_mean * coarse_mean) / (variance + FLAT)
    guided = _box(slope, GUIDE_BOX) * guide + _box(coarse_mean - slope * guide_mean, GUIDE_BOX)
    contrast = _box(np.abs(_box(guide, SPOT_BOX) - _box(guide, SURROUND_BOX)), SPOT_BOX)
    salience = np.minimum(contrast / (_box(contrast, NORM_BOX) + NOISE), MOST_SALIENCE)
    fine = (coarse + GUIDED_SHARE * (guided - coarse)) * (1 + SALIENCE_GAIN * (salience - 1))
    return np.asarray(np.maximum(fine, 0), np.float32)


def mask_levels(
    base: float, fine: Floats, patch_scores: Floats, inspected: Mask, shift: float, usual: float
) -> Floats:
    """For each patch, the map value from which its pixels are marked."""
    highest = fine.reshape(len(patch_scores), FINE, -1, FINE).max(axis=(1, 3))
    peaks = cv2.dilate(highest, np.ones((PEAK_BOX, PEAK_BOX), np.uint8))
    towering = peaks - TOWERING * rank_value(patch_scores[inspected], OWN_QUANTILE)
    lowest = max(base, LOWEST_SHARE * float(fine.max()))
    levels = np.maximum(lowest, np.minimum(base + PEAK_GAIN * towering, TIGHTEST * peaks))
    return np.asarray(levels + SHIFT_GAIN * max(0, shift - usual / 2), np.float32)


def _box(values: NDArray[np.floating[Any]], side: int) -> Floats:
    return np.asarray(cv2.blur(values, (side, side), borderType=cv2.BORDER_REPLICATE), np.float32)
