"""Which images a model has seen. They cannot test it."""

from collections import defaultdict
from typing import Literal, TypeAlias

import numpy as np

from superad.method import ops
from superad.model.learned import Model
from superad.support.arrays import Pixels, Shape
from superad.support.fingerprint import pixels_fingerprint

Seen: TypeAlias = Literal["fitted", "taught"]


class SeenImages:
    """It goes by the pixels, so it knows a renamed copy, but not one that was compressed again."""

    def __init__(self, model: Model) -> None:
        self._model = model
        # A lesson may hold a smaller copy, so they are grouped by their own and their copy's size.
        self._taught: dict[tuple[Shape, Shape], set[int]] = defaultdict(set)
        for lesson in model.lessons:
            copy = lesson.picture.pixels()
            sizes = lesson.picture.shape, (copy.shape[0], copy.shape[1])
            self._taught[sizes].add(_fingerprint(copy))

    def how(self, image: Pixels) -> Seen | None:
        for (original, stored), fingerprints in self._taught.items():
            if image.shape[:2] == original:
                copy = image if stored == original else ops.resize_photograph(image, stored)
                if _fingerprint(copy) in fingerprints:
                    return "taught"
        return "fitted" if self._model.was_fitted_on(image) else None


def _fingerprint(image: Pixels) -> int:
    return pixels_fingerprint(np.ascontiguousarray(image))
