"""The patches of good images that new patches are compared with."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from superad.method import ops
from superad.support.arrays import Floats, Halves, Ints, Mask
from superad.support.halves import to_floats, to_halves
from superad.support.records import Record, require


class Bank(Record, frozen=True):
    vectors: Halves
    """(layers, entries, width), of unit length."""
    origins: NDArray[np.int32]
    """(entries, 3): the source image, its rotation in degrees, and the patch, row by row."""
    colours: Halves | None = None
    """(entries, 3) mean colours, in the light that the source was photographed in."""
    metric: Floats | None = None
    """The (layers, width, width) matrices that the vectors went through, and that queries must."""

    def __post_init__(self) -> None:
        require(self.vectors.ndim == 3, "Expected (layers, entries, width) vectors")
        require(self.origins.shape == (self.vectors.shape[1], 3), "Expected each entry's origin")
        require(
            self.colours is None or self.colours.shape == self.origins.shape, "Expected colours"
        )
        layers, _, width = self.vectors.shape
        require(
            self.metric is None or self.metric.shape == (layers, width, width), "Expected a metric"
        )

    @classmethod
    def of(
        cls, vectors: Halves, colours: Floats | Halves, source: int, rotation: int = 0
    ) -> "Bank":
        """All of one image's (layers, patches, width) vectors."""
        origins = np.stack(np.broadcast_arrays(source, rotation, np.arange(len(colours))), axis=1)
        return cls(vectors, origins.astype(np.int32), colours.astype(np.float16))

    @classmethod
    def joined(cls, banks: Sequence["Bank"]) -> "Bank":
        """The first says whether the result has colours, and gives its metric."""
        colours = [each.colours for each in banks if each.colours is not None]
        return cls(
            np.concatenate([each.vectors for each in banks], axis=1),
            np.concatenate([each.origins for each in banks]),
            None if banks[0].colours is None else np.concatenate(colours),
            banks[0].metric,
        )

    def __len__(self) -> int:
        return len(self.origins)

    def only(self, entries: Ints | Mask) -> "Bank":
        vectors = self.vectors.take(np.arange(len(self))[entries], axis=1)
        colours = None if self.colours is None else self.colours[entries]
        return Bank(vectors, self.origins[entries], colours, self.metric)

    def folded(self, fold: int) -> Halves:
        """The vectors with their channels summed in groups. They are made once."""
        if fold not in self._folds:
            self._folds[fold] = to_halves(ops.folded(to_floats(self.vectors), fold))
        return self._folds[fold]

    @cached_property
    def _folds(self) -> dict[int, Halves]:
        return {}

    @property
    def source(self) -> NDArray[np.int32]:
        return self.origins[:, 0]

    @property
    def rotation(self) -> NDArray[np.int32]:
        return self.origins[:, 1]

    @property
    def patch(self) -> NDArray[np.int32]:
        return self.origins[:, 2]
