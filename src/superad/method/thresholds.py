"""From the held-out scores of good images to a threshold, and what it promises.

The logarithms of good scores are taken to have a logistic tail, as real ones do. There are two ways
to place that tail: from the quartiles, which a few defects among the good images hardly move, and
from the highest scores, if all the images are known to be good.
"""

import math

import numpy as np

from superad.support.arrays import Doubles, Floats
from superad.support.records import NotNegative, Parameters, Positive, Share

_QUARTILE_DEPTH = math.log(3)


class TailRecipe(Parameters, frozen=True, tag_field="placed_by"):
    usual_scale: Positive
    prior_images: NotNegative
    """The tail's scale is measured, and drawn towards the usual one as if that came from this many
    images."""
    highest_rate: Share
    """Few images promise little. The threshold then still aims at no more than this rate."""

    def limit(self, scores: Floats, rate: float) -> float:
        """The score that a good image exceeds with about this chance."""
        raise NotImplementedError


class QuartileTail(TailRecipe, frozen=True, tag="quartiles"):
    most_defective: Share
    """Beyond the rate, at most this share of the good images lies above the limit. What more of
    them reach is normal for the product."""

    def limit(self, scores: Floats, rate: float) -> float:
        trust = len(scores) / (len(scores) + self.prior_images)
        scale = trust * quartile_scale(scores) + (1 - trust) * self.usual_scale
        common = np.quantile(scores, 1 - self.most_defective - rate, method="lower")
        return max(beyond_quartile(scores, scale, rate), float(common))


class TopTail(TailRecipe, frozen=True, tag="top"):
    top_share: Share
    """The tail is placed by this share of the scores, without the very highest."""

    def limit(self, scores: Floats, rate: float) -> float:
        """A new image is as likely to take any rank among n others, so it exceeds the k-th highest
        with a chance of k / (n + 1). Each of the highest scores thus says where the limit should
        be, once it is moved along the tail. Their mean varies far less than any one of them."""
        count = len(scores)
        logs = np.log(np.sort(scores)[::-1].astype(np.float64) + 1e-9)
        depths = _depth(np.arange(1, count + 1) / (count + 1))
        first = int(count > 3)
        near = np.s_[first : max(2, round(self.top_share * count))]
        upper = np.s_[first : max(3, (count + 1) // 2)]
        scale = self._scale(logs[upper], depths[upper])
        tail_ends = _depth(np.array(min(rate, max(self.top_share / 2, 2 / (count + 1)))))
        limit = float(np.mean(logs[near] + scale * (tail_ends - depths[near])))
        if (depth := _depth(np.array(rate))) < tail_ends:  # Many scores lie here.
            limit = min(limit, float(np.interp(-depth, -depths, logs)))
        return math.exp(limit)

    def _scale(self, logs: Doubles, depths: Doubles) -> float:
        measured = (logs - logs[-1]).sum() / ((depths - depths[-1]).sum() + 1e-9)
        trust = (len(logs) - 1) / (len(logs) - 1 + self.prior_images / 2 + 1e-9)
        return float(trust * measured + (1 - trust) * self.usual_scale)


def threshold_for(recipe: TailRecipe | None, scores: Floats, rate: float) -> float:
    """The threshold for this false-reject rate, or for the least that so few scores can promise.

    Without a recipe, one rank decides alone.
    """
    count = len(scores)
    if recipe is None:
        return float(np.sort(scores)[-max(1, math.floor((count + 1) * rate + 1e-9))])
    return recipe.limit(scores, max(rate, min(1 / (count + 1), recipe.highest_rate)))


def promised_rate(distinct: int, rate: float) -> float:
    return max(rate, 1 / (distinct + 1))


def quartile_scale(scores: Floats) -> float:
    """The scale of a logistic distribution with the quartiles of these scores' logarithms."""
    lower, upper = np.quantile(np.log(scores + 1e-9), (0.25, 0.75))
    return float((upper - lower) / (2 * _QUARTILE_DEPTH))


def beyond_quartile(scores: Floats, scale: float, rate: float) -> float:
    """The score that this share exceeds, if a tail of this scale starts at the upper quartile."""
    upper = float(np.quantile(scores, 0.75)) + 1e-9
    return upper * math.exp(scale * (float(_depth(np.array(rate))) - _QUARTILE_DEPTH))


def _depth(rate: Doubles) -> Doubles:
    """How far into a logistic distribution's tail this share of it lies, in units of its scale."""
    return np.asarray(np.log((1 - rate) / rate))
