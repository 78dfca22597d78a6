"""The good images as the network sees them: encoded once, and kept on disk, not in memory."""

import dataclasses
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from superad.engines.interface import Engine, Features
from superad.inspection.measure import Encoded, encode
from superad.inspection.prepare import Camera, View
from superad.learning.good_images import GoodImages
from superad.method.bank import Bank
from superad.method.framing import Framing, PartFraming
from superad.method.locating.placement import Placement
from superad.method.references import rotated
from superad.method.twins import thumbnail
from superad.method.variation import in_other_light, motion, moved
from superad.model.recipe import Recipe
from superad.support.arrays import Floats, Halves, Pixels
from superad.support.blas import one_blas_thread
from superad.support.fingerprint import pixels_fingerprint
from superad.support.halves import to_halves
from superad.support.prefetch import ahead, images_in_flight
from superad.support.progress import Progress

ENCODING_STEP = "Encoding the good images"
# Features are cached up to this size, or half of the free space. The rest are encoded again.
DISK_BYTES = 8_000_000_000

Item = TypeVar("Item")
Variation: TypeAlias = Literal["relit", "moved"] | None


class Shot(NamedTuple):
    """A good image, as it was photographed or varied."""

    image: int
    variation: Variation
    number: int
    """Which light or motion it gets."""


@dataclass(frozen=True)
class Traits:
    """What stays in memory for each image."""

    fingerprint: int
    thumbnails: tuple[Pixels, ...]
    class_token: Floats
    frame: Floats
    colours: Halves
    placement: Placement | None


class GoodView(NamedTuple):
    image: int
    encoded: Encoded
    entries: Bank
    """All its patches, in the host's memory."""


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round()
    return [items[int(place)] for place in places]


class Views:
    def __init__(
        self,
        good: GoodImages,
        recipe: Recipe,
        camera: Camera,
        engine: Engine,
        store: IO[bytes],
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        self.good, self.recipe, self.camera, self.engine = good, recipe, camera, engine
        self.in_flight = images_in_flight(threads, math.prod(camera.geometry.largest))
        self.traits: dict[int, Traits] = {}
        self._offsets: dict[Shot, int] = {}
        self._numbers: dict[Variation, dict[tuple[int, int], int]] = {"relit": {}, "moved": {}}
        free = shutil.disk_usage(Path(tempfile.gettempdir())).free
        self._store, self._disk_budget = store, min(DISK_BYTES, free // 2)
        for done, _ in enumerate(self.each(range(len(good))), 1):
            if progress:
                progress(ENCODING_STEP, done, len(good))

    def __len__(self) -> int:
        return len(self.good)

    def name(self, image: int) -> str:
        return self.good.images[image].name

    def framing(self, image: int) -> Framing:
        return self.camera.framing(self.good.shapes[image], self.traits[image].placement)

    def view(self, image: int) -> View:
        placement = self.traits[image].placement
        return self.camera.view(self.engine, self.good.read(image), None, placement)

    def each(self, images: Sequence[int], variation: Variation = None) -> Iterator[GoodView]:
        """An image that is varied gets a new light or motion each time that it is in the list."""
        numbers, met, shots = self._numbers.get(variation), Counter[int](), []
        for image in images:
            met[image] += 1
            number = 0 if numbers is None else numbers.setdefault((image, met[image]), len(numbers))
            shots.append(Shot(image, variation, number))
        for shot, made in zip(shots, ahead(self._make, shots, self.in_flight), strict=True):
            if made is None:
                self._store.seek(self._offsets[shot])
                arrays = [np.load(self._store) for _ in range(7)]
            else:
                arrays = self._keep(shot, *made)
            vectors, lengths, class_token, colours, frame, guide, placed = arrays
            features = Features(*map(self.engine.place, (vectors, lengths, class_token)))
            shape = self.good.shapes[shot.image]
            framing = self.camera.framing(shape, Placement(placed) if len(placed) else None)
            encoded = Encoded(framing, features, colours, frame, guide)
            yield GoodView(shot.image, encoded, self._entries(shot, encoded, vectors))

    def turned(self, image: int, degrees: Sequence[int]) -> Iterator[GoodView]:
        view = self.view(image)
        for angle in degrees:
            pictures = (rotated(view.pictures[0], angle), *view.pictures[1:])
            encoded = encode(self.engine, self.recipe, dataclasses.replace(view, pictures=pictures))
            vectors = to_halves(self.engine.fetch(encoded.features.patches))
            yield GoodView(image, encoded, Bank.of(vectors, encoded.colours, image, angle))

    def _entries(self, shot: Shot, encoded: Encoded, vectors: Halves) -> Bank:
        colours = self.traits[shot.image].colours if shot.variation == "relit" else encoded.colours
        entries = Bank.of(vectors, colours, shot.image)
        # Explanations show the image as it was photographed. A close-up has undone the motion.
        if shot.variation == "moved" and self.recipe.play:
            whole = encoded.framing.looks[-1]
            back = cv2.invertAffineTransform(motion(self.recipe.play, whole.image, shot.number))
            places = whole.centres() @ back[:, :2].T + back[:, 2]
            y, x = (places[:, ::-1] * whole.grid // whole.image).astype(int).T
            first = len(entries) - len(x)
            entries.origins[first:, 2] = first + np.ravel_multi_index((y, x), whole.grid, "clip")
        return entries

    @one_blas_thread()
    def _make(self, shot: Shot) -> tuple[Encoded, View, int] | None:
        """None if it is in the store. One shot is in the network while the next is prepared."""
        if shot in self._offsets:
            return None
        view, fingerprint = self._prepare(shot)
        return encode(self.engine, self.recipe, view), view, fingerprint

    def _prepare(self, shot: Shot) -> tuple[View, int]:
        if shot.variation == "relit":
            view, lighting = self.view(shot.image), self.recipe.lighting
            pictures = tuple(in_other_light(lighting, x, shot.number) for x in view.pictures)
            return dataclasses.replace(view, pictures=pictures), 0
        image = self.good.read(shot.image)
        if shot.variation == "moved" and self.recipe.play:
            matrix = motion(self.recipe.play, self.good.shapes[shot.image], shot.number)
            return self._misplaced(moved(image, matrix), shot.number), 0
        return self.camera.view(self.engine, image), pixels_fingerprint(image)

    def _misplaced(self, image: Pixels, number: int) -> View:
        """The view of a locator that errs a little, as it may where good images never lay."""
        view, play = self.camera.view(self.engine, image), self.recipe.play
        if not (play and isinstance(view.framing, PartFraming)):
            return view
        values = view.framing.placement.values.copy()
        values[:2] += (
            np.random.default_rng(number).uniform(-1, 1, 2) * play.slip * view.framing.main.cell
        )
        slipped = self.camera.view(self.engine, image, None, Placement(values))
        return dataclasses.replace(slipped, overview=view.overview)

    def _keep(
        self, shot: Shot, encoded: Encoded, view: View, fingerprint: int
    ) -> list[NDArray[Any]]:
        features, framing = encoded.features, view.framing
        vectors = to_halves(self.engine.fetch(features.patches))
        lengths, class_token = map(self.engine.fetch, (features.lengths, features.class_token))
        arrays: list[NDArray[Any]] = [vectors, lengths, class_token]
        placement = framing.placement if isinstance(framing, PartFraming) else None
        placed = placement.values if placement else np.zeros(0, np.float32)
        arrays += [encoded.colours, encoded.frame, encoded.guide, placed]
        if (end := self._store.seek(0, 2)) + vectors.nbytes < self._disk_budget:
            for array in arrays:
                np.save(self._store, array)
            self._offsets[shot] = end
        if shot.image not in self.traits:
            self.traits[shot.image] = Traits(
                fingerprint,
                tuple(map(thumbnail, view.pictures)),
                class_token,
                encoded.frame,
                encoded.colours.astype(np.float16),
                placement,
            )
        return arrays
