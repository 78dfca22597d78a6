"""What a scoring term is given, and what it must answer.

A term looks for one kind of defect. Its recipe fits it to the good images, and the fitted term
turns an image's evidence into a map. Calibration, teaching, `info` and `export` know no more of it.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from superad.method import ops
from superad.method.bank import Bank
from superad.method.framing import Framing
from superad.support.arrays import Floats, Ints, Mask, Tensor
from superad.support.records import Count, NotNegative, Parameters, Record, Share


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the network and the bank say about one image's patches."""

    framing: Framing
    bank: Bank
    coverage: Tensor
    weights: Tensor
    """These two are the framing's."""
    distances: Tensor
    """(layers, patches) cosine distances to the nearest bank entries."""
    distance: Tensor
    """Their mean over the layers."""
    entries: Tensor
    """(layers, patches) indices of those entries."""
    colours: Tensor
    """(patches, 3) mean colours."""
    fetch_features: Callable[[], Tensor]
    fetch_queries: Callable[[], Tensor]
    """(layers, patches, width): the features in the bank's metric."""
    held_out: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """During calibration, the good images that a term must act as if it had never seen."""
    without_lookalikes: Tensor | None = None
    """The `distances` without the good images that look like taught defects, if there are any.
    Only the bank's term takes them: it can only rise by them, and the others might fall."""

    @cached_property
    def features(self) -> Tensor:
        """The main look's (layers, rows, columns, width). They leave a GPU only if a term asks."""
        return main_features(self.framing, self.fetch_features())

    @cached_property
    def good_colours(self) -> Tensor:
        """(layers, patches, 3) colours of the nearest entries."""
        xp = ops.namespace(self.entries)
        flat = xp.take(xp.asarray(self.bank.colours), xp.reshape(self.entries, (-1,)), axis=0)
        return xp.astype(xp.reshape(flat, (*self.entries.shape, 3)), xp.float32)

    @cached_property
    def expected_colours(self) -> Tensor:
        """(patches, 3): their median over the layers."""
        return ops.middle(self.good_colours)

    def once(self, key: Hashable, compute: Callable[["Evidence"], Tensor]) -> Tensor:
        """For work that several terms share."""
        if key not in self._shared:
            self._shared[key] = compute(self)
        return self._shared[key]

    @cached_property
    def _shared(self) -> dict[Hashable, Tensor]:
        return {}


def main_features(framing: Framing, features: Tensor) -> Tensor:
    """From (layers, patches, width) to the main look's (layers, rows, columns, width)."""
    rows, columns = framing.main.grid
    own = features[:, : rows * columns, :]
    return ops.namespace(own).reshape(own, (own.shape[0], rows, columns, -1))


class Shown(NamedTuple):
    """A good image as the network saw it."""

    image: int
    framing: Framing
    features: Floats
    """The main look's (layers, rows, columns, width)."""
    fetch_queries: Callable[[], Floats]
    """(layers, patches, width): the features in the bank's metric."""


class GoodFeatures(Protocol):
    """The good images that a term may learn from."""

    @property
    def count(self) -> int:
        """How many distinct ones there are."""

    @property
    def are_strips(self) -> bool:
        """Whether a later image may have any length."""

    @property
    def bank(self) -> Bank:
        """The bank that was drawn from them."""

    def examples(self, most: int) -> Iterator[Shown]:
        """At most this many distinct images."""

    def moved(self) -> Iterator[Shown]:
        """Some of the images with ordinary play."""

    def relit(self) -> Iterator[tuple[Shown, Shown]]:
        """Some images as they were photographed, and the same in other light."""


class TermRecipe(Parameters, frozen=True, tag_field="term"):
    top_patches: Count
    """The term's score is the mean of this many of its highest patches. A fixed count lets a small
    defect weigh as much in a large frame as in a small one."""
    top_share: Share
    """If this share of the main look's patches is a larger count, that count is used."""
    edge_weight: Share
    """How much the outermost patches count in the score. They lack context, and the frame cuts
    through things at random, so they raise more false alarms than the others."""
    map_share: Share
    """Where this term's map is above those before it, this share of the excess is shown."""
    tolerance: NotNegative | None
    """If given, the term is a guard against gross faults, and its limit is at least this."""

    def suits(self, good: GoodFeatures) -> bool:
        """Whether the term is of use on this product."""
        return True

    def fit(self, good: GoodFeatures) -> "Term":
        raise NotImplementedError

    def top_count(self, patches: int) -> int:
        return max(self.top_patches, int(patches * self.top_share + 1e-9))

    def edge_weights(self, framing: Framing) -> Floats:
        return np.where(framing.edge, self.edge_weight, 1).astype(np.float32)

    def score(self, anomaly_map: Tensor, framing: Framing, within: Mask | None = None) -> Tensor:
        within = framing.inspected if within is None else within
        values = ops.pick(anomaly_map * self.edge_weights(framing), within)
        return ops.top_mean(values, self.top_count(int(framing.main_grid(within).sum())))


class Term(Record, frozen=True, tag_field="term"):
    recipe: TermRecipe
    gain: NotNegative
    """Brings the term's map to the units of the score. Calibration sets it."""

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def purpose(self) -> str:
        """What it finds, in a few words for `info`."""
        raise NotImplementedError

    @property
    def is_diffuse(self) -> bool:
        """Whether its map is too wide to outline a defect, and is shown only if the term fails."""
        return self.recipe.tolerance is not None

    @property
    def has_area(self) -> bool:
        """Whether its map shows how large a defect is. If not, no least area excuses the defect."""
        return True

    def anomaly_map(self, evidence: Evidence) -> Tensor:
        """A value for each patch, before the gain and the patches' weights."""
        raise NotImplementedError

    def with_example(self, evidence: Evidence) -> Self:
        """The term after a lesson that this image is good. The bank learns its patches anyway."""
        return self

    @property
    def taught_examples(self) -> int:
        return 0

    def with_first_examples(self, taught: int) -> Self:
        """The term as it was when it had this many taught examples."""
        return self
