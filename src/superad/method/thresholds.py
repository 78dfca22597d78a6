"""From the held-out scores of good images to a threshold, and what it promises."""

import math

import numpy as np

from superad.support.arrays import Floats
from superad.support.records import Count, Parameters, Positive


class AuditRecipe(Parameters, frozen=True):
    """How `fit` finds the good images that do not look good."""

    removes: bool
    """Whether suspects are kept out of the bank and the threshold. If not, they are only named."""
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


def threshold_for(scores: Floats, rate: float) -> float:
    """A new good image is as likely to take any rank among n others, so it exceeds the k-th lowest
    with a chance of 1 - k / (n + 1)."""
    rank = math.ceil((len(scores) + 1) * (1 - rate) - 1e-9)
    return float(np.sort(scores)[min(rank, len(scores)) - 1])


def promised_rate(distinct: int, rate: float) -> float:
    return max(rate, 1 / (distinct + 1))


def suspect_bar(recipe: AuditRecipe, scores: Floats) -> float:
    """The score above which an image is unlike the other good ones."""
    if len(scores) < recipe.fewest_images:
        return math.inf
    low, middle, high = np.quantile(np.log(np.maximum(scores, 1e-9)), (0.25, 0.5, 0.75))
    factor = math.exp(high + recipe.spreads * (high - low) - middle)
    return math.exp(middle) * float(np.clip(factor, *recipe.factors))
