"""From pixels to patch scores: the part of an inspection that needs the engine."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from superad.engines.interface import Engine, Features, Index
from superad.errors import EngineError
from superad.imaging.masks import cells_touched
from superad.method.arrangement import sketch
from superad.method.foreground import foreground_mask
from superad.method.frames import frame_statistics
from superad.method.layout import Layout
from superad.method.outlines import guide_of
from superad.method.scoring import score_patches
from superad.model.learned import Model, Picture
from superad.support.arrays import Floats, Halves, Ints, Mask, Pixels
from superad.support.blas import one_blas_thread

# What the network sees outside the region of interest, so that nothing there can sway a score.
BLANK = 124
# Explanations show this layer's neighbour: late enough to know shapes, early enough for texture.
EXPLAINING_LAYER = 1


@dataclass(frozen=True, eq=False)
class View:
    """An image as the network sees it."""

    layout: Layout
    inspected: Mask
    """(rows, columns): the patches in the region of interest."""
    features: Features
    frame: Floats
    guide: Floats


@dataclass(frozen=True, eq=False)
class Measurement:
    """All that a verdict is made from. It does not depend on the threshold."""

    score: float
    patch_scores: Floats
    """(rows, columns)"""
    distances: Floats
    """(rows, columns): the bank's part of the patch scores."""
    shift: float
    entries: Ints
    """(rows, columns): each patch's nearest bank entry."""
    frame: Floats
    presence: Floats
    guide: Floats


def inspected_cells(layout: Layout, roi: Mask | None) -> Mask:
    return np.ones(layout.grid, bool) if roi is None else cells_touched(roi, layout.grid)


def look(engine: Engine, layout: Layout, working: Pixels, roi: Mask | None) -> View:
    """Encode an image that is at the working size."""
    inspected = inspected_cells(layout, roi)
    frame = frame_statistics(working, inspected)
    if roi is not None:
        shown = inspected.repeat(layout.patch_size, 0).repeat(layout.patch_size, 1)
        working = np.where(shown[..., None], working, np.uint8(BLANK))
    features = engine.encode(layout.tiles(working), layout.kept())
    return View(layout, inspected, features, frame, guide_of(working, layout.grid))


def patch_distances(
    engine: Engine, bank: Index, view: View, foreground: bool | None, barred: Mask | None = None
) -> tuple[Floats, Ints]:
    """Each patch's mean cosine distance to the bank, and its nearest entry, as (rows, columns).

    Both are 0 for the patches that are not looked at.
    """
    grid, features, counted = view.layout.grid, view.features, view.inspected
    if foreground:
        tokens = engine.fetch(features.patches[0]) * features.lengths[:, None]
        front = counted & foreground_mask(tokens, grid)
        counted = front if front.any() else counted  # Ignoring everything would pass.
    queries = features.patches if counted.all() else features.patches[:, np.flatnonzero(counted)]
    distances, entries = np.zeros(grid, np.float32), np.zeros(grid, np.int64)
    matches = engine.nearest(queries, bank, barred)
    distances[counted] = matches.distances.mean(axis=0)
    entries[counted] = matches.entries[EXPLAINING_LAYER]
    if not np.isfinite(distances).all():
        raise EngineError("The network gave numbers that are not finite. Try --precision float32.")
    return distances, entries


def landmark_presence(engine: Engine, landmarks: Halves, view: View) -> Floats:
    """Each landmark's highest similarity to the image: the search, the other way round."""
    if not len(landmarks):
        return np.zeros(0, np.float32)
    likeness = engine.similarities(engine.place(landmarks[None]), view.features.patches[-1:])[0]
    return np.asarray(likeness[:, view.inspected.ravel()].max(axis=1), np.float32)


class Gauge:
    """A model's bank in an engine's memory."""

    def __init__(self, model: Model, engine: Engine) -> None:
        self.model, self.engine = model, engine
        self._bank = engine.index(model.bank.vectors)

    def look(self, image: Pixels) -> View:
        layout = self.model.geometry.layout((image.shape[0], image.shape[1]))
        return look(self.engine, layout, layout.resize(image), self.model.roi)

    def look_again(self, picture: Picture) -> View:
        layout = self.model.geometry.layout(picture.shape)
        return look(self.engine, layout, pixels_of(picture), self.model.roi)

    @one_blas_thread()
    def measure(self, view: View) -> Measurement:
        model, engine = self.model, self.engine
        distances, entries = patch_distances(engine, self._bank, view, model.settings.foreground)
        left_over = None
        if model.scoring and (arrangement := model.scoring.arrangement):
            vectors = engine.fetch(view.features.patches)
            left_over = arrangement.left_over(sketch(vectors, view.layout.grid, arrangement.cells))
        score, scores, shift = score_patches(distances, left_over, view.inspected, model.scoring)
        presence = landmark_presence(engine, model.frames.landmarks, view)
        return Measurement(
            score, scores, distances, shift, entries, view.frame, presence, view.guide
        )


def pixels_of(picture: Picture) -> Pixels:
    return np.asarray(
        Image.open(io.BytesIO(picture.content), formats=["PNG", "WEBP"]).convert("RGB")
    )


def stretched(picture: Picture) -> Pixels:
    """A stored picture at the size of the image that it was made from."""
    resized = Image.fromarray(pixels_of(picture)).resize(picture.shape[::-1])
    return np.asarray(resized)
