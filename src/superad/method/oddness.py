"""Tell the good images that may hold a defect, before any of them is trusted.

A defect that several images share matches itself, so the nearest neighbour cannot find it. Its
distance to the median of several groups of images can: most groups lack it.
"""

import numpy as np

from superad.support.arrays import Floats, Ints
from superad.support.records import Count, Parameters, Positive, Share


class AuditRecipe(Parameters, frozen=True):
    """How `fit` deals with good images that nobody has sorted."""

    left_out: Share
    """This share of the images, the oddest, is never learned from. With 0, even suspects are."""
    groups: Count
    patches: Count
    """An image's oddness is measured on this many patches: those farthest from the pilot bank."""
    fewest_images: Count
    """Fewer distinct images than this do not show what is usual."""
    suspect_above: Positive
    """An image is a suspect if it scores this many times the good images' upper quartile."""

    def suspect_bar(self, scores: Floats) -> float:
        return self.suspect_above * float(np.quantile(scores, 0.75))


def distances_to_median_group(similarities: Floats, groups: Ints) -> Floats:
    """From (layers, patches, entries) and each entry's group, to (layers, patches)."""
    best = [similarities[..., groups == group].max(axis=2) for group in np.unique(groups)]
    return np.asarray((1 - np.median(best, axis=0)).clip(0), np.float32)
