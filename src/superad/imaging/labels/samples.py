"""A labelled image, and the truth that its masks and label files give."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from superad.errors import DatasetError, ImageError
from superad.imaging.decoding import MAX_PIXELS
from superad.imaging.labels.names import meaning_of
from superad.imaging.labels.shapes import Annotation, Box, Mark
from superad.imaging.masks import read_defect_mask
from superad.support.arrays import Mask, Shape


@dataclass(frozen=True)
class Sample:
    image: Path
    defect: str | None
    """The kind of defect that its folder names. None for a good part."""
    masks: tuple[Path, ...] = ()
    """Pictures whose union is the true mask."""
    annotations: tuple[Annotation, ...] = ()

    @cached_property
    def marks(self) -> list[Mark]:
        """The shapes that stand for defects."""
        marks = (mark for each in self.annotations for mark in each.marks)
        return [mark for mark in marks if not mark.erases and _is_defect(mark)]

    @property
    def kinds(self) -> tuple[str, ...]:
        """The class names of its shapes, or else its folder's kind. Empty for a good part."""
        if self.defect is None:
            return ()
        return tuple(sorted({mark.kind or self.defect for mark in self.marks})) or (self.defect,)

    @property
    def boxes(self) -> list[Box]:
        """The labels that are only boxes. Empty if a mask says more."""
        figures = [] if self.masks else [mark.figure for mark in self.marks]
        return [figure for figure in figures if isinstance(figure, Box)]

    @property
    def is_outlined(self) -> bool:
        """Whether the labels say which pixels are defective. A box does not."""
        return bool(self.masks or (self.marks and not self.boxes))

    def truth(self, shape: Shape, max_pixels: int = MAX_PIXELS) -> Mask:
        """All that is marked, boxes too. Masks win over shapes, which they are often made from."""
        truth = np.zeros(shape, bool)
        for path in self.masks:
            try:
                mask = read_defect_mask(path, max_pixels)
            except ImageError as error:
                raise DatasetError(str(error)) from error
            if mask.shape != shape:
                raise DatasetError(
                    f"The mask {path} is {mask.shape[1]}x{mask.shape[0]}, but its image "
                    f"{self.image} is {shape[1]}x{shape[0]}."
                )
            truth |= mask
        return truth if self.masks else self._drawn(shape, self.kinds)

    def truth_by_kind(self, shape: Shape, max_pixels: int = MAX_PIXELS) -> dict[str, Mask]:
        """A mask for each of its kinds, with boxes filled. Empty if it has no labels."""
        if not (self.masks or self.marks):
            return {}
        if len(self.kinds) == 1:
            return {self.kinds[0]: self.truth(shape, max_pixels)}
        marked = self.truth(shape, max_pixels)
        return {kind: marked & self._drawn(shape, (kind,)) for kind in self.kinds}

    def _drawn(self, shape: Shape, kinds: tuple[str, ...]) -> Mask:
        drawn, wanted = np.zeros(shape, bool), set(kinds)
        for each in self.annotations:
            marks = tuple(m for m in each.marks if m.erases or (m.kind or self.defect) in wanted)
            if not all(mark.erases for mark in marks):
                if not (marked := replace(each, marks=marks).draw(shape)).any():
                    raise DatasetError(f"The shapes in {each.file} mark no pixel of {self.image}.")
                drawn |= marked
        return drawn


def _is_defect(mark: Mark) -> bool:
    """People also label good parts, and the region of interest."""
    return not mark.is_region and meaning_of(mark.kind).role != "good"
