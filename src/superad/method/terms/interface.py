"""What a scoring term is given, and what it must answer.

A term looks for one kind of defect. Its recipe fits it to the good images, and the fitted term
turns an image's evidence into a map. Calibration, teaching, `info` and `export` know no more of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from superad.method import ops
from superad.support.arrays import Floats, Ints, Mask, Tensor
from superad.support.records import Count, NotNegative, Parameters, Record, Share


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the network and the bank say about one image."""

    inspected: Mask
    """(rows, columns): the patches in the region of interest."""
    distances: Tensor
    """(layers, rows, columns) cosine distances to the nearest bank entries."""
    entries: Tensor
    """(layers, rows, columns) indices of those entries."""
    fetch_features: Callable[[], Tensor]
    held_out: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """During calibration, the good images that a term must act as if it had never seen."""

    @cached_property
    def features(self) -> Tensor:
        """(layers, rows, columns, width) unit vectors. They leave a GPU only if a term asks."""
        return self.fetch_features()


class GoodFeatures(Protocol):
    """The good images that a term may learn from, as (layers, rows, columns, width) features."""

    def examples(self, most: int) -> Iterator[tuple[int, Floats]]:
        """About this many distinct, trusted images, each with its number."""

    def relit(self) -> Iterator[tuple[Floats, Floats]]:
        """Some images as they were photographed, and the same in other light."""


class TermRecipe(Parameters, frozen=True, tag_field="term"):
    top_patches: Count
    """The term's score is the mean of this many of its highest patches. A fixed count lets a small
    defect weigh as much in a large frame as in a small one."""
    top_share: Share
    """If this share of the patches is a larger count, that count is used."""
    edge_weight: Share
    """How much the outermost patches count in the score. They lack context, and the frame cuts
    through things at random, so they raise more false alarms than the others."""
    map_share: Share
    """Where this term's map is above those before it, this share of the excess is shown."""

    def suits(self, good: GoodFeatures) -> bool:
        """Whether the term is of use on this product."""
        return True

    def fit(self, good: GoodFeatures) -> "Term":
        raise NotImplementedError

    def top_count(self, patches: int) -> int:
        return max(self.top_patches, int(patches * self.top_share + 1e-9))

    def score(self, anomaly_map: Tensor, inspected: Mask) -> Tensor:
        weights = np.full(inspected.shape, self.edge_weight, np.float32)
        weights[1:-1, 1:-1] = 1
        values = ops.pick(anomaly_map * weights, inspected)
        return ops.top_mean(values, self.top_count(values.shape[0]))


class Term(Record, frozen=True, tag_field="term"):
    purpose: ClassVar[str]
    """What it finds, in a few words for `info`."""

    recipe: TermRecipe
    gain: NotNegative
    """Brings the term's map to the units of the score. Calibration sets it."""

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        """(rows, columns), before the gain."""
        raise NotImplementedError

    def with_example(self, evidence: Evidence) -> Self:
        """The term after a lesson that this image is good. The bank learns its patches anyway."""
        return self
