"""From a prepared image to its score: the part of an inspection that needs an engine.

`export` runs these same functions with an engine that records them as an ONNX graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from superad.engines.interface import Engine, Features, Vectors
from superad.inspection.prepare import Camera, View, encode_look
from superad.method import ops
from superad.method.bank import Bank
from superad.method.channels import WARNINGS, channel_faults
from superad.method.foreground import foreground_mask
from superad.method.frames import frame_statistics
from superad.method.framing import Framing, PartFraming
from superad.method.locating.placement import Placement
from superad.method.outlines import guide_of
from superad.method.scoring import Scores
from superad.method.terms.interface import Evidence, Term, main_features
from superad.method.zones import Zones
from superad.model.learned import Model
from superad.model.pictures import Picture
from superad.model.recipe import Recipe
from superad.settings import Settings
from superad.support.arrays import Ints, Mask, Shape, Tensor
from superad.support.blas import one_blas_thread

# Explanations show this layer's neighbour: it knows shapes, and still sees texture.
EXPLAINING_LAYER = 1
NOT_FINITE = "The network gave numbers that are not finite. Try --precision float32."


@dataclass(frozen=True, eq=False)
class Encoded:
    """An image after the network. It no longer needs its pixels."""

    framing: Framing
    features: Features
    colours: Tensor
    """(patches, 3) mean colours."""
    frame: Tensor
    """The statistics for the frame checks."""
    guide: Tensor
    """A small grey copy of the main look, whose edges the anomaly map follows."""
    strays: Tensor | None = None
    """For each cell of the frame, the least score for values outside the model's window."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """All that a verdict is made from. It does not depend on the threshold."""

    score: Tensor
    patch_scores: Tensor
    """The terms' maps as one."""
    rise: Tensor
    zone_scores: Tensor
    term_maps: Tensor
    """(terms, patches), before their gains."""
    entries: Tensor
    """Each patch's nearest bank entry."""
    frame: Tensor
    presence: Tensor
    """Each landmark's highest similarity to a patch of the image."""
    guide: Tensor
    channels: Tensor
    """Whether the channels look swapped, and whether grey."""
    strays: Tensor | None = None
    placement: Tensor | None = None
    """The values of the part's `Placement`, if the model locates it."""
    cut_off: Tensor = 0.0
    """The share of that part that lies outside the frame."""
    highest: tuple[Tensor, Tensor] | None = None
    """The highest patches and their descriptions, if the model knows kinds of defect."""
    near_part: Tensor | None = None
    """1 for the patches on or beside a located part, if those apart from it count too."""


def camera_of(model: Model) -> Camera:
    return Camera(model.geometry, model.roi, model.window, model.locator, model.zones)


def framing_of(model: Model, shape: Shape, placement: Tensor | None) -> Framing:
    return camera_of(model).framing(shape, None if placement is None else Placement(placement))


class Searcher:
    """A bank in an engine's memory."""

    def __init__(self, engine: Engine, bank: Bank, recipe: Recipe, settings: Settings) -> None:
        self.engine, self.bank, self._recipe, self._settings = engine, bank, recipe, settings
        self._index = engine.index(bank.vectors, recipe.search)

    def search(
        self,
        encoded: Encoded,
        barred: Mask | None = None,
        zones: Zones | None = None,
        only: Mask | None = None,
    ) -> Evidence:
        """Find each patch's nearest entries. A patch that is not searched gets the distance 0."""
        engine, framing, first = self.engine, encoded.framing, self._recipe.bank_term
        patches, searched = encoded.features.patches, self._searched(encoded)
        if only is not None:
            searched = searched & only
        weights = framing.weights()
        if isinstance(framing, PartFraming) and not self._settings.foreign_objects:
            weights = weights * framing.near_part(closeup_silhouette(engine, encoded))
        # Each token is looked up once, and `places` says where each patch finds its answer.
        firsts, places = np.unique(framing.tokens, return_index=True)[1], framing.tokens
        tokens = in_metric(engine, self.bank, _taken(engine, patches, firsts))
        gains = first.edge_weights(framing) * (zones.patch_gains(framing) if zones else 1)
        importance = framing.highest_by_token(weights * np.float32(gains * searched))
        queries = tokens
        if not searched.all():
            wanted = np.unique(places[searched])
            queries, places = engine.take(tokens, wanted), np.searchsorted(wanted[:-1], places)
            importance = ops.pick(importance, np.isin(np.arange(len(firsts)), wanted))

        def rank(distances: Tensor) -> Tensor:
            return first.over_layers(distances) * importance

        exact = first.top_count(int(framing.inspected.sum()))
        matches = engine.nearest(queries, self._index, exact, barred, rank)
        xp = ops.namespace(matches.distances)
        distances = _spread(matches.distances, places, searched)
        return Evidence(
            framing,
            self.bank,
            xp.asarray(framing.coverage()),
            xp.asarray(weights),
            distances,
            first.over_layers(distances) * searched.astype(np.float32),
            _spread(matches.entries, places, searched),
            encoded.colours,
            lambda: engine.fetch(patches),
            cache(lambda: engine.fetch(_taken(engine, tokens, framing.tokens))),
        )

    def _searched(self, encoded: Encoded) -> Mask:
        framing, features = encoded.framing, encoded.features
        if isinstance(coverage := framing.coverage(), np.ndarray) and len(framing.looks) > 1:
            # What the close-up hides counts for nothing. An exported file cannot leave it out.
            is_main = framing.padded(np.ones(framing.main.grid, bool))
            return np.asarray(is_main | framing.border | (coverage > 0))
        if not self._settings.foreground:
            return framing.inspected
        units, lengths = map(self.engine.fetch, (features.patches[0], features.lengths))
        tokens = units * lengths[:, None]
        front = foreground_mask(self._recipe.foreground, tokens, framing.main.grid).ravel()
        front &= framing.inspected
        return front if front.any() else framing.inspected  # Ignoring all would pass the part.


class Scorer:
    """A model whose bank is in an engine's memory."""

    def __init__(self, model: Model, engine: Engine, searcher: Searcher | None = None) -> None:
        """`searcher` is used if it holds this model's bank, which saves indexing that again."""
        self.model, self.engine, self.camera = model, engine, camera_of(model)
        if searcher is None or searcher.bank is not model.bank:
            searcher = Searcher(engine, model.bank, model.recipe, model.settings)
        self.searcher, self._landmarks = searcher, engine.place(model.frames.landmarks[None])

    def with_model(self, model: Model) -> "Scorer":
        return Scorer(model, self.engine, self.searcher)

    @one_blas_thread()
    def prepare(self, image: Tensor, shape: Shape | None = None) -> View:
        """`shape` is the size of the original, if `image` is a stored copy."""
        return self.camera.view(self.engine, image, shape)

    def encode(self, view: View) -> Encoded:
        return encode(self.engine, self.model.recipe, view)

    def encode_picture(self, picture: Picture) -> Encoded:
        return self.encode(self.prepare(picture.pixels(), picture.shape))

    @one_blas_thread()
    def search(self, encoded: Encoded) -> Evidence:
        evidence = self.searcher.search(encoded, zones=self.model.zones)
        if (barred := self.model.lookalike_entries) is None:
            return evidence
        only = None  # An exported file cannot choose the patches that had such an entry.
        if isinstance(evidence.entries, np.ndarray):
            only = (barred[evidence.entries] & (evidence.distance > 0)).any(axis=0)
            if not only.any():
                return evidence
        apart = self.searcher.search(encoded, barred, self.model.zones, only).distances
        xp = ops.namespace(apart)
        return replace(evidence, without_lookalikes=xp.maximum(apart, evidence.distances))

    @one_blas_thread()
    def measure(self, encoded: Encoded, evidence: Evidence | None = None) -> Measurement:
        model, framing, evidence = self.model, encoded.framing, evidence or self.search(encoded)
        maps = term_maps(model.terms, evidence)
        if model.groups:
            maps = maps * model.groups.gain_of(self.engine.fetch(encoded.features.class_token))
        scores = scores_of(model, framing, maps, encoded.strays)
        known = model.recipe.defects
        near_part, cut_off = None, 0.0
        if isinstance(framing, PartFraming):
            silhouette = framing.silhouette(evidence.features)
            cut_off = framing.share_outside(silhouette)
            if model.settings.foreign_objects:
                near_part = framing.near_part(silhouette)
        return Measurement(
            *scores,
            term_maps=maps,
            entries=evidence.entries[EXPLAINING_LAYER, ...],
            frame=encoded.frame,
            presence=landmark_presence(self.engine, self._landmarks, encoded),
            guide=encoded.guide,
            channels=self._channel_faults(evidence),
            strays=encoded.strays,
            placement=framing.placement.values if isinstance(framing, PartFraming) else None,
            cut_off=cut_off,
            highest=known.highest(evidence) if known and model.kinds else None,
            near_part=near_part,
        )

    def _channel_faults(self, evidence: Evidence) -> Tensor:
        if (recipe := self.model.recipe.channels) is None or self.model.window:
            return ops.namespace(evidence.distances).asarray(np.zeros(len(WARNINGS), bool))
        expected, border = evidence.expected_colours, evidence.framing.border
        return channel_faults(recipe, evidence.colours, expected, evidence.coverage, border)


@one_blas_thread()
def encode(engine: Engine, recipe: Recipe, view: View) -> Encoded:
    framing, xp = view.framing, ops.namespace(view.pictures[0])
    shown = [view.shown(look) for look in range(len(framing.looks))]
    features = encode_look(engine, framing.main, shown[0], framing.merging)
    if isinstance(framing, PartFraming):
        overview = view.overview or encode_look(engine, framing.overview, shown[1])
        patches = engine.join(features.patches, overview.patches)
        features = Features(patches, features.lengths, features.class_token)
    colours = xp.concat([ops.patch_colours(each, framing.main.patch_size) for each in shown])
    frame = frame_statistics(recipe.frames, view.pictures[0], framing.inspected_by_look[0])
    guide = guide_of(recipe.mask, shown[0], framing.main.grid)
    return Encoded(framing, features, colours, frame, guide, view.strays)


def _taken(engine: Engine, vectors: Vectors, numbers: Ints) -> Vectors:
    """For numbers between patches and tokens. If there are as many of both, they are the same."""
    return vectors if len(numbers) == vectors.shape[1] else engine.take(vectors, numbers)


def in_metric(engine: Engine, bank: Bank, vectors: Vectors) -> Vectors:
    """The vectors as they are compared with this bank's."""
    return vectors if bank.metric is None else engine.transform(vectors, bank.metric)


def with_new_entries(recipe: Recipe, evidence: Evidence, bank: Bank) -> Evidence:
    """What a search finds in this bank, which is the evidence's with more entries at its end."""
    known, apart = len(evidence.bank), evidence.without_lookalikes
    if len(bank) == known:
        return evidence
    gaps = (1 - evidence.fetch_queries() @ bank.vectors[:, known:].astype(np.float32).mT).clip(0)
    nearest = gaps.min(axis=2)
    distances = np.minimum(nearest, evidence.distances)
    return replace(
        evidence,
        bank=bank,
        distances=distances,
        distance=recipe.bank_term.over_layers(distances),
        entries=np.where(
            nearest < evidence.distances, known + gaps.argmin(axis=2), evidence.entries
        ),
        without_lookalikes=None if apart is None else np.minimum(nearest, apart),
    )


def term_maps(terms: Sequence[Term], evidence: Evidence) -> Tensor:
    """(terms, patches), with the patches' weights but before the terms' gains."""
    maps = [term.anomaly_map(evidence) for term in terms]
    return ops.namespace(evidence.distances).stack(maps) * evidence.weights


def scores_of(model: Model, framing: Framing, maps: Tensor, strays: Tensor | None) -> Scores:
    scores = model.combine(maps, framing)
    if strays is None:
        return scores
    xp = ops.namespace(maps)  # A mean over the highest patches must not dilute the strays.
    return scores._replace(score=xp.maximum(scores.score, xp.max(strays)))


def with_maps(
    model: Model, framing: Framing, measurement: Measurement, maps: Tensor
) -> Measurement:
    """The measurement if the terms had given these maps."""
    scores = scores_of(model, framing, maps, measurement.strays)
    return replace(measurement, term_maps=maps, **scores._asdict())


def on_other_engines(
    model: Model, shape: Shape, measurement: Measurement
) -> tuple[Measurement, Measurement]:
    """The lowest and the highest that another engine may measure for this image."""
    framing, maps = framing_of(model, shape, measurement.placement), measurement.term_maps
    shares = 1 - model.term_margins
    return (
        with_maps(model, framing, measurement, maps * shares),
        with_maps(model, framing, measurement, maps / shares),
    )


def landmark_presence(engine: Engine, landmarks: Vectors, encoded: Encoded) -> Tensor:
    """Each landmark's highest similarity to an inspected patch, in the last layer."""
    if not landmarks.shape[1]:
        return np.zeros(0, np.float32)
    last_layer = encoded.features.patches[-1:, ...]
    likeness = engine.similarities(landmarks, last_layer)[0, ...]
    xp = ops.namespace(likeness)
    return xp.max(xp.where(xp.asarray(encoded.framing.inspected), likeness, -1.0), axis=1)


def closeup_silhouette(engine: Engine, encoded: Encoded) -> Tensor:
    """(rows, columns): how much of each of the close-up's patches is part."""
    framing = encoded.framing
    assert isinstance(framing, PartFraming)
    return framing.silhouette(main_features(framing, engine.fetch(encoded.features.patches)))


def _spread(values: Tensor, places: Ints, searched: Mask) -> Tensor:
    """From (layers, queries) to (layers, patches), with 0 for those that were not searched."""
    xp = ops.namespace(values)
    spread = xp.take(values, xp.asarray(places), axis=1)
    return spread if searched.all() else xp.where(xp.asarray(searched), spread, 0)
