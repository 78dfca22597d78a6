"""From the terms' maps to an image's one score and one map of patches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from superad.method import ops
from superad.method.framing import Framing
from superad.method.terms.interface import Term
from superad.method.zones import Zones
from superad.support.arrays import Mask, Tensor
from superad.support.records import Parameters, Positive, Share


class ScoringRecipe(Parameters, frozen=True):
    limit_rate: Share
    least_scale: Positive
    """Each further term has a limit that this share of good images exceeds. It is found from the
    quartiles of the term's own scores, whose logarithms are taken to have at least this scale. The
    rate is low, so the term catches what is plainly wrong and leaves the threshold to the bank."""
    guard_room: Positive
    """A guard's scores have no such tail. Its limit is this many times their upper quartile."""
    guard_levels: tuple[Share, Positive]
    """A diffuse map fades in at the first of these multiples of the threshold, and ends at the
    second."""
    narrows_rim: bool
    """Whether that map is narrowed at a located part's rim too, where it ends by itself."""
    rise_removed: Share
    """If a whole image lies above good ones, this share of the rise is taken off its map, so that
    a local defect still stands out. The score keeps all of it."""


class Scores(NamedTuple):
    score: Tensor
    patch_scores: Tensor
    """A value for each patch, and 0 outside the region of interest."""
    rise: Tensor
    """How far the first term's median lies above that of good images."""
    zone_scores: Tensor
    """Each named zone's score and then that of the rest, before their gains."""


def exceeds(score: Tensor, threshold: float) -> Tensor:
    """Whether a score means a defect. One that is not a number does."""
    return ~(score <= threshold)


def combine(
    recipe: ScoringRecipe,
    terms: Sequence[Term],
    term_maps: Tensor,
    framing: Framing,
    usual_distance: float,
    zones: Zones | None = None,
    threshold: float | None = None,
) -> Scores:
    """`term_maps` are (terms, patches), before the gains. The highest term sets the score.

    `threshold` is the fitted one, which sets how the diffuse maps are shown.
    """
    xp = ops.namespace(term_maps)
    maps = [term.gain * term_maps[index, ...] for index, term in enumerate(terms)]
    rise = xp.maximum(main_quantile(maps[0], framing, 0.5) - usual_distance, 0.0)
    merged = xp.zeros_like(maps[0])
    for term, each in zip(terms, maps, strict=True):
        if not term.is_diffuse:
            merged = merged + term.recipe.map_share * xp.maximum(each - merged, 0.0)
    lowered = xp.maximum(merged - recipe.rise_removed * rise, 0.0)
    for term, each in zip(terms, maps, strict=True):
        if term.is_diffuse:
            shown = _diffuse_map(recipe, each, framing, threshold) if threshold else each
            lowered = xp.maximum(lowered, term.recipe.map_share * shown)
    by_zone = zone_scores(
        terms, term_maps, framing, zones.members(framing) if zones else [framing.inspected]
    )
    if zones is None:
        return Scores(by_zone[0], lowered, rise, by_zone)
    gains = np.array(zones.gains, np.float32)
    score = xp.max(by_zone * gains)
    # A zone that fails must not be outshone by ordinary patches of one that does not.
    shown = xp.minimum(1.2 * by_zone * gains / (score + 1e-9), 1.0) * gains
    members = np.array(zones.members(framing), np.float32)
    return Scores(score, lowered * xp.max(shown[:, None] * members, axis=0), rise, by_zone)


def _diffuse_map(
    recipe: ScoringRecipe, values: Tensor, framing: Framing, threshold: float
) -> Tensor:
    """A diffuse map would outshine the faint defects beside it. So it is
    narrowed by a patch all round, and shown only between two levels."""
    xp, (low, high) = ops.namespace(values), recipe.guard_levels
    grid = limiting = framing.main_grid(values)
    if not recipe.narrows_rim:
        limiting = xp.where(xp.asarray(framing.usual_part() < 0.5), xp.max(grid), grid)
    narrowed = framing.padded(xp.minimum(grid, -ops.box_max(-limiting, 3))) / threshold
    fade = xp.clip(2 * (narrowed - low) / (high - low), 0.0, 1.0)
    return threshold * xp.minimum(narrowed * fade, high)


def zone_scores(
    terms: Sequence[Term], term_maps: Tensor, framing: Framing, members: Sequence[Mask]
) -> Tensor:
    """For each set of patches, the highest of the terms' scores."""
    xp = ops.namespace(term_maps)

    def score(within: Mask) -> Tensor:
        if not within.any():
            return xp.zeros((), dtype=xp.float32)
        pairs = enumerate(terms)
        own = [
            term.gain * term.recipe.score(term_maps[i, ...], framing, within) for i, term in pairs
        ]
        return xp.max(xp.stack(own))

    return xp.stack([score(each) for each in members])


def main_quantile(values: Tensor, framing: Framing, share: float) -> Tensor:
    """A quantile of the values of the main look's inspected patches."""
    return ops.quantile(ops.pick(values, framing.inspected_by_look[0]), share)
