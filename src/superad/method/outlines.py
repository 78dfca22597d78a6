"""From a map of patches to a map and a mask that are finer than a patch."""

import numpy as np

from superad.method import ops
from superad.method.framing import Framing
from superad.method.scoring import main_quantile
from superad.support.arrays import Shape, Tensor
from superad.support.records import Count, NotNegative, Parameters, Positive, Share

_LUMA = (0.299 / 255, 0.587 / 255, 0.114 / 255)


class Sharpening(Parameters, frozen=True):
    """A step of models of formats up to 3. A guided filter moves the map's slopes onto the image's
    edges, and spots that stand out from their surroundings are raised. Its boxes are in cells."""

    guide_box: Count
    flat: Positive
    """The filter ignores edges whose variance is below this."""
    guided_share: Share
    spot_box: Count
    surround_box: Count
    """A spot's contrast is the difference between the means over these two boxes."""
    norm_box: Count
    noise: Positive
    """Salience is that contrast over its mean in `norm_box`, with this added."""
    most_salience: Positive
    salience_gain: NotNegative


class PeakLevels(Parameters, frozen=True):
    """Patches beside a sharp defect score high too, so the mask's level rises near a high peak."""

    box: Count
    """How many patches wide a peak's neighbourhood is."""
    own_quantile: Share
    towering: Positive
    """A peak counts by how far it exceeds this multiple of that quantile of the image's patches."""
    gain: NotNegative
    tightest: Share
    """The level rises to at most this share of the peak."""
    lowest_share: Share
    """Attention spreads a gross defect over the frame, so no level is below this share of the
    map's top."""
    rise_gain: NotNegative
    """An image that has risen as a whole is noisier too, so its levels go up by this share."""


class Tidying(Parameters, frozen=True):
    """One defect becomes one filled region, and speckle goes."""

    closing: Count
    """Gaps of up to twice this many cells of the fine map are bridged."""
    seed: Positive
    """A region stays only if it somewhere reaches this multiple of the threshold."""


class MaskRecipe(Parameters, frozen=True):
    cells: Count
    """Masks are drawn on a fine map, which has this many cells along a patch."""
    good_quantile: Share | None
    base_share: Positive
    """The base level is this multiple of that quantile of the held-out good patches. Without a
    quantile, it lies this share of the threshold above their median."""
    highest_share: Share
    """No level is above this share of the map's top, so a failed part always has a mark."""
    area_level: Share | None
    """For a least area, a flaw reaches as far as it scores this share of the threshold. Models of
    formats up to 3 have None, and measure the mask."""
    sharpening: Sharpening | None
    peaks: PeakLevels | None
    tidying: Tidying | None


def guide_of(recipe: MaskRecipe, working: Tensor, grid: Shape) -> Tensor:
    """What `sharpen` needs of an image at the working size: the fine map's cells in grey."""
    if recipe.sharpening is None:
        return np.zeros(0, np.float32)
    patch_size = working.shape[0] // grid[0]
    guide = ops.block_mean(ops.to_grey(working, _LUMA), max(1, patch_size // recipe.cells))
    return ops.resize(guide, (recipe.cells * grid[0], recipe.cells * grid[1]))


def fine_map(recipe: MaskRecipe, patch_scores: Tensor, guide: Tensor) -> Tensor:
    """From a (rows, columns) map of patches to one of cells."""
    if recipe.sharpening:
        return sharpen(recipe.sharpening, patch_scores, guide)
    rows, columns = patch_scores.shape
    return ops.resize(patch_scores, (recipe.cells * rows, recipe.cells * columns))


def sharpen(recipe: Sharpening, patch_scores: Tensor, guide: Tensor) -> Tensor:
    """A (rows, columns) map at the size of the guide, following its edges."""
    xp, box = ops.namespace(guide), ops.box_mean
    coarse, side = ops.resize(patch_scores, guide.shape), recipe.guide_box
    guide_mean, coarse_mean = box(guide, side), box(coarse, side)
    variance = box(guide * guide, side) - guide_mean * guide_mean
    slope = (box(guide * coarse, side) - guide_mean * coarse_mean) / (variance + recipe.flat)
    guided = box(slope, side) * guide + box(coarse_mean - slope * guide_mean, side)
    spots = xp.abs(box(guide, recipe.spot_box) - box(guide, recipe.surround_box))
    contrast = box(spots, recipe.spot_box)
    salience = contrast / (box(contrast, recipe.norm_box) + recipe.noise)
    boost = 1 + recipe.salience_gain * (xp.minimum(salience, recipe.most_salience) - 1)
    return xp.maximum((coarse + recipe.guided_share * (guided - coarse)) * boost, 0.0)


def mask_levels(
    recipe: PeakLevels | None,
    base: float,
    fine: Tensor,
    patch_scores: Tensor,
    framing: Framing,
    excess_rise: Tensor,
) -> Tensor:
    """For each cell of the frame, the value of the `fine` map from which its pixels are marked."""
    xp, (rows, columns) = ops.namespace(fine), framing.frame.grid
    if recipe is None:
        return xp.full((rows, columns), base, dtype=xp.float32)
    by_patch = xp.reshape(fine, (rows, fine.shape[0] // rows, columns, -1))
    peaks = ops.box_max(xp.max(xp.max(by_patch, axis=1), axis=2), recipe.box)
    own = main_quantile(patch_scores, framing, recipe.own_quantile)
    near_peaks = base + recipe.gain * (peaks - recipe.towering * own)
    lowest = xp.maximum(recipe.lowest_share * xp.max(fine), base)
    levels = xp.maximum(lowest, xp.minimum(near_peaks, recipe.tightest * peaks))
    return levels + recipe.rise_gain * xp.maximum(excess_rise, 0.0)
