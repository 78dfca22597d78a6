"""The patches of good images that new patches are compared with."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from superad.support.arrays import Halves, Ints, Mask
from superad.support.records import Record, require


class Bank(Record, frozen=True):
    vectors: Halves
    """(layers, entries, width), of unit length."""
    origins: NDArray[np.int32]
    """(entries, 3): the source image, its rotation in degrees, and the patch, row by row."""

    def __post_init__(self) -> None:
        require(self.vectors.ndim == 3, "Expected (layers, entries, width) vectors")
        require(self.origins.shape == (self.vectors.shape[1], 3), "Expected each entry's origin")

    @classmethod
    def of(cls, vectors: Halves, patches: Ints, source: int, rotation: int = 0) -> "Bank":
        """Some of one image's (layers, patches, width) vectors."""
        origins = np.stack(np.broadcast_arrays(source, rotation, patches), axis=1)
        return cls(vectors.take(patches, axis=1), origins.astype(np.int32))

    @classmethod
    def joined(cls, banks: Sequence["Bank"]) -> "Bank":
        vectors = np.concatenate([each.vectors for each in banks], axis=1)
        return cls(vectors, np.concatenate([each.origins for each in banks]))

    def __len__(self) -> int:
        return len(self.origins)

    def only(self, entries: Ints | Mask) -> "Bank":
        return Bank(self.vectors.take(np.arange(len(self))[entries], axis=1), self.origins[entries])

    @property
    def source(self) -> NDArray[np.int32]:
        return self.origins[:, 0]

    @property
    def rotation(self) -> NDArray[np.int32]:
        return self.origins[:, 1]

    @property
    def patch(self) -> NDArray[np.int32]:
        return self.origins[:, 2]
