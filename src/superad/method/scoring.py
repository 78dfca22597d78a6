"""From the terms' maps to an image's one score and one map of patches."""

from collections.abc import Sequence
from typing import NamedTuple

from superad.method import ops
from superad.method.terms.interface import Term
from superad.support.arrays import Mask, Tensor
from superad.support.records import Parameters, Share


class ScoringRecipe(Parameters, frozen=True):
    matched_quantile: Share
    """Each term's gain makes this quantile of its good scores equal the first term's. Terms differ
    in spread, so matching medians would let a noisy one lift the threshold for all."""
    rise_removed: Share
    """If a whole image lies above good ones, this share of the rise is taken off its map, so that
    a local defect still stands out. The score keeps all of it."""


class Scores(NamedTuple):
    score: Tensor
    patch_scores: Tensor
    """(rows, columns), and 0 outside the region of interest."""
    rise: Tensor
    """How far the first term's median lies above that of good images."""


def combine(
    recipe: ScoringRecipe,
    terms: Sequence[Term],
    term_maps: Tensor,
    inspected: Mask,
    usual_distance: float,
) -> Scores:
    """`term_maps` are (terms, rows, columns), before the gains. The highest term sets the score."""
    xp = ops.namespace(term_maps)
    maps = [term.gain * term_maps[index, ...] for index, term in enumerate(terms)]
    scores = [term.recipe.score(each, inspected) for term, each in zip(terms, maps, strict=True)]
    rise = xp.maximum(ops.quantile(ops.pick(maps[0], inspected), 0.5) - usual_distance, 0.0)
    merged = xp.zeros_like(maps[0])
    for term, each in zip(terms, maps, strict=True):
        merged = merged + term.recipe.map_share * xp.maximum(each - merged, 0.0)
    lowered = xp.maximum(merged - recipe.rise_removed * rise, 0.0)
    return Scores(xp.max(xp.stack(scores)), xp.where(xp.asarray(inspected), lowered, 0.0), rise)
