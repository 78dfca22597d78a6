"""The good images as the network sees them: encoded once, and kept on disk, not in memory."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from superad.engines.interface import Engine, Features
from superad.inspection.measure import Encoded, encode
from superad.inspection.prepare import inspected_cells, prepare
from superad.learning.good_images import GoodImages
from superad.method.geometry import Geometry
from superad.method.lighting import in_other_light
from superad.method.references import rotated
from superad.method.twins import thumbnail
from superad.model.recipe import Recipe
from superad.support.arrays import Floats, Halves, Mask, Pixels
from superad.support.fingerprint import pixels_fingerprint
from superad.support.prefetch import ahead
from superad.support.progress import Progress

ENCODING_STEP = "Encoding the good images"
# Features are cached up to this size, or half of the free space. The rest are encoded again.
DISK_BYTES = 8_000_000_000

Shot: TypeAlias = tuple[int, int | None]
"""A good image, and the number of its light if it is relit."""


@dataclass(frozen=True)
class Traits:
    """What stays in memory for each image."""

    fingerprint: int
    thumbnail: Pixels
    class_token: Floats
    frame: Floats


class GoodView(NamedTuple):
    image: int
    encoded: Encoded
    vectors: Halves
    """The encoded patches in the host's memory."""


class Views:
    def __init__(
        self,
        good: GoodImages,
        recipe: Recipe,
        geometry: Geometry,
        roi: Mask | None,
        engine: Engine,
        store: IO[bytes],
        progress: Progress | None,
    ) -> None:
        self.good, self.engine, self._roi, self._store = good, engine, roi, store
        self.recipe = recipe
        pairs = zip(good.shapes, good.images, strict=True)
        self.layouts = [geometry.layout(shape, image.name) for shape, image in pairs]
        self.traits: dict[int, Traits] = {}
        self._offsets: dict[Shot, int] = {}
        self._lights: dict[int, int] = {}
        self._disk_budget = min(
            DISK_BYTES, shutil.disk_usage(Path(tempfile.gettempdir())).free // 2
        )
        self._progress = progress

    def __len__(self) -> int:
        return len(self.good)

    def working(self, index: int) -> Pixels:
        return np.asarray(self.layouts[index].to_working(self.good.read(index)))

    def inspected(self, index: int) -> Mask:
        return inspected_cells(self.layouts[index], self._roi)

    def each(self, indices: Sequence[int], relit: bool = False) -> Iterator[GoodView]:
        """An image that is relit gets a light of its own, and the same one every time."""
        lights = self._lights
        shots = [(i, lights.setdefault(i, len(lights)) if relit else None) for i in indices]
        for shot, prepared in zip(shots, ahead(self._prepare, shots), strict=True):
            index = shot[0]
            if prepared is None:
                self._store.seek(self._offsets[shot])
                arrays = [np.load(self._store) for _ in range(5)]
            else:
                arrays = self._encode(shot, *prepared)
            vectors, lengths, class_token, frame, guide = arrays
            features = Features(self.engine.place(vectors), lengths, class_token)
            encoded = Encoded(self.layouts[index], self.inspected(index), features, frame, guide)
            yield GoodView(index, encoded, vectors)

    def encode_all(self) -> None:
        for _ in self.each([index for index in range(len(self)) if index not in self.traits]):
            pass

    def turned(self, index: int, degrees: Sequence[int]) -> Iterator[GoodView]:
        working = self.working(index)
        for angle in degrees:
            encoded = self._through_network(index, rotated(working, angle))
            vectors = self.engine.fetch(encoded.features.patches).astype(np.float16)
            yield GoodView(index, encoded, vectors)

    def _through_network(self, index: int, working: Pixels) -> Encoded:
        return encode(self.engine, self.recipe, prepare(working, self.layouts[index], self._roi))

    def _prepare(self, shot: Shot) -> tuple[Pixels, int] | None:
        if shot in self._offsets:
            return None
        index, light = shot
        image = self.good.read(index)
        working = self.layouts[index].to_working(image)
        lit = working if light is None else in_other_light(self.recipe.lighting, working, light)
        return lit, pixels_fingerprint(image)

    def _encode(self, shot: Shot, working: Pixels, fingerprint: int) -> list[NDArray[Any]]:
        index, light = shot
        encoded = self._through_network(index, working)
        features = encoded.features
        vectors = self.engine.fetch(features.patches).astype(np.float16)
        arrays: list[NDArray[Any]] = [vectors, features.lengths, features.class_token]
        arrays += [encoded.frame, encoded.guide]
        if (end := self._store.seek(0, 2)) + vectors.nbytes < self._disk_budget:
            for array in arrays:
                np.save(self._store, array)
            self._offsets[shot] = end
        if light is None and index not in self.traits:
            small = thumbnail(working)
            self.traits[index] = Traits(fingerprint, small, features.class_token, encoded.frame)
            if self._progress:
                self._progress(ENCODING_STEP, len(self.traits), len(self))
        return arrays
