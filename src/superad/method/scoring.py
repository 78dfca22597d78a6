"""From patch distances to an image's score and its map of patches."""

from dataclasses import dataclass

import cv2
import numpy as np

from superad.method.arrangement import Arrangement
from superad.support.arrays import Floats, Mask, Shape

# A fixed count, so that a small defect weighs as much in a large frame as in a small one.
TOP_PATCHES = 3
# The outermost patches lack context, and the frame cuts through things at random, so they raise
# more false alarms. They count this much in a score: less, but a plain defect there still fails.
EDGE_WEIGHT = 0.9
# The arrangement's share of the map where it is the higher. Its cells are too coarse to outline.
ARRANGEMENT_SHARE = 0.4
# How much of a rise of the whole image is taken off the map. The score keeps all of it.
SHIFT_REMOVED = 0.8


@dataclass(frozen=True)
class Scoring:
    """What the default recipe knows beside the bank."""

    usual_distance: float
    """The median patch distance of held-out good images."""
    arrangement: Arrangement | None
    """None unless the good images proved to be aligned."""
    edge_weight: float = 1.0


def score_weights(grid: Shape, scoring: Scoring | None) -> Floats:
    """How much each patch's distance counts in the score."""
    weights = np.full(grid, scoring.edge_weight if scoring else 1, np.float32)
    weights[1:-1, 1:-1] = 1
    return weights


def top_count(inspected: Mask, is_paper: bool) -> int:
    """How many of the highest patches a score is the mean of."""
    patches = int(inspected.sum())
    return max(1, patches // 100) if is_paper else min(TOP_PATCHES, patches)


def top_mean(values: Floats, count: int) -> float:
    return float(np.sort(values, axis=None)[-count:].mean())


def rank_value(values: Floats, share: float) -> float:
    """A quantile that is one of the values, as ONNX can find it too."""
    return float(np.sort(values, axis=None)[int(share * (values.size - 1))])


def score_patches(
    distances: Floats, left_over: Floats | None, inspected: Mask, scoring: Scoring | None
) -> tuple[float, Floats, float]:
    """The score, the (rows, columns) map, and how far the whole image lies above good ones."""
    count = top_count(inspected, scoring is None)
    score = top_mean((distances * score_weights(distances.shape, scoring))[inspected], count)
    if scoring is None:
        return score, distances * inspected, 0.0
    shift = max(0.0, rank_value(distances[inspected], 0.5) - scoring.usual_distance)
    if left_over is not None:
        misplaced = np.asarray(cv2.resize(left_over, distances.shape[::-1]), np.float32)
        score = max(score, top_mean(misplaced[inspected], count))
        distances = distances + ARRANGEMENT_SHARE * np.maximum(misplaced - distances, 0)
    return score, np.maximum(distances - SHIFT_REMOVED * shift, 0) * inspected, shift
