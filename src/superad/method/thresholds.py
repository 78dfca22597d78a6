"""From the held-out scores of good images to a threshold, and what it promises."""

import math

import numpy as np

from superad.support.arrays import Floats

# Fewer images than this do not show what is usual.
FEWEST_AUDITED = 6
# A suspect lies this many interquartile ranges above the upper quartile of the logarithms...
SUSPECT_SPREADS = 3.0
# ...but between these multiples of the median: regular parts have almost no spread, and the spread
# of a few images can be wide by chance.
SUSPECT_FACTORS = (1.5, 2.5)


def threshold_for(scores: Floats, rate: float) -> float:
    """A new good image is as likely to take any rank among n others, so it exceeds the k-th lowest
    with a chance of 1 - k / (n + 1)."""
    rank = math.ceil((len(scores) + 1) * (1 - rate) - 1e-9)
    return float(np.sort(scores)[min(rank, len(scores)) - 1])


def promised_rate(distinct: int, rate: float) -> float:
    return max(rate, 1 / (distinct + 1))


def suspect_bar(scores: Floats) -> float:
    """The score above which an image is unlike the other good ones."""
    if len(scores) < FEWEST_AUDITED:
        return math.inf
    low, middle, high = np.quantile(np.log(np.maximum(scores, 1e-9)), (0.25, 0.5, 0.75))
    factor = math.exp(high + SUSPECT_SPREADS * (high - low) - middle)
    return math.exp(middle) * float(np.clip(factor, *SUSPECT_FACTORS))
