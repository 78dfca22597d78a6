"""From the held-out scores of good images to a threshold, and what it promises."""

import math

import numpy as np

from superad.support.arrays import Doubles, Floats
from superad.support.records import Count, NotNegative, Parameters, Positive, Share


class TailRecipe(Parameters, frozen=True):
    """The logarithms of good scores are taken to have a logistic tail, as real ones do."""

    top_share: Share
    """The tail is placed by this share of the scores, without the very highest."""
    usual_scale: Positive
    prior_images: NotNegative
    """Its scale is measured, and drawn towards the usual one as if that came from this many."""
    highest_rate: Share
    """Few images promise little. The threshold then still aims at no more than this rate."""


class AuditRecipe(Parameters, frozen=True):
    """How `fit` finds the good images that do not look good."""

    removes: bool
    """Whether suspects are kept out of the bank. They never set the threshold."""
    fewest_images: Count
    """Fewer distinct images than this do not show what is usual."""
    spreads: Positive
    """A suspect's log score lies this many interquartile ranges above the upper quartile."""
    factors: tuple[Positive, Positive]
    """That bar is kept between these multiples of the median, because regular parts have almost no
    spread, and the spread of a few images can be wide by chance."""
    variant_rise: Positive
    """A defect raises an image's highest patches most. If even its lower quartile has risen more
    than its score, and at least this many times, the whole scene differs: it is a variant."""
    rounds: Count
    rescored: Count
    """A suspect may have hidden the same defect in another image. So after each round, this many
    of the highest images are scored again without the suspects."""


def threshold_for(recipe: TailRecipe | None, scores: Floats, rate: float) -> float:
    """The score that a new good image exceeds with about this chance.

    A new image is as likely to take any rank among n others, so it exceeds the k-th highest with a
    chance of k / (n + 1). Each of the highest scores thus says where the threshold should be, once
    it is moved along the tail to the rate that is wanted. Their mean varies far less than any one
    of them, and the very highest has no say. Without a recipe, one rank decides alone.
    """
    count, ordered = len(scores), np.sort(scores)[::-1].astype(np.float64)
    if recipe is None:
        return float(ordered[max(1, math.floor((count + 1) * rate + 1e-9)) - 1])
    logs, depths = np.log(ordered + 1e-9), _depth(np.arange(1, count + 1) / (count + 1))
    rate = max(rate, min(1 / (count + 1), recipe.highest_rate))
    first = int(count > 3)
    near = np.s_[first : max(2, round(recipe.top_share * count))]
    upper = np.s_[first : max(3, (count + 1) // 2)]
    scale = _tail_scale(recipe, logs[upper], depths[upper])
    tail_ends = _depth(np.array(min(rate, max(recipe.top_share / 2, 2 / (count + 1)))))
    in_tail = np.mean(logs[near] + scale * (tail_ends - depths[near]))
    if (depth := _depth(np.array(rate))) >= tail_ends:
        return float(np.exp(in_tail))
    return float(
        np.exp(np.minimum(in_tail, np.interp(-depth, -depths, logs)))
    )  # Many scores lie here.


def _depth(rate: Doubles) -> Doubles:
    """How far into a logistic distribution's tail this share of it lies, in units of its scale."""
    return np.asarray(np.log((1 - rate) / rate))


def _tail_scale(recipe: TailRecipe, logs: Doubles, depths: Doubles) -> float:
    measured = (logs - logs[-1]).sum() / ((depths - depths[-1]).sum() + 1e-9)
    trust = (len(logs) - 1) / (len(logs) - 1 + recipe.prior_images / 2 + 1e-9)
    return float(trust * measured + (1 - trust) * recipe.usual_scale)


def promised_rate(distinct: int, rate: float) -> float:
    return max(rate, 1 / (distinct + 1))


def suspect_bar(recipe: AuditRecipe, scores: Floats) -> float:
    """The score above which an image is unlike the other good ones."""
    if len(scores) < recipe.fewest_images:
        return math.inf
    low, middle, high = np.quantile(np.log(np.maximum(scores, 1e-9)), (0.25, 0.5, 0.75))
    factor = math.exp(high + recipe.spreads * (high - low) - middle)
    return math.exp(middle) * float(np.clip(factor, *recipe.factors))
