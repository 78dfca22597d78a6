"""Fit the terms, and score each good image as if it were new: without itself or its twins."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
from msgspec.structs import replace

from superad.engines.interface import Vectors
from superad.errors import EngineError
from superad.inspection.measure import NOT_FINITE, Searcher, in_metric, landmark_presence, term_maps
from superad.learning.bank_building import BuiltBank
from superad.learning.views import GoodView, Variation, Views, spread
from superad.method.bank import Bank
from superad.method.groups import Groups, find_groups
from superad.method.scoring import Scores, combine, main_quantile
from superad.method.terms.interface import Evidence, Shown, main_features
from superad.method.terms.known_defects import HighPatches
from superad.method.thresholds import beyond_quartile, quartile_scale, threshold_for
from superad.model.recipe import AnyTerm
from superad.settings import Settings
from superad.support.arrays import Floats, Ints
from superad.support.blas import one_blas_thread
from superad.support.prefetch import ahead
from superad.support.progress import Progress, track

SCORING_STEP = "Scoring the good images"
LARGEST_DISTANCE = 2.0


@dataclasses.dataclass(frozen=True)
class TrustedFeatures:
    """The `GoodFeatures` that terms are fitted on."""

    views: Views
    distinct: list[int]
    """One trusted image of each group of twins."""
    varied: dict[Variation, list[int]]
    bank: Bank

    @property
    def count(self) -> int:
        return len(self.distinct)

    @property
    def are_strips(self) -> bool:
        return self.views.camera.geometry.length_axis is not None

    def examples(self, most: int) -> Iterator[Shown]:
        return self._shown(spread(self.distinct, most), None)

    def moved(self) -> Iterator[Shown]:
        return self._shown(self.varied["moved"], "moved")

    def relit(self) -> Iterator[tuple[Shown, Shown]]:
        images = self.varied["relit"]
        return zip(self._shown(images, None), self._shown(images, "relit"), strict=True)

    def _shown(self, images: list[int], variation: Variation) -> Iterator[Shown]:
        for view in self.views.each(images, variation):
            framing, patches = view.encoded.framing, view.encoded.features.patches
            features = main_features(framing, self.views.engine.fetch(patches))
            yield Shown(view.image, framing, features, partial(self._queries, patches))

    def _queries(self, patches: Vectors) -> Floats:
        engine = self.views.engine
        return np.asarray(engine.fetch(in_metric(engine, self.bank, patches)))


class HeldOut:
    """The bank and the terms without some of the good images, and their maps of all of them."""

    def __init__(self, views: Views, twins: Ints, settings: Settings, built: BuiltBank) -> None:
        self._views, self.twins, self._settings = views, twins, settings
        self.built = built
        entries = spread(range(len(built.bank)), views.recipe.frames.landmark_candidates)
        self.candidates = built.last_layer[entries]
        self._placed = views.engine.place(self.candidates[None])
        self.presence = np.zeros((len(views), len(self.candidates)), np.float32)
        self._maps: dict[int, Floats] = {}
        """For each image that could be held out, the terms' maps before their gains."""
        self._varied_maps: dict[Variation, list[tuple[int, Floats]]] = {"relit": [], "moved": []}
        self.high: dict[int, HighPatches] = {}
        self.terms: tuple[AnyTerm, ...] = ()
        self.usual_distance = LARGEST_DISTANCE
        self.groups: Groups | None = None

    def measure(self, images: Sequence[int], left_out: Ints, progress: Progress | None) -> None:
        """Learn from all but the left-out images, and measure `images`."""
        views, recipe, is_first = self._views, self._views.recipe, not self.terms
        self.built = self.built.without(left_out)
        self._searcher = Searcher(views.engine, self.built.bank, recipe, self._settings)
        good = self._trusted()
        # A second call measures only a few images again, so it must keep the same terms.
        suited = [x.recipe for x in self.terms] or [x for x in recipe.terms if x.suits(good)]
        self.terms = tuple(cast(AnyTerm, each.fit(good)) for each in suited)
        step = SCORING_STEP if is_first else "Scoring again without the suspects"
        measured = ahead(self._measure, views.each(images), views.in_flight)
        for image, found in zip(track(images, step, progress), measured, strict=True):
            if found:
                self._maps[image], high = found
                if high:
                    self.high[image] = high
        if is_first and self._maps and len(self.terms) > 1:
            self._measure_varied(good, "relit")
            if recipe.play and self._own_threshold() < recipe.play.highest_floor:
                self._measure_varied(good, "moved")  # The good images show too little play.
        if self._maps:
            self._calibrate()
            if is_first and recipe.groups:
                self._find_groups()

    def floor_for_play(self) -> float:
        """The threshold that moved images need, if the good images vary too little."""
        play = self._views.recipe.play
        return min(play.room * self._all_but_one(0, "moved"), play.highest_floor) if play else 0.0

    def scores(self) -> dict[int, float]:
        return {image: float(self.result(image).score) for image in self._maps}

    def highest_of_twins(self, scores: dict[int, float]) -> list[int]:
        """The highest image of each group of twins, from the highest group down."""
        rising = sorted(scores, key=scores.__getitem__)
        highest = {self.twins[image]: image for image in rising}
        return sorted(highest.values(), key=lambda image: -scores[image])

    def maps(self, image: int) -> Floats:
        return self._maps[image] * self.group_gain(image)

    def result(self, image: int) -> Scores:
        """An image's scores, as predict would give them."""
        recipe, framing = self._views.recipe.scoring, self._views.framing(image)
        return combine(recipe, self.terms, self.maps(image), framing, self.usual_distance)

    def group_gain(self, image: int) -> float:
        token = self._views.traits[image].class_token
        return float(self.groups.gain_of(token)) if self.groups else 1.0

    def _trusted(self) -> TrustedFeatures:
        kept = (image for image in range(len(self._views)) if image not in self.built.left_out)
        distinct = list({self.twins[image]: image for image in kept}.values())
        return TrustedFeatures(self._views, distinct, self.built.varied, self.built.bank)

    def _measure(self, view: GoodView) -> tuple[Floats, HighPatches | None] | None:
        """An image's held-out maps and highest patches. Threads measure side by side."""
        views, image = self._views, view.image
        self.presence[image] = landmark_presence(views.engine, self._placed, view.encoded)
        if (self.twins[self.built.bank.source] == self.twins[image]).all():
            return None  # There is nothing else to compare it with.
        maps, evidence = self._held_out(view)
        if not np.isfinite(maps).all():
            raise EngineError(NOT_FINITE)
        learning = views.recipe.defects
        return maps, learning.high_patches(evidence) if learning else None

    @one_blas_thread()
    def _held_out(self, view: GoodView) -> tuple[Floats, Evidence]:
        images = np.flatnonzero(self.twins == self.twins[view.image])
        evidence = self._searcher.search(view.encoded, np.isin(self.built.bank.source, images))
        evidence = dataclasses.replace(evidence, held_out=images)
        return term_maps(self.terms, evidence), evidence

    def _measure_varied(self, good: TrustedFeatures, variation: Variation) -> None:
        images = [image for image in good.varied[variation] if image in self._maps]
        held_out = ahead(self._held_out, self._views.each(images, variation), self._views.in_flight)
        pairs = zip(images, held_out, strict=True)
        self._varied_maps[variation] = [(image, maps) for image, (maps, _) in pairs]

    def _term_score(self, place: int, image: int, maps: Floats) -> float:
        score = self.terms[place].recipe.score(maps[place], self._views.framing(image))
        return float(score) * self.group_gain(image)

    def _term_scores(self, place: int) -> Floats:
        """One term's score for each group of twins."""
        own = {image: self._term_score(place, image, maps) for image, maps in self._maps.items()}
        return np.array([own[image] for image in self.highest_of_twins(own)], np.float32)

    def _own_threshold(self) -> float:
        """The first term's, at the usual rate. The gains do not depend on the rate asked for."""
        scores = self._term_scores(0)
        return threshold_for(self._views.recipe.tail, scores, Settings.false_reject_rate)

    def _all_but_one(self, place: int, variation: Variation) -> float:
        """A term's second highest score on the varied images, or 0 if there is none."""
        scores = sorted(self._term_score(place, *each) for each in self._varied_maps[variation])
        return scores[-2] if len(scores) > 1 else 0.0

    def _limit(self, place: int) -> float:
        """A further term's. All but one of the images in other light must stay under it too."""
        recipe, term = self._views.recipe.scoring, self.terms[place]
        own = self._term_scores(place)
        if (tolerance := term.recipe.tolerance) is None:
            scale = max(quartile_scale(own), recipe.least_scale)
            limits = [beyond_quartile(own, scale, recipe.limit_rate)]
        else:
            limits = [tolerance, recipe.guard_room * float(np.quantile(own, 0.75))]
        limits.append(self._all_but_one(place, "relit"))
        play = self._views.recipe.play
        if play and not term.is_diffuse:  # Play changes neither colours nor amounts.
            limits.append(play.room * self._all_but_one(place, "moved"))
        return max(limits)

    def _calibrate(self) -> None:
        """Give each further term the gain that brings its own limit to the first's threshold."""
        first = max(self._own_threshold(), self.floor_for_play())
        further = [
            replace(term, gain=first / self._limit(place))
            for place, term in enumerate(self.terms[1:], 1)
        ]
        self.terms = (self.terms[0], *further)
        medians = [main_quantile(self.maps(i)[0], self._views.framing(i), 0.5) for i in self._maps]
        self.usual_distance = float(np.median(medians))

    def _find_groups(self) -> None:
        """They are told by the first term, since the others' gains still follow both products."""
        views = self._views
        scores = {image: self._term_score(0, image, maps) for image, maps in self._maps.items()}
        assert views.recipe.groups
        tokens = np.stack([views.traits[image].class_token for image in scores])
        own = np.array(list(scores.values()), np.float32)
        self.groups = find_groups(views.recipe.groups, tokens, own, [*map(views.name, scores)])
        if self.groups:
            self._calibrate()
