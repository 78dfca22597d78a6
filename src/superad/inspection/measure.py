"""From a prepared image to its score: the part of an inspection that needs an engine.

`export` runs these same functions with an engine that records them as an ONNX graph.
"""

from dataclasses import dataclass, replace

import numpy as np

from superad.engines.interface import Engine, Features, Index
from superad.inspection.prepare import View, prepare
from superad.method import ops
from superad.method.foreground import foreground_mask
from superad.method.frames import frame_statistics
from superad.method.layout import Layout
from superad.method.outlines import guide_of
from superad.method.scoring import combine
from superad.method.terms.interface import Evidence
from superad.model.learned import Model, Picture
from superad.model.recipe import Recipe
from superad.settings import Settings
from superad.support.arrays import Halves, Mask, Shape, Tensor
from superad.support.blas import one_blas_thread

# Explanations show this layer's neighbour: it knows shapes, and still sees texture.
EXPLAINING_LAYER = 1
NOT_FINITE = "The network gave numbers that are not finite. Try --precision float32."


@dataclass(frozen=True, eq=False)
class Encoded:
    """An image after the network. It no longer needs its pixels."""

    layout: Layout
    inspected: Mask
    features: Features
    frame: Tensor
    """The statistics for the frame checks."""
    guide: Tensor
    """A small grey copy, whose edges the anomaly map follows."""
    strays: Tensor | None = None
    """The least score of each patch, for values outside the model's window."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """All that a verdict is made from. It does not depend on the threshold."""

    score: Tensor
    patch_scores: Tensor
    """(rows, columns): the terms' maps as one."""
    rise: Tensor
    term_maps: Tensor
    """(terms, rows, columns), before their gains."""
    entries: Tensor
    """(rows, columns): each patch's nearest bank entry."""
    frame: Tensor
    presence: Tensor
    """Each landmark's highest similarity to a patch of the image."""
    guide: Tensor


class Scorer:
    """A model whose bank is in an engine's memory."""

    def __init__(self, model: Model, engine: Engine) -> None:
        self.model, self.engine = model, engine
        self._bank = engine.index(model.bank.vectors)

    def prepare(self, image: Tensor, shape: Shape | None = None) -> View:
        """`shape` is the size of the original, if `image` is a stored copy."""
        layout = self.model.geometry.layout(shape or image.shape[:2])
        return prepare(image, layout, self.model.roi, None if shape else self.model.window)

    def encode(self, view: View) -> Encoded:
        return encode(self.engine, self.model.recipe, view)

    def encode_picture(self, picture: Picture) -> Encoded:
        view = self.prepare(picture.pixels(), picture.shape)
        return self.encode(replace(view, strays=picture.strays))

    def search(self, encoded: Encoded) -> Evidence:
        return search(self.engine, self._bank, self.model.recipe, self.model.settings, encoded)

    @one_blas_thread()
    def measure(self, encoded: Encoded) -> Measurement:
        model, evidence = self.model, self.search(encoded)
        maps = [term.anomaly_map(evidence) for term in model.terms]
        xp = ops.namespace(evidence.distances)
        if encoded.strays is not None:
            maps[0] = xp.maximum(maps[0], encoded.strays)
        term_maps = xp.stack(maps)
        scores = combine(
            model.recipe.scoring, model.terms, term_maps, encoded.inspected, model.usual_distance
        )
        if encoded.strays is not None:  # A mean over the highest patches must not dilute them.
            scores = scores._replace(score=xp.maximum(scores.score, xp.max(encoded.strays)))
        presence = landmark_presence(self.engine, model.frames.landmarks, encoded)
        entries = evidence.entries[EXPLAINING_LAYER, ...]
        return Measurement(*scores, term_maps, entries, encoded.frame, presence, encoded.guide)


@one_blas_thread()
def encode(engine: Engine, recipe: Recipe, view: View) -> Encoded:
    layout, shown = view.layout, view.shown()
    features = engine.encode(layout.tiles(shown), layout.kept())
    frame = frame_statistics(recipe.frames, view.working, view.inspected)
    guide = guide_of(recipe.mask, shown, layout.grid)
    return Encoded(layout, view.inspected, features, frame, guide, view.strays)


def search(
    engine: Engine,
    bank: Index,
    recipe: Recipe,
    settings: Settings,
    encoded: Encoded,
    barred: Mask | None = None,
) -> Evidence:
    """Find each patch's nearest entries. A patch that is not searched gets the distance 0."""
    grid, patches, searched = encoded.layout.grid, encoded.features.patches, encoded.inspected
    if settings.foreground:
        tokens = engine.fetch(patches[0]) * encoded.features.lengths[:, None]
        front = searched & foreground_mask(recipe.foreground, tokens, grid)
        searched = front if front.any() else searched  # Ignoring everything would pass the part.
    queries = patches if searched.all() else engine.take(patches, np.flatnonzero(searched))
    exact = max(term.top_count(int(encoded.inspected.sum())) for term in recipe.terms)
    matches = engine.nearest(queries, bank, exact, barred)
    distances, entries = (_on_grid(each, searched) for each in (matches.distances, matches.entries))
    return Evidence(
        encoded.inspected, distances, entries, lambda: features_on_grid(engine, encoded)
    )


def features_on_grid(engine: Engine, encoded: Encoded) -> Tensor:
    """(layers, rows, columns, width), out of the engine's memory."""
    vectors = engine.fetch(encoded.features.patches)
    return ops.namespace(vectors).reshape(vectors, (vectors.shape[0], *encoded.layout.grid, -1))


def landmark_presence(engine: Engine, landmarks: Halves, encoded: Encoded) -> Tensor:
    """Each landmark's highest similarity to an inspected patch, in the last layer."""
    if not len(landmarks):
        return np.zeros(0, np.float32)
    last_layer = encoded.features.patches[-1:, ...]
    likeness = engine.similarities(engine.place(landmarks[None]), last_layer)[0, ...]
    xp = ops.namespace(likeness)
    return xp.max(xp.where(xp.asarray(encoded.inspected.ravel()), likeness, -1.0), axis=1)


def _on_grid(values: Tensor, searched: Mask) -> Tensor:
    """Lay (layers, searched patches) values out as (layers, rows, columns), with 0 elsewhere."""
    xp = ops.namespace(values)
    spread = xp.take(values, xp.asarray(np.maximum(searched.cumsum() - 1, 0)), axis=1)
    return xp.where(xp.asarray(searched), xp.reshape(spread, (-1, *searched.shape)), 0)
