"""The good images as the network sees them: encoded once, and kept on disk, not in memory."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from superad.arrays import Floats, Halves, Mask, Pixels
from superad.engines.interface import Engine, Features
from superad.fingerprint import pixels_fingerprint
from superad.fitting.good_images import GoodImages
from superad.imaging.geometry import Geometry
from superad.imaging.layout import Layout
from superad.measuring import View, inspected_cells, look
from superad.method.references import rotated
from superad.method.twins import thumbnail
from superad.overlap import ahead
from superad.progress import Progress

ENCODING_STEP = "Encoding the good images"
# Past this, or half of the free space, images are encoded again when they are needed again.
DISK_BYTES = 8_000_000_000


@dataclass(frozen=True)
class Traits:
    """The little that stays in memory for each image."""

    fingerprint: int
    thumbnail: Pixels
    class_token: Floats
    frame: Floats


class Seen(NamedTuple):
    image: int
    view: View
    vectors: Halves
    """The view's patches in the host's memory."""


class Views:
    def __init__(
        self,
        good: GoodImages,
        geometry: Geometry,
        roi: Mask | None,
        engine: Engine,
        store: IO[bytes],
        progress: Progress | None,
    ) -> None:
        self.good, self.engine, self._roi, self._store = good, engine, roi, store
        pairs = zip(good.shapes, good.images, strict=True)
        self.layouts = [geometry.layout(shape, image.name) for shape, image in pairs]
        self.traits: dict[int, Traits] = {}
        self._offsets: dict[int, int] = {}
        self._room = min(DISK_BYTES, shutil.disk_usage(Path(tempfile.gettempdir())).free // 2)
        self._progress = progress

    def __len__(self) -> int:
        return len(self.good)

    def working(self, index: int) -> Pixels:
        return self.layouts[index].resize(self.good.read(index))

    def inspected(self, index: int) -> Mask:
        return inspected_cells(self.layouts[index], self._roi)

    def each(self, indices: Sequence[int]) -> Iterator[Seen]:
        for index, prepared in zip(indices, ahead(self._prepare, indices), strict=True):
            layout = self.layouts[index]
            if prepared is None:
                self._store.seek(self._offsets[index])
                vectors, lengths, guide = (np.load(self._store) for _ in range(3))
            else:
                vectors, lengths, guide = self._encode(index, layout, *prepared)
            traits = self.traits[index]
            features = Features(self.engine.place(vectors), lengths, traits.class_token)
            view = View(layout, self.inspected(index), features, traits.frame, guide)
            yield Seen(index, view, vectors)

    def encode_all(self) -> None:
        for _ in self.each([index for index in range(len(self)) if index not in self.traits]):
            pass

    def turned(self, index: int, degrees: Sequence[int]) -> Iterator[Seen]:
        working = self.working(index)
        for angle in degrees:
            view = look(self.engine, self.layouts[index], rotated(working, angle), self._roi)
            vectors = self.engine.fetch(view.features.patches).astype(np.float16)
            yield Seen(index, view, vectors)

    def _prepare(self, index: int) -> tuple[Pixels, int] | None:
        if index in self._offsets:
            return None
        image = self.good.read(index)
        return self.layouts[index].resize(image), pixels_fingerprint(image)

    def _encode(
        self, index: int, layout: Layout, working: Pixels, fingerprint: int
    ) -> tuple[Halves, Floats, Floats]:
        view = look(self.engine, layout, working, self._roi)
        features = view.features
        vectors = self.engine.fetch(features.patches).astype(np.float16)
        if (end := self._store.seek(0, 2)) + vectors.nbytes < self._room:
            for array in (vectors, features.lengths, view.guide):
                np.save(self._store, array)
            self._offsets[index] = end
        if index not in self.traits:
            small = thumbnail(working)
            self.traits[index] = Traits(fingerprint, small, features.class_token, view.frame)
            if self._progress:
                self._progress(ENCODING_STEP, len(self.traits), len(self))
        return vectors, features.lengths, view.guide
